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
	// RelaxesAt, if set, is when the next predicate becomes a preference for the pod. It is no sooner than Until.
	RelaxesAt time.Time
	// ByExtenders has the names of the nodes that only an extender refused. If there
	// are any, the answer may change although the cluster does not.
	ByExtenders sets.Set[string]
	// Unresolvable says that no eviction could open any node.
	Unresolvable bool
	// Undecided says that some rule could not tell, so that more room may not be what the
	// pod needs. No pod is evicted for it, and a scheduler reports an error.
	Undecided bool
	// Held is as in [Filter].
	Held bool
	// Resets are changes to objects that would let the pod be judged afresh: see [Filter].
	Resets []metav1.Object
}

// A Cause is a reason that one rule gave for a number of nodes.
type Cause struct {
	Rule, Text string
	Nodes      int
}

func (v *View) reject(stages []stage) *Rejection {
	nodes := v.All().Len()
	if nodes == 0 {
		return &Rejection{Message: "no nodes available to schedule pods"}
	}
	r := &Rejection{Unresolvable: true}
	var summary string
	if i := slices.IndexFunc(stages, refusesEverywhere); i >= 0 {
		s := &stages[i]
		r.Causes, r.Until = []Cause{{*s.rule, s.Everywhere.Text, nodes}}, s.Until
		summary = s.Everywhere.Text
		r.Undecided = s.Everywhere.Undecided
		r.Held = slices.ContainsFunc(stages, func(s stage) bool { return s.Held })
	} else {
		for i := range stages {
			v.addCauses(r, &stages[i])
		}
		slices.SortFunc(r.Causes, func(a, b Cause) int { return cmp.Or(cmp.Compare(a.Text, b.Text), cmp.Compare(a.Rule, b.Rule)) })
		summary = summarize(r.Causes)
	}
	for _, s := range stages {
		r.RelaxesAt = Earliest(r.RelaxesAt, s.relaxesAt) // even if it was never asked, it may be what rules out an eviction
	}
	r.Until = Earliest(r.Until, r.RelaxesAt)
	r.Message = fmt.Sprintf("0/%d nodes are available: %s.", nodes, summary)
	return r
}

// addCauses counts a stage's refusals, asking for words once per distinct verdict.
func (v *View) addCauses(r *Rejection, s *stage) {
	type likeNodes struct {
		example *Node
		verdict Verdict
		count   int
	}
	v.rule = s.rule
	byVerdict := map[Verdict]*likeNodes{}
	if s.origin == anExtender && r.ByExtenders == nil {
		r.ByExtenders = sets.New[string]()
	}
	var last *likeNodes // neighbours are usually alike
	alike := v.cluster.refusesAlike(s)
	for _, slot := range v.cluster.scratch.list(s.refused) {
		n := &v.cluster.nodes[slot]
		if alike && last != nil {
			last.count++
			continue
		}
		if verdict := s.Check(n); last == nil || verdict != last.verdict {
			if last = byVerdict[verdict]; last == nil {
				last = &likeNodes{example: n, verdict: verdict}
				byVerdict[verdict] = last
			}
		}
		if last.count++; s.origin == anExtender {
			r.ByExtenders.Insert(n.Name)
		}
	}

	byText := map[string]int{}
	for verdict, like := range byVerdict {
		for _, reason := range s.reasons(like.example, verdict) {
			byText[reason.Text] += like.count
			r.Undecided = r.Undecided || reason.Undecided
			r.Unresolvable = r.Unresolvable && (reason.Unresolvable || s.origin == anExtender)
		}
	}
	for text, nodes := range byText {
		r.Causes = append(r.Causes, Cause{*s.rule, text, nodes})
	}
	if s.Reset != nil {
		r.Resets = append(r.Resets, s.Reset()...)
	}
	if len(byText) > 0 {
		r.Until = Earliest(r.Until, s.Until)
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
