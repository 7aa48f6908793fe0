package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
)

// An Extender filters and scores nodes from outside the process. Unlike a rule it may block, because it is
// called without the cluster's lock. It must not modify its arguments.
type Extender interface {
	// Wants reports whether the extender is to be asked about this pod at all.
	Wants(pod *v1.Pod) bool
	// Filter returns, by name, the nodes that it refuses.
	Filter(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]Reason, error)
	// Prioritize returns scores by node name. They are on the scale of [MaxScore], but may go beyond it. A node
	// that is left out gets 0, and so does every node after an error.
	Prioritize(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]int64, error)
	// Preempt returns the candidates on which it would accept the pod. It may change their victims.
	Preempt(ctx context.Context, pod *v1.Pod, candidates []Candidate) ([]Candidate, error)
}

// A NamedExtender is an extender with its settings in a [Profile].
type NamedExtender struct {
	Name string
	// Weight multiplies its scores. At 0 it is not asked for any.
	Weight int64
	// Ignorable lets an attempt go on when its Filter or Preempt fails.
	Ignorable bool
	// Bind, if set, is called instead of the scheduler's own binding, for the pods that the extender wants.
	Bind func(ctx context.Context, pod PodID, node string) error
	Extender
}

// BinderOf returns the extender that binds this pod in the scheduler's place, or nil.
func BinderOf(profile *Profile, pod *v1.Pod) *NamedExtender {
	for i := range profile.Extenders {
		if e := &profile.Extenders[i]; e.Bind != nil && e.Wants(pod) {
			return e
		}
	}
	return nil
}

// extenderResults are the replies of a profile's extenders about one pod. The zero value changes nothing.
type extenderResults struct {
	offered map[string]bool // the nodes that passed the predicates before the calls
	results []extenderResult
}

// An extenderResult is the replies of one extender, by node name.
type extenderResult struct {
	*NamedExtender
	refusals map[string]Reason
	scores   map[string]int64
}

// of returns the result of one extender, which is empty if that was not called.
func (replies extenderResults) of(e *NamedExtender) extenderResult {
	if i := slices.IndexFunc(replies.results, func(result extenderResult) bool { return result.NamedExtender == e }); i >= 0 {
		return replies.results[i]
	}
	return extenderResult{NamedExtender: e}
}

// extendersFor returns an empty result for each extender that wants the pod.
func (p *Profile) extendersFor(pod *v1.Pod) (results []extenderResult) {
	for i := range p.Extenders {
		if e := &p.Extenders[i]; e.Wants(pod) {
			results = append(results, extenderResult{NamedExtender: e})
		}
	}
	return results
}

// callExtenders has the extenders filter and score the nodes that pass the predicates. The cluster can change
// during the calls, so the caller must run the predicates again.
func (c *Cluster) callExtenders(ctx context.Context, profile *Profile, p *Pod) (extenderResults, error) {
	replies := extenderResults{results: profile.extendersFor(p.Pod)}
	if replies.results == nil {
		return replies, nil
	}
	var nodes []*v1.Node
	err := c.judge(ctx, func(v *View) {
		nodes = nil
		for n := range v.Nodes(v.runPredicates(ctx, profile, p, v.All()).feasible) {
			nodes = append(nodes, n.Node)
		}
	})
	if err != nil {
		return extenderResults{}, err
	}
	replies.offered = make(map[string]bool, len(nodes))
	for _, node := range nodes {
		replies.offered[node.Name] = true
	}

	var failures error
	resume := pauseFor(ctx)
	defer func() { resume(failures) }()
	for i := range replies.results {
		if len(nodes) == 0 {
			break
		}
		result := &replies.results[i]
		err := catch(func() (err error) {
			result.refusals, err = result.Filter(ctx, p.Pod, nodes)
			return err
		})
		if err != nil {
			result.refusals = nil
			failures = err
		}
		if err != nil && (!result.Ignorable || ctx.Err() != nil) {
			return extenderResults{}, fmt.Errorf("extender %s: %w", result.Name, err)
		}
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
			_, refused := result.refusals[node.Name]
			return refused
		})
	}

	if len(nodes) > 1 {
		failures = errors.Join(failures, replies.prioritize(ctx, p.Pod, nodes))
	}
	return replies, nil
}

// prioritize asks all the extenders at once. One that fails gives no scores.
func (replies extenderResults) prioritize(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) error {
	var calls errgroup.Group
	for i := range replies.results {
		result := &replies.results[i]
		if result.Weight == 0 {
			continue
		}
		calls.Go(func() error {
			return catch(func() error {
				scores, err := result.Prioritize(ctx, pod, nodes)
				if err == nil {
					result.scores = scores
				}
				return err
			})
		})
	}
	return calls.Wait()
}

type pauseKey struct{}

// OnExtenderCalls returns a context under which the cluster's methods call pause before
// they ask extenders about a pod. Afterwards they call its result, with the error of any
// call that failed. That lets a caller give up its own locks meanwhile.
func OnExtenderCalls(ctx context.Context, pause func() (resume func(error))) context.Context {
	return context.WithValue(ctx, pauseKey{}, pause)
}

func pauseFor(ctx context.Context) (resume func(error)) {
	if pause, ok := ctx.Value(pauseKey{}).(func() func(error)); ok {
		return pause()
	}
	return func(error) {}
}

// applyExtenderResults refuses the nodes that the extenders refused. It also refuses those that began to pass
// the predicates only during the calls, since no extender has seen them.
func (filtered *filterResult) applyExtenderResults(v *View, replies extenderResults) {
	filtered.replies = replies
	if replies.results == nil {
		return
	}
	passed := filtered.feasible
	filtered.addRefusals(v, preparedFilter{rule: &replies.results[0].Name, origin: passedTooLate}, func(n *Node) (Reason, bool) {
		isLate := passed.Has(n) && !replies.offered[n.Name]
		return Reason{Text: "node(s) changed while extenders were being asked", Unresolvable: true}, isLate
	})
	for _, result := range replies.results {
		if len(result.refusals) > 0 {
			filtered.addRefusals(v, preparedFilter{rule: &result.Name, origin: anExtender}, refusalsIn(result.refusals))
		}
	}
}

// maxExtenderScore keeps a total from overflowing, whatever an extender replies.
const maxExtenderScore = 1 << 24

func (result extenderResult) weightedScore(node string) int64 {
	return result.Weight * min(max(result.scores[node], -maxExtenderScore), maxExtenderScore)
}
