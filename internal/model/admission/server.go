package admission

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// refusedByServer is the annotation in which a pod, and so each copy of it, has the server's reason for refusing it.
const refusedByServer = "berth/refused-by-server"

// AskAboutPod changes a pod to what the server's admission makes of it, by a dry run. If the server refuses the pod,
// [Refusal] will too. It returns false if there is no server or no answer. The subject names the pod in messages.
// If the pod has siblings, the caller can learn from those what the server does not say.
func AskAboutPod(inv *inventory.Inventory, pod *v1.Pod, subject string, hasSiblings bool) (answered bool) {
	if inv.Server == nil {
		return false
	}
	asked, restore := withoutNewReferences(inv, pod)
	admitted, err := inv.Server.DryRun(asked, false)
	if err != nil && hasSiblings && strings.Contains(err.Error(), "exceeded quota") {
		// Quotas are checked last. The plan keeps its own count of them, since pods may go before this one comes.
		inv.AddGap("a quota is full, so the server did not say what its webhooks would add to a pod of %s", subject)
		return false
	}
	refusal := RefusalIn(inv, err, "a pod of "+subject)
	if refusal != "" {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, refusedByServer, refusal)
	}
	if admitted == nil {
		return refusal != ""
	}
	pod.Labels, pod.Annotations, pod.Spec = admitted.GetLabels(), admitted.GetAnnotations(), admitted.(*v1.Pod).Spec
	restore(&pod.Spec)
	return true
}

// withoutNewReferences returns a copy of a pod that does not name the objects which the manifests have yet to create.
// The function that it returns puts the classes back, for berth's own admission to look up.
func withoutNewReferences(inv *inventory.Inventory, pod *v1.Pod) (asked *v1.Pod, restore func(*v1.PodSpec)) {
	asked = pod.DeepCopy()
	asked.GenerateName, asked.Name, asked.UID = "berth-dry-run-", "", ""
	for i := range asked.OwnerReferences {
		asked.OwnerReferences[i].BlockOwnerDeletion = nil // which can take the right to update the owner
		asked.OwnerReferences[i].Name = strings.ReplaceAll(asked.OwnerReferences[i].Name, ":", "-")
		if asked.OwnerReferences[i].UID == "" {
			asked.OwnerReferences[i].UID = "simulated"
		}
	}
	stated, spec := pod.Spec, &asked.Spec
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Image = cmp.Or(containers[i].Image, "chosen-by-the-operator")
		}
	}
	if inv.Server.ServiceAccounts.Has(types.NamespacedName{Namespace: pod.Namespace, Name: spec.ServiceAccountName}) {
		spec.ServiceAccountName, spec.DeprecatedServiceAccount = "", ""
	}
	priority := inventory.Get[*schedulingv1.PriorityClass](inv, "", spec.PriorityClassName)
	hasNewPriority := priority != nil && kinds.HandWritten(priority)
	if hasNewPriority {
		spec.PriorityClassName = ""
	}
	hasNewRuntime := false
	if spec.RuntimeClassName != nil {
		class := inventory.Get[*nodev1.RuntimeClass](inv, "", *spec.RuntimeClassName)
		hasNewRuntime = class != nil && kinds.HandWritten(class)
	}
	if hasNewRuntime {
		spec.RuntimeClassName = nil
	}
	return asked, func(spec *v1.PodSpec) {
		if hasNewPriority {
			spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = stated.PriorityClassName, nil, stated.PreemptionPolicy
		}
		if hasNewRuntime {
			spec.RuntimeClassName = stated.RuntimeClassName
		}
	}
}

// AskAboutWorkload returns a workload as the server would store it, or the reason why it would not.
// Without a server or an answer, it returns the workload itself.
func AskAboutWorkload(inv *inventory.Inventory, obj kinds.Object, exists bool, subject string) (_ kinds.Object, refusal string) {
	if inv.Server == nil {
		return obj, ""
	}
	admitted, err := inv.Server.DryRun(obj, exists)
	if err != nil {
		return obj, RefusalIn(inv, err, subject)
	}
	// Of what the server has added, only the template and the replicas matter to a plan.
	obj = obj.DeepCopyObject().(kinds.Object)
	*kinds.TemplateOf(obj) = *kinds.TemplateOf(admitted)
	if replicas := kinds.ReplicasOf(obj); replicas != nil && *replicas != nil {
		*replicas = *kinds.ReplicasOf(admitted)
	}
	return obj, ""
}

// RefusalIn returns the server's reason if the error of a dry run is a refusal. For any other error, it records a gap.
func RefusalIn(inv *inventory.Inventory, err error, subject string) (refusal string) {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil, apierrors.IsAlreadyExists(err): // which comes after admission
	case isStatus && isRefusal(status.ErrStatus):
		return "the server says: " + status.ErrStatus.Message
	default:
		inv.AddDecisiveGap("the server did not say whether it would admit %s: %v", subject, err)
	}
	return ""
}

// isRefusal tells an answer about an object from one about the user or the request.
func isRefusal(status metav1.Status) bool {
	isAboutRequest := strings.Contains(status.Message, `is forbidden: User "`) || strings.Contains(status.Message, "does not support dry run")
	isAboutObject := status.Code == http.StatusBadRequest || status.Code == http.StatusForbidden ||
		status.Code == http.StatusUnprocessableEntity
	return isAboutObject && !isAboutRequest || strings.Contains(status.Message, "denied the request")
}
