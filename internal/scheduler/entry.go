package scheduler

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// A state is where a pod is between being seen unassigned and being seen bound.
type state int

const (
	unseen           state = iota
	gated                  // waits for its scheduling gates to be removed
	queued                 // is in the active queue
	inExtenderQueue        // is in the queue of the extenders that want it
	judging                // is being placed
	inSlowQueue            // waits for a rule's slow work, and will then be tried again
	unschedulable          // fits nowhere, and waits for a change in the cluster
	waitingForClaims       // is like unschedulable, but gets no condition or event: its claims are not ready
	resetting              // is like unschedulable, but must not be tried until its claims have been reset
	backingOff             // met an error, and waits to be read again

	// In these states the pod is assumed on a node.
	preBinding   // waits for its volumes and devices
	awaitingGang // waits for those of the other pods of its gang
	sending      // its Binding is being sent
	bindInDoubt  // its Binding may or may not have been stored; it waits to be read again
	bound        // is bound, and waits for the watch of assigned pods to say so

	// These are for the pods of other schedulers, to which nothing is ever written.
	otherScheduler // is pending, and may be nominated to a node
	admitted       // is assumed on a node, since the webhook has allowed its Binding

	dropped // is no longer the scheduler's concern
)

func (st state) ofOtherScheduler() bool { return st == otherScheduler || st == admitted }

// isUnsent reports whether the pod is assumed on a node, but can still give that up, since no Binding has been sent.
func (st state) isUnsent() bool { return st == preBinding || st == awaitingGang }

// An entry is the scheduler's record of one unassigned pod.
type entry struct {
	id       algorithm.PodID
	pod      *v1.Pod
	state    state
	position position
	gang     *gangPods // nil if it is in none

	edited    bool               // someone has edited the pod since its attempt began
	cachedKey *EquivalenceKey    // worked out when first needed
	assumed   binding.Assumption // has no Node unless the pod is assumed
	readAt    time.Time          // when it is to be read again, if at all
	reported  status             // what its PodScheduled condition says, or is about to

	slow          slowWork
	extenderQueue *extenderQueue      // nil if no extender wants the pod
	profile       *algorithm.Profile  // of its last attempt
	waived        []string            // the relaxed predicates that its last attempt overrode
	audited       []algorithm.Refusal // what the predicates in audit mode would have made of that attempt
	logged        string              // the reasons in the last line that the decision log has for it

	nominated      string        // where room is kept for it, if anywhere
	ownsNomination bool          // the scheduler has set that, so the pod's status may be out of date
	announcesNode  bool          // its status names its node, since it waits for its volumes, devices or gang
	preemptions    []*preemption // for its present nomination
	preBind        *preBind
	reserved       []metav1.Object // the claims and volumes of its last preBind, until that is undone

	attempts  int
	entered   time.Time // when it first entered the queue
	attempted time.Time // when its last attempt began
	sent      time.Time // when the Bindings of its gang were first sent
}

// withNomination returns the pod with the nomination that it has now, which its status may lag behind.
func (e *entry) withNomination() *v1.Pod {
	if e.pod.Status.NominatedNodeName == e.nominated {
		return e.pod
	}
	pod := *e.pod
	pod.Status.NominatedNodeName = e.nominated
	return &pod
}

// move takes an entry out of the structure that its state keeps it in, and puts
// it into that of the new state.
func (c *core) move(e *entry, to state) {
	switch e.state {
	case queued:
		c.queue.remove(e)
	case inExtenderQueue:
		e.extenderQueue.waiting.remove(e)
	case inSlowQueue:
		e.slow.backlog = nil // the slow queue sees this, and abandons the work
	case unschedulable, waitingForClaims:
		delete(c.unschedulablePods.entries, e)
	case preBinding:
		e.preBind.cancel()
		e.preBind = nil
	}
	from := e.state
	e.state = to
	e.readAt = time.Time{}
	c.effects.moved(e, from)
	switch to {
	case queued:
		c.joinGang(e)
		c.queue.add(e)
		c.wakeLoop()
	case inExtenderQueue:
		e.extenderQueue.waiting.add(e)
	case unschedulable, waitingForClaims:
		c.unschedulablePods.entries[e] = struct{}{}
	}
}

// drop removes every trace of a pod, and frees its room unless it is known to be bound.
func (c *core) drop(id algorithm.PodID) {
	if e := c.entries[id]; e != nil {
		c.release(e)
		c.move(e, dropped)
		c.nominate(e, "")
		c.cluster.ForgetPending(id)
		delete(c.entries, id)
		if e.gang != nil {
			c.leaveGang(e)
		} else if gang.Of(e.pod) != nil { // it was gated, and the others may have been waiting for it
			c.noteChange()
		}
	}
}

// assume takes room for the pod on a node. If the pod turns out to be bound
// already, it drops the entry and returns false.
func (c *core) assume(e *entry, node string) bool {
	if !c.cluster.Assume(e.pod, node) {
		c.drop(e.id)
		return false
	}
	c.cancelPreemptions(e)
	e.assumed.Node = node
	e.nominated = ""
	e.ownsNomination = true
	c.noteChange()
	return true
}

// release undoes [core.assume].
func (c *core) release(e *entry) {
	if e.assumed.Node != "" && c.cluster.Forget(e.id) {
		c.podLeft(e.id)
		c.noteChange()
	}
	if e.announcesNode {
		c.effects.renominated(e) // to take the nomination back
	}
	e.assumed = binding.Assumption{}
	e.announcesNode = false
}
