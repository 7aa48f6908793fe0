package plan

import (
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

// An edit is a change to one workload, for its controller to act on.
type edit struct {
	after           kinds.Object
	before          kinds.Object // nil if the workload is new
	templateChanged bool
}

// applyOrder puts claims after their classes and volumes, and pods after everything else.
func applyOrder(a, b kinds.Object) int {
	rank := func(obj kinds.Object) int {
		return slices.Index([]string{string(algorithm.PersistentVolumeClaims), kinds.Pod}, kinds.Of(obj))
	}
	return rank(a) - rank(b)
}

// apply stores the objects and scalings as the API server would. It returns one edit for each workload among them.
func (r *run) apply(objects []kinds.Object, scalings []Scaling) ([]*edit, error) {
	var edits []*edit
	byName := map[string]*edit{}
	record := func(after, before kinds.Object) {
		name := workload.Name(after)
		if byName[name] == nil {
			byName[name] = &edit{before: before}
			edits = append(edits, byName[name])
		}
		byName[name].after = after
	}
	for _, manifest := range slices.SortedStableFunc(slices.Values(objects), applyOrder) {
		before := r.inv.Object(kinds.Of(manifest), manifest.GetNamespace(), manifest.GetName())
		obj := manifest.DeepCopyObject().(kinds.Object)
		obj.SetResourceVersion("")
		template := kinds.TemplateOf(obj)
		if template == nil {
			r.applyOther(obj, before)
			continue
		}
		if len(template.Spec.Containers) == 0 {
			const advice = "--apply takes whole manifests, so check its indentation, and build any patches first"
			return nil, fmt.Errorf("%s has no containers; %s", workload.Name(obj), advice)
		}
		r.noteIfUndecidable(obj, before)
		r.applyWorkload(obj, before)
		record(obj, before)
	}
	for _, scaling := range scalings {
		after, before, err := r.scale(scaling)
		if err != nil {
			return nil, err
		}
		record(after, before)
	}
	for _, e := range edits {
		e.templateChanged = workload.Changed(e.before, e.after)
	}
	return edits, checkSize(edits)
}

func (r *run) scale(scaling Scaling) (after, before kinds.Object, err error) {
	before, err = r.Scope.FindOne(r.inv, scaling.Ref)
	if err != nil {
		return nil, nil, err
	}
	if owner := inventory.OwnerOf(before); owner.Kind == kinds.Deployment {
		return nil, nil, fmt.Errorf("%s would be scaled back by its controller; scale deploy/%s", workload.Name(before), owner.Name)
	}
	after = before.DeepCopyObject().(kinds.Object)
	*kinds.ReplicasOf(after) = &scaling.Replicas
	r.inv.Set(after)
	return after, before, nil
}

// noteIfUndecidable records a gap if a template differs from the snapshot's only in fields that the snapshot has redacted.
func (r *run) noteIfUndecidable(obj, before kinds.Object) {
	if r.inv.Coverage().Omitted.IsZero() || before == nil || !workload.Changed(before, obj) {
		return
	}
	redacted := obj.DeepCopyObject().(kinds.Object)
	redact.NewFilter().Apply(redacted)
	if !workload.Changed(before, redacted) {
		const gap = "the snapshot leaves out too much of %s to tell whether its template changes, so it is taken to roll out"
		r.inv.AddGap(gap, workload.Name(obj))
	}
}

func checkSize(edits []*edit) error {
	pods := 0
	for _, e := range edits {
		if kinds.ReplicasOf(e.after) != nil {
			pods += workload.Replicas(e.after)
		}
		if pods > MaxPods {
			return fmt.Errorf("with %s the changes come to %d pods, and can have %d at most", workload.Name(e.after), pods, MaxPods)
		}
	}
	return nil
}

// applyWorkload stores a workload, and keeps those fields of the earlier version that kubectl apply would leave alone.
func (r *run) applyWorkload(obj, before kinds.Object) {
	admission.Admit(r.inv, obj)
	if before != nil {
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
		obj.Status = batchv1.JobStatus{}
		// A changed Job, or a Helm hook, has to be created again, and so starts with no status.
		if !workload.Changed(before, obj) && obj.Annotations[kinds.HelmHook] == "" {
			obj.Status = before.(*batchv1.Job).Status
		}
	case *appsv1.StatefulSet:
		obj.Status = appsv1.StatefulSetStatus{}
		if !workload.Changed(before, obj) {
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

func (r *run) applyOther(obj, before kinds.Object) {
	switch obj := obj.(type) {
	case *v1.Pod:
		r.applyPod(obj)
	case *v1.Node:
		if before == nil {
			r.createNode(obj)
		} else {
			r.changeNode(before.(*v1.Node), mergedNode(before.(*v1.Node), obj))
		}
	default:
		// In a cluster, these keep their bindings and allocations when they are applied again.
		keepsState := []algorithm.Kind{algorithm.PersistentVolumeClaims, algorithm.PersistentVolumes, algorithm.ResourceClaims}
		if before == nil || !slices.Contains(keepsState, algorithm.Kind(kinds.Of(obj))) {
			admission.Create(r.inv, obj)
		}
	}
}

// applyPod replaces any unbound pod of the same name, since most of a pod's spec cannot be updated.
func (r *run) applyPod(pod *v1.Pod) {
	if old := r.inv.Pod(pod.Namespace, pod.Name); old != nil {
		if old.Node != "" && !old.Finished {
			r.inv.AddGap("the pod %s has a node already, and was left as it is", old.PodID)
			return
		}
		r.deletePod(old.Object())
	}
	pod.Status = v1.PodStatus{}
	if pod.Spec.NodeName != "" {
		daemon.Pin(pod, pod.Spec.NodeName) // so that the pod is reported as pending if the node has no room
	}
	admission.Create(r.inv, pod)
}

// mergedNode returns a copy of node with the labels, cordon, taints and allocatable resources that a manifest states.
func mergedNode(node, stated *v1.Node) *v1.Node {
	node = node.DeepCopy()
	node.Labels = labels.Merge(node.Labels, stated.Labels)
	node.Spec.Unschedulable = node.Spec.Unschedulable || stated.Spec.Unschedulable
	if stated.Spec.Taints != nil {
		node.Spec.Taints = stated.Spec.Taints
	}
	if node.Status.Allocatable != nil {
		maps.Copy(node.Status.Allocatable, stated.Status.Allocatable)
	}
	return node
}
