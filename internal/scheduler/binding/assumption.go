package binding

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// An Assumption is the room that is kept for a pod on a node until a watch shows the pod bound.
//
// Only a definite refusal frees the room. After a timeout or a server's error the Binding may
// still be stored, for up to [LandingLimit], and the refusal of a repeat says nothing about that.
type Assumption struct {
	Node string
	// mayLandUntil is set once a Binding has had an unknown outcome.
	mayLandUntil time.Time
}

// An Outcome says what is to become of an assumption.
type Outcome int

// The outcomes.
const (
	// InDoubt keeps the room. The pod has to be read again later.
	InDoubt Outcome = iota
	// Bound keeps the room, on the node that the pod has been found on, until the watch confirms it.
	Bound
	// Unbound frees the room, since no Binding of the pod can be stored any more.
	Unbound
	// Gone frees the room, since the pod has been deleted or has finished.
	Gone
)

// A Result is what became of one request to bind a pod.
type Result struct {
	// Err is nil if the Binding was accepted.
	Err error
	// Found is what a read showed, if one was needed to make sense of a refusal.
	Found Finding
}

// Bind sends a Binding. If that is refused, it may be because the pod is bound already, so it reads the pod where
// that is possible. It changes nothing, and can be called on a copy, outside a lock. Pass its result to [Assumption.AfterBind].
func (a Assumption) Bind(send func() error, read func() Finding) Result {
	err := send()
	mayBeBound := a.HasHadDoubt() || apierrors.IsConflict(err) || apierrors.IsNotFound(err)
	if IsRefusal(err) && mayBeBound {
		return Result{err, read()}
	}
	return Result{Err: err}
}

// AfterBind takes in the result of [Assumption.Bind].
func (a *Assumption) AfterBind(r Result, now time.Time) Outcome {
	switch {
	case r.Err == nil:
		return Bound
	case !IsRefusal(r.Err):
		a.Doubt(now)
		return InDoubt
	}
	return a.AfterRead(r.Found, now)
}

// AfterRead says what a read of the pod means, provided that no request to bind it is under way.
func (a Assumption) AfterRead(found Finding, now time.Time) Outcome {
	switch {
	case found.Gone:
		return Gone
	case found.Node() != "":
		return Bound
	case found.Err != nil || a.DoubtLeft(now) > 0:
		return InDoubt
	}
	return Unbound
}

// Doubt notes that a Binding has been sent, and that its outcome is not known.
func (a *Assumption) Doubt(now time.Time) { a.mayLandUntil = now.Add(LandingLimit) }

// HasHadDoubt reports whether [Assumption.Doubt] has ever been called.
func (a Assumption) HasHadDoubt() bool { return !a.mayLandUntil.IsZero() }

// DoubtLeft returns for how much longer such a Binding may still be stored.
func (a Assumption) DoubtLeft(now time.Time) time.Duration { return max(0, a.mayLandUntil.Sub(now)) }
