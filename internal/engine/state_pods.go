package engine

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"time"
	"unique"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// An AssignedPod is all that a cluster remembers of a pod that is bound, or
// being bound, to a node. Rules must not modify it.
type AssignedPod struct {
	PodID
	NodeName string
	Labels   map[string]string
	// Requests is like [Pod.Requests], but takes an in-place resize into account.
	Requests  []Request
	HostPorts []HostPort
	// Volumes are the pod's claims and attached disks. Ephemeral volumes lack their claim template.
	Volumes []v1.Volume

	// Started is the pod's start time. It and Preempted are for choosing victims. Rules must not read them,
	// because a change to either may not invalidate cached results; they can use [Node.RunningSince].
	Started time.Time
	// Preempted says that a scheduler is evicting the pod.
	Preempted bool

	// Terminating says that the pod is being deleted.
	Terminating bool
	assumed     bool // placed here, but not yet seen bound
	starting    bool // see Node.Starting
	Priority    int32
	slot        int32 // of its node, or noSlot while the cluster does not have that node

	nonZeroCPU, nonZeroMemory int64
	limits                    []Request
	resize                    *resize
	scheduler                 unique.Handle[string]
	owners                    ownerKeys
	terms                     []*sharedTerm
	group                     *podGroup
	placeInGroup              int
	gang                      *gang.Membership // or nil
	completes                 bool             // it ends by itself, as a Job's pod does
}

// newAssignedPod returns a record that shares nothing with other pods yet.
func newAssignedPod(pod *v1.Pod, nodeName string) *AssignedPod {
	p := &AssignedPod{
		PodID:       IDOf(pod),
		NodeName:    nodeName,
		Labels:      pod.Labels,
		Priority:    corev1helpers.PodPriority(pod),
		Terminating: pod.DeletionTimestamp != nil,
		HostPorts:   hostPortsOf(pod),
		limits:      limitsOf(pod),
		Volumes:     volumesOf(pod),
		scheduler:   unique.Make(pod.Spec.SchedulerName),
		starting:    isStarting(pod),
		owners:      ownerKeysOf(pod),
		gang:        gang.Of(pod),
		completes:   pod.Spec.RestartPolicy == v1.RestartPolicyNever || pod.Spec.RestartPolicy == v1.RestartPolicyOnFailure,
	}
	p.measure(pod)
	if pod.Status.StartTime != nil {
		p.Started = pod.Status.StartTime.Time
	}
	p.Preempted = p.Terminating && slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.DisruptionTarget && c.Status == v1.ConditionTrue && c.Reason == v1.PodReasonPreemptionByScheduler
	})
	terms, _ := termsOf(pod) // the pod runs regardless, so the terms that do parse apply
	for _, term := range terms {
		p.terms = append(p.terms, newSharedTerm(term))
	}
	return p
}

// Request is as [Pod.Request].
func (p *AssignedPod) Request(name v1.ResourceName) int64 { return amountIn(p.Requests, name) }

// Limit is as [Pod.Limit].
func (p *AssignedPod) Limit(name v1.ResourceName) int64 { return amountIn(p.limits, name) }

// sameAs reports whether two records of one pod look the same to every rule. It ignores what [Node.Starting] reads.
func (p *AssignedPod) sameAs(q *AssignedPod) bool {
	return p.NodeName == q.NodeName && p.Priority == q.Priority && p.Terminating == q.Terminating && p.owners == q.owners &&
		p.nonZeroCPU == q.nonZeroCPU && p.nonZeroMemory == q.nonZeroMemory && slices.Equal(p.limits, q.limits) &&
		ptr.Equal(p.gang, q.gang) && maps.Equal(p.Labels, q.Labels) && slices.Equal(p.Requests, q.Requests) &&
		slices.Equal(p.HostPorts, q.HostPorts) && (len(p.Volumes)+len(q.Volumes) == 0 || reflect.DeepEqual(p.Volumes, q.Volumes)) &&
		slices.EqualFunc(p.terms, q.terms, func(a, b *sharedTerm) bool { return a.key == b.key })
}

// Assume counts a pod on a node ahead of its binding, or moves it if it was
// assumed elsewhere. The assumption never expires: it ends when [Cluster.Set]
// reports the pod as bound, or with [Cluster.Forget]. If the pod is already
// known to be bound, Assume does nothing and returns false.
func (c *Cluster) Assume(pod *v1.Pod, nodeName string) bool {
	p := newAssignedPod(pod, nodeName)
	p.assumed = true

	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.pods[p.PodID]; old != nil && !old.assumed {
		return false
	}
	c.clearNomination(p.PodID)
	c.setPod(p)
	return true
}

// Forget ends an assumption, and reports whether there was one. It leaves a pod
// that is known to be bound where it is.
func (c *Cluster) Forget(id PodID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pods[id]
	return p != nil && p.assumed && c.deletePod(id)
}

// Has reports whether the pod is bound or assumed.
func (c *Cluster) Has(id PodID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pods[id] != nil
}

