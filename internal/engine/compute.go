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
	// lockedSteps is what all of an attempt's computations get under the lock.
	lockedSteps = 3 * QuickSteps
	// computationSteps is where one computation is given up.
	computationSteps = 10_000_000
	// attemptSteps is what the computations that are not quick can take for one pod.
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

// Compute returns the result of work that may be slow, such as a search. The key must
// cover all that the work depends on, since pods and nodes with equal keys share the
// result. All rules share the keys used here, so give yours a type of its own.
//
// Work that does not end quickly is finished outside the cluster's lock, and the pod
// is then judged again. So it must not use the [View], a [Node] or anything else that
// may change. Pass the error to [View.Fail], unless it is [ErrTooManySteps] and the
// rule would rather refuse the node as [Reason.Undecided].
func Compute[K comparable, R any](v *View, key K, work func(*Steps) R) (result R, err error) {
	if v.err != nil {
		return result, v.err
	}
	jobs := &v.cluster.jobs
	j := cmp.Or(v.effort.pinned[key], jobs.find(key))
	if j == nil && v.effort.backlog.isFull() {
		v.effort.provisional++
		return result, errDeferred
	} else if j == nil {
		j = &job{key: key, work: func(steps *Steps) any { return work(steps) }}
		jobs.add(key, j, len(v.cluster.nodes))
		v.effort.try(j)
	}
	value, err := v.effort.resultOf(j)
	if err != nil {
		return result, err
	}
	return value.(R), nil
}

// An effort is the account of one pass's computations.
//
// Each pass is charged for every slow computation that it asks for, even if the result
// was kept from an earlier one. So whether a pod hits the bound does not depend on what is kept.
type effort struct {
	// quickOnly gives up all the slow computations, once they are known to take too much together.
	// Giving up only the last ones would make the answer depend on the order of the nodes.
	quickOnly bool
	// optional says that the nodes now asked about are refused already, so that the bound fails nothing.
	optional bool

	locked int64         // steps taken under the lock
	slow   int64         // steps of the slow computations that have ended
	seen   map[*job]bool // those, and the ones in the backlog

	// pinned are the slow and deferred jobs of this pass and the pod's earlier ones, by key.
	// The cluster may drop its own record of them while the pod waits.
	pinned map[any]*job

	provisional int // how many results were slow or deferred; answers that rest on those are not kept
	overdrawn   bool
	backlog     *SlowWork
}

// try runs a new job under the lock, as far as that is allowed.
func (e *effort) try(j *job) {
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

func (e *effort) resultOf(j *job) (any, error) {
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
	case e.backlog == nil:
		e.backlog = &SlowWork{quickOnly: e.quickOnly}
	}
	if !e.backlog.isFull() && !e.seen[j] {
		e.seen[j] = true
		e.backlog.jobs = append(e.backlog.jobs, j)
	}
	return nil, errDeferred
}

// jobs keeps computations by key, in two generations. What is not used for a whole generation is dropped.
type jobs struct {
	young, old map[any]*job
}

// A generation ends at this size, or at so many jobs for each node if that is more.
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
