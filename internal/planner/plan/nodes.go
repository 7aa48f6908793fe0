package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/config/nearest"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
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
	return r.inv.Pods("", func(p *inventory.Pod) bool { return names.Has(p.Node) && !p.Finished && !p.IsDaemonOrStatic() })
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
		r.evict(p)
	}
}

func (r *run) evict(p *inventory.Pod) {
	if r.displace(p); p.Active() {
		r.out.Evicted = append(r.out.Evicted, departure(p))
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
		return p.IsDaemonOrStatic() && (names.Has(p.Node) || p.Node == "" && names.Has(daemon.NodeOf(p.Object())))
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

// changeNode ends the pods that may not stay, and makes the daemon pods that the change calls for.
func (r *run) changeNode(before, after *v1.Node) {
	r.inv.Set(after)
	expels := func(taint *v1.Taint) bool {
		return taint.Effect == v1.TaintEffectNoExecute && !slices.ContainsFunc(before.Spec.Taints, func(old v1.Taint) bool { return old.MatchTaint(taint) })
	}
	for _, p := range r.evictable([]*v1.Node{after}) {
		lasting := slices.DeleteFunc(slices.Clone(p.Object().Spec.Tolerations), func(t v1.Toleration) bool { return t.TolerationSeconds != nil })
		if _, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), after.Spec.Taints, lasting, expels, false); found {
			r.evict(p)
		}
	}
	for _, ds := range inventory.List[*appsv1.DaemonSet](r.inv, "") {
		set := daemon.NewSet(ds)
		was, is := set.On(before), set.On(after)
		if was.Start == is.Start && was.Stay == is.Stay {
			continue
		}
		pods := slices.DeleteFunc(workload.Active(r.inv, ds), func(p *inventory.Pod) bool { return cmp.Or(p.Node, daemon.NodeOf(p.Object())) != after.Name })
		if is.Start && len(pods) == 0 {
			admission.Create(r.inv, set.NewPod(after.Name))
		}
		for i := 0; i < len(pods) && !is.Stay; i++ {
			r.retire(pods[i])
		}
	}
}
