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

// A Collector remembers, from one sweep to the next, since when nodes have been missing.
type Collector struct {
	Client kubernetes.Interface
	// Nodes may be behind, since a node is read before its pods go.
	Nodes listers.Lister[*v1.Node]
	Clock clock.WithTicker

	// Namespace is "" for all.
	Namespace string
	Selector  labels.Selector
	// Threshold, if positive, is how many finished pods may stay.
	Threshold  int
	Quarantine time.Duration
	// Delete makes a sweep do more than list.
	Delete bool

	missingSince map[string]time.Time
}

// The reasons, which reports show.
const (
	excess       = "excess"
	orphaned     = "orphaned"
	unassigned   = "unassigned"
	outOfService = "outOfService"
)

type doomed struct {
	pod         *v1.Pod
	reason, why string
}

// Sweep does what it can in spite of errors. What could not be read is never taken to be absent.
func (c *Collector) Sweep(ctx context.Context) (report.Sweep, error) {
	pods, finished, err := c.pods(ctx)
	if err != nil {
		return report.Sweep{}, err
	}
	due := c.excess(finished)
	for _, pod := range pods {
		if pod.Spec.NodeName == "" && pod.DeletionTimestamp != nil {
			due = append(due, doomed{pod, unassigned, "it is being deleted, and never had a node"})
		}
	}
	taken := map[algorithm.PodID]bool{}
	sweep := c.remove(ctx, due, taken)

	// Each node is read just before its own pods go, however long the others took.
	stranded, err := c.stranded(ctx, pods)
	faults := []error{err}
	for _, node := range stranded {
		due, err := c.confirm(ctx, node)
		sweep, faults = append(sweep, c.remove(ctx, due, taken)...), append(faults, err)
	}
	for _, p := range sweep {
		if p.Outcome == report.Failed {
			faults = append(faults, fmt.Errorf("cannot delete %s: %s", p.Pod, p.Error))
		}
	}
	return report.Sweep{Pods: sweep}, errors.Join(faults...)
}

// pods returns all that are in scope, and the finished ones among them. It lists them
// afresh, since listers that were kept would answer through an outage with what they last saw.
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

// excess takes evicted pods first, then the oldest, then by name.
func (c *Collector) excess(finished []*v1.Pod) (due []doomed) {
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
	rank := func(pod *v1.Pod) int { return map[string]int{evicted: -1}[state(pod)] }
	slices.SortStableFunc(finished, func(a, b *v1.Pod) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range finished[:len(finished)-c.Threshold] {
		due = append(due, doomed{pod, excess, fmt.Sprintf("it is %s, and only %d of %d finished pods may stay", state(pod), c.Threshold, len(finished))})
	}
	return due
}

// remove skips the pods that have been taken already, and those that only wait for their finalizers.
func (c *Collector) remove(ctx context.Context, due []doomed, taken map[algorithm.PodID]bool) []report.Swept {
	due = slices.DeleteFunc(due, func(d doomed) bool {
		id, grace := algorithm.IDOf(d.pod), d.pod.DeletionGracePeriodSeconds
		skip := taken[id] || engine.Finished(d.pod) && grace != nil && *grace == 0 && len(d.pod.Finalizers) > 0
		taken[id] = true
		return skip
	})
	swept := make([]report.Swept, len(due))
	var pool errgroup.Group
	pool.SetLimit(workers)
	for i, d := range due {
		if swept[i] = (report.Swept{Pod: algorithm.IDOf(d.pod).String(), Node: d.pod.Spec.NodeName, Reason: d.reason, Why: d.why, Outcome: report.Listed}); !c.Delete {
			continue
		}
		pool.Go(func() error {
			switch err := c.delete(ctx, d); {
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
	_ = pool.Wait() // each outcome is in its place
	return swept
}
