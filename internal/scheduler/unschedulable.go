package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

const (
	// minRequeueInterval is the least time between batches, so that a burst of changes causes only one.
	minRequeueInterval = 100 * time.Millisecond
	// maxUnschedulableTime is when pods are retried even without a change, since a rule may read something that is not watched.
	maxUnschedulableTime = 5 * time.Minute
)

// unschedulablePods holds the pods that fit nowhere. Any change to the cluster requeues them all, in one batch.
// If the cluster changes while a pod is being judged, another batch follows.
type unschedulablePods struct {
	entries   map[*entry]struct{}
	changed   bool      // the cluster has changed since the last batch
	changes   uint64    // counts all changes
	notBefore time.Time // the earliest time for the next batch
	deadline  time.Time // the time for the next batch if nothing changes

	// rejections are those made since the last batch.
	rejections map[EquivalenceKey]*sharedRejection
}

// A sharedRejection is one pod's rejection, kept so that equivalent pods need not be judged.
type sharedRejection struct {
	*algorithm.Rejection
	ranking engine.Ranking
	changes uint64 // how many changes the cluster had seen when it was made
}

// noteChange records that something has changed which may let an unschedulable pod fit.
func (c *core) noteChange() {
	c.unschedulablePods.changes++
	if !c.unschedulablePods.changed {
		c.unschedulablePods.changed = true
		c.wakeLoop()
	}
}

// charge puts off the next batch for time spent on this one, so that unschedulable pods
// never take more than half of the loop's time.
func (p *unschedulablePods) charge(spent time.Duration) { p.notBefore = p.notBefore.Add(2 * spent) }

func (c *core) addUnschedulable(e *entry, r *algorithm.Rejection) {
	p := &c.unschedulablePods
	if len(p.entries) == 0 {
		p.deadline = c.clock.Now().Add(maxUnschedulableTime)
	}
	p.deadline = engine.Earliest(p.deadline, r.Until)
	c.wakeLoop() // it may be asleep with no timer set
	c.queue.sendToBack(e)
	if r.Held {
		c.move(e, waitingForClaims)
	} else {
		c.move(e, unschedulable)
	}
}

// requeueIfDue requeues the unschedulable pods if it is time. If it is not, it returns when that will be. It
// returns the zero time if no pod is left waiting.
func (c *core) requeueIfDue(now time.Time) time.Time {
	p := &c.unschedulablePods
	if len(p.entries) > 0 {
		due := p.notBefore
		if !p.changed && p.deadline.After(due) {
			due = p.deadline
		}
		if now.Before(due) {
			return due
		}
		p.notBefore = now.Add(minRequeueInterval)
	}
	c.requeueAll()
	return time.Time{}
}

func (c *core) requeueAll() {
	for e := range c.unschedulablePods.entries {
		c.requeue(e)
	}
	c.unschedulablePods.changed = false
	clear(c.unschedulablePods.rejections)
}

func (c *core) requeue(e *entry) {
	e.position.group = requeued
	c.move(e, queued)
}

func (c *core) shareRejection(a attempt, j judgement) {
	replicasAlike := a.profile.ReplicasAlike && len(a.profile.Extenders) == 0
	if replicasAlike && a.known == nil && j.Rejection.Resets == nil && c.isInterchangeable(a.entry) {
		c.unschedulablePods.rejections[a.entry.equivalenceKey()] = &sharedRejection{j.Rejection, j.ranking, a.changes}
	}
}

// knownRejection returns an equivalent pod's rejection, if that also holds for this pod. One from before the
// latest change is good enough for a requeued pod, since the next batch will try that again.
func (c *core) knownRejection(e *entry) *sharedRejection {
	p := &c.unschedulablePods
	if len(p.rejections) == 0 || !c.isInterchangeable(e) {
		return nil
	}
	shared := p.rejections[e.equivalenceKey()]
	if shared == nil || shared.changes != p.changes && e.position.group != requeued {
		return nil
	}
	return shared
}

// isInterchangeable reports whether nothing outside its own spec sets the pod apart from its replicas.
func (c *core) isInterchangeable(e *entry) bool {
	return e.nominated == "" && e.gang == nil && devices.ExtendedClaimsIn(c.cluster, e.pod) == nil
}
