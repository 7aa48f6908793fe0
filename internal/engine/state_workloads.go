package engine

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// An ownerKey identifies a workload or a controller, whose pods are counted together. The zero key has no pods.
type ownerKey unique.Handle[string]

// String returns "namespace/kind/name", or "" for the zero key.
func (k ownerKey) String() string {
	if k == (ownerKey{}) {
		return ""
	}
	return unique.Handle[string](k).Value()
}

func (k ownerKey) name() string {
	_, kindAndName, _ := strings.Cut(k.String(), "/")
	_, name, _ := strings.Cut(kindAndName, "/")
	return name
}

// Owners has the names of a pod's controller and of its workload, such as a ReplicaSet and its Deployment.
// For a pod without a controller, both are its labels in the form of a selector.
type Owners struct{ Controller, Workload string }

func (keys ownerKeys) names() Owners { return Owners{keys.controller.name(), keys.workload.name()} }

// Owners returns the names that [View.Siblings] and [View.Peers] group the pod under.
func (p *Pod) Owners() Owners { return ownerKeysOf(p.Pod).names() }

// Owners is as [Pod.Owners].
func (p *AssignedPod) Owners() Owners { return p.owners.names() }

// ownerKeys are the workload and the controller of one pod, such as its Deployment and its ReplicaSet. They
// come from the pod alone, so they are right even before the watch has reported a new controller.
type ownerKeys struct{ workload, controller ownerKey }

// argoRevisionLabel is to an Argo Rollout what pod-template-hash is to a Deployment.
const argoRevisionLabel = "rollouts-pod-template-hash"

func ownerKeysOf(pod *v1.Pod) ownerKeys {
	named := func(kind, name string) ownerKey {
		return ownerKey(unique.Make(pod.Namespace + "/" + kind + "/" + name))
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil && len(pod.Labels) == 0 {
		return ownerKeys{}
	}
	if owner == nil {
		alike := named("", labels.Set(pod.Labels).String())
		return ownerKeys{alike, alike}
	}
	controller := named(owner.Kind, owner.Name)
	hasRevisionLabel := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "" || pod.Labels[argoRevisionLabel] != ""
	isRevision := Kind(owner.Kind) == replicaSets && hasRevisionLabel
	if hash := strings.LastIndexByte(owner.Name, '-'); isRevision && hash > 0 {
		return ownerKeys{named("Deployment", owner.Name[:hash]), controller}
	}
	return ownerKeys{controller, controller}
}

// Peers counts the pods of p's workload that are not being deleted. The ReplicaSets
// of a Deployment are one workload, and so are pods with no controller and equal labels.
func (v *View) Peers(p *Pod) *Count { return v.podsOf(ownerKeysOf(p.Pod).workload) }

// Siblings is like [View.Peers], but takes each ReplicaSet of a Deployment by itself.
func (v *View) Siblings(p *Pod) *Count { return v.podsOf(ownerKeysOf(p.Pod).controller) }

func (v *View) podsOf(owner ownerKey) *Count {
	if owner == (ownerKey{}) {
		return &Count{}
	}
	query := PodQuery{SkipTerminating: true, owner: owner}
	v.cluster.trace.noteQuery(query)
	if count := v.cluster.ownerCounts[owner]; count != nil {
		// Return a copy, since a recheck may empty the original, which the cluster then replaces.
		return &Count{nonZero: slices.Clone(count.nonZero), counts: query.accepts, query: &query}
	}
	return &Count{query: &query}
}

// podsNear yields all the pods of the nodes on which an owner has any.
func (c *Cluster) podsNear(owner ownerKey) iter.Seq[*AssignedPod] {
	return func(yield func(*AssignedPod) bool) {
		for _, e := range cmp.Or(c.ownerCounts[owner], &Count{}).nonZero {
			if !yieldAll(c.nodes[e.slot].pods, yield) {
				return
			}
		}
	}
}

func (c *Cluster) chargeOwners(p *AssignedPod, slot int32, sign int64) {
	charge := func(owner ownerKey) {
		count := c.ownerCounts[owner]
		if count == nil {
			count = &Count{}
			c.ownerCounts[owner] = count
		}
		count.add(slot, sign)
		if len(count.nonZero) == 0 {
			delete(c.ownerCounts, owner)
		}
		for _, sum := range c.ownerSums[owner] {
			sum.add(slot, sign*sum.query.weightOf(p))
		}
	}
	if p.owners != (ownerKeys{}) && !p.Terminating {
		charge(p.owners.workload)
		if p.owners.controller != p.owners.workload {
			charge(p.owners.controller)
		}
	}
}
