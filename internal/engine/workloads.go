package engine

import (
	"slices"
	"strings"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A family is some pods that belong together. The zero family has no members.
type family unique.Handle[string]

// A lineage is the families of one pod. It comes from the pod alone, so it does
// not wait for the watch of a controller that was created a moment ago.
type lineage struct{ workload, controller family }

// argoRevisionLabel is to an Argo Rollout what pod-template-hash is to a Deployment.
const argoRevisionLabel = "rollouts-pod-template-hash"

func lineageOf(pod *v1.Pod) lineage {
	named := func(kind, name string) family { return family(unique.Make(pod.Namespace + "/" + kind + "/" + name)) }
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil && len(pod.Labels) == 0 {
		return lineage{}
	} else if owner == nil {
		alike := named("", labels.Set(pod.Labels).String())
		return lineage{alike, alike}
	}
	controller := named(owner.Kind, owner.Name)
	isRevision := Kind(owner.Kind) == replicaSets && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]+pod.Labels[argoRevisionLabel] != ""
	if hash := strings.LastIndexByte(owner.Name, '-'); isRevision && hash > 0 {
		return lineage{named("Deployment", owner.Name[:hash]), controller}
	}
	return lineage{controller, controller}
}

// Peers counts the pods of p's workload that are not being deleted. The ReplicaSets
// of a Deployment are one workload, and so are pods with no controller and equal labels.
func (v *View) Peers(p *Pod) *Count { return v.members(lineageOf(p.Pod).workload) }

// Siblings is like [View.Peers], but takes each ReplicaSet of a Deployment by itself.
func (v *View) Siblings(p *Pod) *Count { return v.members(lineageOf(p.Pod).controller) }

func (v *View) members(f family) *Count {
	if f == (family{}) {
		return &Count{}
	}
	query := PodQuery{SkipTerminating: true, family: f}
	v.cluster.trace.noteQuery(query)
	if count := v.cluster.families[f]; count != nil {
		return &Count{nonZero: slices.Clone(count.nonZero), counts: query.admits} // a recheck may empty the original, and start another
	}
	return &Count{}
}

func (c *Cluster) chargeFamilies(p *AssignedPod, slot int32, sign int64) {
	charge := func(f family) {
		count := c.families[f]
		if count == nil {
			count = &Count{}
			c.families[f] = count
		}
		if count.add(slot, sign); len(count.nonZero) == 0 {
			delete(c.families, f)
		}
	}
	if l := p.lineage; l != (lineage{}) && !p.Terminating {
		if charge(l.workload); l.controller != l.workload {
			charge(l.controller)
		}
	}
}
