package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A Rejection says why a pod fits nowhere.
type Rejection struct {
	// Message is worded as kube-scheduler words it:
	// "0/3 nodes are available: 3 Insufficient cpu."
	Message string
	// Causes are sorted by text.
	Causes []Cause
	// Until, if set, is when the passing of time alone may change the answer.
	Until time.Time
	// RelaxesAt, if set, is when the next predicate becomes a preference for the pod. It is never before Until.
	RelaxesAt time.Time
	// ByExtenders has the names of the nodes that only an extender refused. If there
	// are any, the answer may change although the cluster does not.
	ByExtenders sets.Set[string]
	// Unresolvable says that evicting pods would not help on any node.
	Unresolvable bool
	// Undecided says that some rule could not tell whether a node fits, so more room may not be what the pod
	// needs. No pod is evicted for it, and a scheduler reports an error.
	Undecided bool
	// Held is as in [Filter].
	Held bool
	// Resets are changed objects that, once written, may let the pod fit: see [Filter.Reset].
	Resets []metav1.Object
}

// A Cause is a reason that one rule gave for a number of nodes.
type Cause struct {
	Rule, Text string
	Nodes      int
}

func (v *View) reject(filters []preparedFilter) *Rejection {
	nodes := v.All().Len()
	if nodes == 0 {
		return &Rejection{Message: "no nodes available to schedule pods"}
	}
	r := &Rejection{Unresolvable: true}
	var summary string
	if i := slices.IndexFunc(filters, refusesEverywhere); i >= 0 {
		f := &filters[i]
		r.Causes = []Cause{{*f.rule, f.Everywhere.Text, nodes}}
		r.Until = f.Until
		summary = f.Everywhere.Text
		r.Undecided = f.Everywhere.Undecided
		r.Held = slices.ContainsFunc(filters, func(f preparedFilter) bool { return f.Held })
	} else {
		for i := range filters {
			v.addCauses(r, &filters[i])
		}
		slices.SortFunc(r.Causes, func(a, b Cause) int { return cmp.Or(cmp.Compare(a.Text, b.Text), cmp.Compare(a.Rule, b.Rule)) })
		summary = summarize(r.Causes)
	}
	for _, f := range filters {
		r.RelaxesAt = Earliest(r.RelaxesAt, f.relaxesAt) // a filter that refused no node may still rule out an eviction
	}
	r.Until = Earliest(r.Until, r.RelaxesAt)
	r.Message = fmt.Sprintf("0/%d nodes are available: %s.", nodes, summary)
	return r
}

// A verdictGroup is the nodes that one filter refused with the same verdict.
type verdictGroup struct {
	example *Node
	verdict Verdict
	count   int
}

// groupByVerdict checks the nodes that a filter refused again, to count them by verdict.
func (v *View) groupByVerdict(f *preparedFilter) map[Verdict]*verdictGroup {
	groups := map[Verdict]*verdictGroup{}
	var last *verdictGroup // neighbours usually have the same verdict, which saves a lookup
	alike := v.cluster.refusesAlike(f)
	for _, slot := range v.cluster.scratch.list(f.refused) {
		if alike && last != nil {
			last.count++
			continue
		}
		n := &v.cluster.nodes[slot]
		if verdict := f.Check(n); last == nil || verdict != last.verdict {
			last = groups[verdict]
			if last == nil {
				last = &verdictGroup{example: n, verdict: verdict}
				groups[verdict] = last
			}
		}
		last.count++
	}
	return groups
}

// addCauses adds a filter's refusals to the rejection. It asks for the reasons once for each distinct verdict.
func (v *View) addCauses(r *Rejection, f *preparedFilter) {
	v.rule = f.rule
	if f.origin == anExtender {
		if r.ByExtenders == nil {
			r.ByExtenders = sets.New[string]()
		}
		for _, slot := range v.cluster.scratch.list(f.refused) {
			r.ByExtenders.Insert(v.cluster.nodes[slot].Name)
		}
	}

	byText := map[string]int{}
	v.findsUntil, v.until = true, f.Until
	for verdict, group := range v.groupByVerdict(f) {
		for _, reason := range f.reasons(group.example, verdict) {
			byText[reason.Text] += group.count
			r.Undecided = r.Undecided || reason.Undecided
			r.Unresolvable = r.Unresolvable && (reason.Unresolvable || f.origin == anExtender)
		}
	}
	for text, nodes := range byText {
		r.Causes = append(r.Causes, Cause{*f.rule, text, nodes})
	}
	if f.Reset != nil {
		r.Resets = append(r.Resets, f.Reset()...)
	}
	if len(byText) > 0 {
		r.Until = Earliest(r.Until, v.until)
	}
}

// Earliest returns the sooner of two times, taking the zero time for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// summarize lists the causes as kube-scheduler does: sorted as text, so that
// "10 ..." comes before "2 ...".
func summarize(causes []Cause) string {
	byText := map[string]int{}
	for _, cause := range causes {
		byText[cause.Text] += cause.Nodes
	}
	var items []string
	for text, nodes := range byText {
		items = append(items, fmt.Sprintf("%d %s", nodes, text))
	}
	slices.Sort(items)
	return strings.Join(items, ", ")
}
