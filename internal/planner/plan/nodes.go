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

// selectNodes returns the nodes that each choice names or selects. An unknown name is an error.
// A selector that matches no node is only recorded in the result.
func (r *run) selectNodes(choices ...string) (chosen []*v1.Node, _ error) {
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
		if len(matching) == 0 {
			if !strings.ContainsAny(choice, "=!(<>") { // without an operator, it was probably meant as a name
				return nil, noSuchNode(unknown, all)
			}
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

// evictable returns the pods that a drain of the nodes would evict.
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
		node.Spec.Unschedulable = true
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&cordon) })
		node.Spec.Taints = append(node.Spec.Taints, cordon)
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
	r.evictAndReplace(p)
	if p.Active() {
		r.out.Evicted = append(r.out.Evicted, departure(p))
	}
}

// removeNodes evicts the nodes' pods, and deletes the nodes with their daemon pods, static pods and ResourceSlices.
func (r *run) removeNodes(nodes []*v1.Node) {
	if len(nodes) == 0 {
		return
	}
	r.evictFrom(nodes)
	names := namesOf(nodes)
	belongsToNodes := func(p *inventory.Pod) bool {
		return p.IsDaemonOrStatic() && (names.Has(p.Node) || p.Node == "" && names.Has(daemon.NodeOf(p.Object())))
	}
	for _, p := range r.inv.Pods("", belongsToNodes) {
		r.deletePod(p.Object())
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

// changeNode updates a node, evicts the pods that do not tolerate a new NoExecute taint, and syncs the DaemonSets with the change.
func (r *run) changeNode(before, after *v1.Node) {
	r.inv.Set(after)
	isNewNoExecute := func(taint *v1.Taint) bool {
		existed := slices.ContainsFunc(before.Spec.Taints, func(old v1.Taint) bool { return old.MatchTaint(taint) })
		return taint.Effect == v1.TaintEffectNoExecute && !existed
	}
	expires := func(t v1.Toleration) bool { return t.TolerationSeconds != nil }
	for _, p := range r.evictable([]*v1.Node{after}) {
		lasting := slices.DeleteFunc(slices.Clone(p.Object().Spec.Tolerations), expires)
		if _, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), after.Spec.Taints, lasting, isNewNoExecute, false); found {
			r.evict(p)
		}
	}
	for _, ds := range inventory.List[*appsv1.DaemonSet](r.inv, "") {
		r.syncDaemonPods(ds, before, after)
	}
}

// syncDaemonPods creates or deletes a DaemonSet's pod on a node, if the change to the node calls for that.
func (r *run) syncDaemonPods(ds *appsv1.DaemonSet, before, after *v1.Node) {
	set := daemon.NewSet(ds)
	was, is := set.On(before), set.On(after)
	if was.Start == is.Start && was.Stay == is.Stay {
		return
	}
	isElsewhere := func(p *inventory.Pod) bool { return cmp.Or(p.Node, daemon.NodeOf(p.Object())) != after.Name }
	pods := slices.DeleteFunc(workload.Active(r.inv, ds), isElsewhere)
	if is.Start && len(pods) == 0 {
		admission.Create(r.inv, set.NewPod(after.Name))
	}
	if !is.Stay {
		for _, p := range pods {
			r.scaleDown(p)
		}
	}
}
