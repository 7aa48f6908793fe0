package algorithm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// ByExtender says that an extender refused some node, so that the answer may
	// change although the cluster does not.
	ByExtender bool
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
	r := &Rejection{}
	var summary, postscript string
	if i := slices.IndexFunc(stages, refusesEverywhere); i >= 0 {
		s := &stages[i]
		r.Causes, r.Until = []Cause{{*s.rule, s.Everywhere.Text, nodes}}, s.Until
		summary, postscript = s.Everywhere.Text, s.Postscript
		r.Held = slices.ContainsFunc(stages, func(s stage) bool { return s.Held })
	} else {
		for i := range stages {
			v.addCauses(r, &stages[i])
		}
		slices.SortFunc(r.Causes, func(a, b Cause) int { return cmp.Or(cmp.Compare(a.Text, b.Text), cmp.Compare(a.Rule, b.Rule)) })
		summary = summarize(r.Causes)
	}
	r.Message = strings.TrimSpace(fmt.Sprintf("0/%d nodes are available: %s. %s", nodes, summary, postscript))
	return r
}

// addCauses counts a stage's refusals, asking for words once per distinct verdict.
func (v *View) addCauses(r *Rejection, s *stage) {
	type likeNodes struct {
		example *Node
		count   int
	}
	v.rule = s.rule
	byVerdict := map[Verdict]*likeNodes{}
	for n := range v.Nodes(s.refused) {
		verdict := s.Check(n)
		if byVerdict[verdict] == nil {
			byVerdict[verdict] = &likeNodes{example: n}
		}
		byVerdict[verdict].count++
	}

	byText := map[string]int{}
	for verdict, like := range byVerdict {
		for _, reason := range s.reasons(like.example, verdict) {
			byText[reason.Text] += like.count
		}
	}
	for text, nodes := range byText {
		r.Causes = append(r.Causes, Cause{*s.rule, text, nodes})
	}
	if s.Reset != nil {
		r.Resets = append(r.Resets, s.Reset()...)
	}
	r.ByExtender = r.ByExtender || s.origin == anExtender && len(byText) > 0
	if len(byText) > 0 && !s.Until.IsZero() && (r.Until.IsZero() || s.Until.Before(r.Until)) {
		r.Until = s.Until
	}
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
