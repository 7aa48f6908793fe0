package scheduler

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
)

// core is the part of scheduling that the live loop and plans share: the queue, the pods that
// fit nowhere, and the step that takes a pod from one to the other or to a node. It makes no
// request and starts no goroutine. Whatever is to be written, it passes to its effects.
type core struct {
	cluster *engine.Cluster
	clock   clock.PassiveClock
	effects effects
	ranks   bool // each judgement is to have a ranking

	entries           map[algorithm.PodID]*entry
	queue             queue
	unschedulablePods unschedulablePods
	preemptors        map[algorithm.PodID]algorithm.PodID // by victim, until that has gone or is spared
	gangs             map[gang.ID]*gangPods
	wakeup            chan struct{} // has a sleeping loop look at its queues again
}

// effects carry out what a step has decided. [Scheduler] sends requests in the background,
// and [Offline] writes to memory. None of the methods may block.
type effects interface {
	// bind stores the reserved objects of a pod that has been assumed on a node, and then binds the pod.
	bind(e *entry, reserved []metav1.Object)
	// gangPlaced is called after bind has been, for each of the pods of a gang that were placed together.
	gangPlaced(g *gangPods)
	// evict has the victims of a pod's preemption deleted, for as long as [core.stillHelps].
	evict(p *preemption)
	// reset stores the objects that stand in a pod's way, and then calls [core.afterReset].
	reset(e *entry, resets []metav1.Object)

	// rejected and failed report why a pod has no node.
	rejected(e *entry, r *algorithm.Rejection)
	failed(e *entry, err error)
	// renominated is called when the pod's nominatedNodeName is out of date.
	renominated(e *entry)
	// moved is called after each change of a pod's state.
	moved(e *entry, from state)
}

func newCore(cluster *engine.Cluster, clock clock.PassiveClock, effects effects) core {
	return core{
		cluster:           cluster,
		clock:             clock,
		effects:           effects,
		entries:           map[algorithm.PodID]*entry{},
		unschedulablePods: unschedulablePods{entries: map[*entry]struct{}{}, rejections: map[EquivalenceKey]*sharedRejection{}},
		preemptors:        map[algorithm.PodID]algorithm.PodID{},
		gangs:             map[gang.ID]*gangPods{},
		wakeup:            make(chan struct{}, 1),
	}
}

// An attempt is one try at placing one pod. It has three parts: [core.begin], [core.judge] and [core.conclude].
type attempt struct {
	entry   *entry
	pod     *v1.Pod
	profile *algorithm.Profile
	began   time.Time
	seed    uint64
	known   *sharedRejection // an equivalent pod's rejection, which saves judging this one
	changes uint64           // how many changes the cluster had seen when the attempt began
	gang    *gangAttempt     // if the pod is in one
}

// begin takes a pod out of the queue, with any others of its gang.
func (c *core) begin(e *entry, profileOf func(*v1.Pod) *algorithm.Profile, seed uint64) attempt {
	if e.gang == nil {
		return c.beginOne(e, profileOf(e.pod), seed)
	}
	together := c.beginGang(e.gang, profileOf, seed)
	a := together.attempts[slices.IndexFunc(together.attempts, func(a attempt) bool { return a.entry == e })]
	a.gang = together
	return a
}

// each returns the attempts of all the pods that are judged together.
func (a attempt) each() []attempt {
	if a.gang != nil {
		return a.gang.attempts
	}
	return []attempt{a}
}

func (c *core) beginOne(e *entry, profile *algorithm.Profile, seed uint64) attempt {
	c.move(e, judging)
	e.edited = false
	e.profile = profile
	return attempt{
		entry: e, pod: e.withNomination(), profile: profile, began: c.clock.Now(), seed: seed,
		known: c.knownRejection(e), changes: c.unschedulablePods.changes,
	}
}

// A judgement is what the engine made of a pod.
type judgement struct {
	algorithm.Placement
	preemption algorithm.Preemption
	ranking    engine.Ranking
	audited    []algorithm.Refusal // of the node chosen; only the live loop sets it
	err        error
	// filtered is when the search for a node ended. It is zero if the pod was not judged.
	filtered time.Time
}

