package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// A trace records what each predicate reads during one attempt. From that the engine knows which pods could
// change a predicate's result, without the rule having to declare it. Preemption, nominated pods and offers
// all use it. A nil trace records nothing.
type trace struct {
	view     *View
	accesses []ruleAccess // a slice, since there are few and they are read for every node of a recheck
	queries  []tracedQuery
	terms    []tracedTerms
	claims   []types.NamespacedName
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

type ruleAccess struct {
	rule   *string
	access access
}

// An access is a set of the kinds of thing that a rule has read.
type access uint8

const (
	readPods       access = 1 << iota // a node's pods, or what they use
	readOtherNodes                    // nodes besides the one being checked
	readCounts                        // counts of pods, or of their terms or claims
)

func (v *View) startTrace() (stop func()) {
	v.cluster.trace = &trace{view: v}
	return func() { v.cluster.trace = nil }
}

func (t *trace) note(s access) {
	if t == nil {
		return
	}
	for i := range t.accesses {
		if t.accesses[i].rule == t.view.rule {
			t.accesses[i].access |= s
			return
		}
	}
	t.accesses = append(t.accesses, ruleAccess{t.view.rule, s})
}

// noteReads records what a rule declares that it reads, since the rule does not run when its result is cached.
func (t *trace) noteReads(reads Reads) {
	if reads.scope == nodeAndPods {
		t.note(readPods)
	}
}

func (t *trace) noteQuery(q PodQuery) {
	if t != nil {
		t.note(readCounts)
		t.queries = append(t.queries, tracedQuery{q, t.view.rule})
	}
}

func (t *trace) noteTerms(wanted func(Term) bool) {
	if t != nil {
		t.note(readCounts)
		t.terms = append(t.terms, tracedTerms{wanted, t.view.rule})
	}
}

func (t *trace) noteClaim(claim types.NamespacedName) {
	if t != nil {
		t.note(readCounts)
		t.claims = append(t.claims, claim)
	}
}

// hasRead reports whether the rule has read any of the things.
func (t *trace) hasRead(rule *string, things access) bool {
	return slices.ContainsFunc(t.accesses, func(s ruleAccess) bool { return s.rule == rule && s.access&things != 0 })
}

// anyRuleRead reports whether a single rule has read all of the things.
func (t *trace) anyRuleRead(things access) bool {
	return slices.ContainsFunc(t.accesses, func(s ruleAccess) bool { return s.access&things == things })
}
