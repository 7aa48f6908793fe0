package plan

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/redact"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/model/controller"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
)

// applyOrder puts workloads after the quotas and classes that they need, claims after their volumes, and pods last.
func applyOrder(a, b kinds.Object) int {
	rank := func(obj kinds.Object) int {
		if kinds.TemplateOf(obj) != nil {
			return 0
		}
		return slices.Index([]string{"", string(algorithm.PersistentVolumeClaims), kinds.Pod}, kinds.Of(obj))
	}
	return rank(a) - rank(b)
}

// edits are the changes to workloads, with one for each workload however often it is changed.
type edits struct {
	list   []*controller.Edit
	byName map[string]*controller.Edit
}

func (e *edits) record(before, after kinds.Object) {
	name := workload.Name(after)
	if e.byName[name] == nil {
		e.byName[name] = &controller.Edit{Before: before}
		e.list = append(e.list, e.byName[name])
	}
	e.byName[name].After = after
}

// apply stores the objects and scalings as the API server would, and lets the autoscalers respond.
func (r *run) apply(changes Changes) ([]*controller.Edit, error) {
	edited := &edits{byName: map[string]*controller.Edit{}}
	for _, manifest := range slices.SortedStableFunc(slices.Values(changes.Apply), applyOrder) {
		if err := r.applyOne(manifest.DeepCopyObject().(kinds.Object), edited); err != nil {
			return nil, err
		}
	}
	for _, scaling := range changes.Scale {
		if err := r.scale(scaling, edited); err != nil {
			return nil, err
		}
	}
	r.autoscale(changes, edited)
	if len(edited.list) > 0 {
		r.noteIfQuotasAreLacking()
	}
	for _, e := range edited.list {
		r.controllers.Learn(*e)
	}
	return edited.list, checkSize(edited.list)
}

func (r *run) noteIfQuotasAreLacking() {
	isReal := func(node *v1.Node) bool { return !kinds.HandWritten(node) }
	if inventory.Lacks[*v1.ResourceQuota](r.inv) && slices.ContainsFunc(inventory.List[*v1.Node](r.inv, ""), isReal) {
		r.inv.AddGap("the input has no resourcequotas, so any that would refuse new pods are left out")
	}
}

func (r *run) applyOne(obj kinds.Object, edited *edits) (err error) {
	obj.SetResourceVersion("")
	before := r.inv.Object(kinds.Of(obj), obj.GetNamespace(), obj.GetName())
	isMerged := before != nil && r.isMerged(before, obj)
	if isMerged {
		obj, err = admission.Merge(before, obj)
		if err != nil {
			return err
		}
	}
	template := kinds.TemplateOf(obj)
	if template == nil {
		r.applyOther(obj, before)
		return nil
	}
	if len(template.Spec.Containers) == 0 {
		const advice = "--apply takes whole manifests, so check its indentation, and build any patches first"
		return fmt.Errorf("%s has no containers; %s", workload.Name(obj), advice)
	}
	refusal := cmp.Or(admission.NamespaceRefusal(r.inv, obj), r.immutableRefusal(obj, before))
	if refusal == "" {
		obj, refusal = r.askServer(obj, before)
	}
	if refusal != "" {
		r.controllers.NoteRefused(obj, refusal)
		return nil
	}
	r.noteIfUndecidable(obj, before)
	if !isMerged {
		r.keepReplicas(obj, before)
	}
	if r.applyWorkload(obj, before) {
		edited.record(before, obj)
	}
	return nil
}

// immutableRefusal says which immutable field of a workload a manifest would change, or returns "".
func (r *run) immutableRefusal(obj, before kinds.Object) string {
	if before == nil || admission.IsRecreated(obj) {
		return ""
	}
	field := admission.ImmutableChange(before, obj, workload.Changed(before, r.asInInput(obj)))
	if field == "" {
		return ""
	}
	return "its " + field + " cannot be changed; delete it first, or give it another name"
}

// asInInput returns a manifest without the fields that the input leaves out, if that is a snapshot.
func (r *run) asInInput(obj kinds.Object) kinds.Object {
	if r.inv.Coverage().Omitted.IsZero() {
		return obj
	}
	redacted := obj.DeepCopyObject().(kinds.Object)
	redact.NewFilter().Apply(redacted)
	return redacted
}

// askServer is [admission.AskAboutWorkload], for the workloads that the user would send to the server.
func (r *run) askServer(obj, before kinds.Object) (_ kinds.Object, refusal string) {
	if obj.GetAnnotations()[kinds.MadeByOperator] != "" {
		return obj, ""
	}
	if kinds.Of(obj) == kinds.Job { // whose template cannot be updated, and gets labels that the plan adds itself
		_, refusal = admission.AskAboutWorkload(r.inv, obj, false, workload.Name(obj))
		return obj, refusal
	}
	return admission.AskAboutWorkload(r.inv, obj, before != nil && !kinds.HandWritten(before), workload.Name(obj))
}

// isMerged reports whether a manifest is merged into the stored object, rather than taking its place.
func (r *run) isMerged(stored, manifest kinds.Object) bool {
	switch stored.(type) {
	case *v1.Node:
		return true
	case *batchv1.Job: // whose template cannot be changed, so that it has to be created again
		return false
	}
	return !admission.IsHook(manifest) && admission.CanMerge(r.inv, stored)
}

func (r *run) scale(scaling Scaling, edited *edits) error {
	obj, err := r.Scope.FindOne(r.inv, scaling.Ref)
	if err != nil {
		return err
	}
	if owner := inventory.OwnerOf(obj); owner.Kind == kinds.Deployment {
		return fmt.Errorf("%s would be scaled back by its controller; scale deploy/%s", workload.Name(obj), owner.Name)
	}
	r.setReplicas(obj, scaling.Replicas, edited)
	return nil
}

