package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sort"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

const (
	maxTried     = 40
	maxSuggested = 5
)

// A remedy is changes to a pod and to one node.
type remedy struct {
	node     *v1.Node
	changes  []change
	refusals int
}

func (r remedy) cost() (sum float64) {
	for _, c := range r.changes {
		sum += c.cost
	}
	return sum
}

// shape is shared by remedies that differ only in their node and their amounts.
func (r remedy) shape() string {
	var shapes []string
	for _, c := range r.changes {
		shapes = append(shapes, c.shape)
	}
	slices.Sort(shapes)
	return strings.Join(shapes, "\n")
}

// suggest guesses generously what would open each node, and then lets the engine strike out what is not needed.
func (j Explainer) suggest(ctx context.Context, pod *v1.Pod, nodes []algorithm.NodeReport) (suggestions []Suggestion) {
	var proven []remedy
	for _, r := range j.guess(pod, nodes) {
		if j.helps(ctx, pod, r) {
			proven = append(proven, j.minimize(ctx, pod, r))
		}
	}
	slices.SortStableFunc(proven, func(a, b remedy) int { return cmp.Compare(a.cost(), b.cost()) })
	seen := map[string]bool{}
	for _, r := range proven {
		if len(suggestions) < maxSuggested && !seen[r.shape()] {
			if s, ok := j.verify(ctx, pod, r); ok {
				seen[r.shape()], suggestions = true, append(suggestions, s)
			}
		}
	}
	return suggestions
}

// guess keeps the cheapest remedy among nodes that refuse alike and call for like changes.
func (j Explainer) guess(pod *v1.Pod, nodes []algorithm.NodeReport) (remedies []remedy) {
	g, index := newGuesser(pod, j.ProfileOf(pod)), map[string]int{}
	j.Inventory.Cluster.Inspect(func(v *algorithm.View) {
		for _, refused := range nodes {
			if own := daemon.NodeOf(pod); own != "" && own != refused.Name {
				continue
			}
			var causes strings.Builder
			for _, refusal := range refused.Refusals {
				causes.WriteString(refusal.Text)
			}
			for _, changes := range g.alternatives(v.Node(refused.Name)) {
				r := remedy{inventory.Get[*v1.Node](j.Inventory, "", refused.Name), changes, len(refused.Refusals)}
				key := causes.String() + r.shape()
				if i, ok := index[key]; !ok {
					index[key], remedies = len(remedies), append(remedies, r)
				} else if r.cost() < remedies[i].cost() {
					remedies[i] = r
				}
			}
		}
	})
	slices.SortStableFunc(remedies, func(a, b remedy) int { return cmp.Or(a.refusals-b.refusals, cmp.Compare(a.cost(), b.cost())) })
	return remedies[:min(len(remedies), maxTried)]
}

// minimize drops what the remedy can do without, the costliest first, and softens the rest.
func (j Explainer) minimize(ctx context.Context, pod *v1.Pod, r remedy) remedy {
	slices.SortStableFunc(r.changes, func(a, b change) int { return cmp.Compare(a.cost, b.cost) })
	with := func(i int, instead ...change) remedy {
		return remedy{node: r.node, changes: slices.Replace(slices.Clone(r.changes), i, i+1, instead...)}
	}
	for i, c := range slices.Backward(r.changes) {
		if j.helps(ctx, pod, with(i)) {
			r = with(i)
		} else if c.milder != nil && j.helps(ctx, pod, with(i, c.milder(maxSteps))) {
			r = with(i, c.milder(1+sort.Search(maxSteps, func(n int) bool { return j.helps(ctx, pod, with(i, c.milder(1+n))) })))
		}
	}
	return r
}

func (r remedy) apply(pod *v1.Pod) (*v1.Pod, *v1.Node) {
	pod, node := pod.DeepCopy(), r.node.DeepCopy()
	for _, c := range r.changes {
		c.apply(&pod.Spec, node)
	}
	return pod, node
}

func (j Explainer) helps(ctx context.Context, pod *v1.Pod, r remedy) bool {
	changed, node := r.apply(pod)
	return j.placeWith(ctx, withoutExtenders(j.ProfileOf(pod)), changed, node) != ""
}

// placeWith returns where a pod would go if one node were different, or "".
func (j Explainer) placeWith(ctx context.Context, profile *algorithm.Profile, pod *v1.Pod, node *v1.Node) string {
	cluster := j.Inventory.Cluster
	defer cluster.Begin().Rollback()
	cluster.Set(node)
	placement, _ := cluster.Place(ctx, profile, pod, j.Seed) // a change on which a rule fails is no help
	return placement.Node
}

// verify judges what the patches give, so that what is printed is what was tried.
func (j Explainer) verify(ctx context.Context, pod *v1.Pod, r remedy) (s Suggestion, ok bool) {
	changedPod, changedNode := r.apply(pod)
	changedPod, podOK := viaPatch(&s, pod, changedPod)
	changedNode, nodeOK := viaPatch(&s, r.node, changedNode)
	if !podOK || !nodeOK || s.Patches == nil || len(admission.Refusals(j.Inventory, changedPod)) > len(admission.Refusals(j.Inventory, pod)) {
		return s, false
	}
	for _, c := range r.changes {
		s.Changes = append(s.Changes, c.text)
	}
	s.Node = j.placeWith(ctx, j.ProfileOf(pod), changedPod, changedNode)
	return s, s.Node != ""
}

// viaPatch adds the patch from one object to another to the suggestion, and returns what applying it gives.
func viaPatch[T any, P interface {
	*T
	kinds.Object
}](s *Suggestion, before, after P) (_ P, ok bool) {
	from, _ := json.Marshal(before) // which fails for no API object
	to, _ := json.Marshal(after)
	patch, err := strategicpatch.CreateTwoWayMergePatch(from, to, before)
	if err != nil || string(patch) == "{}" {
		return before, err == nil
	}
	s.Patches = append(s.Patches, Patch{Kind: kinds.Of(before), Namespace: before.GetNamespace(), Name: before.GetName(), Patch: patch})
	patched := P(new(T))
	to, err = strategicpatch.StrategicMergePatch(from, patch, before)
	return patched, err == nil && json.Unmarshal(to, patched) == nil
}
