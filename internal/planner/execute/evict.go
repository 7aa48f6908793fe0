package execute

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/events"
	"github.com/berth-scheduler/berth/internal/model/disruption"
	"github.com/berth-scheduler/berth/internal/model/workload"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
)

// A retry is when to try again to evict a pod of a workload, after the server has refused.
type retry struct {
	at    time.Time
	pause time.Duration
}

const firstPause, longestPause = 50 * time.Millisecond, 10 * time.Second

// evictNext makes the first move of the present wave that need not wait for its workload. If there is none, it waits.
func (r *run) evictNext(ctx context.Context) error {
	waiting := sets.New[string]()
	budgets := disruption.New(r.inv)
	for i, m := range r.movesToTry() {
		p := r.inv.Current(m.ID)
		if p == nil || m.Goal != rebalance.Repair && !r.isCordoned(m.From) {
			r.hasDiverged, r.isStuck = true, true
			break
		}
		name := workload.Of(p)
		isBusy := slices.ContainsFunc(r.flights, func(f *flight) bool { return workload.Of(f.old) == name })
		if waiting.Has(name) || isBusy && !budgets.Cover(p) || r.Clock.Now().Before(r.retries[name].at) {
			continue
		}
		to, why := r.Options.Check(ctx, r.inv, m, r.leaving())
		if why == "" {
			return r.evict(ctx, i, p, to)
		}
		r.obstacle = why
		waiting.Insert(name)
		if !isBusy {
			r.hasDiverged, r.isStuck = true, true
			break
		}
	}
	return r.wait(ctx)
}

// movesToTry yields the moves of the present wave, each with its index. While the server refuses
// to evict a pod, the others on its node wait, since their moves would be in vain if it stays.
func (r *run) movesToTry() iter.Seq2[int, rebalance.Move] {
	wave, inDoubt := r.stage.Moves, sets.New[string]()
	for i, m := range r.stage.Moves {
		if m.Wave != wave[0].Wave {
			wave = wave[:i]
			break
		}
		if r.refused.Has(m.ID) {
			inDoubt.Insert(m.From)
		}
	}
	return func(yield func(int, rebalance.Move) bool) {
		for i, m := range wave {
			mustWait := inDoubt.Has(m.From) && !r.refused.Has(m.ID) && m.Goal != rebalance.Repair
			if !mustWait && !yield(i, m) {
				return
			}
		}
	}
}

// giveUpOnRefused drops the moves that the server refuses, so that the others can go on.
// It fails if there are none, or if no pod has been evicted since the last time.
func (r *run) giveUpOnRefused() error {
	isRefused := func(m rebalance.Move) bool { return r.refused.Has(m.ID) }
	if r.isFruitless || !slices.ContainsFunc(r.stage.Moves, isRefused) {
		return fmt.Errorf("no pod could be evicted for %v: %s", r.Timeout, r.obstacle)
	}
	r.Say(fmt.Sprintf("No pod could be evicted for %v: %s.", r.Timeout, r.obstacle))
	for _, m := range r.stage.Moves {
		if isRefused(m) {
			r.givenUp = append(r.givenUp, m.Pod)
			r.Say(m.Pod + " stays on " + m.From + ".")
		}
	}
	r.stage.Moves = slices.DeleteFunc(r.stage.Moves, isRefused)
	clear(r.retries)
	r.hasDiverged, r.isStuck, r.isFruitless, r.lastProgress = true, true, true, r.Clock.Now()
	return nil
}

// leaving returns the evicted pods whose replacements are created only once they have gone.
func (r *run) leaving() (pods []*inventory.Pod) {
	for _, f := range r.flights {
		if old := r.inv.Current(f.ID); old != nil && f.replacement == nil {
			pods = append(pods, old)
		}
	}
	return pods
}

// evict makes one of the stage's moves, unless the server asks it to wait.
func (r *run) evict(ctx context.Context, index int, p *inventory.Pod, to string) error {
	m, name := r.stage.Moves[index], workload.Of(p)
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(p.UID))},
	}
	// The typed client would sleep for as long as the server's Retry-After says, after which the check would be stale.
	request := r.Client.CoreV1().RESTClient().Post().Namespace(p.Namespace).Resource("pods").Name(p.Name).SubResource("eviction")
	err := request.Body(eviction).MaxRetries(0).Do(ctx).Error()
	switch {
	case apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		pause := min(max(firstPause, 2*r.retries[name].pause), longestPause)
		r.retries[name] = retry{at: r.Clock.Now().Add(pause), pause: pause}
		r.refused.Insert(m.ID)
		r.obstacle = fmt.Sprintf("the server refuses to evict %s: %v", m.Pod, err)
		return nil
	case err != nil:
		return fmt.Errorf("cannot evict %s: %w", m.Pod, err)
	}
	delete(r.retries, name)
	r.stage.Moves = slices.Delete(r.stage.Moves, index, index+1)
	r.evicted++
	r.isFruitless = false
	f := &flight{Move: m, old: p, began: r.Clock.Now(), others: sets.New[algorithm.PodID]()}
	for _, other := range r.inv.PodsOwnedBy(p.Namespace, p.Owner.Name) {
		f.others.Insert(other.PodID)
	}
	r.flights = append(r.flights, f)
	r.record(ctx, m, to)
	return r.waitUntil(ctx, "the eviction of "+m.Pod+" did not show", func() bool {
		old := r.inv.Current(m.ID)
		return old == nil || !old.Active()
	})
}

func (r *run) record(ctx context.Context, m rebalance.Move, to string) {
	why := m.Why
	if m.Goal == rebalance.Consolidate {
		why = "the node is being freed"
	}
	note := fmt.Sprintf("Evicted from %s, since %s. Its replacement is expected on %s", m.From, why, to)
	r.Say(m.Pod + ": " + note + ".")
	event := events.Event{About: events.Pod(m.ID), Time: r.Clock.Now(), Reason: "Rebalanced", Action: "Evicting", Note: note}
	if err := r.events.Record(ctx, event); err != nil && ctx.Err() == nil {
		r.Say("Could not record that as an event: " + err.Error())
	}
}

func (r *run) isCordoned(name string) bool {
	node := inventory.Get[*v1.Node](r.inv, "", name)
	return node != nil && rebalance.IsOwnCordon(node)
}