func (r *run) setReplicas(before kinds.Object, replicas int32, edited *edits) {
	after := before.DeepCopyObject().(kinds.Object)
	*kinds.ReplicasOf(after) = &replicas
	r.inv.Set(after)
	edited.record(before, after)
}

// autoscale brings the replicas within the limits of each HorizontalPodAutoscaler that the changes
// touch, or to the maximum of every one. An autoscaler leaves a workload alone that is scaled to 0.
func (r *run) autoscale(changes Changes, edited *edits) {
	applied := sets.New[string]()
	for _, obj := range changes.Apply {
		applied.Insert(workload.Name(obj))
	}
	if changes.AtPeak && inventory.Lacks[*autoscalingv2.HorizontalPodAutoscaler](r.inv) {
		r.inv.AddDecisiveGap("the input has no horizontalpodautoscalers, so there is no peak to plan for; add them to it")
	}
	for _, hpa := range inventory.List[*autoscalingv2.HorizontalPodAutoscaler](r.inv, "") {
		ref := hpa.Spec.ScaleTargetRef
		standIn := r.inv.Object(kinds.Deployment, hpa.Namespace, kinds.StandInName(ref.Kind, ref.Name))
		target := cmp.Or(standIn, r.inv.Object(ref.Kind, hpa.Namespace, ref.Name))
		atPeak := changes.AtPeak && r.Scope.Admits(hpa)
		if kinds.ReplicasOf(target) == nil {
			if atPeak {
				r.inv.AddDecisiveGap("%s scales the %s %s, which berth cannot find or cannot scale", workload.Name(hpa), ref.Kind, ref.Name)
			}
			continue
		}
		replicas := int32(workload.Replicas(target))
		wanted := max(min(replicas, hpa.Spec.MaxReplicas), ptr.Deref(hpa.Spec.MinReplicas, 1))
		if atPeak {
			wanted = hpa.Spec.MaxReplicas
		}
		isTouched := atPeak || applied.Has(workload.Name(hpa)) || edited.byName[workload.Name(target)] != nil
		if isTouched && replicas > 0 && wanted != replicas {
			r.setReplicas(target, wanted, edited)
		}
	}
}

// noteIfUndecidable records a gap if a template differs from the snapshot's only in fields that the snapshot has redacted.
func (r *run) noteIfUndecidable(obj, before kinds.Object) {
	if r.inv.Coverage().Omitted.IsZero() || before == nil || !workload.Changed(before, obj) {
		return
	}
	if !workload.Changed(before, r.asInInput(obj)) {
		const gap = "the snapshot leaves out too much of %s to tell whether its template changes, so it is taken to roll out"
		r.inv.AddGap(gap, workload.Name(obj))
	}
}

func checkSize(edits []*controller.Edit) error {
	pods := 0
	for _, e := range edits {
		if kinds.ReplicasOf(e.After) != nil {
			pods += workload.Replicas(e.After)
		}
		if pods > MaxPods {
			return fmt.Errorf("with %s the changes come to %d pods, and can have %d at most", workload.Name(e.After), pods, MaxPods)
		}
	}
	return nil
}

// keepReplicas gives a manifest that states no replicas the number that the workload has.
func (r *run) keepReplicas(obj, before kinds.Object) {
	replicas := kinds.ReplicasOf(obj)
	if replicas == nil || *replicas != nil {
		return
	}
	if before != nil {
		*replicas = *kinds.ReplicasOf(before)
	} else if pods := len(workload.Active(r.inv, obj)); pods > 0 { // the input has its pods, but not the workload
		*replicas = new(int32(pods))
	}
}

// applyWorkload stores a workload with the status that its controller would give it. It returns false if it is refused.
func (r *run) applyWorkload(obj, before kinds.Object) bool {
	switch obj := obj.(type) {
	case *batchv1.Job:
		obj.Status = batchv1.JobStatus{}
		// A changed Job, or a hook, has to be created again, and so starts with no status.
		if !workload.Changed(before, obj) && !admission.IsHook(obj) {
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
	return r.store(obj, before)
}

// store creates an object, or updates the one before it.
func (r *run) store(obj, before kinds.Object) (stored bool) {
	if before == nil {
		return r.controllers.Create(obj)
	}
	admission.Admit(r.inv, obj)
	obj.SetUID(before.GetUID())
	r.inv.Set(obj)
	return true
}

func (r *run) applyOther(obj, before kinds.Object) {
	switch obj := obj.(type) {
	case *v1.Pod:
		r.applyPod(obj)
	case *v1.Node:
		if before == nil {
			r.createNode(obj)
		} else {
			r.controllers.UpdateNode(before.(*v1.Node), obj)
		}
	case *v1.PersistentVolumeClaim:
		if before == nil {
			r.controllers.Create(obj)
		} else if refusal := admission.Resize(r.inv, before.(*v1.PersistentVolumeClaim), obj); refusal != "" {
			r.controllers.NoteRefused(obj, refusal)
		}
	default:
		// In a cluster, these keep their bindings and allocations when they are applied again.
		keepsState := []algorithm.Kind{algorithm.PersistentVolumes, algorithm.ResourceClaims}
		if before == nil || !slices.Contains(keepsState, algorithm.Kind(kinds.Of(obj))) {
			r.store(obj, before)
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
		r.controllers.DeletePod(old.Object())
	}
	pod.Status = v1.PodStatus{}
	admission.AskAboutPod(r.inv, pod, workload.Name(pod), false)
	if pod.Spec.NodeName != "" {
		daemon.Pin(pod, pod.Spec.NodeName) // so that the pod is reported as pending if the node has no room
	}
	r.controllers.Create(pod)
}
