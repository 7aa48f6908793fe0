package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// notes returns the causes that have nothing to do with the rules, and any reasons to doubt the answer.
func (e Explainer) notes(pod *v1.Pod, fits bool) []string {
	notes := e.circumstances(pod)
	if c := kube.Unscheduled(pod); fits && c != nil && c.Reason != v1.PodReasonSchedulingGated {
		const doubt = "Either the cluster has changed since its scheduler last tried, or that scheduler has other rules. It said: "
		notes = append(notes, doubt+cmp.Or(c.Message, c.Reason))
	}
	if e.Doubt != nil {
		notes = append(notes, e.Doubt(pod))
	}
	return slices.DeleteFunc(notes, isEmpty)
}

func isEmpty(s string) bool { return s == "" }

// circumstances returns the notes that can be worked out from the pod's own namespace. Some may be empty strings.
func (e Explainer) circumstances(pod *v1.Pod) (notes []string) {
	if pod.DeletionTimestamp != nil {
		return []string{"It is being deleted."}
	}
	if pod.Spec.NodeName != "" {
		return []string{notStarted(pod)}
	}
	for _, gate := range pod.Spec.SchedulingGates {
		notes = append(notes, fmt.Sprintf("No scheduler will look at it until its gate %s is removed.", gate.Name))
	}
	claims := claimNames(pod)
	hasClaims := len(claims) > 0 || len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil
	if node := pod.Status.NominatedNodeName; node != "" && hasClaims && kube.Unscheduled(pod) == nil {
		notes = append(notes, fmt.Sprintf("It has been nominated to %s, and may be waiting for its volumes or devices there.", node))
	} else if node != "" {
		notes = append(notes, fmt.Sprintf("It has been nominated to %s, and may be waiting for pods there to end.", node))
	}
	for _, name := range claims {
		notes = append(notes, e.unboundClaim(pod.Namespace, name))
	}
	for i := range pod.Spec.ResourceClaims {
		notes = append(notes, e.unallocatedClaim(pod, &pod.Spec.ResourceClaims[i]))
	}
	return append(notes, e.missingScheduler(pod))
}

// unallocatedClaim returns a note if one of the pod's ResourceClaims has not been created or allocated, or else "".
func (e Explainer) unallocatedClaim(pod *v1.Pod, ref *v1.PodResourceClaim) string {
	name, _, _ := resourceclaim.Name(pod, ref)
	if name == nil {
		return fmt.Sprintf("No ResourceClaim has been made yet for %s.", ref.Name)
	}
	claim := inventory.Get[*resourcev1.ResourceClaim](e.Inventory, pod.Namespace, *name)
	if claim != nil && claim.Status.Allocation == nil {
		return fmt.Sprintf("Its ResourceClaim %s has no devices yet.", *name)
	}
	return ""
}

// notStarted says why a bound pod is still Pending. It returns "" for a pod in any other phase.
func notStarted(pod *v1.Pod) string {
	if pod.Status.Phase != v1.PodPending {
		return ""
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
			return fmt.Sprintf("It has a node, but is still Pending: the container %s is in %s.", c.Name, waiting.Reason)
		}
	}
	return "It has a node, but is still Pending: the kubelet has yet to start it."
}

// unboundClaim says why a PersistentVolumeClaim is not bound. It returns "" if it is bound.
func (e Explainer) unboundClaim(namespace, name string) string {
	inv := e.Inventory
	claim := inventory.Get[*v1.PersistentVolumeClaim](inv, namespace, name)
	isForbidden := slices.Contains(inv.Coverage().Forbidden, string(algorithm.PersistentVolumeClaims))
	switch {
	case claim == nil && (isForbidden || inventory.Lacks[*v1.PersistentVolumeClaim](inv)):
		return fmt.Sprintf("Its claim %s was not found, but may exist: not all claims could be read.", name)
	case claim == nil:
		return fmt.Sprintf("Its claim %s was not found.", name)
	case claim.Annotations[volume.AnnBindCompleted] != "":
		return ""
	}
	className := volume.GetPersistentVolumeClaimClass(claim)
	why := "the StorageClass " + className + " has provided no volume"
	class := inventory.Get[*storagev1.StorageClass](inv, "", className)
	switch {
	case claim.Spec.VolumeName != "":
		why = "it is waiting for the volume " + claim.Spec.VolumeName
	case className == "":
		why = "it has no StorageClass, and no volume has matched it"
	case class == nil && slices.Contains(inv.Coverage().Forbidden, "StorageClass"):
		why = "its StorageClass is " + className
	case class == nil:
		why = "its StorageClass " + className + " was not found"
	case claim.Annotations[volume.AnnSelectedNode] != "":
		why = fmt.Sprintf("it is waiting for %s to make a volume for %s", class.Provisioner, claim.Annotations[volume.AnnSelectedNode])
	case ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer:
		why = "it will be once the pod has been given a node"
	}
	return fmt.Sprintf("Its claim %s is not bound: %s.", name, why)
}

// missingScheduler returns a note if no scheduler seems to be handling the pod. It looks for the traces that
// a scheduler leaves: a condition or a nomination on this pod, or other bound pods with the same schedulerName.
func (e Explainer) missingScheduler(pod *v1.Pod) string {
	const promptly = time.Minute
	isGated := pod.Spec.SchedulingGates != nil
	if kube.Unscheduled(pod) != nil && !isGated || pod.Status.NominatedNodeName != "" {
		return ""
	}
	name := pod.Spec.SchedulerName
	handWritten := kinds.HandWritten(pod)
	isKnown := name == v1.DefaultSchedulerName || name == "" || e.Inventory.Schedulers.Has(name) || name == "berth" && handWritten
	if !isKnown {
		return fmt.Sprintf("Nothing seems to serve its schedulerName, %s: no scheduler has marked it, and no bound pod has that name.", name)
	}
	if !handWritten && !isGated && e.Now.Sub(pod.CreationTimestamp.Time) > promptly {
		return fmt.Sprintf("No scheduler has marked it since it was created; check that %s is running.", cmp.Or(name, v1.DefaultSchedulerName))
	}
	return ""
}

// missingRights names the permissions that the user lacks, and without which no pod can be evaluated.
func (e Explainer) missingRights() string {
	rights := e.Inventory.Coverage().Rights(func(k kinds.Kind) bool { return k.Topic == kinds.Room })
	return "it takes the right to list " + strings.Join(rights, " and ") + " across the cluster"
}

// evidence returns what the pod's conditions, claims and events show, for when the rules cannot be run.
func (e Explainer) evidence(pod *v1.Pod) (notes []string) {
	if c := kube.Unscheduled(pod); c != nil {
		notes = append(notes, fmt.Sprintf("Its condition is %s: %s", c.Reason, c.Message))
	}
	notes = slices.DeleteFunc(append(notes, e.circumstances(pod)...), isEmpty)
	if e.Events == nil {
		return notes
	}
	events, err := e.Events(pod)
	if err != nil {
		return append(notes, "Its events are unknown: "+err.Error())
	}
	const shown = 5
	slices.SortStableFunc(events, func(a, b v1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, event := range events[max(0, len(events)-shown):] {
		notes = append(notes, fmt.Sprintf("Event %s: %s", event.Reason, event.Message))
	}
	return notes
}
