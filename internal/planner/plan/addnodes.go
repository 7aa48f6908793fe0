package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// addNodes adds copies of the first node of each zone that an addition selects, zone by zone in turn.
func (r *run) addNodes(ctx context.Context, additions ...Addition) error {
	var copies []*nodeTemplate
	for _, a := range additions {
		matching, err := r.selectNodes(a.Like)
		if err != nil {
			return err
		}
		if len(matching) == 0 {
			return fmt.Errorf("no node matches %s, so there is none to copy", a.Like)
		}
		var templates []*nodeTemplate
		zones := sets.New[string]()
		for _, node := range matching {
			if zone := node.Labels[v1.LabelTopologyZone]; !zones.Has(zone) {
				zones.Insert(zone)
				templates = append(templates, r.newNodeTemplate(node))
			}
		}
		for i := range a.Count {
			copies = append(copies, templates[i%len(templates)])
		}
	}
	r.addCopies(ctx, copies)
	return nil
}

// addCopies adds a node for each template. Then it places the daemon pods of every new node, ahead of any other pod.
func (r *run) addCopies(ctx context.Context, templates []*nodeTemplate) {
	for _, template := range templates {
		template.addNode()
	}
	added := r.out.AddedNodes[r.nodesWithDaemons:]
	r.nodesWithDaemons = len(r.out.AddedNodes)
	if len(added) == 0 {
		return
	}
	r.controllers.CreateDaemonPods(added)
	names := sets.New(added...)
	isOther := func(pod *v1.Pod) bool {
		return inventory.OwnerOf(pod).Kind != kinds.DaemonSet || !names.Has(daemon.NodeOf(pod))
	}
	r.schedule(ctx, slices.DeleteFunc(r.inv.Pending(), isOther))
}

// A nodeTemplate is a node to copy, with the objects that belong to that node alone.
type nodeTemplate struct {
	*run
	node       *v1.Node
	slices     []*resourcev1.ResourceSlice
	capacities []*storagev1.CSIStorageCapacity
	pods       []*inventory.Pod // static pods, and the pods of DaemonSets that are not in the input
	serial     int              // the number in the name of the latest copy
}

func (r *run) newNodeTemplate(node *v1.Node) *nodeTemplate {
	t := &nodeTemplate{run: r, node: node}
	for _, slice := range inventory.List[*resourcev1.ResourceSlice](r.inv, "") {
		if ptr.Deref(slice.Spec.NodeName, "") == node.Name {
			t.slices = append(t.slices, slice)
		}
	}
	for _, capacity := range inventory.List[*storagev1.CSIStorageCapacity](r.inv, "") {
		if capacity.NodeTopology == nil {
			continue
		}
		values := slices.Collect(maps.Values(capacity.NodeTopology.MatchLabels))
		if slices.Contains(values, node.Name) {
			t.capacities = append(t.capacities, capacity)
		}
	}
	t.pods = slices.DeleteFunc(r.inv.PodsOn(node.Name), func(p *inventory.Pod) bool {
		return !p.Active() || !p.IsDaemonOrStatic() || r.inv.Object(kinds.DaemonSet, p.Namespace, p.Owner.Name) != nil
	})
	return t
}

// addNode adds a copy of the node, as it was when it joined the cluster. The copies of its daemon pods are not yet bound.
func (t *nodeTemplate) addNode() {
	name := t.node.Name
	for name == t.node.Name || t.inv.Cluster.HasNode(name) {
		t.serial++
		name = fmt.Sprint(t.node.Name, "-new-", t.serial)
	}
	t.createNode(t.newNode(name))
	if drivers := inventory.Get[*storagev1.CSINode](t.inv, "", t.node.Name).DeepCopy(); drivers != nil {
		drivers.Name = name
		t.inv.Set(drivers)
	}
	for _, slice := range t.slices {
		slice = slice.DeepCopy()
		slice.Name = name + "-" + slice.Name
		slice.Spec.NodeName = &name
		slice.Spec.Pool.Name = name + "-" + slice.Spec.Pool.Name
		t.inv.Set(slice)
	}
	for _, capacity := range t.capacities {
		capacity = capacity.DeepCopy()
		capacity.Name += "-" + name
		t.relabel(capacity.NodeTopology.MatchLabels, name)
		t.inv.Set(capacity)
		t.controllers.NoteCapacity(capacity)
	}
	for _, p := range t.pods {
		pod := workload.Unbound(p.Object())
		pod.Name += "-" + name
		if p.Owner.Kind == kinds.Node {
			pod.Spec.NodeName = name
		} else {
			daemon.Pin(pod, name)
		}
		workload.Renew(t.inv, pod)
		t.inv.Set(pod)
	}
}

// relabel puts the new node's name in the labels that identify the original node.
func (t *nodeTemplate) relabel(labels map[string]string, name string) {
	for key, value := range labels {
		if key == v1.LabelHostname || value == t.node.Name && key != v1.LabelTopologyZone {
			labels[key] = name
		}
	}
}

func (t *nodeTemplate) newNode(name string) *v1.Node {
	original := t.node.DeepCopy()
	t.relabel(original.Labels, name)
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: original.Labels, Annotations: original.Annotations},
		Spec:       v1.NodeSpec{Taints: slices.DeleteFunc(original.Spec.Taints, admission.IsTransientTaint)},
		Status: v1.NodeStatus{
			Capacity:         original.Status.Capacity,
			Allocatable:      original.Status.Allocatable,
			NodeInfo:         original.Status.NodeInfo,
			DeclaredFeatures: original.Status.DeclaredFeatures,
			Conditions:       []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
}

func (r *run) createNode(node *v1.Node) {
	r.controllers.Create(node)
	r.out.AddedNodes = append(r.out.AddedNodes, node.Name)
}
