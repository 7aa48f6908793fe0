package factory

import (
	"cmp"
	"hash/fnv"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These limits hold for the scheduler's own pods, and again for those of other schedulers.
const podsPerNamespace, maxSampled = 16, 1000

// A podSample keeps some whole pods, on which new rules can be tried. The engine keeps only
// what its rules need. A pod stays in it until it is replaced, even after it has been deleted.
type podSample struct {
	mu            sync.Mutex
	schedulerName string
	own, others   map[samplePlace]v1.Pod // copies, since a pointer into a page of a list would keep all of that
}

// The pods of one controller share a place, so that a large workload crowds out no other.
type samplePlace struct {
	namespace string
	index     uint32
}

func (s *podSample) add(pod *v1.Pod) {
	workload := fnv.New32a()
	owner := cmp.Or(metav1.GetControllerOfNoCopy(pod), &metav1.OwnerReference{Name: pod.Name})
	_, _ = workload.Write([]byte(owner.Name)) // a hash never fails
	place := samplePlace{pod.Namespace, workload.Sum32() % podsPerNamespace}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own == nil {
		s.own, s.others = map[samplePlace]v1.Pod{}, map[samplePlace]v1.Pod{}
	}
	kept := s.others
	if pod.Spec.SchedulerName == s.schedulerName {
		kept = s.own
	}
	kept[place] = *pod
	if len(kept) > maxSampled {
		for random := range kept {
			delete(kept, random)
			break
		}
	}
}

// pods returns those of the sample's scheduler or, if it has had none, those of others. Their nodeName is cleared.
func (s *podSample) pods() (pods []*v1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.own
	if len(kept) == 0 {
		kept = s.others
	}
	for _, pod := range kept {
		pod.Spec.NodeName = ""
		pods = append(pods, &pod)
	}
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// sampling is an eventHandler for pods that also adds each to a sample.
type sampling struct {
	eventHandler
	sample *podSample
}

func (s sampling) Set(obj metav1.Object) {
	s.sample.add(obj.(*v1.Pod))
	s.eventHandler.Set(obj)
}
