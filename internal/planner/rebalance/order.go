package rebalance

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/model/workload"
)

// berth cannot tell the scheduler where to put a pod, but it does choose which pod moves next.

// podsOn returns the nodes' pods, largest first.
func podsOn(nodes []*node) (pods []*pod) {
	for _, n := range nodes {
		pods = append(pods, n.pods...)
	}
	slices.SortFunc(pods, func(a, b *pod) int {
		return cmp.Or(largestFirst(a, b), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// shape is higher the more memory there is for each core. It goes up by one when that doubles.
func (a amounts) shape() float64 {
	return math.Log2(max(1, a[v1.ResourceMemory]) / max(1, a[v1.ResourceCPU]))
}

// A queue is the pods of one pool that have about the same shape, largest first.
type queue struct {
	pool  *pool
	shape float64
	pods  []*pod
}

func queuesOf(pods []*pod) (queues []*queue) {
	for _, p := range pods {
		var shape float64
		if p.from.pool.isMixed {
			requested := amounts{}
			requested.add(p.requests, 1)
			shape = math.Round(4*requested.shape()) / 4
		}
		i := slices.IndexFunc(queues, func(q *queue) bool { return q.pool == p.from.pool && q.shape == shape })
		if i < 0 {
			i, queues = len(queues), append(queues, &queue{pool: p.from.pool, shape: shape})
		}
		queues[i].pods = append(queues[i].pods, p)
	}
	return queues
}

// inOrderOfMoving yields the nodes' pods, each with its [Move.Wave]. Large ones go first, since small ones fit in what is left.
// Where nodes differ in shape, a pod that suits the node whose turn it is goes ahead, so that no cpu or memory is left over there.
func (s *search) inOrderOfMoving(ctx context.Context, nodes []*node) iter.Seq2[*pod, int] {
	return func(yield func(*pod, int) bool) {
		for queues := queuesOf(podsOn(nodes)); len(queues) > 0; {
			largest := slices.MinFunc(queues, func(a, b *queue) int { return largestFirst(a.pods[0], b.pods[0]) })
			q := s.bestSuited(ctx, largest, queues)
			if !yield(q.pods[0], math.Ilogb(largest.pods[0].size)) {
				return
			}
			q.pods = q.pods[1:]
			queues = slices.DeleteFunc(queues, func(q *queue) bool { return len(q.pods) == 0 })
		}
	}
}

// bestSuited returns the queue to take the next pod from. That is the one with the largest pod, unless that pod would go to
// a node whose room has the opposite shape, and the room is not yet running out. Then it is the one whose pod suits its node best.
func (s *search) bestSuited(ctx context.Context, largest *queue, queues []*queue) *queue {
	if !largest.pool.isMixed || len(s.pods) > effort/2 { // looking ahead doubles the time of a trial
		return largest
	}
	room := s.roomAtDestination(ctx, largest.pods[0])
	best, bestFit := largest, largest.fit(room)
	room.add(largest.pods[0].requests, -2)
	if bestFit >= 0 || room[v1.ResourceCPU] < 0 || room[v1.ResourceMemory] < 0 {
		return largest
	}
	for _, q := range queues {
		if q == largest || q.pool != largest.pool {
			continue
		}
		if fit := q.fit(s.roomAtDestination(ctx, q.pods[0])); fit > bestFit {
			best, bestFit = q, fit
		}
	}
	return best
}

// fit is positive if the queue's pods and the room differ from the average pod in the same direction.
func (q *queue) fit(room amounts) float64 {
	average := q.pool.averagePod.shape()
	return (q.shape - average) * (room.shape() - average)
}

func (s *search) roomAtDestination(ctx context.Context, p *pod) amounts {
	replacement, free := workload.Unbound(p.Object()), amounts{}
	placement, _ := s.inv.Cluster.Place(ctx, s.ProfileOf(replacement), replacement, s.Seed) // its move will meet any error again
	if placement.Node == "" {
		return free
	}
	s.inv.Cluster.Inspect(func(v *algorithm.View) {
		for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory} {
			usage := v.Node(placement.Node).Usage(name)
			free[name] = float64(usage.Allocatable - usage.Requested)
		}
	})
	return free
}
