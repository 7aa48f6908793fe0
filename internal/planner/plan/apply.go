package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/redact"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// An edit is a workload as it now is, and as it was, if it was there.
type edit struct {
	after, before kinds.Object
	changed       bool // in its template
}

// store does what the API server would, and returns the edits for controllers to act on.
func (r *run) store(objects []kinds.Object, scalings []Scaling) (edits []*edit, _ error) {
	index := map[string]*edit{}
	record := func(after, before kinds.Object) {
		if index[workload.Name(after)] == nil {
			edits = append(edits, &edit{before: before})
			index[workload.Name(after)] = edits[len(edits)-1]
		}
		index[workload.Name(after)].after = after
	}
	// Claims need their classes and volumes, and pods need all else.
	rank := map[string]int{string(algorithm.PersistentVolumeClaims): 1, kinds.Pod: 2}
	for _, obj := range slices.SortedStableFunc(slices.Values(objects), func(a, b kinds.Object) int { return rank[kinds.Of(a)] - rank[kinds.Of(b)] }) {
		obj, before := obj.DeepCopyObject().(kinds.Object), r.inv.Object(kinds.Of(obj), obj.GetNamespace(), obj.GetName())
		obj.SetResourceVersion("")
		if template := kinds.TemplateOf(obj); template == nil {
			r.storeOther(obj, before)
			continue
		} else if len(template.Spec.Containers) == 0 {
			return nil, fmt.Errorf("%s has no containers; --apply takes whole manifests, so check its indentation, and build any patches first", workload.Name(obj))
		}
		r.noteIfUndecidable(obj, before)
		r.storeWorkload(obj, before)
		record(obj, before)
	}
	for _, s := range scalings {
		before, err := r.Scope.FindOne(r.inv, s.Ref)
		if err != nil {
			return nil, err
		}
		if owner := inventory.OwnerOf(before); owner.Kind == kinds.Deployment {
			return nil, fmt.Errorf("%s would be scaled back by its controller; scale deploy/%s", workload.Name(before), owner.Name)
		}
		after := before.DeepCopyObject().(kinds.Object)
		*kinds.ReplicasOf(after) = &s.Replicas
		r.inv.Set(after)
		record(after, before)
	}
	return edits, checkSize(edits)
}

// noteIfUndecidable is for a template that differs from a snapshot's only in what that has left out.
func (r *run) noteIfUndecidable(obj, before kinds.Object) {
	if r.inv.Coverage().Omitted.IsZero() || before == nil || !workload.Changed(before, obj) {
		return
	}
	redacted := obj.DeepCopyObject().(kinds.Object)
	redact.NewFilter().Apply(redacted)
	if !workload.Changed(before, redacted) {
		r.inv.AddGap("the snapshot leaves out too much of %s to tell whether its template changes, so it is taken to roll out", workload.Name(obj))
	}
}

func checkSize(edits []*edit) error {
	pods := 0
	for _, e := range edits {
		if e.changed = workload.Changed(e.before, e.after); kinds.ReplicasOf(e.after) != nil {
			pods += workload.Replicas(e.after)
		}
		if pods > MaxPods {
			return fmt.Errorf("with %s the changes come to %d pods, and can have %d at most", workload.Name(e.after), pods, MaxPods)
		}
	}
	return nil
}

func (r *run) storeWorkload(obj, before kinds.Object) {
	if admission.Admit(r.inv, obj); before != nil {
		obj.SetUID(before.GetUID())
	}
	if replicas := kinds.ReplicasOf(obj); replicas != nil && *replicas == nil {
		if before != nil {
			*replicas = *kinds.ReplicasOf(before)
		} else if pods := len(workload.Active(r.inv, obj)); pods > 0 { // the input has its pods, but not the workload
			*replicas = new(int32(pods))
		}
	}
	switch obj := obj.(type) {
	case *batchv1.Job:
		if obj.Status = (batchv1.JobStatus{}); !workload.Changed(before, obj) && obj.Annotations[kinds.HelmHook] == "" { // or else it must be made anew
			obj.Status = before.(*batchv1.Job).Status
		}
	case *appsv1.StatefulSet:
		if obj.Status = (appsv1.StatefulSetStatus{}); !workload.Changed(before, obj) {
			obj.Status = before.(*appsv1.StatefulSet).Status
		}
	case *appsv1.DaemonSet:
		generation := "new"
		if !workload.Changed(before, obj) {
			generation = before.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]
		}
		obj.Annotations = labels.Merge(obj.Annotations, labels.Set{appsv1.DeprecatedTemplateGeneration: generation})
	}
	r.inv.Set(obj)
}

func (r *run) storeOther(obj, before kinds.Object) {
	switch obj := obj.(type) {
	case *v1.Pod:
		r.storePod(obj)
	case *v1.Node:
		if before == nil {
			r.createNode(obj)
		} else {
			r.changeNode(before.(*v1.Node), mergedNode(before.(*v1.Node), obj))
		}
	default:
		// Applying these again would leave their bindings and allocations.
		keepsState := []algorithm.Kind{algorithm.PersistentVolumeClaims, algorithm.PersistentVolumes, algorithm.ResourceClaims}
		if before == nil || !slices.Contains(keepsState, algorithm.Kind(kinds.Of(obj))) {
			admission.Create(r.inv, obj)
		}
	}
}

// storePod replaces a pod that has no node, since that is the only way to change it.
func (r *run) storePod(pod *v1.Pod) {
	if old := r.inv.Pod(pod.Namespace, pod.Name); old != nil && old.Node != "" && !old.Finished {
		r.inv.AddGap("the pod %s has a node already, and was left as it is", old.PodID)
		return
	} else if old != nil {
		r.erase(old.Object())
	}
	if pod.Status = (v1.PodStatus{}); pod.Spec.NodeName != "" {
		daemon.Pin(pod, pod.Spec.NodeName) // so that a node without room for it shows
	}
	admission.Create(r.inv, pod)
}

func mergedNode(node, stated *v1.Node) *v1.Node {
	node = node.DeepCopy()
	node.Labels, node.Spec.Unschedulable = labels.Merge(node.Labels, stated.Labels), cmp.Or(stated.Spec.Unschedulable, node.Spec.Unschedulable)
	if stated.Spec.Taints != nil {
		node.Spec.Taints = stated.Spec.Taints
	}
	if node.Status.Allocatable != nil {
		maps.Copy(node.Status.Allocatable, stated.Status.Allocatable)
	}
	return node
}
