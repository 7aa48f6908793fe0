package apiclient

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	v1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// SetGroupStatus writes a gang's status in the words of its PodGroup's dialect, unless the PodGroup says as much already.
func (c *Client) SetGroupStatus(ctx context.Context, group metav1.Object, st gang.Status) error {
	switch group := group.(type) {
	case *schedulingv1beta1.PodGroup:
		return c.setInitiallyScheduled(ctx, group, st)
	case *gang.CoschedulingPodGroup:
		phases := map[gang.Phase]string{
			gang.Waiting: "Pending", gang.Incomplete: "Unknown", gang.Scheduled: "Scheduling", gang.Running: "Running",
		}
		return c.patchCustom(ctx, group, group.Status, customStatus{Phase: phases[st.Phase], Running: st.Running})
	case *gang.VolcanoPodGroup:
		return c.patchCustom(ctx, group, group.Status, volcanoStatus(st))
	}
	return nil
}

func (c *Client) setInitiallyScheduled(ctx context.Context, group *schedulingv1beta1.PodGroup, st gang.Status) error {
	condition := metav1.Condition{
		Type: schedulingv1beta1.PodGroupInitiallyScheduled, ObservedGeneration: group.Generation,
		Status: metav1.ConditionFalse, Reason: st.Reason, Message: st.Message,
	}
	if st.Phase >= gang.Scheduled {
		condition.Status, condition.Reason = metav1.ConditionTrue, "Scheduled"
	}
	group = group.DeepCopy()
	isFinal := meta.IsStatusConditionTrue(group.Status.Conditions, condition.Type)
	if isFinal || !meta.SetStatusCondition(&group.Status.Conditions, condition) {
		return nil
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion,omitempty"` // so that a final condition is never overwritten
		} `json:"metadata"`
		Status schedulingv1beta1.PodGroupStatus `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status.Conditions = group.ResourceVersion, group.Status.Conditions
	body, _ := json.Marshal(patch) // cannot fail for these types
	groups := c.client.SchedulingV1beta1().PodGroups(group.Namespace)
	_, err := groups.Patch(ctx, group.Name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	return err
}

// A customStatus is the part of a [gang.CustomStatus] that berth writes.
type customStatus struct {
	Phase      string                 `json:"phase"`
	Running    int                    `json:"running"`
	Conditions []gang.CustomCondition `json:"conditions,omitempty"`
}

// volcanoStatus is never Pending, since operators create no pods for a PodGroup in that phase.
func volcanoStatus(st gang.Status) customStatus {
	out := customStatus{Phase: "Running", Running: st.Running}
	condition := gang.CustomCondition{Type: "Scheduled", Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if st.Phase < gang.Scheduled {
		out.Phase = "Inqueue"
		condition.Type, condition.Reason, condition.Message = "Unschedulable", st.Reason, st.Message
	}
	if st.Phase == gang.Incomplete {
		out.Phase = "Unknown"
	}
	if st.Phase >= gang.Scheduled || st.Message != "" {
		out.Conditions = []gang.CustomCondition{condition}
	}
	return out
}

func (c *Client) patchCustom(ctx context.Context, group metav1.Object, old gang.CustomStatus, st customStatus) error {
	hasEnded := slices.Contains([]string{"Finished", "Failed", "Completed"}, old.Phase)
	isAdmission := st.Phase == "Inqueue" && st.Conditions == nil
	isSame := old.Phase == st.Phase && int(old.Running) == st.Running && (st.Conditions == nil || st.Conditions[0].Message == "")
	if hasEnded || isSame || isAdmission && cmp.Or(old.Phase, "Pending") != "Pending" {
		return nil
	}
	kind, _ := kinds.Named(kinds.Of(group))
	body, _ := json.Marshal(map[string]customStatus{"status": st}) // cannot fail for these types
	patch := func(subresource ...string) error {
		return c.client.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath("/apis", kind.Group, kind.Version).
			Namespace(group.GetNamespace()).Resource(kind.Plural).Name(group.GetName()).SubResource(subresource...).Body(body).Do(ctx).Error()
	}
	err := patch("status")
	if apierrors.IsNotFound(err) && kind.Group == string(gang.Volcano) { // whose CRD has had no such subresource
		return patch()
	}
	return err
}
