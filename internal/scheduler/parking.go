package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/devices"
)

const (
	// minWakeInterval gathers a burst of changes into one batch.
	minWakeInterval = 100 * time.Millisecond
	// maxParkedTime covers rules that read what no watch can see.
	maxParkedTime = 5 * time.Minute
)

// parking holds the pods that fit nowhere. Any change to the cluster wakes them
// all, in one batch. A change that falls between a pod's being judged and its being
// parked is followed by another batch.
type parking struct {
	entries   map[*entry]struct{}
	changed   bool      // since the last batch
	changes   uint64    // ever
	notBefore time.Time // of the next batch
	deadline  time.Time // of the next batch, should nothing change

	// rejections are those made since the last batch.
	rejections map[EquivalenceKey]sharedRejection
}

// A sharedRejection can stand for all the pods that are like the one that got it.
type sharedRejection struct {
	*algorithm.Rejection
	changes uint64 // the parking's, when it was made
}

func (c *core) noteChange() {
	c.parking.changes++
	if !c.parking.changed {
		c.parking.changed = true
		c.stirLoop()
	}
}

// charge puts off the next batch for time spent on this one, so that parked pods
// never take more than half of the loop's time.
func (p *parking) charge(spent time.Duration) { p.notBefore = p.notBefore.Add(2 * spent) }

func (c *core) park(e *entry, r *algorithm.Rejection) {
	p := &c.parking
	if len(p.entries) == 0 {
		p.deadline = c.clock.Now().Add(maxParkedTime)
	}
	p.deadline = engine.Earliest(p.deadline, r.Until)
	c.stirLoop() // which may be asleep, with no deadline
	c.queue.sendToBack(e)
	if r.Held {
		c.move(e, held)
	} else {
		c.move(e, parked)
	}
}

// wakeIfDue queues the parked pods if it is time. If it is not, it returns when
// that will be, or the zero time if none is parked.
func (c *core) wakeIfDue(now time.Time) time.Time {
	p := &c.parking
	if len(p.entries) > 0 {
		due := p.notBefore
		if !p.changed && p.deadline.After(due) {
			due = p.deadline
		}
		if now.Before(due) {
			return due
		}
		p.notBefore = now.Add(minWakeInterval)
	}
	c.wakeAll()
	return time.Time{}
}

func (c *core) wakeAll() {
	for e := range c.parking.entries {
		c.wake(e)
	}
	c.parking.changed = false
	clear(c.parking.rejections)
}

func (c *core) wake(e *entry) {
	e.turn.group = woken
	c.move(e, queued)
}

func (c *core) shareRejection(a attempt, r *algorithm.Rejection) {
	replicasAlike := a.profile.ReplicasAlike && len(a.profile.Extenders) == 0
	if replicasAlike && a.known == nil && r.Resets == nil && c.isInterchangeable(a.entry) {
		c.parking.rejections[a.entry.like()] = sharedRejection{r, a.changes}
	}
}

// knownRejection returns a like pod's rejection, if that can stand for this pod.
// After a change it still can for a woken pod, which the next batch will judge again.
func (c *core) knownRejection(e *entry) *algorithm.Rejection {
	p := &c.parking
	if len(p.rejections) == 0 || !c.isInterchangeable(e) {
		return nil
	}
	shared := p.rejections[e.like()]
	if shared.changes != p.changes && e.turn.group != woken {
		return nil
	}
	return shared.Rejection
}

// isInterchangeable reports whether nothing outside its own spec sets the pod apart from its replicas.
func (c *core) isInterchangeable(e *entry) bool {
	return e.nominated == "" && devices.ExtendedClaimsIn(c.cluster, e.pod) == nil
}
