package engine

import (
	"cmp"
	"errors"
)

// Work that may be slow is measured in steps, so that its bounds are the same on any
// machine. A step is about one unit of CEL's cost, and takes 100 to 200 ns.
const (
	// QuickSteps is the most that a computation can take and still be run under the cluster's lock.
	QuickSteps = 10_000
	// lockedSteps is the most that all the computations of one pass can take under the lock.
	lockedSteps = 3 * QuickSteps
	// computationSteps is the most that one computation can take before it is given up.
	computationSteps = 10_000_000
	// attemptSteps is the most that all the slow computations for one pod can take.
	attemptSteps = 4 * computationSteps
)

// ErrTooManySteps is the error of a computation that was given up.
var ErrTooManySteps = errors.New("it takes more steps than one pod is allowed; make it cheaper, or have it apply to fewer nodes")

// errDeferred is the error of a computation that is to be finished outside the lock.
var errDeferred = errors.New("it has yet to be worked out")

// Steps counts the work of one computation.
type Steps struct {
	taken, limit int64
	// Outside the lock, pause is called each time that more than QuickSteps have been taken since pausedAt.
	pause     func() (resumed bool)
	pausedAt  int64
	abandoned bool
}

// Take counts some steps, and reports whether to go on. If not, the computation
// must return soon, and its result is not used.
func (s *Steps) Take(steps int64) bool {
	s.taken += steps
	if !s.exhausted() && s.pause != nil && s.taken-s.pausedAt > QuickSteps {
		s.pausedAt = s.taken
		s.abandoned = !s.pause()
	}
	return !s.exhausted()
}

func (s *Steps) exhausted() bool { return s.taken > s.limit || s.abandoned }

// Compute runs work that may be slow, such as a search, and caches its result under key. The key must cover
// everything that the work depends on, because calls with equal keys share one result, whatever the pod and
// node. All rules share the keys used here, so give yours a type of its own.
//
// The work must report its progress with [Steps.Take]. If it does not end quickly, it is finished outside the
// cluster's lock, and the pod is then judged again. So it must not use the [View], a [Node] or anything else that may change.
//
// Pass any error to [View.Fail]. For [ErrTooManySteps], a rule may instead refuse the node with
// [Reason.Undecided].
func Compute[K comparable, R any](v *View, key K, work func(*Steps) R) (result R, err error) {
	if v.err != nil {
		return result, v.err
	}
	jobs := &v.cluster.jobs
	j := cmp.Or(v.stepBudget.pinned[key], jobs.find(key))
	if j == nil {
		if v.stepBudget.slowWork.isFull() {
			v.stepBudget.provisional++
			return result, errDeferred
		}
		j = &job{key: key, work: func(steps *Steps) any { return work(steps) }}
		jobs.add(key, j, len(v.cluster.nodes))
		v.stepBudget.try(j)
	}
	value, err := v.stepBudget.resultOf(j)
	if err != nil {
		return result, err
	}
	return value.(R), nil
}

// A stepBudget tracks the steps that the computations of one pass have taken.
//
// A pass is charged for every slow computation that it asks for, even if the result is cached. So whether a
// pod reaches the limit does not depend on what is in the cache.
type stepBudget struct {
	// quickOnly gives up all the slow computations, once they are known to take too much together.
	// Giving up only the last ones would make the answer depend on the order of the nodes.
	quickOnly bool
	// optional says that the node being checked has been refused already, so reaching the limit fails nothing.
	optional bool

	locked int64         // steps taken under the lock
	slow   int64         // steps of the slow computations that have ended
	seen   map[*job]bool // the slow jobs that have been charged or deferred

	// pinned are the slow and deferred jobs of this pass and the pod's earlier ones, by key.
	// The cluster may drop its own record of them while the pod waits.
	pinned map[any]*job

	provisional int  // how many results were slow or deferred; what depends on those is not cached
	overdrawn   bool // the pod has used more than attemptSteps
	slowWork    *SlowWork
}

// try runs a new job under the lock, as far as that is allowed.
func (e *stepBudget) try(j *job) {
	steps := Steps{limit: min(QuickSteps, lockedSteps-e.locked)}
	if steps.limit <= 0 {
		return
	}
	value := j.work(&steps)
	e.locked += steps.taken
	if !steps.exhausted() {
		j.finish(outcome{value: value, steps: steps.taken})
	} else if steps.taken > QuickSteps {
		j.slow.Store(true)
	}
}

// resultOf returns a job's result, and charges the pod if the job was slow. If the job has not ended, it is
// added to the pod's slow work, and the error is errDeferred.
func (e *stepBudget) resultOf(j *job) (any, error) {
	out := j.outcome.Load()
	if out != nil && out.steps <= QuickSteps {
		return out.value, out.err
	}
	e.provisional++
	if e.pinned == nil {
		e.pinned = map[any]*job{}
	}
	e.pinned[j.key] = j
	if e.seen == nil {
		e.seen = map[*job]bool{}
	}
	if out != nil && !e.seen[j] {
		e.seen[j] = true
		e.slow += out.steps
	}
	switch {
	case e.quickOnly && j.slow.Load():
		return nil, ErrTooManySteps
	case e.slow > attemptSteps && !e.quickOnly:
		e.overdrawn = e.overdrawn || !e.optional
		return nil, ErrTooManySteps
	case out != nil:
		return out.value, out.err
	case e.slowWork == nil:
		e.slowWork = &SlowWork{quickOnly: e.quickOnly}
	}
	if !e.slowWork.isFull() && !e.seen[j] {
		e.seen[j] = true
		e.slowWork.jobs = append(e.slowWork.jobs, j)
	}
	return nil, errDeferred
}

// jobs caches computations by key, in two generations. A job that is not used for a whole generation is dropped.
type jobs struct {
	young, old map[any]*job
}

// A generation ends when it has generationJobs jobs, or generationJobsPerNode for each node if that is more.
const generationJobs, generationJobsPerNode = 1 << 16, 8

func (all *jobs) find(key any) *job {
	j := all.young[key]
	if j == nil && all.old[key] != nil {
		j = all.old[key]
		all.young[key] = j
	}
	return j
}

func (all *jobs) add(key any, j *job, nodes int) {
	if len(all.young) >= max(generationJobs, generationJobsPerNode*nodes) {
		all.age()
	}
	all.young[key] = j
}

func (all *jobs) age() { all.young, all.old = map[any]*job{}, all.young }
