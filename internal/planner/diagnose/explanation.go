package diagnose

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-scheduler/berth/algorithm"
)

// The JSON keys of these types are a contract.

// An Explanation says where one pod would go, or why it fits nowhere.
type Explanation struct {
	Pod string `json:"pod"`
	// Cause, if set, is what is really wrong, where the rules' verdict would not show it.
	Cause string `json:"cause,omitempty"`
	// RunsOn is the node that the pod is already bound to, if any.
	RunsOn string `json:"runsOn,omitempty"`
	// Node is where the pod would go. If there is none, Message says why.
	Node    string `json:"node,omitempty"`
	Message string `json:"message"`
	// Unjudged says that the rules were not run, so that it may or may not fit.
	Unjudged bool `json:"unjudged,omitzero"`
	// Waived are the predicates that would refuse that node, had they not been relaxed.
	Waived []string `json:"waived,omitempty"`
	// Gang is set for a pending pod that is in one. Node, Message and Preemption then take its other pods into account.
	Gang *Gang `json:"gang,omitempty"`
	// Preemption is set if evicting other pods would make room.
	Preemption  *Preemption  `json:"preemption,omitempty"`
	Suggestions []Suggestion `json:"suggestions,omitempty"`
	Notes       []string     `json:"notes,omitempty"`
	Nodes       []Node       `json:"nodes"`

	// Like are the other pods to which this explanation applies. Tables and HTML reports list them.
	Like []string `json:"-"`
	// Only, if set, is the one node worth showing in a table or an HTML report: a daemon pod's own.
	Only string `json:"-"`
	// Rules are the keys of each node's scores, in the Policy's order.
	Rules []string `json:"-"`
}

// A Suggestion is a set of changes that together let a pod go to Node.
type Suggestion struct {
	Changes []string `json:"changes"`
	Node    string   `json:"node"`
	Patches []Patch  `json:"patches"`

	cause string // the mistake that it corrects, if it is a single change that corrects one
}

// A Patch is a strategic merge patch, for a workload, a pod or a node.
type Patch struct {
	Kind      string         `json:"kind"`
	Namespace string         `json:"namespace,omitempty"`
	Name      string         `json:"name"`
	Patch     jsontext.Value `json:"patch"`
}

// A Preemption is a node, and the pods that would be evicted from it.
type Preemption struct {
	Node    string   `json:"node"`
	Victims []string `json:"victims"`
}

// A Node is a feasible node with its scores, or another with its reasons.
type Node struct {
	Name     string   `json:"name"`
	Feasible bool     `json:"feasible"`
	Score    *int64   `json:"score,omitempty"`
	Scores   Scores   `json:"scores,omitzero"`
	Reasons  []Reason `json:"reasons,omitempty"`
	// Audited are the objections to a feasible node of the predicates that are in audit mode.
	Audited []Reason `json:"auditReasons,omitempty"`
	// Errors come from the priorities that gave the node 0 because they could not rate it.
	Errors []Reason `json:"errors,omitempty"`

	// Tables and HTML reports group nodes by Pool and Zone.
	Pool string `json:"-"`
	Zone string `json:"-"`
}

// Scores are a node's scores, which are encoded as a JSON object by rule.
// They are not a map, because building one for each of 5,000 nodes would cost more than scoring the nodes.
type Scores struct {
	rules  *scorers
	values []int64
}

type scorers struct {
	names  []string // the rule of each value; a name can occur twice
	sorted []string // the same names, sorted and without duplicates
}

// Of returns the score that one rule gave.
func (s Scores) Of(rule string) (sum int64) {
	for i, value := range s.values {
		if s.rules.names[i] == rule {
			sum += value
		}
	}
	return sum
}

// MarshalJSONTo implements [json.MarshalerTo].
func (s Scores) MarshalJSONTo(enc *jsontext.Encoder) error {
	err := enc.WriteToken(jsontext.BeginObject)
	for _, rule := range s.rules.sorted {
		err = cmp.Or(err, enc.WriteToken(jsontext.String(rule)), enc.WriteToken(jsontext.Int(s.Of(rule))))
	}
	return cmp.Or(err, enc.WriteToken(jsontext.EndObject))
}

// A Reason is one rule's objection to a node.
type Reason struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`

	IsError bool `json:"-"`
}

func reasonsOf(refusals []algorithm.Refusal) (reasons []Reason) {
	for _, refusal := range refusals {
		reasons = append(reasons, Reason{refusal.Rule, refusal.Text, refusal.Detail, refusal.IsError})
	}
	return reasons
}

// fill copies in the results of [engine.Cluster.Explain] and [engine.Cluster.Preempt].
func (e *Explanation) fill(judged algorithm.Explanation, p algorithm.Preemption) {
	e.Node = judged.Node
	e.Waived = judged.Waived
	e.Nodes = make([]Node, len(judged.Nodes))
	if judged.Rejection != nil {
		e.Message = judged.Rejection.Message
	}
	if p.Node != "" {
		e.Preemption = &Preemption{Node: p.Node}
	}
	for _, victim := range p.Victims {
		e.Preemption.Victims = append(e.Preemption.Victims, victim.String())
	}
	rules := &scorers{names: judged.Scorers}
	for _, name := range judged.Scorers {
		if !slices.Contains(e.Rules, name) {
			e.Rules = append(e.Rules, name)
		}
	}
	rules.sorted = slices.Sorted(slices.Values(e.Rules))
	for i, report := range judged.Nodes {
		node := Node{Name: report.Name, Feasible: len(report.Refusals) == 0, Reasons: reasonsOf(report.Refusals)}
		if node.Feasible {
			node.Score = &judged.Nodes[i].Total
			node.Scores = Scores{rules, report.Scores}
		}
		for _, warning := range report.Warnings {
			node.Errors = append(node.Errors, Reason{warning.Rule, "node(s) could not be scored", warning.Text, true})
		}
		e.Nodes[i] = node
	}
}
