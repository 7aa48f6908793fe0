package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// A trace records what each predicate looks at during one attempt. That tells
// which pods could change its answer, with no declaration to get wrong.
// A nil trace records nothing.
type trace struct {
	view    *View
	sights  []ruleSight // few, and read for each node that is tried
	queries []tracedQuery
	terms   []tracedTerms
	claims  []types.NamespacedName
}

type tracedQuery struct {
	PodQuery
	rule *string
}

// tracedTerms are the kinds of other pods' terms that a rule asked for.
type tracedTerms struct {
	wanted func(Term) bool
	rule   *string
}

type ruleSight struct {
	rule  *string
	sight sight
}

// A sight is a set of the things that a rule has looked at.
type sight uint8

const (
	sawPods       sight = 1 << iota // a node's pods, or what they use
	sawOtherNodes                   // nodes besides the one being checked
	sawCounts                       // counts of pods, or of their terms or claims
)

func (v *View) startTrace() (stop func()) {
	v.cluster.trace = &trace{view: v}
	return func() { v.cluster.trace = nil }
}

func (t *trace) note(s sight) {
	if t == nil {
		return
	}
	for i := range t.sights {
		if t.sights[i].rule == t.view.rule {
			t.sights[i].sight |= s
			return
		}
	}
	t.sights = append(t.sights, ruleSight{t.view.rule, s})
}

// noteReads takes a rule at its word, since a kept answer shows nothing of what it read.
func (t *trace) noteReads(reads Reads) {
	if reads.scope == nodeAndPods {
		t.note(sawPods)
	}
}

func (t *trace) noteQuery(q PodQuery) {
	if t.note(sawCounts); t != nil {
		t.queries = append(t.queries, tracedQuery{q, t.view.rule})
	}
}

func (t *trace) noteTerms(wanted func(Term) bool) {
	if t.note(sawCounts); t != nil {
		t.terms = append(t.terms, tracedTerms{wanted, t.view.rule})
	}
}

func (t *trace) noteClaim(claim types.NamespacedName) {
	if t.note(sawCounts); t != nil {
		t.claims = append(t.claims, claim)
	}
}

// saw reports whether the rule has looked at any of the things.
func (t *trace) saw(rule *string, things sight) bool {
	return slices.ContainsFunc(t.sights, func(s ruleSight) bool { return s.rule == rule && s.sight&things != 0 })
}

// anyRuleSaw reports whether some rule has looked at all of the things.
func (t *trace) anyRuleSaw(things sight) bool {
	return slices.ContainsFunc(t.sights, func(s ruleSight) bool { return s.sight&things == things })
}