func (c *Cluster) setPod(p *AssignedPod) bool {
	p.sizeFor(&c.behaviour)
	if old := c.pods[p.PodID]; old != nil {
		p.Preempted = p.Preempted || old.Preempted
		if old.sameAs(p) {
			return c.updateInPlace(old, p)
		}
	}
	c.deletePod(p.PodID)
	c.record(change{kind: podAdded, pod: p})
	c.pods[p.PodID] = p
	addTo(c.priorities, p.Priority, +1)
	c.groups.add(p)
	if p.gang != nil {
		c.gangs[p.gang.ID] = append(c.gangs[p.gang.ID], p)
	}
	c.shareTerms(p)
	if n := c.node(p.NodeName); n != nil {
		p.NodeName = n.Name // so that the node's pods share one copy of the string
		n.pods = append(n.pods, p)
		c.charge(p, n.slot, +1)
	} else {
		p.slot = noSlot
		c.podsOnUnknownNodes[p.NodeName] = append(c.podsOnUnknownNodes[p.NodeName], p)
	}
	return true
}

// updateInPlace copies the fields that [AssignedPod.sameAs] ignores, and reports whether a rule could notice.
func (c *Cluster) updateInPlace(p, from *AssignedPod) bool {
	if c.undo.depth > 0 {
		before := *p
		c.onRollback(func() { c.updateInPlace(p, &before) })
	}
	p.assumed, p.Preempted, p.resize = from.assumed, from.Preempted, from.resize
	c.noteVictimChange(p)
	return c.setStarting(p, from.starting, from.Started)
}

func (c *Cluster) deletePod(id PodID) bool {
	p := c.pods[id]
	if p == nil {
		return false
	}
	c.record(change{kind: podRemoved, pod: p})
	if n := c.node(p.NodeName); n != nil {
		n.pods = without(n.pods, p)
		c.charge(p, n.slot, -1)
	} else {
		removeFrom(c.podsOnUnknownNodes, p.NodeName, p)
	}
	c.releaseTerms(p)
	c.groups.remove(p)
	if p.gang != nil {
		removeFrom(c.gangs, p.gang.ID, p)
	}
	addTo(c.priorities, p.Priority, -1)
	delete(c.pods, id)
	return true
}

// charge adds a pod to its node's resource usage and counts if sign is +1, and subtracts it if sign is -1.
func (c *Cluster) charge(p *AssignedPod, slot int32, sign int64) {
	p.slot = slot
	c.noteVictimChange(p)
	if sign < 0 {
		p.slot = noSlot
	}
	c.chargeResources(p, slot, sign)
	c.chargeOwners(p, slot, sign)
	for _, term := range p.terms {
		term.holders.add(slot, sign)
	}
	for claim := range p.claims() {
		addTo(c.claimUsers, claim, sign)
	}
	for count := range c.countIndex.near(p.Namespace, p.Labels) {
		if c.matchesQuery(*count.query, p) {
			count.add(slot, sign*count.query.weightOf(p))
		}
	}
	c.anyChanges.record(slot)
}

// volumesOf returns the volumes that other pods' placement can depend on.
func volumesOf(pod *v1.Pod) (volumes []v1.Volume) {
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.Ephemeral != nil:
			v.Ephemeral = &v1.EphemeralVolumeSource{}
			fallthrough
		case v.PersistentVolumeClaim != nil, v.GCEPersistentDisk != nil, v.AWSElasticBlockStore != nil, v.AzureDisk != nil,
			v.Cinder != nil, v.ISCSI != nil, v.RBD != nil, v.PortworxVolume != nil:
			volumes = append(volumes, v)
		}
	}
	return volumes
}

// claims yields the PersistentVolumeClaims that the pod names.
func (p *AssignedPod) claims() iter.Seq[types.NamespacedName] {
	return func(yield func(types.NamespacedName) bool) {
		for i := range p.Volumes {
			claim := p.Volumes[i].PersistentVolumeClaim
			if claim != nil && !yield(types.NamespacedName{Namespace: p.Namespace, Name: claim.ClaimName}) {
				return
			}
		}
	}
}

// ClaimInUse reports whether a pod on some node names the PersistentVolumeClaim.
func (v *View) ClaimInUse(namespace, name string) bool {
	claim := types.NamespacedName{Namespace: namespace, Name: name}
	v.cluster.trace.noteClaim(claim)
	return v.cluster.claimUsers[claim] > 0
}

// Starting returns how many of the node's pods are Pending, or have a container that
// is on its first run and has yet to pass its startup probe. Those being deleted are left out.
func (n *Node) Starting() (pods int64) {
	n.cluster.startsMatter = true
	for _, p := range n.Pods() {
		if p.starting && !p.Terminating {
			pods++
		}
	}
	return pods
}

// RunningSince returns the start time of one of the node's pods, and false if [Node.Starting] would count it.
// The time is zero if the pod's status has none.
func (n *Node) RunningSince(p *AssignedPod) (_ time.Time, running bool) {
	n.cluster.startsMatter = true
	return p.Started, !p.starting
}

func isStarting(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" || pod.Status.Phase == v1.PodPending ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
			return c.RestartCount == 0 && c.State.Terminated == nil && !ptr.Deref(c.Started, true)
		})
}

// setStarting updates whether a pod is starting, and reports whether a rule could notice. This changes for
// every pod, so it invalidates cached results only once some rule has asked.
func (c *Cluster) setStarting(p *AssignedPod, starting bool, started time.Time) bool {
	changed := p.starting != starting || !p.Started.Equal(started)
	p.starting, p.Started = starting, started
	n := c.node(p.NodeName)
	if n == nil || !changed || !c.startsMatter {
		return false
	}
	n.podsChanged = c.tick()
	c.anyChanges.record(n.slot)
	return true
}
