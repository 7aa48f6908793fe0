package execute

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
)

// unschedulableLimit is how long a replacement may stay without a node once the scheduler has rejected it.
const unschedulableLimit = 10 * time.Second

// A flight is a move whose pod has been evicted, and whose replacement is not yet ready.
type flight struct {
	rebalance.Move
	old     *inventory.Pod
	began   time.Time
	hasGone bool // the old pod
	// others are the pods of the same controller that are not this one's replacement.
	others      sets.Set[algorithm.PodID]
	replacement *inventory.Pod
	rejected    time.Time // when it was first seen to have been rejected
}

// node returns the replacement's node, or "".
func (f *flight) node() string {
	if f.replacement == nil {
		return ""
	}
	return f.replacement.Node
}

// holdsUpOthers reports whether the scheduler is about to place the replacement. A StatefulSet creates one only when the
// old pod has gone, which can take minutes. Other pods move meanwhile, and [rebalance.Options.Check] keeps a place for it.
func (f *flight) holdsUpOthers() bool {
	return f.node() == "" && (f.replacement != nil || f.old.Owner.Kind != kinds.StatefulSet || f.hasGone)
}

// followFlights ends the flights whose replacements are ready, and fails if one is late.
func (r *run) followFlights() error {
	for _, f := range r.flights {
		wasBound := f.node() != ""
		r.findReplacement(f)
		if !wasBound && f.node() != "" && f.node() != f.To {
			r.hasDiverged = true
		}
		if err := r.checkDeadlines(f); err != nil {
			return err
		}
	}
	if len(r.flights) > 0 {
		r.lastProgress = r.Clock.Now()
	}
	r.flights = slices.DeleteFunc(r.flights, func(f *flight) bool { return f.replacement != nil && f.replacement.Ready })
	return nil
}

func (r *run) findReplacement(f *flight) {
	f.hasGone = r.inv.Current(f.ID) == nil
	pods := r.inv.PodsOwnedBy(f.old.Namespace, f.old.Owner.Name)
	i := slices.IndexFunc(pods, func(p *inventory.Pod) bool {
		hasRightName := p.Name == f.old.Name || p.Owner.Kind != kinds.StatefulSet
		return p.Active() && p.Owner == f.old.Owner && !f.others.Has(p.PodID) && hasRightName
	})
	f.replacement = nil
	if i < 0 {
		return
	}
	f.replacement = pods[i]
	for _, other := range r.flights {
		if other != f {
			other.others.Insert(f.replacement.PodID)
		}
	}
}

func (r *run) checkDeadlines(f *flight) error {
	isLate := r.Clock.Since(f.began) > r.Timeout
	switch {
	case f.replacement == nil && isLate:
		return fmt.Errorf("%s was not replaced within %v; see the events of its %s", f.Pod, r.Timeout, f.old.Owner.Kind)
	case f.replacement == nil || f.replacement.Ready:
		return nil
	case f.node() != "" && isLate:
		return fmt.Errorf("%s, which replaces %s, did not become ready on %s within %v", f.replacement.PodID, f.Pod, f.node(), r.Timeout)
	case f.node() != "":
		return nil
	}
	message := "no scheduler has tried it"
	if condition := kube.Unscheduled(f.replacement.Object()); condition != nil {
		message = condition.Message
		if f.rejected.IsZero() {
			f.rejected = r.Clock.Now()
		}
		isLate = isLate || r.Clock.Since(f.rejected) > unschedulableLimit
	}
	if isLate {
		return fmt.Errorf("%s, which replaces %s, stays Pending: %s", f.replacement.PodID, f.Pod, message)
	}
	return nil
}
