package algorithm

import (
	"cmp"
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine"
)

// A PredicateFunc is a [Predicate] written as a plain function. The reason is
// optional, and becomes [Reason.Text].
type PredicateFunc func(pod *v1.Pod, node *Node) (fits bool, reason string, err error)

// Filter implements [Predicate].
func (f PredicateFunc) Filter(_ context.Context, p *Pod, v *View) (Filter, error) {
	texts := engine.VerdictTable{}
	return Filter{
		Check: func(n *Node) Verdict {
			fits, reason, err := f(p.Pod, n)
			switch {
			case err != nil:
				v.Fail(fmt.Errorf("node %s: %w", n.Name, err))
				return Fits
			case fits:
				return Fits
			}
			return texts.VerdictFor(reason)
		},
		Why: func(_ *Node, verdict Verdict) []Reason {
			return []Reason{{Text: texts[verdict]}}
		},
	}, nil
}

// Reading returns f as a predicate whose answers the engine can reuse:
//
//	fits.Reading(func(p *v1.Pod) Reads { return NodeObject(p.Labels["team"]) })
func (f PredicateFunc) Reading(reads func(*v1.Pod) Reads) Predicate {
	return readingPredicate{f, reads}
}

type readingPredicate struct {
	fits  PredicateFunc
	reads func(*v1.Pod) Reads
}

func (r readingPredicate) Filter(ctx context.Context, p *Pod, v *View) (Filter, error) {
	filter, err := r.fits.Filter(ctx, p, v)
	filter.Reads = r.reads(p.Pod)
	return filter, err
}

// A PriorityFunc is a [Priority] written as a plain function. It returns a
// score from 0 to [MaxScore].
type PriorityFunc func(pod *v1.Pod, node *Node) (score int64, err error)

// Scorer implements [Priority].
func (f PriorityFunc) Scorer(_ context.Context, p *Pod, v *View, _ NodeSet) (Scorer, error) {
	return Scorer{Score: func(n *Node) int64 {
		score, err := f(p.Pod, n)
		if err := cmp.Or(err, engine.CheckScore(score)); err != nil {
			v.Fail(fmt.Errorf("node %s: %w", n.Name, err))
		}
		return score
	}}, nil
}

// Reading is [PredicateFunc.Reading] for a priority.
func (f PriorityFunc) Reading(reads func(*v1.Pod) Reads) Priority {
	return readingPriority{f, reads}
}

type readingPriority struct {
	score PriorityFunc
	reads func(*v1.Pod) Reads
}

func (r readingPriority) Scorer(ctx context.Context, p *Pod, v *View, feasible NodeSet) (Scorer, error) {
	scorer, err := r.score.Scorer(ctx, p, v, feasible)
	scorer.Reads = r.reads(p.Pod)
	return scorer, err
}
