package workload

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// Changed reports whether applying a workload over an earlier one, which may be nil, would start a rollout.
func Changed(before, after kinds.Object) bool {
	if before == nil {
		return true
	}
	stored, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(kinds.TemplateOf(before)) // converting an API type cannot fail
	stated, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(kinds.TemplateOf(after))
	return before != after && !equivalent(stated, stored)
}

// equivalent compares two JSON values. The first may lack what is added anyway, and a missing value equals an empty one.
func equivalent(stated, stored any) bool {
	a, aIsObject := stated.(map[string]any)
	b, bIsObject := stored.(map[string]any)
	if aIsObject || bIsObject {
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)) {
			if (a[key] != nil || !isAdded(b, key)) && !equivalent(a[key], b[key]) {
				return false
			}
		}
		return true
	}
	x, xIsList := stated.([]any)
	y, yIsList := stored.([]any)
	if xIsList || yIsList {
		return slices.EqualFunc(x, y, equivalent)
	}
	return stated == stored || stated == nil && stored == ""
}

// The members of a template that a server, a controller or kubectl adds: with these values, or with any.
const (
	defaultValues = ` terminationMessagePath=/dev/termination-log terminationMessagePolicy=File protocol=TCP apiVersion=v1 divisor=0` +
		` timeoutSeconds=1 periodSeconds=10 successThreshold=1 failureThreshold=3 scheme=HTTP path=/ dnsPolicy=ClusterFirst` +
		` terminationGracePeriodSeconds=30 schedulerName=default-scheduler defaultMode=420 expirationSeconds=3600 volumeMode=Filesystem `
	generatedKeys = ` serviceAccount serviceAccountName kubectl.kubernetes.io/restartedAt pod-template-hash rollouts-pod-template-hash` +
		` controller-uid job-name batch.kubernetes.io/controller-uid batch.kubernetes.io/job-name `
)

// isAdded reports whether a stored object would have a member even if its manifest did not state it.
func isAdded(object map[string]any, key string) bool {
	switch key {
	case "restartPolicy":
		return object["containers"] != nil && object[key] == string(v1.RestartPolicyAlways) // in a container, it makes a sidecar
	case "imagePullPolicy":
		image, _ := object["image"].(string)
		name, _, hasDigest := strings.Cut(path.Base(image), "@")
		isLatest := strings.HasSuffix(name, ":latest") || !hasDigest && !strings.Contains(name, ":")
		// The policy stays as it is when the image changes, so IfNotPresent is possible with any tag.
		return object[key] == string(v1.PullIfNotPresent) || isLatest && object[key] == string(v1.PullAlways)
	}
	return strings.Contains(generatedKeys, " "+key+" ") || strings.Contains(defaultValues, fmt.Sprintf(" %s=%v ", key, object[key]))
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
