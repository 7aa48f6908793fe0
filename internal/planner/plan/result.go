package plan

import (
	"time"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/planner/usage"
)

// The JSON keys of these types are a contract.

// A Result is the outcome of making some changes, and placing all pending pods.
type Result struct {
	Placed    []Placed    `json:"placed"`
	Pending   []Pending   `json:"pending"`
	Preempted []Preempted `json:"preempted"`
	// Evicted pods were on a node that was drained or removed, and Deleted ones were deleted by their controller.
	Evicted []Departure `json:"evicted"`
	Deleted []Departure `json:"deleted"`
	// Lost are the evicted and preempted pods that have no controller.
	Lost            []Departure `json:"lost"`
	BlockingBudgets []Budget    `json:"blockingBudgets"`
	Rollouts        []Rollout   `json:"rollouts"`
	Relaxed         Relaxed     `json:"relaxed,omitzero"`
	AddedNodes      []string    `json:"addedNodes"`
	Usage           []Usage     `json:"usage"`
	Survive         []Loss      `json:"survive,omitempty"`
	Compare         *Comparison `json:"compare,omitempty"`
	// Unmatched are the selectors that match no node.
	Unmatched []string `json:"unmatched,omitempty"`
	inventory.Basis
	Seconds Seconds `json:"seconds"`

	// Nodes are those whose use has changed. Only the HTML report shows them.
	Nodes []NodeUsage `json:"-"`
}

// About says where a placed or pending pod comes from.
type About struct {
	Workload string `json:"workload,omitempty"`
	// From is the node of the evicted pod that this one replaces. The two have the same name.
	From string `json:"from,omitempty"`
}

// Placed is a pod and its node.
type Placed struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Waived are the predicates that would refuse the node, had they not been relaxed.
	Waived []string `json:"waived,omitempty"`
	About
}

// Relaxed counts the pods that get a node only because a predicate has relaxed, and says how long the plan waited for that.
type Relaxed struct {
	Pods    int     `json:"pods"`
	Seconds float64 `json:"seconds"`
}

// Pending is a pod that got no node.
type Pending struct {
	Pod     string `json:"pod"`
	Message string `json:"message"`
	// New says that the pod would not be pending without the changes.
	New bool `json:"new"`
	About
}

// Preempted is a pod that was evicted from a node, and the pod that it made room for.
type Preempted struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	By   string `json:"by"`
}

// A Departure is a pod that was evicted or deleted, and the node that it was on.
type Departure struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
}

// A Budget is a PodDisruptionBudget that would stop a drain.
type Budget struct {
	Budget  string   `json:"budget"`
	Allowed int      `json:"allowed"`
	Pods    []string `json:"pods"`
	Why     string   `json:"why"`
}

// A Rollout is how far a controller got in replacing its pods.
type Rollout struct {
	Workload string `json:"workload"`
	Updated  int    `json:"updated"`
	Outdated int    `json:"outdated"`
	// Stalls says that a new pod never fits, and Waits that one fits only once an old one has gone.
	Stalls bool `json:"stalls"`
	Waits  bool `json:"waits"`
}

// Usage is how much of one resource is requested before and after the changes, on the nodes that are not cordoned.
type Usage struct {
	Resource string      `json:"resource"`
	Before   usage.Share `json:"before"`
	After    usage.Share `json:"after"`
}

// NodeUsage is the usage of one node.
type NodeUsage struct {
	Node        string
	CPU, Memory Usage
}

// A Loss is what follows when the nodes with one value of a label are gone.
type Loss struct {
	Label   string `json:"label"`
	Value   string `json:"value"`
	Nodes   int    `json:"nodesLost"`
	Evicted int    `json:"podsEvicted"`
	// Pending are the pods that were not pending before the loss.
	Pending   []Pending   `json:"pending"`
	Preempted []Preempted `json:"preempted"`
	Lost      []Departure `json:"lost"`
	Relaxed   Relaxed     `json:"relaxed,omitzero"`
}

// A Comparison holds the outcomes of two Policies on the same input.
type Comparison struct {
	First       Score        `json:"first"`
	Second      Score        `json:"second"`
	Differences []Difference `json:"differences"`
}

// A Score is how the cluster ends up under one Policy.
type Score struct {
	Policy     string `json:"policy"`
	NodesInUse int    `json:"nodesInUse"`
	Pending    int    `json:"podsPending"`
	Preempted  int    `json:"podsPreempted"`
	// DoubledUp counts the pods beyond the first of their workload on a node.
	DoubledUp int `json:"doubledUp"`
	// ZoneSkew is the widest gap, for any workload, between its fullest zone and its emptiest.
	ZoneSkew int `json:"zoneSkew"`
}

// A Difference is a pod's node under each Policy, or "" for none.
type Difference struct {
	Pod    string `json:"pod"`
	First  string `json:"first"`
	Second string `json:"second"`
}

// Seconds are the times taken to read the input and to place the pods.
type Seconds struct {
	Load     float64 `json:"load"`
	Schedule float64 `json:"schedule"`
}

// InSeconds converts a duration to seconds, truncated to whole microseconds.
func InSeconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e6 }