// judge looks for a node and, if there is none, for victims. It returns a judgement for [attempt.each] pod.
// It reads only the attempt and the cluster, so the live loop can call it without holding its own lock.
func (c *core) judge(ctx context.Context, a attempt) []judgement {
	if a.gang != nil {
		return c.judgeGang(ctx, a.gang)
	}
	return []judgement{c.judgeOne(ctx, a)}
}

func (c *core) judgeOne(ctx context.Context, a attempt) (j judgement) {
	if a.known != nil {
		j.Rejection, j.ranking = a.known.Rejection, a.known.ranking
		return j
	}
	if c.ranks {
		j.Placement, j.ranking, j.err = c.cluster.PlaceAndRank(ctx, a.profile, a.pod, a.seed)
	} else {
		j.Placement, j.err = c.cluster.Place(ctx, a.profile, a.pod, a.seed)
	}
	j.filtered = c.clock.Now()
	if j.Rejection != nil && !a.profile.Preemption.Disabled {
		j.preemption, j.err = c.cluster.Preempt(ctx, a.profile, a.pod, j.Rejection, a.seed)
	}
	return j
}

// An undecidedError is the message of a pod that some rule could not judge. Were that
// reported as Unschedulable, an autoscaler would add a node.
type undecidedError string

func (e undecidedError) Error() string { return string(e) }

// isUndecided reports whether the pod was rejected because a rule could not decide, and is waiting for neither
// victims nor a reset.
func (j judgement) isUndecided(e *entry) bool {
	awaitsVictims := j.preemption.Wait && e.nominated != ""
	return j.Rejection != nil && j.Rejection.Undecided && j.Rejection.Resets == nil && !awaitsVictims
}

// conclude acts on the judgements.
func (c *core) conclude(a attempt, judgements []judgement) {
	if a.gang != nil {
		c.concludeGang(a.gang, judgements)
	} else {
		c.concludeOne(a, judgements[0])
	}
}

func (c *core) concludeOne(a attempt, j judgement) {
	e := a.entry
	e.waived, e.audited = j.Waived, j.audited
	switch {
	case e.state != judging: // it was dropped meanwhile, or an eviction for it failed
	case j.err != nil:
		c.fail(e, backingOff, j.err)
	case j.Rejection != nil && e.edited:
		c.enqueue(e)
	case j.isUndecided(e):
		c.fail(e, backingOff, undecidedError(j.Rejection.Message))
	case j.Rejection != nil:
		c.reject(a, j)
	default:
		isAssumed := c.assume(e, j.Node)
		if isAssumed {
			c.effects.bind(e, j.Reserved)
		}
	}
}

func (c *core) reject(a attempt, j judgement) {
	e := a.entry
	missedChange := a.changes != c.unschedulablePods.changes // the batch for that change may have been requeued without this pod
	c.preempt(e, j.preemption)
	c.addUnschedulable(e, j.Rejection)
	c.shareRejection(a, j)
	if missedChange {
		c.unschedulablePods.changed = true
	}
	c.effects.rejected(e, j.Rejection)
	if j.Rejection.Resets != nil {
		// If the pod were tried during the reset, it could be bound with the claim that is being deallocated.
		c.move(e, resetting)
		c.effects.reset(e, j.Rejection.Resets)
	}
}

// afterReset has the pod tried again with the next batch of unschedulable pods.
func (c *core) afterReset(e *entry) {
	c.move(e, unschedulable)
	c.noteChange()
}

func (c *core) fail(e *entry, to state, err error) {
	c.nominate(e, "")
	c.move(e, to)
	c.effects.failed(e, err)
}

func (c *core) enqueue(e *entry) {
	c.queue.sendToBack(e)
	c.move(e, queued)
}

func (c *core) wakeLoop() { signal(c.wakeup) }

func beingDeleted(id algorithm.PodID) string { return "skip schedule deleting pod: " + id.String() }
