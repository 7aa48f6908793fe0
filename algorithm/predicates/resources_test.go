package predicates_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm/predicates"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestRequestsMustFitWhatIsFree(t *testing.T) {
	empty := of[Object](Node("a"))
	busy := of[Object](Node("a"), Pod("old").On("a").Requests("cpu=2500m"))
	pod := Pod("p")
	check(t, predicates.Resources{}, map[string]row{
		"exactly":           {pod.Requests("cpu=1500m"), busy, of(fits)},
		"a little too much": {pod.Requests("cpu=2"), busy, of("Insufficient cpu: needs 2, 1500m free")},
		"every shortfall": {pod.Requests("cpu=2,memory=9Gi,example.com/gpu=1"), busy, of(
			"never Insufficient cpu: needs 2, 1500m free; never Insufficient example.com/gpu: needs 1, 0 free; " +
				"never Insufficient memory: needs 9Gi, 8Gi free")},
		"huge pages": {
			pod.Requests("hugepages-2Mi=4Mi"), of[Object](Node("a").Has("hugepages-2Mi=2Mi")),
			of("never Insufficient hugepages-2Mi: needs 4Mi, 2Mi free"),
		},
		"untracked name":            {pod.Requests("widgets=5"), empty, of(fits)},
		"pod count":                 {pod, of[Object](Node("a").Has("pods=1"), Pod("old").On("a")), of("Too many pods: has 1 of 1")},
		"overcommitted on the rest": {pod.Requests("cpu=0,memory=1Gi"), of[Object](Node("a"), Pod("old").On("a").Requests("cpu=9")), of(fits)},
		"init runs alone":           {pod.Requests("cpu=3").Init("cpu=4"), empty, of(fits)},
		"sidecar adds":              {pod.Requests("cpu=3").Sidecar("cpu=2"), empty, of("never Insufficient cpu: needs 5, 4 free")},
		"init after a sidecar":      {pod.Sidecar("cpu=1").Init("cpu=4"), empty, of("never Insufficient cpu: needs 5, 4 free")},
		"init before a sidecar":     {pod.Init("cpu=4").Sidecar("cpu=1"), empty, of(fits)},
		"pod level and overhead": {pod.Requests("cpu=1").With(func(p *v1.Pod) {
			p.Spec.Resources, p.Spec.Overhead = &v1.ResourceRequirements{Requests: Resources("cpu=4")}, Resources("cpu=100m")
		}), empty, of("never Insufficient cpu: needs 4100m, 4 free")},
		"beyond an int64": {pod.Requests("memory=1e30"), empty, of("never Insufficient memory: needs 64Pi, 8Gi free")},
	})
	check(t, predicates.Resources{Ignored: of[v1.ResourceName]("example.com/gpu")}, map[string]row{
		"ignored": {pod.Requests("example.com/gpu=1"), empty, of(fits)},
	})
}

func TestPodBeingResizedHoldsTheLargerAmountOfEachContainer(t *testing.T) {
	running := func(name, requests string) v1.ContainerStatus {
		return v1.ContainerStatus{Name: name, Resources: &v1.ResourceRequirements{Requests: Resources(requests)}}
	}
	swapping := Pod("old").On("a").Requests("cpu=2").Sidecar("cpu=1").With(func(p *v1.Pod) {
		p.Status.ContainerStatuses, p.Status.InitContainerStatuses = of(running("main", "cpu=1")), of(running("init-0", "cpu=2"))
	})
	leaves := func(old PodBuilder, free string) row {
		return row{Pod("p").Requests("cpu=8"), of[Object](Node("a").Has("cpu=8"), old), of("Insufficient cpu: needs 8, " + free + " free")}
	}
	check(t, predicates.Resources{}, map[string]row{
		"one up, one down": leaves(swapping, "4"),
		"allocated":        leaves(swapping.With(func(p *v1.Pod) { p.Status.ContainerStatuses[0].AllocatedResources = Resources("cpu=5") }), "1"),
		"infeasible": leaves(swapping.With(func(p *v1.Pod) {
			p.Status.Conditions = of(v1.PodCondition{Type: v1.PodResizePending, Reason: v1.PodReasonInfeasible})
		}), "5"),
	})
}
