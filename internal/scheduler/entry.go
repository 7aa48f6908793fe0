package scheduler

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
)

// A state is where a pod is between being seen unassigned and being seen bound.
type state int

const (
	unseen     state = iota
	gated            // waits for its scheduling gates to go
	queued           // waits for its turn
	inLine           // waits for its turn with its extenders
	judging          // is being placed
	computing        // waits for a rule's slow work, and will then be judged again
	parked           // fits nowhere, and waits for a change
	held             // is like parked, but has not been told so: its claims are not ready
	resetting        // is like parked, but must not be judged until its claims have been reset
	backingOff       // met an error, and waits to be read again

	// In these states the pod holds room on a node.
	preparing // waits for its volumes and devices
	sending   // its Binding is on the way
	doubtful  // its Binding may or may not have landed; it waits to be read again
	bound     // is bound, and waits for the watch of assigned pods to say so

	// These are for the pods of other schedulers, to which nothing is ever written.
	foreign  // may be nominated to a node
	admitted // holds room, since the webhook has let its Binding through

	dropped // is no longer the scheduler's concern
)

func (st state) isForeign() bool { return st == foreign || st == admitted }

// An entry is the scheduler's record of one unassigned pod.
type entry struct {
	id    algorithm.PodID
	pod   *v1.Pod
	state state
	turn  turn

	edited   bool               // since judging began
	likeness *EquivalenceKey    // worked out when first needed
	assumed  binding.Assumption // without a Node unless it holds room
	readAt   time.Time          // when it is to be read again, if at all
	told     status             // what its PodScheduled condition says, or is about to

	slow    slowWork
	line    *line              // while it is in one
	profile *algorithm.Profile // of its last attempt
	waived  []string           // in that attempt

	nominated      string        // where room is kept for it, if anywhere
	ownsNomination bool          // the scheduler has set that, so the pod's status may be out of date
	awaitsClaims   bool          // it is waiting for its volumes or devices, so its status names its node
	preemptions    []*preemption // for its present nomination
	preparation    *preparation
	reserved       []metav1.Object // by its last preparation, until that is undone

	attempts           int
	entered, attempted time.Time // the queue, first; and last
}

// judged returns the pod with the nomination that it has now, which its status may lag behind.
func (e *entry) judged() *v1.Pod {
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
	case inLine:
		e.line.waiting.remove(e)
	case computing:
		e.slow.backlog = nil // which the lane takes as its cue
	case parked, held:
		delete(c.parking.entries, e)
	case preparing:
		e.preparation.cancel()
		e.preparation = nil
	}
	from := e.state
	e.state, e.readAt = to, time.Time{}
	c.effects.moved(e, from)
	switch to {
	case queued:
		c.queue.add(e)
		c.stirLoop()
	case inLine:
		e.line.waiting.add(e)
	case parked, held:
		c.parking.entries[e] = struct{}{}
	}
}

// drop removes every trace of a pod, and frees its room unless it is known to be bound.
func (c *core) drop(id algorithm.PodID) {
	if e := c.entries[id]; e != nil {
		c.release(e)
		c.move(e, dropped)
		c.nominate(e, "")
		delete(c.entries, id)
	}
}

// hold takes room for the pod on a node. If the pod turns out to be bound
// already, it drops the entry and returns false.
func (c *core) hold(e *entry, node string) bool {
	if !c.cluster.Assume(e.pod, node) {
		c.drop(e.id)
		return false
	}
	c.callOffPreemptions(e)
	e.assumed.Node, e.nominated, e.ownsNomination = node, "", true
	c.noteChange()
	return true
}

func (c *core) release(e *entry) {
	if e.assumed.Node != "" && c.cluster.Forget(e.id) {
		c.podLeft(e.id)
		c.noteChange()
	}
	if e.awaitsClaims {
		c.effects.renominated(e) // to take the nomination back
	}
	e.assumed, e.awaitsClaims = binding.Assumption{}, false
}
