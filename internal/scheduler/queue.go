package scheduler

import (
	"cmp"
	"container/heap"

	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// A position is a pod's place in the queue: by priority, then by its group, then in order of arrival.
type position struct {
	// completesGang puts it ahead of all that, since the pods of its gang that are bound hold room and cannot use it.
	completesGang bool
	priority      int32
	group         group
	arrival       uint64
	index         int // in the heap
}

type group int8

const (
	preemptor group = iota - 1 // its victims have just gone
	firstAttempt
	requeued // has been tried before
)

func (t *position) compare(u *position) int {
	switch {
	case t.completesGang && !u.completesGang:
		return -1
	case u.completesGang && !t.completesGang:
		return +1
	}
	return cmp.Or(cmp.Compare(u.priority, t.priority), cmp.Compare(t.group, u.group), cmp.Compare(t.arrival, u.arrival))
}

func (t *position) before(u *position) bool { return t.compare(u) < 0 }

// A queue holds the pods that are ready for an attempt.
type queue struct {
	heap     entryHeap
	arrivals uint64
}

// sendToBack gives the pod the latest arrival, for when it is next added.
func (q *queue) sendToBack(e *entry) {
	q.arrivals++
	e.position = position{priority: corev1helpers.PodPriority(e.pod), arrival: q.arrivals}
}

// sendToFront puts a pod that is in the queue ahead of its equals.
func (q *queue) sendToFront(e *entry) {
	e.position.group = preemptor
	heap.Fix(&q.heap, e.position.index)
}

func (q *queue) add(e *entry)    { heap.Push(&q.heap, e) }
func (q *queue) remove(e *entry) { heap.Remove(&q.heap, e.position.index) }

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
func (h *entryHeap) Less(i, j int) bool { return (*h)[i].position.before(&(*h)[j].position) }

func (h *entryHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].position.index, s[j].position.index = i, j
}

func (h *entryHeap) Push(x any) {
	e := x.(*entry)
	e.position.index = len(*h)
	*h = append(*h, e)
}

func (h *entryHeap) Pop() any {
	s := *h
	last := len(s) - 1
	e := s[last]
	s[last] = nil
	*h = s[:last]
	return e
}
