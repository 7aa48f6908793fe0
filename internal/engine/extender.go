package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
)

// An Extender has a say in placing pods from outside the process. Unlike a rule
// it may block: it is called without the cluster's lock. It must not modify its arguments.
type Extender interface {
	// Wants reports whether the extender is to be asked about this pod at all.
	Wants(pod *v1.Pod) bool
	// Filter returns, by name, the nodes that it refuses.
	Filter(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]Reason, error)
	// Prioritize returns scores by name, on the scale of [MaxScore] but not held
	// to it. A node left out gets 0, and so does every node after an error.
	Prioritize(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) (map[string]int64, error)
	// Preempt returns the candidates on which it would accept the pod, with their
	// victims or with others.
	Preempt(ctx context.Context, pod *v1.Pod, candidates []Candidate) ([]Candidate, error)
}

// A NamedExtender is an extender with its part in a [Profile].
type NamedExtender struct {
	Name string
	// Weight multiplies its scores. At 0 it is not asked for any.
	Weight int64
	// Ignorable lets an attempt go on when its Filter or Preempt fails.
	Ignorable bool
	// Bind, if set, binds the pods that it wants, in the scheduler's place.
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

// advice is what a profile's extenders said of a pod. The zero advice changes nothing.
type advice struct {
	offered  map[string]bool // the nodes that the predicates passed at the time
	opinions []opinion
}

type opinion struct {
	*NamedExtender
	refusals map[string]Reason
	scores   map[string]int64
}

// of returns a blank opinion for an extender that was not asked.
func (a advice) of(e *NamedExtender) opinion {
	if i := slices.IndexFunc(a.opinions, func(o opinion) bool { return o.NamedExtender == e }); i >= 0 {
		return a.opinions[i]
	}
	return opinion{NamedExtender: e}
}

// extendersFor returns a blank opinion for each extender that wants the pod.
func (p *Profile) extendersFor(pod *v1.Pod) (opinions []opinion) {
	for i := range p.Extenders {
		if e := &p.Extenders[i]; e.Wants(pod) {
			opinions = append(opinions, opinion{NamedExtender: e})
		}
	}
	return opinions
}

// consult offers the extenders the nodes that pass the predicates. The cluster
// moves on meanwhile, so the caller must run the predicates again.
func (c *Cluster) consult(ctx context.Context, profile *Profile, p *Pod) (advice, error) {
	a := advice{opinions: profile.extendersFor(p.Pod)}
	if a.opinions == nil {
		return a, nil
	}
	var nodes []*v1.Node
	err := c.judge(ctx, func(v *View) {
		nodes = nil
		for n := range v.Nodes(v.admit(ctx, profile, p, v.All()).feasible) {
			nodes = append(nodes, n.Node)
		}
	})
	if err != nil {
		return advice{}, err
	}
	a.offered = make(map[string]bool, len(nodes))
	for _, node := range nodes {
		a.offered[node.Name] = true
	}

	var failures error
	resume := pauseFor(ctx)
	defer func() { resume(failures) }()
	for i := 0; i < len(a.opinions) && len(nodes) > 0; i++ {
		o := &a.opinions[i]
		err := catch(func() (err error) {
			o.refusals, err = o.Filter(ctx, p.Pod, nodes)
			return err
		})
		if err != nil {
			o.refusals, failures = nil, err
		}
		if err != nil && (!o.Ignorable || ctx.Err() != nil) {
			return advice{}, fmt.Errorf("extender %s: %w", o.Name, err)
		}
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
			_, refused := o.refusals[node.Name]
			return refused
		})
	}

	if len(nodes) > 1 {
		failures = errors.Join(failures, a.prioritize(ctx, p.Pod, nodes))
	}
	return a, nil
}

// prioritize asks all the extenders at once. One that fails gives no scores.
func (a advice) prioritize(ctx context.Context, pod *v1.Pod, nodes []*v1.Node) error {
	var calls errgroup.Group
	for i := range a.opinions {
		o := &a.opinions[i]
		if o.Weight == 0 {
			continue
		}
		calls.Go(func() error {
			return catch(func() error {
				scores, err := o.Prioritize(ctx, pod, nodes)
				if err == nil {
					o.scores = scores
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

// follow strikes off the nodes that came to pass the predicates too late to be
// offered, and then those that each extender refused.
func (list *shortlist) follow(v *View, a advice) {
	list.advice = a
	if passed := list.feasible; a.opinions != nil {
		list.strike(v, stage{rule: &a.opinions[0].Name, origin: lateness}, func(n *Node) (Reason, bool) {
			return Reason{Text: "node(s) changed while extenders were being asked", Unresolvable: true}, passed.Has(n) && !a.offered[n.Name]
		})
	}
	for _, o := range a.opinions {
		if len(o.refusals) > 0 {
			list.strike(v, stage{rule: &o.Name, origin: anExtender}, refusalsIn(o.refusals))
		}
	}
}

// maxExtenderScore keeps a total from overflowing, whatever an extender replies.
const maxExtenderScore = 1 << 24

func (o opinion) weightedScore(node string) int64 {
	return o.Weight * min(max(o.scores[node], -maxExtenderScore), maxExtenderScore)
}
