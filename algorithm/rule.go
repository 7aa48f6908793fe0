package algorithm

import "github.com/berth-scheduler/berth/internal/engine"

// A Predicate rules out the nodes on which a pod must not run. It has one method, which is
// called once for each attempt to place a pod:
//
//	Filter(ctx context.Context, p *Pod, v *View) (Filter, error)
//
// An error fails the attempt, which is repeated after a backoff. Rules run under the cluster's
// lock, one at a time. They must not block, nor keep the [View] or anything that it returned.
type Predicate = engine.Predicate

// A Filter is a predicate prepared for one pod. Its Check judges a node, its Why puts a
// refusal into words, and its Reads says what Check depends on. The zero Filter passes
// every node. See [engine.Filter] for the other fields.
type Filter = engine.Filter

// A Verdict is a filter's answer for one node. Any value other than [Fits] is a refusal. The filter chooses what each
// value means, and its Why turns the value into a [Reason].
type Verdict = engine.Verdict

const (
	// Fits passes the node.
	Fits = engine.Fits
	// Refused is the verdict to use in a filter that has only one way to refuse.
	Refused = engine.Refused
)

// FitsIf returns [Fits] if ok, and [Refused] if not.
func FitsIf(ok bool) Verdict { return engine.FitsIf(ok) }

// A Reason says why a pod does not fit a node. The pod's status counts the nodes that have the same Text, so put
// names and amounts in Detail. See [engine.Reason].
type Reason = engine.Reason

// Nowhere returns the filter that refuses a pod whatever the node, for a reason that no eviction can cure.
func Nowhere(text, detail string) Filter {
	return Filter{Everywhere: &Reason{Text: text, Detail: detail, Unresolvable: true}}
}

// A Priority ranks the nodes that passed every predicate. It runs under the same conditions
// as a [Predicate], and has one method:
//
//	Scorer(ctx context.Context, p *Pod, v *View, feasible NodeSet) (Scorer, error)
type Priority = engine.Priority

// A Scorer is a priority prepared for one pod. Its Score rates a node from 0 to [MaxScore], and its
// Reads says what that depends on. The zero Scorer gives every node 0. See [engine.Scorer] for the other fields.
type Scorer = engine.Scorer

// MaxScore is the best score that a priority can give. The worst is 0.
const MaxScore = engine.MaxScore

// A PartsReader is a rule that says which parts of pods and nodes it reads, so that a snapshot can keep them:
//
//	PartsRead() Parts
//
// On a snapshot, the answers of a registered rule that lacks this method count as incomplete.
type PartsReader = engine.PartsReader

// Parts are annotations and fields of API objects. See [engine.Parts].
type Parts = engine.Parts
