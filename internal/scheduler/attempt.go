package scheduler

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
)

// An attempt is one turn of one pod.
type attempt struct {
	entry   *entry
	pod     *v1.Pod
	profile *algorithm.Profile
	began   time.Time
	seed    uint64
	last    *engine.Backlog      // whose results it can use
	known   *algorithm.Rejection // that of a like pod, which saves judging this one
	changes uint64               // the parking's, when it began

	consultation *consultation // if it runs off the loop
}

func (a attempt) timeInCalls() time.Duration {
	if a.consultation == nil {
		return 0
	}
	return a.consultation.calling
}

// next takes the first pod from the queue. If there is none, it waits for a
// reason to look again and returns false.
func (s *Scheduler) next(ctx context.Context) (attempt, bool) {
	a, wakeAt := s.take()
	if a.entry != nil {
		return a, true
	}
	var alarm <-chan time.Time
	if !wakeAt.IsZero() {
		timer := s.config.Clock.NewTimer(wakeAt.Sub(s.config.Clock.Now()))
		defer timer.Stop()
		alarm = timer.C()
	}
	select {
	case <-s.stir:
	case <-alarm:
	case <-ctx.Done():
	}
	return attempt{}, false
}

func (s *Scheduler) take() (a attempt, wakeAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.config.Clock.Now()
	wakeAt = s.wakeIfDue(now)
	first := s.firstForLoop()
	consulting, lookAt := s.nextInLines(now)
	wakeAt = earliest(wakeAt, lookAt)
	if consulting != nil && (first == nil || consulting.turn.before(&first.turn)) {
		first = consulting
	}
	if first == nil || (first != consulting && s.linesHoldBack(first, now)) {
		return attempt{}, wakeAt
	}
	if until := s.lane.holdsBack(first, now); !until.IsZero() {
		return attempt{}, until
	}
	return s.begin(first, now), wakeAt
}

// firstForLoop returns the first pod of the queue that no extender wants, or nil. Those ahead of it join their lines.
func (s *Scheduler) firstForLoop() *entry {
	for e := s.queue.first(); e != nil; e = s.queue.first() {
		if e.pod.DeletionTimestamp != nil {
			s.recordFailure(e.id, beingDeleted(e.id))
			s.drop(e.id)
			continue
		}
		e.line = s.lineFor(e.pod)
		if e.line == nil {
			return e
		}
		s.move(e, inLine)
	}
	return nil
}

func (s *Scheduler) begin(e *entry, now time.Time) attempt {
	s.move(e, judging)
	e.edited, e.profile = false, s.profileOf(e.pod)
	if e.slow.last == nil {
		e.attempts, e.attempted, e.slow.seed = e.attempts+1, now, rand.Uint64()
	}
	a := attempt{
		entry: e, pod: e.judged(), profile: e.profile, began: now, seed: e.slow.seed, last: e.slow.last,
		known: s.knownRejection(e), changes: s.parking.changes,
	}
	if e.line != nil {
		a.consultation = e.line.begin(e, now)
	}
	return a
}

func beingDeleted(id algorithm.PodID) string { return "skip schedule deleting pod: " + id.String() }

// A judgement is what the engine made of a pod.
type judgement struct {
	algorithm.Placement
	preemption algorithm.Preemption
	err        error
	backlog    *engine.Backlog // if set, there is no answer until it has been worked off
}

// isUndecided reports whether the pod was rejected for want of an answer, and has nothing else to wait for.
func (j judgement) isUndecided(e *entry) bool {
	awaitsVictims := j.preemption.Wait && e.nominated != ""
	return j.Rejection != nil && j.Rejection.Undecided && j.Rejection.Resets == nil && !awaitsVictims
}

// decide judges the pod and takes its room. It returns what is left to do, which may have to wait.
func (s *Scheduler) decide(r *run, a attempt) (next func()) {
	s.placing.Lock()
	defer s.placing.Unlock()
	j := judgement{Placement: algorithm.Placement{Rejection: a.known}}
	if a.known == nil {
		j = s.judge(r.open, a)
	}
	if r.open.Err() == nil && s.conclude(r, a, j) {
		return func() { s.sendToBind(r.open, a.entry) }
	} else if j.preemption.Node != "" {
		return func() { s.paceEvictions(r.open) }
	}
	return func() {}
}

func (s *Scheduler) judge(ctx context.Context, a attempt) (j judgement) {
	ctx = engine.OnBacklog(ctx, a.last, func(backlog *engine.Backlog) error {
		j.backlog = backlog
		return errSentToLane
	})
	if a.consultation != nil {
		ctx = engine.OnExtenderCalls(ctx, func() func(error) { return s.pauseForExtenders(a.consultation) })
	}
	j.Placement, j.err = s.cluster.Place(ctx, a.profile, a.pod, a.seed)
	if j.backlog != nil {
		return j
	}
	placed := s.config.Clock.Now()
	s.metrics.judgeSeconds.Observe(placed.Sub(a.began).Seconds())
	s.metrics.phase(a.pod, "Filter", j.err, placed.Sub(a.began))

	if j.Rejection != nil && !a.profile.Preemption.Disabled {
		j.preemption, j.err = s.cluster.Preempt(ctx, a.profile, a.pod, j.Rejection, a.seed)
		if j.backlog != nil {
			return j
		}
		s.metrics.preemptions.Inc()
		s.metrics.phase(a.pod, "PostFilter", j.err, s.config.Clock.Since(placed))
	}
	return j
}

// conclude acts on a judgement, and reports whether the pod is now to be bound.
func (s *Scheduler) conclude(r *run, a attempt, j judgement) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := a.entry
	missedChange := a.changes != s.parking.changes // the batch that it woke may have gone without this pod
	if e.waived = j.Waived; e.turn.woken {
		s.parking.charge(s.config.Clock.Since(a.began) - a.timeInCalls())
	}
	if j.backlog != nil && e.state == judging {
		s.sendToLane(e, j.backlog)
		return false
	}
	e.slow.last, s.lane.lastDecision = nil, a.began
	switch {
	case e.state != judging: // it was dropped meanwhile, or an eviction for it failed
	case j.err != nil:
		s.fail(e, backingOff, j.err)
	case j.Rejection != nil && e.edited:
		s.enqueue(e)
	case j.isUndecided(e):
		s.fail(e, backingOff, errors.New(j.Rejection.Message)) // Unschedulable would have an autoscaler add a node
	case j.Rejection != nil:
		s.preempt(r, e, j.preemption)
		s.park(e, j.Rejection)
		if missedChange {
			s.parking.changed = true
			s.stirLoop()
		}
		if j.Rejection.Resets != nil {
			s.startReset(r, e, j.Rejection.Resets)
		}
	case !s.hold(e, j.Node):
	case j.Reserved != nil || e.pod.Status.ExtendedResourceClaimStatus != nil:
		s.startPreparing(r, e, j.Reserved)
	default:
		s.move(e, sending)
		return true
	}
	return false
}

// fail is the error function: it reports the error, and has the pod read again
// once its backoff is over.
func (s *Scheduler) fail(e *entry, to state, err error) {
	wait := s.backoff.next(e.id)
	s.config.Log.Warn("Could not schedule the pod", "pod", e.id.String(), "retryIn", wait, "err", err)
	if stack := engine.StackOf(err); stack != "" {
		s.config.Log.Error("Recovered from a panic", "pod", e.id.String(), "stack", stack)
	}
	s.metrics.attempted(e.pod, "error", s.config.Clock.Since(e.attempted))
	s.nominate(e, "")
	s.tell(e, errorStatus(err))
	s.move(e, to)
	s.readWithin(e, wait)
}
