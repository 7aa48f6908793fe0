package scheduler

import (
	"cmp"
	"container/heap"

	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// A turn is a pod's place in the queue: by priority, then by its group, then in order of arrival.
type turn struct {
	priority int32
	group    group
	arrival  uint64
	index    int // in the heap
}

type group int8

const (
	preemptor group = iota - 1 // whose victims have just gone
	newcomer
	woken // has been tried before
)

func (t *turn) compare(u *turn) int {
	return cmp.Or(cmp.Compare(u.priority, t.priority), cmp.Compare(t.group, u.group), cmp.Compare(t.arrival, u.arrival))
}

func (t *turn) before(u *turn) bool { return t.compare(u) < 0 }

// A queue holds the pods that are ready for an attempt.
type queue struct {
	heap     entryHeap
	arrivals uint64
}

// sendToBack gives the pod the latest arrival, for when it is next added.
func (q *queue) sendToBack(e *entry) {
	q.arrivals++
	e.turn = turn{priority: corev1helpers.PodPriority(e.pod), arrival: q.arrivals}
}

// sendToFront puts a pod that is in the queue ahead of its equals.
func (q *queue) sendToFront(e *entry) {
	e.turn.group = preemptor
	heap.Fix(&q.heap, e.turn.index)
}

func (q *queue) add(e *entry)    { heap.Push(&q.heap, e) }
func (q *queue) remove(e *entry) { heap.Remove(&q.heap, e.turn.index) }

// first returns nil if the queue is empty.
func (q *queue) first() *entry {
	if len(q.heap) == 0 {
		return nil
	}
	return q.heap[0]
}

// entryHeap implements [heap.Interface].
type entryHeap []*entry

func (h *entryHeap) Len() int           { return len(*h) }
func (h *entryHeap) Less(i, j int) bool { return (*h)[i].turn.before(&(*h)[j].turn) }

func (h *entryHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].turn.index, s[j].turn.index = i, j
}

func (h *entryHeap) Push(x any) {
	e := x.(*entry)
	e.turn.index, *h = len(*h), append(*h, e)
}

func (h *entryHeap) Pop() any {
	s, last := *h, len(*h)-1
	e := s[last]
	s[last], *h = nil, s[:last]
	return e
}
