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

// filledIn are the keys of a template that a server, a controller or kubectl may have added.
const filledIn = `terminationMessagePath terminationMessagePolicy imagePullPolicy protocol apiVersion divisor
	timeoutSeconds periodSeconds successThreshold failureThreshold scheme path
	dnsPolicy restartPolicy terminationGracePeriodSeconds schedulerName serviceAccount serviceAccountName
	defaultMode expirationSeconds volumeMode kubectl.kubernetes.io/restartedAt
	pod-template-hash controller-uid job-name batch.kubernetes.io/controller-uid batch.kubernetes.io/job-name`

// Changed reports whether applying a workload over an earlier one, which may be nil, would start a rollout.
func Changed(before, after kinds.Object) bool {
	if before == nil {
		return true
	}
	had, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(kinds.TemplateOf(before)) // which fails for no API type
	stated, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(kinds.TemplateOf(after))
	return before != after && !amountsTo(stated, had, strings.Fields(filledIn))
}

// amountsTo compares two JSON values, of which the first may lack some keys, and either an empty value.
func amountsTo(stated, had any, optional []string) bool {
	a, aIsObject := stated.(map[string]any)
	b, bIsObject := had.(map[string]any)
	if aIsObject || bIsObject {
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)) {
			if (a[key] != nil || !slices.Contains(optional, key)) && !amountsTo(a[key], b[key], optional) {
				return false
			}
		}
		return true
	}
	x, xIsList := stated.([]any)
	y, yIsList := had.([]any)
	if xIsList || yIsList {
		return slices.EqualFunc(x, y, func(a, b any) bool { return amountsTo(a, b, optional) })
	}
	return stated == had || stated == nil && had == ""
}

// CurrentTest tells whether a workload's pod was made from the template that it has now. Without
// a ReplicaSet to go by, it takes every pod to have been made from that of before.
func CurrentTest(inv *inventory.Inventory, obj, before kinds.Object) func(*inventory.Pod) bool {
	unchanged, byOwner := !Changed(before, obj), map[inventory.Owner]bool{}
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
