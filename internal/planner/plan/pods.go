package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/planner/usage"
	"github.com/berth-scheduler/berth/internal/rules/daemon"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

func departure(p *inventory.Pod) Departure {
	return Departure{Pod: p.String(), Node: p.Node}
}

// evictAndReplace deletes a pod. If the pod has a controller, it creates a pending replacement with the same name.
func (r *run) evictAndReplace(p *inventory.Pod) {
	pod := p.Object()
	r.deletePod(pod)
	switch {
	case !p.Active():
	case p.Owner.Kind == "":
		r.out.Lost = append(r.out.Lost, departure(p))
	default:
		pod = r.replacementFor(p, pod)
		r.inv.Set(pod)
		r.origins[algorithm.IDOf(pod)] = cmp.Or(r.origins[p.PodID], p.Node)
	}
}

// replacementFor returns the pod that a controller would create in place of p. That is a copy of the old pod, so that
// it keeps what webhooks added, unless it belongs to a StatefulSet whose template has changed since.
func (r *run) replacementFor(p *inventory.Pod, pod *v1.Pod) *v1.Pod {
	set, isStateful := r.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name).(*appsv1.StatefulSet)
	if isStateful && set.Spec.Template.Spec.Containers != nil {
		isStale := set.Status.UpdateRevision == "" || set.Status.UpdateRevision != p.Labels[appsv1.StatefulSetRevisionLabel]
		if n, ok := workload.Position(set, p.Name); ok && isStale && n >= partitionOf(set) {
			if r.makers[set] == nil {
				r.makers[set] = workload.NewMaker(r.inv, set, set)
			}
			return r.makers[set].Nth(n)
		}
	}
	pod = workload.Unbound(pod)
	if p.IsDaemonOrStatic() || r.isPinnedByTemplate(p) {
		daemon.Pin(pod, p.Node)
	}
	workload.Renew(r.inv, pod)
	return pod
}

// finishTerminating removes the bound pods that are being deleted. It keeps those that are overdue by a minute, since they may be stuck.
func (r *run) finishTerminating() {
	for _, p := range r.inv.Pods("", func(p *inventory.Pod) bool { return p.Node != "" && p.Terminating }) {
		if pod := p.Object(); r.Now.Sub(pod.DeletionTimestamp.Time) < time.Minute {
			r.deletePod(pod)
		}
	}
}

func (r *run) isPinnedByTemplate(p *inventory.Pod) bool {
	template := kinds.TemplateOf(r.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name))
	return template != nil && template.Spec.NodeName != ""
}

// scaleDown deletes a pod that its controller no longer wants.
func (r *run) scaleDown(p *inventory.Pod) {
	r.deletePod(p.Object())
	if p.Active() {
		r.out.Deleted = append(r.out.Deleted, departure(p))
	}
}

// deletePod deletes a pod and the claims that were created for it, and releases its devices.
func (r *run) deletePod(pod *v1.Pod) {
	r.inv.Delete(pod)
	for i, vol := range pod.Spec.Volumes {
		if vol.Ephemeral != nil {
			name := ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i])
			r.inv.Delete(&v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}})
		}
	}
	for i := range pod.Spec.ResourceClaims {
		r.releaseClaim(pod, &pod.Spec.ResourceClaims[i])
	}
	for _, claim := range devices.ExtendedClaimsIn(r.inv.Cluster, pod) {
		r.inv.Delete(claim)
	}
}

// releaseClaim deletes a ResourceClaim that the pod owns. A shared claim is deallocated once no pod has reserved it.
func (r *run) releaseClaim(pod *v1.Pod, ref *v1.PodResourceClaim) {
	name, isOwned, _ := resourceclaim.Name(pod, ref) // the name is nil if the claim has not been created yet
	claim := inventory.Get[*resourcev1.ResourceClaim](r.inv, pod.Namespace, ptr.Deref(name, "")).DeepCopy()
	if claim == nil {
		return
	}
	if isOwned {
		r.inv.Delete(claim)
		return
	}
	isThisPod := func(consumer resourcev1.ResourceClaimConsumerReference) bool { return consumer.Name == pod.Name }
	claim.Status.ReservedFor = slices.DeleteFunc(claim.Status.ReservedFor, isThisPod)
	if len(claim.Status.ReservedFor) == 0 {
		claim.Status.Allocation = nil
	}
	r.inv.Set(claim)
}

// repack evicts and replaces every pod that has a controller, in an order that has the largest placed first.
func (r *run) repack() {
	movable := r.inv.Pods("", func(p *inventory.Pod) bool {
		return p.Node != "" && p.Active() && p.Owner.Kind != "" && !p.IsDaemonOrStatic()
	})
	total := usage.Total(measure(r.inv))
	size := map[*inventory.Pod]float64{} // the pod's largest share of any of the cluster's resources
	for _, p := range movable {
		for _, request := range algorithm.NewPod(p.Object()).Requests {
			if request.Name != v1.ResourcePods {
				size[p] = max(size[p], float64(request.Amount)/float64(max(1, total[request.Name].Allocatable)))
			}
		}
	}
	slices.SortStableFunc(movable, func(a, b *inventory.Pod) int { return cmp.Compare(size[b], size[a]) })
	r.Meter.Begin("Taking pods off their nodes", len(movable))
	for _, p := range movable {
		r.evictAndReplace(p)
		r.Meter.Step()
	}
}
