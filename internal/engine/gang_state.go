package engine

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// A GangState is what a cluster knows of a gang.
type GangState struct {
	gang.Spec
	// Group is nil if the PodGroup does not exist.
	Group metav1.Object
	// Placed counts its pods that have a node and are not being deleted or evicted. Bound leaves out those that are only assumed.
	Placed, Bound gang.Census
	// Pods are the bound ones, of which Running have started. Scheduler is the schedulerName of one of them.
	Pods      []PodID
	Running   int
	Scheduler string

	succeeded map[gangPod]int64
}

// IsPartial reports whether some of the gang's pods have a node, but not enough.
func (s GangState) IsPartial() bool { return len(s.Placed) > 0 && s.Lacking(s.Placed) > 0 }

// CanLoseAnyPod reports whether the PodGroup lets each of its pods be stopped and replaced by itself.
func (s GangState) CanLoseAnyPod() bool {
	return s.Group != nil && s.Min <= 1 && len(s.MinByTask) == 0 && s.Disruption != gang.All && s.TopologyKey == "" && s.Unsupported == ""
}

// Gang returns the state of a gang.
func (c *Cluster) Gang(id gang.ID) GangState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.gang(id)
}

func (c *Cluster) gang(id gang.ID) GangState {
	s := GangState{Group: c.lookup(id.Object()).current(), Placed: gang.Census{}, Bound: gang.Census{}}
	s.Spec, _ = gang.SpecOf(s.Group)
	s.ID, s.succeeded = id, maps.Clone(c.succeededInGangs.counts[id])
	for _, p := range c.gangs[id] {
		if p.Terminating || p.Preempted {
			continue
		}
		s.Placed[p.gang.Task]++
		if p.assumed {
			continue
		}
		s.Bound[p.gang.Task]++
		s.Pods, s.Scheduler = append(s.Pods, p.PodID), p.scheduler.Value()
		if !p.starting {
			s.Running++
		}
	}
	return s
}

// PodGroups returns the IDs of all the PodGroups, in no particular order.
func (c *Cluster) PodGroups() (ids []gang.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, dialect := range []gang.Dialect{gang.Kubernetes, gang.Coscheduling, gang.Volcano} {
		for name := range c.stores[reflect.TypeOf(gang.ID{Dialect: dialect}.Object())] {
			ids = append(ids, gang.ID{Dialect: dialect, Namespace: name.Namespace, Name: name.Name})
		}
	}
	return ids
}

func isInGang(p *AssignedPod) bool    { return p.gang != nil }
func isNotInGang(p *AssignedPod) bool { return p.gang == nil }

// fellowsOf returns the other pods of the gangs that would be broken by evicting the victims. The first
// list is those that are to be evicted with them, and the second those whose PodGroup wants them left running.
func (c *Cluster) fellowsOf(victims []*AssignedPod) (evicted, left []*AssignedPod) {
	for i, victim := range victims {
		isOfSameGang := func(p *AssignedPod) bool { return p.gang != nil && p.gang.ID == victim.gang.ID }
		if victim.gang == nil || slices.ContainsFunc(victims[:i], isOfSameGang) {
			continue
		}
		spec, _ := gang.SpecOf(c.lookup(victim.gang.Object()).current())
		var rest []*AssignedPod
		remaining := gang.Census{}
		for _, p := range c.gangs[victim.gang.ID] {
			isThisPod := func(other *AssignedPod) bool { return other.PodID == p.PodID }
			if !p.Terminating && !p.Preempted && !slices.ContainsFunc(victims, isThisPod) {
				rest = append(rest, p)
				remaining[p.gang.Task]++
			}
		}
		slices.SortFunc(rest, func(a, b *AssignedPod) int { return cmp.Compare(a.Name, b.Name) })
		isBroken := spec.Lacking(remaining) > 0
		if spec.Disruption == gang.All || isBroken && spec.Disruption == gang.WhileEnough {
			evicted = append(evicted, rest...)
		} else if isBroken {
			left = append(left, rest...)
		}
	}
	return evicted, left
}
