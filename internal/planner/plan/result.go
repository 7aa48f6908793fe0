package plan

import (
	"time"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/controller"
	"github.com/berth-scheduler/berth/internal/planner/usage"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

// The JSON keys of these types are a contract.

// A Result is the outcome of making some changes, and placing all pending pods.
type Result struct {
	Placed    []Placed    `json:"placed"`
	Pending   []Pending   `json:"pending"`
	Preempted []Preempted `json:"preempted"`
	controller.Log
	BlockingBudgets []Budget        `json:"blockingBudgets"`
	Upgrade         *UpgradeOutcome `json:"upgrade,omitempty"`
	Relaxed         Relaxed         `json:"relaxed,omitzero"`
	AddedNodes      []string        `json:"addedNodes"`
	Usage           []Usage         `json:"usage"`
	// Devices are as the changes leave them.
	Devices []devices.ClassUse `json:"devices,omitempty"`
	Survive []Loss             `json:"survive,omitempty"`
	Compare *Comparison        `json:"compare,omitempty"`
	// DependsOnTies is set if the changes succeed when ties fall one way, and this is how they fail when ties fall another.
	DependsOnTies *Ties `json:"dependsOnTies,omitempty"`
	// Unmatched are the selectors that match no node.
	Unmatched []string `json:"unmatched,omitempty"`
	inventory.Basis
	Seconds Seconds `json:"seconds"`

	// Nodes are those whose use has changed. Only the HTML report shows them.
	Nodes []NodeUsage `json:"-"`
}

// Ties say which of several simulations, each with its own seed, gave a result.
type Ties struct {
	Trial  int `json:"trial"`
	Trials int `json:"trials"`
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
	// EmptyDirs are the volumes whose data is lost.
	EmptyDirs []string `json:"emptyDirs,omitempty"`
}

// A Budget is a PodDisruptionBudget that would stop a drain.
type Budget struct {
	Budget  string   `json:"budget"`
	Allowed int      `json:"allowed"`
	Pods    []string `json:"pods"`
	Why     string   `json:"why"`
}

// An UpgradeOutcome is how far an upgrade got.
type UpgradeOutcome struct {
	Nodes    int `json:"nodes"`
	Replaced int `json:"replaced"`
	// StuckAt is the node that could not be drained, if there is one.
	StuckAt string `json:"stuckAt,omitempty"`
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

// A Loss is what follows when the nodes with one value of a label are unreachable.
type Loss struct {
	Label   string `json:"label"`
	Value   string `json:"value"`
	Nodes   int    `json:"nodesLost"`
	Evicted int    `json:"podsEvicted"`
	// Pending are the pods that were not pending before the loss.
	Pending    []Pending              `json:"pending"`
	Preempted  []Preempted            `json:"preempted"`
	Lost       []controller.Departure `json:"lost"`
	Refused    []controller.Refusal   `json:"refused"`
	Stuck      []controller.Stuck     `json:"stuck"`
	FailedJobs []controller.FailedJob `json:"failedJobs"`
	Relaxed    Relaxed                `json:"relaxed,omitzero"`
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
