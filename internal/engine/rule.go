package engine

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxScore is the best score that a priority can give. The worst is 0.
const MaxScore = 100

// A Predicate rules out the nodes on which a pod must not run.
//
// Rules run under the cluster's lock, one at a time. They must not block, nor
// keep the [View] or anything it returned once the pod has been judged.
type Predicate interface {
	// Filter does the work that depends on the pod alone, once per attempt.
	// An error fails the attempt, which is repeated after a backoff.
	Filter(ctx context.Context, p *Pod, v *View) (Filter, error)
}

// A Filter is a predicate prepared for one pod. The zero Filter passes every node.
type Filter struct {
	// Check judges one node. It reports a fault with [View.Fail].
	Check func(*Node) Verdict

	// Why puts a refusal into words, and runs only when someone asks. Equal
	// verdicts must give equal reasons, apart from their Detail.
	Why func(*Node, Verdict) []Reason

	// Reads states what Check depends on.
	Reads Reads

	// Everywhere, if set, refuses the pod whatever the node.
	Everywhere *Reason

	// Settled says that the answer stays the same when a pod that the rule counted
	// lands on a node that Check passes, so that an extender need not wait for that.
	Settled bool

	// Until, if set, is when the passing of time alone may lift a refusal.
	Until time.Time

	// Held, with Everywhere, says that the pod is not ready to be scheduled, so
	// that the refusal is no news for its status.
	Held bool

	// Reserve, if set, is called for the node chosen. It returns changed copies of
	// objects from [Get], or new ones, to be written before the pod is bound.
	// berth's scheduler can write only what its built-in rules return, so setting
	// this or Reset in a custom rule fails the attempt.
	Reserve func(*Node) []metav1.Object

	// Reset, if set, is called when the pod fits nowhere. It returns changed copies
	// of objects whose present state is in the pod's way.
	Reset func() []metav1.Object
}

// A Verdict is a filter's answer for one node. Values other than [Fits] are
// refusals, and mean what the filter's Why takes them to mean.
type Verdict uint64

const (
	// Fits passes the node.
	Fits Verdict = iota
	// Refused serves the filters that have a single way to refuse.
	Refused
)

// FitsIf returns [Fits] if ok, and [Refused] if not.
func FitsIf(ok bool) Verdict {
	if ok {
		return Fits
	}
	return Refused
}

// A Reason says why a pod does not fit a node.
type Reason struct {
	// Text is short and names no node, so that equal texts can be counted in
	// the pod's status: "Insufficient cpu".
	Text string
	// Detail gives the particulars: "needs 2, 1500m free".
	Detail string
	// Unresolvable says that evicting pods from the node would not help.
	Unresolvable bool
	// Undecided says that the rule could not tell, so that the node may well do.
	Undecided bool
}

// A Priority ranks the nodes that passed every predicate. It runs under the
// same conditions as a [Predicate].
type Priority interface {
	// Scorer does the work that depends on the pod alone, once per attempt.
	Scorer(ctx context.Context, p *Pod, v *View, feasible NodeSet) (Scorer, error)
}

// A Scorer is a priority prepared for one pod. The zero Scorer gives every node 0.
type Scorer struct {
	// Score rates one node. It reports a fault with [View.Fail]. If it has a key and
	// needs no normalising, it may not be asked about a node that cannot win.
	Score func(*Node) int64

	// Normalize maps what Score returned onto 0 to [MaxScore], given the lowest
	// and highest values among the nodes scored. If it is nil, Score itself
	// must keep to that range.
	Normalize func(raw, lo, hi int64) int64

	// Reads states what Score depends on.
	Reads Reads

	// Skip holds nodes that get 0 and do not count towards lo and hi.
	Skip NodeSet
}
