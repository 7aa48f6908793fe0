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

// displace ends a pod. If it has a controller, one of the same name takes its place.
func (r *run) displace(p *inventory.Pod) {
	pod := p.Object()
	r.erase(pod)
	switch {
	case !p.Active():
	case p.Owner.Kind == "":
		r.out.Lost = append(r.out.Lost, departure(p))
	default:
		pod = r.successor(p, pod)
		r.inv.Set(pod)
		r.origins[algorithm.IDOf(pod)] = cmp.Or(r.origins[p.PodID], p.Node)
	}
}

// successor is a copy, which has what webhooks gave the pod, unless a StatefulSet's template has moved on.
func (r *run) successor(p *inventory.Pod, pod *v1.Pod) *v1.Pod {
	if set, ok := r.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name).(*appsv1.StatefulSet); ok && set.Spec.Template.Spec.Containers != nil {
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

// expire lets the bound pods that are being deleted go, but for those that are overdue, and so may be stuck.
func (r *run) expire() {
	for _, p := range r.inv.Pods("", func(p *inventory.Pod) bool { return p.Node != "" && p.Terminating }) {
		if pod := p.Object(); r.Now.Sub(pod.DeletionTimestamp.Time) < time.Minute {
			r.erase(pod)
		}
	}
}

func (r *run) isPinnedByTemplate(p *inventory.Pod) bool {
	template := kinds.TemplateOf(r.inv.Object(p.Owner.Kind, p.Namespace, p.Owner.Name))
	return template != nil && template.Spec.NodeName != ""
}

// retire ends a pod that its controller no longer wants.
func (r *run) retire(p *inventory.Pod) {
	r.erase(p.Object())
	if p.Active() {
		r.out.Deleted = append(r.out.Deleted, departure(p))
	}
}

// erase deletes a pod, and the claims that were made for it, and lets go of its devices.
func (r *run) erase(pod *v1.Pod) {
	r.inv.Delete(pod)
	for i, vol := range pod.Spec.Volumes {
		if vol.Ephemeral != nil {
			r.inv.Delete(&v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i])}})
		}
	}
	for i := range pod.Spec.ResourceClaims {
		name, isOwn, _ := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]) // without a name, it has no claim yet
		claim := inventory.Get[*resourcev1.ResourceClaim](r.inv, pod.Namespace, *cmp.Or(name, new(""))).DeepCopy()
		if claim != nil && isOwn {
			r.inv.Delete(claim)
		} else if claim != nil {
			status := &claim.Status
			status.ReservedFor = slices.DeleteFunc(status.ReservedFor, func(user resourcev1.ResourceClaimConsumerReference) bool { return user.Name == pod.Name })
			if len(status.ReservedFor) == 0 {
				status.Allocation = nil
			}
			r.inv.Set(claim)
		}
	}
	for _, claim := range devices.ExtendedClaimsIn(r.inv.Cluster, pod) {
		r.inv.Delete(claim)
	}
}

// repack displaces every pod that would come back, so that the largest are placed first.
func (r *run) repack() {
	movable := r.inv.Pods("", func(p *inventory.Pod) bool {
		return p.Node != "" && p.Active() && p.Owner.Kind != "" && !p.IsDaemonOrStatic()
	})
	total, size := usage.Total(measure(r.inv)), map[*inventory.Pod]float64{}
	for _, p := range movable {
		for _, request := range algorithm.NewPod(p.Object()).Requests {
			if request.Name != v1.ResourcePods {
				size[p] = max(size[p], float64(request.Amount)/float64(max(1, total[request.Name].Allocatable)))
			}
		}
	}
	slices.SortStableFunc(movable, func(a, b *inventory.Pod) int { return cmp.Compare(size[b], size[a]) })
	r.Meter.Begin("Lifting pods", len(movable))
	for _, p := range movable {
		r.displace(p)
		r.Meter.Step()
	}
}
