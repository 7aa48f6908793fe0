package engine

import (
	"context"
	"iter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxScore is the best score that a priority can give. The worst is 0.
const MaxScore = 100

// A Predicate rules out the nodes on which a pod must not run, like a Filter plugin of kube-scheduler.
//
// Rules run under the cluster's lock, one at a time. They must not block, nor keep the [View] or anything that
// it returned once the pod has been judged.
type Predicate interface {
	// Filter does the work that depends on the pod alone, like kube-scheduler's PreFilter, and returns the check
	// to run on each node. It may be called several times for one pod. An error fails the attempt, which is
	// repeated after a backoff.
	Filter(ctx context.Context, p *Pod, v *View) (Filter, error)
}

// A Filter is a predicate prepared for one pod. The zero Filter passes every node.
type Filter struct {
	// Check returns [Fits] if the pod can run on the node. It reports an error with [View.Fail]. It is not called
	// for a node whose result is known from Reads.
	Check func(*Node) Verdict

	// Why returns the reasons for a refusal by Check. It is optional, and is called only when a message is needed.
	// Equal verdicts must give equal reasons, apart from their Detail.
	Why func(*Node, Verdict) []Reason

	// Reads states what Check depends on.
	Reads Reads

	// Everywhere, if set, refuses the pod on every node, and Check is not called.
	Everywhere *Reason

	// Settled promises that no result changes when a pod that the rule counts is placed on a node that Check
	// passes. As an extender, berth then need not wait to see where such a pod goes.
	Settled bool

	// Until, if set, is when a refusal may end although nothing in the cluster has changed.
	Until time.Time

	// Held, with Everywhere, says that the pod is not ready to be scheduled. The refusal is then not written to
	// the pod's status.
	Held bool

	// Reserve, if set, is called for the node chosen. It returns changed copies of
	// objects from [Get], or new ones, to be written before the pod is bound.
	// berth's scheduler can write only what its built-in rules return, so setting
	// this or Reset in a custom rule fails the attempt.
	Reserve func(*Node) []metav1.Object

	// Room, if set, returns no less than the number of pods like this one that would pass on the node together. It lets
	// the engine choose a domain for a gang without trying each. The Reads must have a key.
	Room func(*Node) int64

	// Reset, if set, is called when the pod fits nowhere. It returns changed copies of the objects whose current
	// state keeps the pod from fitting, for the scheduler to write.
	Reset func() []metav1.Object
}

// A Verdict is a filter's result for one node. Any value other than [Fits] is a refusal. A filter with several
// ways to refuse gives each its own value, which its Why turns into words.
type Verdict uint64

const (
	// Fits passes the node.
	Fits Verdict = iota
	// Refused is the refusal to use when a filter has only one way to refuse.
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
	// Undecided says that the rule could not tell, so the pod might fit after all.
	Undecided bool
	// IsError says that the node is refused because the rule met an error there.
	IsError bool
}

// A Priority scores the nodes that passed every predicate, like a Score plugin of kube-scheduler. It runs
// under the same conditions as a [Predicate].
type Priority interface {
	// Scorer does the work that depends on the pod alone, like kube-scheduler's PreScore, and returns the function
	// that scores each of the feasible nodes.
	Scorer(ctx context.Context, p *Pod, v *View, feasible NodeSet) (Scorer, error)
}

// A Scorer is a priority prepared for one pod. The zero Scorer gives every node 0.
type Scorer struct {
	// Score rates one node, and higher is better. It reports an error with [View.Fail]. If Reads has a key and
	// Normalize is nil, Score may be skipped for a node that cannot win.
	Score func(*Node) int64

	// Normalize maps what Score returned onto 0 to [MaxScore], given the lowest
	// and highest values among the nodes scored. If it is nil, Score itself
	// must keep to that range.
	Normalize func(raw, lo, hi int64) int64

	// Reads states what Score depends on.
	Reads Reads

	// Skip holds nodes that get 0 and do not count towards lo and hi.
	Skip NodeSet

	inBulk func(slots []int32, points []uint8) // see BulkScorer
}

// A Watcher is a rule that reads objects other than nodes and pods, and says which kinds.
// A live scheduler watches only the kinds that its rules ask for.
type Watcher interface {
	Watches() []Kind
}

// A PartsReader is a custom rule that says which parts of pods and nodes it reads. A snapshot leaves out what
// the built-in rules do not read, unless it is taken with a Policy whose rules ask for more. If a custom rule
// is not a PartsReader, its results on a snapshot count as incomplete.
type PartsReader interface {
	PartsRead() Parts
}

// Parts names annotations and fields of API objects.
type Parts struct {
	// Annotations are the keys of the annotations that the rule reads.
	Annotations []string
	// AnyAnnotation is for a rule that loops over annotations, or works out their keys.
	AnyAnnotation bool
	// Fields are each the name of a Go type and a JSON key, such as "PodSpec.serviceAccountName". Without the
	// type, as in ".serviceAccountName", the key can be in any type.
	Fields []string
}

// PartsReaders yields the rules that may read more than a snapshot usually keeps: the custom ones, and any
// built-in [PartsReader]. Each comes as its name and its PartsReader, which is nil if the rule does not say what it reads.
func PartsReaders(p *Profile) iter.Seq2[string, PartsReader] {
	return func(yield func(string, PartsReader) bool) {
		for _, rule := range p.Enforced().Predicates {
			reader, _ := rule.Predicate.(PartsReader)
			if (rule.Custom || reader != nil) && !yield(rule.Name, reader) {
				return
			}
		}
		for _, rule := range p.Priorities {
			reader, _ := rule.Priority.(PartsReader)
			if (rule.Custom || reader != nil) && !yield(rule.Name, reader) {
				return
			}
		}
	}
}
