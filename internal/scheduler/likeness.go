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

func (e *entry) like() EquivalenceKey {
	if e.likeness == nil {
		e.likeness = new(EquivalenceKeyOf(e.pod))
	}
	return *e.likeness
}

// EquivalenceKeyOf digests the whole spec but for what is known to differ between
// replicas and not to matter, so that a field it has never heard of counts.
func EquivalenceKeyOf(pod *v1.Pod) EquivalenceKey {
	like := v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences},
		Status:     v1.PodStatus{ResourceClaimStatuses: pod.Status.ResourceClaimStatuses},
		Spec:       *pod.Spec.DeepCopy(),
	}
	if len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Ephemeral != nil }) {
		like.Name = pod.Name // its claims are named after it
	}
	like.Spec.Hostname = ""
	for i := range like.Spec.Volumes {
		like.Spec.Volumes[i].Name = withoutRandomPart(like.Spec.Volumes[i].Name)
	}
	for _, c := range slices.Concat(like.Spec.InitContainers, like.Spec.Containers) {
		for i := range c.VolumeMounts {
			c.VolumeMounts[i].Name = withoutRandomPart(c.VolumeMounts[i].Name)
		}
	}
	data, _ := like.Marshal() // generated code, which fails for no value
	return sha256.Sum256(data)
}

// withoutRandomPart is for the name of the volume that has a pod's service account token.
func withoutRandomPart(name string) string {
	const token = "kube-api-access-"
	if strings.HasPrefix(name, token) {
		return token
	}
	return name
}
