package scheduler

import (
	"crypto/sha256"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An EquivalenceKey is shared by pods that the built-in predicates cannot tell apart.
type EquivalenceKey [sha256.Size]byte

func (e *entry) equivalenceKey() EquivalenceKey {
	if e.cachedKey == nil {
		e.cachedKey = new(EquivalenceKeyOf(e.pod))
	}
	return *e.cachedKey
}

// EquivalenceKeyOf hashes the whole spec, except what is known to differ between replicas without affecting
// placement. A field that a later Kubernetes adds therefore counts.
func EquivalenceKeyOf(pod *v1.Pod) EquivalenceKey {
	relevant := v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences},
		Status:     v1.PodStatus{ResourceClaimStatuses: pod.Status.ResourceClaimStatuses},
		Spec:       *pod.Spec.DeepCopy(),
	}
	isEphemeral := func(v v1.Volume) bool { return v.Ephemeral != nil }
	if len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, isEphemeral) {
		relevant.Name = pod.Name // its claims are named after it
	}
	relevant.Spec.Hostname = ""
	for i := range relevant.Spec.Volumes {
		relevant.Spec.Volumes[i].Name = withoutRandomPart(relevant.Spec.Volumes[i].Name)
	}
	for _, c := range slices.Concat(relevant.Spec.InitContainers, relevant.Spec.Containers) {
		for i := range c.VolumeMounts {
			c.VolumeMounts[i].Name = withoutRandomPart(c.VolumeMounts[i].Name)
		}
	}
	data, _ := relevant.Marshal() // generated code, which fails for no value
	return sha256.Sum256(data)
}

// withoutRandomPart strips the random suffix from the name of the volume for a pod's service account token.
func withoutRandomPart(name string) string {
	const token = "kube-api-access-"
	if strings.HasPrefix(name, token) {
		return token
	}
	return name
}
