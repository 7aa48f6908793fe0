package report

import (
	"fmt"
	"io"
	"strings"
)

// A Sweep is one pass of berth gc.
type Sweep struct {
	Pods []Swept `json:"pods"`
}

// Swept is a pod that is due to go, and what became of it.
type Swept struct {
	Pod     string  `json:"pod"`
	Node    string  `json:"node,omitempty"`
	Reason  string  `json:"reason"`
	Why     string  `json:"why"`
	Outcome Outcome `json:"outcome"`
	Error   string  `json:"error,omitempty"`
}

// An Outcome is what was done about a pod.
type Outcome string

// The outcomes. A pod is Gone if something else deleted it first, even if a new pod has taken its name.
const (
	Listed  Outcome = "listed"
	Deleted Outcome = "deleted"
	Gone    Outcome = "gone"
	Failed  Outcome = "failed"
)

// Headline is the outcome in figures.
func (s Sweep) Headline() string {
	if len(s.Pods) == 0 {
		return "There is nothing to delete."
	}
	if s.Pods[0].Outcome == Listed {
		return count(len(s.Pods), "pod") + " would be deleted; --delete does it."
	}
	byOutcome := groupBy(s.Pods, func(p Swept) Outcome { return p.Outcome })
	counts := each(byOutcome, func(pods []Swept) string { return fmt.Sprint(len(pods), " ", pods[0].Outcome) })
	return strings.Join(counts, ", ")
}

// Write prints every pod, since each is to be deleted.
func (s Sweep) Write(w io.Writer, format Format) error {
	if format.IsData() {
		return writeData(w, format, s)
	}
	tab := newTable("", "POD", "OUTCOME", "WHY")
	for _, p := range s.Pods {
		if p.Outcome == Listed {
			p.Outcome = "would be deleted"
		}
		tab.add(p.Pod, p.Outcome, p.Why)
	}
	return writeTables(w, []*table{tab}, true)
}
