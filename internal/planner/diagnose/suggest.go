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

// A fix is a set of changes to a pod and to one node.
type fix struct {
	node     *v1.Node
	changes  []change
	refusals int
}

func (f fix) cost() (sum float64) {
	for _, c := range f.changes {
		sum += c.cost
	}
	return sum
}

// shape is the same for fixes that differ only in their node and their amounts.
func (f fix) shape() string {
	var shapes []string
	for _, c := range f.changes {
		shapes = append(shapes, c.shape)
	}
	slices.Sort(shapes)
	return strings.Join(shapes, "\n")
}

// suggestFor proposes more changes than each node is likely to need, and then uses the engine to drop the unnecessary ones.
// The owner is the workload to patch, or nil.
func (e Explainer) suggestFor(ctx context.Context, pod *v1.Pod, owner kinds.Object, nodes []algorithm.NodeReport) []Suggestion {
	var suggestions []Suggestion
	var proven []fix
	for _, f := range e.propose(pod, owner, nodes) {
		if e.helps(ctx, pod, f) {
			proven = append(proven, e.minimize(ctx, pod, f))
		}
	}
	slices.SortStableFunc(proven, func(a, b fix) int { return cmp.Compare(a.cost(), b.cost()) })
	seen := map[string]bool{}
	for _, f := range proven {
		if len(suggestions) == maxSuggested || seen[f.shape()] {
			continue
		}
		if s, ok := e.verify(ctx, pod, owner, f); ok {
			seen[f.shape()] = true
			suggestions = append(suggestions, s)
		}
	}
	return suggestions
}

// propose returns the fixes that are worth trying. Of the nodes that refuse the pod for
// the same reasons and need the same kinds of change, it keeps only the cheapest to fix.
func (e Explainer) propose(pod *v1.Pod, owner kinds.Object, nodes []algorithm.NodeReport) (fixes []fix) {
	proposer := e.newProposer(pod, owner)
	index := map[string]int{}
	keepCheapest := func(key string, f fix) {
		i, ok := index[key]
		if !ok {
			index[key] = len(fixes)
			fixes = append(fixes, f)
		} else if f.cost() < fixes[i].cost() {
			fixes[i] = f
		}
	}
	ownNode := daemon.NodeOf(pod)
	e.Inventory.Cluster.Inspect(func(v *algorithm.View) {
		for _, refused := range nodes {
			if ownNode != "" && ownNode != refused.Name {
				continue
			}
			var reasons strings.Builder
			for _, refusal := range refused.Refusals {
				reasons.WriteString(refusal.Text)
			}
			node := inventory.Get[*v1.Node](e.Inventory, "", refused.Name)
			for _, changes := range proposer.alternatives(v.Node(refused.Name)) {
				f := fix{node: node, changes: changes, refusals: len(refused.Refusals)}
				keepCheapest(reasons.String()+f.shape(), f)
			}
		}
	})
	slices.SortStableFunc(fixes, func(a, b fix) int { return cmp.Or(a.refusals-b.refusals, cmp.Compare(a.cost(), b.cost())) })
	return fixes[:min(len(fixes), maxTried)]
}

// minimize drops the changes that a fix works without, the costliest first, and makes the rest as mild as it can.
func (e Explainer) minimize(ctx context.Context, pod *v1.Pod, f fix) fix {
	slices.SortStableFunc(f.changes, func(a, b change) int { return cmp.Compare(a.cost, b.cost) })
	with := func(i int, instead ...change) fix {
		return fix{node: f.node, changes: slices.Replace(slices.Clone(f.changes), i, i+1, instead...)}
	}
	for i, c := range slices.Backward(f.changes) {
		if e.helps(ctx, pod, with(i)) {
			f = with(i)
		} else if c.milder != nil && e.helps(ctx, pod, with(i, c.milder(maxSteps))) {
			isEnough := func(n int) bool { return e.helps(ctx, pod, with(i, c.milder(1+n))) }
			step := 1 + sort.Search(maxSteps, isEnough)
			f = with(i, c.milder(step))
		}
	}
	return f
}

func (f fix) apply(pod *v1.Pod) (*v1.Pod, *v1.Node) {
	pod, node := pod.DeepCopy(), f.node.DeepCopy()
	for _, c := range f.changes {
		c.apply(&pod.Spec, node)
	}
	return pod, node
}

func (e Explainer) helps(ctx context.Context, pod *v1.Pod, f fix) bool {
	changed, node := f.apply(pod)
	return e.placeWith(ctx, withoutExtenders(e.ProfileOf(pod)), changed, node) != ""
}

// placeWith returns where a pod would go if one node were different, or "".
func (e Explainer) placeWith(ctx context.Context, profile *algorithm.Profile, pod *v1.Pod, node *v1.Node) string {
	cluster := e.Inventory.Cluster
	defer cluster.Begin().Rollback()
	cluster.Set(node)
	placement, _ := cluster.Place(ctx, profile, pod, e.Seed) // a change on which a rule fails is no help
	return placement.Node
}

// verify turns a fix into patches, and places the patched pod, so that what is printed is what was tried.
// If the workload's template can take the same changes, its patch stands in for that of the pod.
func (e Explainer) verify(ctx context.Context, pod *v1.Pod, owner kinds.Object, f fix) (s Suggestion, ok bool) {
	changedPod, changedNode := f.apply(pod)
	changedPod, podOK := viaPatch(&s, pod, changedPod)
	changedNode, nodeOK := viaPatch(&s, f.node, changedNode)
	if !podOK || !nodeOK || s.Patches == nil {
		return s, false
	}
	refusedBefore := admission.ResourceRefusals(e.Inventory, pod)
	if len(admission.ResourceRefusals(e.Inventory, changedPod)) > len(refusedBefore) {
		return s, false
	}
	for _, c := range f.changes {
		s.Changes = append(s.Changes, c.text)
	}
	if len(f.changes) == 1 {
		s.cause = f.changes[0].cause
	}
	if changed := f.applyToWorkload(owner, pod, changedPod); changed != nil && s.Patches[0].Kind == kinds.Pod {
		if patch, err := patchBetween(owner, changed); err == nil && !patch.isEmpty() {
			s.Patches[0] = patch
		}
	}
	s.Node = e.placeWith(ctx, e.ProfileOf(pod), changedPod, changedNode)
	return s, s.Node != ""
}

// viaPatch adds the patch from one object to another to the suggestion, and returns what applying it gives.
func viaPatch[T any, P interface {
	*T
	kinds.Object
}](s *Suggestion, before, after P) (_ P, ok bool) {
	patch, err := patchBetween(before, after)
	if err != nil || patch.isEmpty() {
		return before, err == nil
	}
	s.Patches = append(s.Patches, patch)
	from, _ := json.Marshal(before) // encoding an API object cannot fail
	to, err := strategicpatch.StrategicMergePatch(from, patch.Patch, before)
	patched := P(new(T))
	return patched, err == nil && json.Unmarshal(to, patched) == nil
}

func patchBetween(before, after kinds.Object) (Patch, error) {
	from, _ := json.Marshal(before) // encoding an API object cannot fail
	to, _ := json.Marshal(after)
	patch, err := strategicpatch.CreateTwoWayMergePatch(from, to, before)
	return Patch{Kind: kinds.Of(before), Namespace: before.GetNamespace(), Name: before.GetName(), Patch: patch}, err
}

func (p Patch) isEmpty() bool { return string(p.Patch) == "{}" }
