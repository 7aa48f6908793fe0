// Package cleanup deletes the pods that kube-controller-manager's pod collector would.
// Start at [Collector.Sweep].
package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/cli/report"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/listers"
)

const workers = 16

// A Collector deletes pods. It remembers from one sweep to the next how long each node has been missing.
type Collector struct {
	Client kubernetes.Interface
	// Nodes may be stale, since each node is read from the API server again before its pods are deleted.
	Nodes listers.Lister[*v1.Node]
	Clock clock.WithTicker

	// Namespace is "" for all.
	Namespace string
	Selector  labels.Selector
	// Threshold, if positive, is how many finished pods may stay.
	Threshold  int
	Quarantine time.Duration
	// Delete makes a sweep delete the pods. Without it, a sweep only lists them.
	Delete bool

	missingSince map[string]time.Time
}

// The reasons for deleting a pod, as reports show them.
const (
	excess       = "excess"
	orphaned     = "orphaned"
	unassigned   = "unassigned"
	outOfService = "outOfService"
)

// A deletion is a pod that is due to be deleted.
type deletion struct {
	pod         *v1.Pod
	reason, why string
}

// Sweep makes one pass, and carries on after errors. It never assumes that an object is absent because it could not be read.
func (c *Collector) Sweep(ctx context.Context) (report.Sweep, error) {
	pods, finished, err := c.pods(ctx)
	if err != nil {
		return report.Sweep{}, err
	}
	due := c.excess(finished)
	for _, pod := range pods {
		if pod.Spec.NodeName == "" && pod.DeletionTimestamp != nil {
			due = append(due, deletion{pod, unassigned, "it is being deleted, and never had a node"})
		}
	}
	handled := map[algorithm.PodID]bool{}
	sweep := c.remove(ctx, due, handled)

	// Each node is read just before its own pods go, however long the others took.
	suspects, err := c.suspectNodes(ctx, pods)
	faults := []error{err}
	for _, node := range suspects {
		due, err := c.confirm(ctx, node)
		sweep = append(sweep, c.remove(ctx, due, handled)...)
		faults = append(faults, err)
	}
	for _, p := range sweep {
		if p.Outcome == report.Failed {
			faults = append(faults, fmt.Errorf("cannot delete %s: %s", p.Pod, p.Error))
		}
	}
	return report.Sweep{Pods: sweep}, errors.Join(faults...)
}

// pods returns all pods in scope, and the finished ones among them. It starts new listers
// each time, since long-lived ones would keep returning stale pods during an outage.
func (c *Collector) pods(ctx context.Context) (all, finished []*v1.Pod, _ error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	fresh := listers.New(ctx, c.Client, c.Namespace)
	unfinished, err := fresh.Pods().List(ctx, c.Selector)
	if err != nil {
		return nil, nil, err
	}
	finished, err = fresh.FinishedPods().List(ctx, c.Selector)
	return slices.Concat(finished, unfinished), finished, err
}

// excess returns the finished pods beyond the threshold. Evicted pods go first, then the oldest, then by name.
func (c *Collector) excess(finished []*v1.Pod) (due []deletion) {
	if c.Threshold <= 0 || len(finished) <= c.Threshold {
		return nil
	}
	const evicted = "Evicted"
	state := func(pod *v1.Pod) string {
		if pod.Status.Phase == v1.PodFailed && pod.Status.Reason == evicted {
			return evicted
		}
		return string(pod.Status.Phase)
	}
	rank := func(pod *v1.Pod) int {
		if state(pod) == evicted {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(finished, func(a, b *v1.Pod) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range finished[:len(finished)-c.Threshold] {
		why := fmt.Sprintf("it is %s, and only %d of %d finished pods may stay", state(pod), c.Threshold, len(finished))
		due = append(due, deletion{pod, excess, why})
	}
	return due
}

// remove deletes or lists the pods. It skips those that this sweep has handled, and those that only wait for their finalizers.
func (c *Collector) remove(ctx context.Context, due []deletion, handled map[algorithm.PodID]bool) []report.Swept {
	due = slices.DeleteFunc(due, func(d deletion) bool {
		id := algorithm.IDOf(d.pod)
		skip := handled[id] || onlyWaitsForFinalizers(d.pod)
		handled[id] = true
		return skip
	})
	swept := make([]report.Swept, len(due))
	var pool errgroup.Group
	pool.SetLimit(workers)
	for i, d := range due {
		swept[i] = report.Swept{
			Pod: algorithm.IDOf(d.pod).String(), Node: d.pod.Spec.NodeName, Reason: d.reason, Why: d.why, Outcome: report.Listed,
		}
		if !c.Delete {
			continue
		}
		pool.Go(func() error {
			err := c.delete(ctx, d)
			switch {
			case errors.Is(err, errGone):
				swept[i].Outcome = report.Gone
			case err != nil:
				swept[i].Outcome, swept[i].Error = report.Failed, err.Error()
			default:
				swept[i].Outcome = report.Deleted
			}
			return nil
		})
	}
	_ = pool.Wait() // the errors are recorded in swept
	return swept
}

func onlyWaitsForFinalizers(pod *v1.Pod) bool {
	grace := pod.DeletionGracePeriodSeconds
	return engine.Finished(pod) && grace != nil && *grace == 0 && len(pod.Finalizers) > 0
}
