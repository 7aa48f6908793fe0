package workload

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// defaultedKeys are the keys of a template that a server, a controller or kubectl may have added.
const defaultedKeys = `terminationMessagePath terminationMessagePolicy imagePullPolicy protocol apiVersion divisor
	timeoutSeconds periodSeconds successThreshold failureThreshold scheme path
	dnsPolicy restartPolicy terminationGracePeriodSeconds schedulerName serviceAccount serviceAccountName
	defaultMode expirationSeconds volumeMode kubectl.kubernetes.io/restartedAt
	pod-template-hash controller-uid job-name batch.kubernetes.io/controller-uid batch.kubernetes.io/job-name`

// Changed reports whether applying a workload over an earlier one, which may be nil, would start a rollout.
func Changed(before, after kinds.Object) bool {
	if before == nil {
		return true
	}
	stored, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(kinds.TemplateOf(before)) // converting an API type cannot fail
	stated, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(kinds.TemplateOf(after))
	return before != after && !equivalent(stated, stored, strings.Fields(defaultedKeys))
}

// equivalent compares two JSON values. The first may lack the optional keys, and a missing value equals an empty one.
func equivalent(stated, stored any, optional []string) bool {
	a, aIsObject := stated.(map[string]any)
	b, bIsObject := stored.(map[string]any)
	if aIsObject || bIsObject {
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)) {
			if (a[key] != nil || !slices.Contains(optional, key)) && !equivalent(a[key], b[key], optional) {
				return false
			}
		}
		return true
	}
	x, xIsList := stated.([]any)
	y, yIsList := stored.([]any)
	if xIsList || yIsList {
		return slices.EqualFunc(x, y, func(a, b any) bool { return equivalent(a, b, optional) })
	}
	return stated == stored || stated == nil && stored == ""
}

// CurrentTest returns a function that reports whether a pod was made from the workload's present template.
// If a pod has no ReplicaSet to compare with, it is assumed to have been made from the template of before.
func CurrentTest(inv *inventory.Inventory, obj, before kinds.Object) func(*inventory.Pod) bool {
	unchanged := !Changed(before, obj)
	byOwner := map[inventory.Owner]bool{}
	return func(p *inventory.Pod) bool {
		set := inventory.Get[*appsv1.ReplicaSet](inv, p.Namespace, p.Owner.Name)
		if kinds.Of(obj) != kinds.Deployment || set == nil || set.Spec.Template.Spec.Containers == nil || kinds.HandWritten(set) {
			return unchanged
		}
		if _, known := byOwner[p.Owner]; !known {
			byOwner[p.Owner] = !Changed(set, obj)
		}
		return byOwner[p.Owner]
	}
}
