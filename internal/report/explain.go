package report

import (
	"io"
	"iter"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-scheduler/berth/algorithm"
)

// An Explanation is the judgement of one pod.
type Explanation struct {
	Pod string `json:"pod"`
	// Node is where the pod would go. If there is none, Message says why.
	Node    string `json:"node,omitempty"`
	Message string `json:"message"`
	// Waived are the predicates that would refuse that node, had they not been relaxed.
	Waived []string `json:"waived,omitempty"`
	// Preemption is set if evicting other pods would make room.
	Preemption *Preemption `json:"preemption,omitempty"`
	Nodes      []Node      `json:"nodes"`

	rules []string // the keys of each node's scores, in the Policy's order
}

// A Preemption is a node, and the pods that would be evicted from it.
type Preemption struct {
	Node    string   `json:"node"`
	Victims []string `json:"victims"`
}

// A Node is a feasible node with its scores, or another with its reasons.
type Node struct {
	Name     string           `json:"name"`
	Feasible bool             `json:"feasible"`
	Score    *int64           `json:"score,omitempty"`
	Scores   map[string]int64 `json:"scores,omitzero"`
	Reasons  []Reason         `json:"reasons,omitempty"`
	// Errors come from the priorities that gave the node 0 because they could not rate it.
	Errors []Reason `json:"errors,omitempty"`
}

// A Reason is one rule's objection to a node.
type Reason struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`
}

// NewExplanation takes the results of [algorithm.Cluster.Explain] and [algorithm.Cluster.Preempt].
func NewExplanation(pod algorithm.PodID, e algorithm.Explanation, p algorithm.Preemption, err error) Explanation {
	out := Explanation{Pod: pod.String(), Node: e.Node, Waived: e.Waived, Nodes: make([]Node, len(e.Nodes))}
	if err != nil {
		out.Message = err.Error()
	} else if e.Rejection != nil {
		out.Message = e.Rejection.Message
	}
	if p.Node != "" {
		out.Preemption = &Preemption{Node: p.Node}
	}
	for _, victim := range p.Victims {
		out.Preemption.Victims = append(out.Preemption.Victims, victim.String())
	}
	for _, name := range e.Scorers {
		if !slices.Contains(out.rules, name) {
			out.rules = append(out.rules, name)
		}
	}
	for i, report := range e.Nodes {
		node := Node{Name: report.Name, Feasible: len(report.Refusals) == 0}
		if node.Feasible {
			node.Score, node.Scores = new(report.Total), make(map[string]int64, len(report.Scores))
		}
		for j, score := range report.Scores {
			node.Scores[e.Scorers[j]] += score
		}
		for _, warning := range report.Warnings {
			node.Errors = append(node.Errors, Reason{warning.Rule, "node(s) could not be scored", warning.Text})
		}
		for _, refusal := range report.Refusals {
			node.Reasons = append(node.Reasons, Reason{refusal.Rule, refusal.Text, refusal.Detail})
		}
		out.Nodes[i] = node
	}
	return out
}

// WriteExplanations prints each explanation as it comes, since all of them
// together can be far larger than the cluster.
func WriteExplanations(w io.Writer, format Format, pods iter.Seq[Explanation]) error {
	switch format {
	case JSON:
		return json.MarshalEncode(jsontext.NewEncoder(w, jsonOptions()), struct {
			Pods stream `json:"pods"`
		}{stream(pods)})
	case YAML:
		return writeYAMLStream(w, pods)
	default:
		return writeExplanationTables(w, pods, format == Wide)
	}
}

// A stream is encoded as a list.
type stream iter.Seq[Explanation]

func (s stream) MarshalJSONTo(enc *jsontext.Encoder) error {
	if err := enc.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for pod := range s {
		if err := json.MarshalEncode(enc, pod); err != nil {
			return err
		}
	}
	return enc.WriteToken(jsontext.EndArray)
}

func writeYAMLStream(w io.Writer, pods iter.Seq[Explanation]) error {
	before, after := "pods:\n", "pods: []\n"
	for pod := range pods {
		if _, err := io.WriteString(w, before); err != nil {
			return err
		}
		if err := writeYAML(w, []Explanation{pod}); err != nil {
			return err
		}
		before, after = "", ""
	}
	_, err := io.WriteString(w, after)
	return err
}
