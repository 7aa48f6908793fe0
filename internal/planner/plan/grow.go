package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// addNodes makes the copies, and places the daemon pods of every new node ahead of any other pod.
func (r *run) addNodes(ctx context.Context, additions ...Addition) error {
	var daemons []*v1.Pod
	for _, a := range additions {
		models, err := r.choose(a.Like)
		if err != nil {
			return err
		} else if len(models) == 0 {
			return fmt.Errorf("no node matches %s, so there is none to copy", a.Like)
		}
		m := r.newMould(models[0])
		for range a.Count {
			daemons = append(daemons, m.cast()...)
		}
	}
	sets := inventory.List[*appsv1.DaemonSet](r.inv, "")
	for _, ds := range slices.DeleteFunc(sets, func(ds *appsv1.DaemonSet) bool { return ds.DeletionTimestamp != nil || r.out.AddedNodes == nil }) {
		set := daemon.NewSet(ds)
		for _, name := range r.out.AddedNodes {
			if set.On(inventory.Get[*v1.Node](r.inv, "", name)).Start {
				pod := set.NewPod(name)
				admission.Create(r.inv, pod)
				daemons = append(daemons, pod)
			}
		}
	}
	r.schedule(ctx, daemons)
	return nil
}

// A mould is a node to copy, with what comes and goes with it.
type mould struct {
	*run
	node   *v1.Node
	slices []*resourcev1.ResourceSlice
	stores []*storagev1.CSIStorageCapacity
	pods   []*inventory.Pod // static ones, and those of DaemonSets that the input lacks
	serial int
}

func (r *run) newMould(node *v1.Node) *mould {
	return &mould{
		run: r, node: node,
		slices: slices.DeleteFunc(inventory.List[*resourcev1.ResourceSlice](r.inv, ""), func(s *resourcev1.ResourceSlice) bool { return ptr.Deref(s.Spec.NodeName, "") != node.Name }),
		stores: slices.DeleteFunc(inventory.List[*storagev1.CSIStorageCapacity](r.inv, ""), func(c *storagev1.CSIStorageCapacity) bool {
			return c.NodeTopology == nil || !slices.Contains(slices.Collect(maps.Values(c.NodeTopology.MatchLabels)), node.Name)
		}),
		pods: r.inv.Pods("", func(p *inventory.Pod) bool {
			return p.Node == node.Name && p.Active() && p.IsDaemonOrStatic() && r.inv.Object(kinds.DaemonSet, p.Namespace, p.Owner.Name) == nil
		}),
	}
}

// cast adds a node as the model was when new, and returns the pods that it has made to be placed there.
func (m *mould) cast() (daemons []*v1.Pod) {
	name := m.node.Name
	for m.inv.Cluster.HasNode(name) {
		m.serial++
		name = fmt.Sprint(m.node.Name, "-new-", m.serial)
	}
	m.createNode(m.freshNode(name))
	if drivers := inventory.Get[*storagev1.CSINode](m.inv, "", m.node.Name).DeepCopy(); drivers != nil {
		drivers.Name = name
		m.inv.Set(drivers)
	}
	for _, slice := range m.slices {
		slice = slice.DeepCopy()
		slice.Name, slice.Spec.NodeName, slice.Spec.Pool.Name = name+"-"+slice.Name, &name, name+"-"+slice.Spec.Pool.Name
		m.inv.Set(slice)
	}
	for _, store := range m.stores {
		store = store.DeepCopy()
		store.Name += "-" + name
		m.rename(store.NodeTopology.MatchLabels, name)
		m.inv.Set(store)
	}
	for _, p := range m.pods {
		pod := workload.Unbound(p.Object())
		if pod.Name += "-" + name; p.Owner.Kind == kinds.Node {
			pod.Spec.NodeName = name
		} else {
			daemon.Pin(pod, name)
			daemons = append(daemons, pod)
		}
		workload.Renew(m.inv, pod)
		m.inv.Set(pod)
	}
	return daemons
}

// rename changes the labels that single the model out.
func (m *mould) rename(labels map[string]string, name string) {
	for key, value := range labels {
		if key == v1.LabelHostname || value == m.node.Name && key != v1.LabelTopologyZone {
			labels[key] = name
		}
	}
}

func (m *mould) freshNode(name string) *v1.Node {
	model := m.node.DeepCopy()
	m.rename(model.Labels, name)
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: model.Labels, Annotations: model.Annotations},
		Spec:       v1.NodeSpec{Taints: slices.DeleteFunc(model.Spec.Taints, admission.IsTransientTaint)},
		Status: v1.NodeStatus{
			Capacity: model.Status.Capacity, Allocatable: model.Status.Allocatable, NodeInfo: model.Status.NodeInfo, DeclaredFeatures: model.Status.DeclaredFeatures,
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
}

func (r *run) createNode(node *v1.Node) {
	admission.Create(r.inv, node)
	r.out.AddedNodes = append(r.out.AddedNodes, node.Name)
}
