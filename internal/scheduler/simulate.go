package scheduler

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// An Outcome is where a simulated pod landed or, with no Node, why it did not.
type Outcome struct {
	Pod           algorithm.PodID
	Node, Message string
	// Err is set if the message is that of a rule's fault.
	Err error
}

// Simulate places pods in the cluster as the live loop would if they arrived in
// the order given. As there, a pod that fits nowhere is tried again after others
// have been placed. Both results are in the order of the attempts.
func Simulate(ctx context.Context, cluster *algorithm.Cluster, profile *algorithm.Profile, pods []*v1.Pod, seed uint64) (placed, pending []Outcome) {
	waiting := make([]*entry, len(pods))
	for i, pod := range pods {
		waiting[i] = &entry{id: algorithm.IDOf(pod), pod: pod}
	}
	var q queue
	for changed := true; changed; {
		for _, e := range waiting {
			q.sendToBack(e)
			q.add(e)
		}
		waiting, pending, changed = nil, nil, false
		for e := q.first(); e != nil; e = q.first() {
			q.remove(e)
			if outcome := simulateOne(ctx, cluster, profile, e, seed); outcome.Node != "" {
				placed, changed = append(placed, outcome), len(waiting) > 0
			} else {
				pending, waiting = append(pending, outcome), append(waiting, e)
			}
		}
	}
	return placed, pending
}

func simulateOne(ctx context.Context, cluster *algorithm.Cluster, profile *algorithm.Profile, e *entry, seed uint64) Outcome {
	if e.pod.DeletionTimestamp != nil {
		return Outcome{Pod: e.id, Message: beingDeleted(e.id)}
	}
	switch placement, err := cluster.Place(ctx, profile, e.pod, seed); {
	case err != nil:
		return Outcome{Pod: e.id, Message: err.Error(), Err: err}
	case placement.Rejection != nil:
		return Outcome{Pod: e.id, Message: placement.Rejection.Message}
	default:
		cluster.Assume(e.pod, placement.Node)
		return Outcome{Pod: e.id, Node: placement.Node}
	}
}
