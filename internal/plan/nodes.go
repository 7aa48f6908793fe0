package plan

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/daemon"
	"github.com/berth-scheduler/berth/internal/inventory"
	"github.com/berth-scheduler/berth/internal/nearest"
)

// choose records a selector that matches no node, and refuses a name that is none's.
func (r *run) choose(choices ...string) (chosen []*v1.Node, _ error) {
	all := inventory.List[*v1.Node](r.inv, "")
	for _, choice := range choices {
		named, unknown := r.nodesNamed(choice)
		if unknown == "" {
			chosen = append(chosen, named...)
			continue
		}
		selector, err := labels.Parse(choice)
		if err != nil {
			return nil, fmt.Errorf("%q is neither the names of nodes nor a label selector: %w", choice, err)
		}
		matching := slices.DeleteFunc(slices.Clone(all), func(n *v1.Node) bool { return !selector.Matches(labels.Set(n.Labels)) })
		if len(matching) == 0 && !strings.ContainsAny(choice, "=!(<>") {
			return nil, noSuchNode(unknown, all)
		} else if len(matching) == 0 {
			r.out.Unmatched = append(r.out.Unmatched, choice)
		}
		chosen = append(chosen, matching...)
	}
	return chosen, nil
}

func (r *run) nodesNamed(names string) (nodes []*v1.Node, unknown string) {
	for name := range strings.FieldsFuncSeq(names, func(c rune) bool { return c == ',' }) {
		node := inventory.Get[*v1.Node](r.inv, "", strings.TrimPrefix(name, "node/"))
		if node == nil {
			return nil, name
		}
		nodes = append(nodes, node)
	}
	return nodes, ""
}

func noSuchNode(name string, all []*v1.Node) error {
	if near, ok := nearest.Among(name, sets.List(namesOf(all))); ok {
		return fmt.Errorf("there is no node %q; did you mean %q?", name, near)
	}
	return fmt.Errorf("there is no node %q; give a node's name, or a selector such as pool=blue", name)
}

func namesOf(nodes []*v1.Node) sets.Set[string] {
	names := sets.New[string]()
	for _, n := range nodes {
		names.Insert(n.Name)
	}
	return names
}

// evictable returns the pods that draining the nodes would end.
func (r *run) evictable(nodes []*v1.Node) []*inventory.Pod {
	if len(nodes) == 0 {
		return nil
	}
	names := namesOf(nodes)
	return r.inv.Pods("", func(p *inventory.Pod) bool { return names.Has(p.Node) && !p.Finished && !p.Tied() })
}

// drain cordons the nodes, and leaves only their daemon and static pods.
func (r *run) drain(nodes []*v1.Node) {
	for _, node := range nodes {
		node = node.DeepCopy()
		cordon := v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}
		node.Spec.Unschedulable, node.Spec.Taints = true, append(slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&cordon) }), cordon)
		r.inv.Set(node)
	}
	r.evictFrom(nodes)
}

func (r *run) evictFrom(nodes []*v1.Node) {
	for _, p := range r.evictable(nodes) {
		if r.displace(p); p.Active() {
			r.out.Evicted = append(r.out.Evicted, departure(p))
		}
	}
}

// removeNodes takes away the nodes, and all that exists only for them.
func (r *run) removeNodes(nodes []*v1.Node) {
	if len(nodes) == 0 {
		return
	}
	r.evictFrom(nodes)
	names := namesOf(nodes)
	for _, p := range r.inv.Pods("", func(p *inventory.Pod) bool {
		return p.Tied() && (names.Has(p.Node) || p.Node == "" && names.Has(daemon.NodeOf(p.Object())))
	}) {
		r.erase(p.Object())
	}
	for _, slice := range inventory.List[*resourcev1.ResourceSlice](r.inv, "") {
		if names.Has(ptr.Deref(slice.Spec.NodeName, "")) {
			r.inv.Delete(slice)
		}
	}
	for _, node := range nodes {
		r.inv.Delete(node)
	}
}
