package examples_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/policy"
)

// A scenario is a cluster under one of the example Policies.
type scenario struct {
	*testing.T
	cluster *engine.Cluster
	profile *algorithm.Profile
	placed  []*v1.Pod
}

func newScenario(t *testing.T, file string, objects ...Object) *scenario {
	t.Helper()
	p, err := policy.Load("policies/" + file)
	if err != nil || p.Warnings() != nil {
		t.Fatal(err, p)
	}
	profile, err := factory.NewRegistry().Build(p)
	if err != nil {
		t.Fatal(err)
	}
	return &scenario{T: t, cluster: Cluster(objects...), profile: profile}
}

// place returns how many of the replicas land on each group of nodes. A group is a node's name without its final digits.
func (s *scenario) place(replicas int, pod PodBuilder) map[string]int {
	s.Helper()
	landed := map[string]int{}
	for range replicas {
		replica := pod.Named(fmt.Sprint("p", len(s.placed))).Build()
		placement, err := s.cluster.Place(s.Context(), s.profile, replica, 0)
		if err != nil {
			s.Fatal(err)
		}
		s.placed = append(s.placed, replica)
		if placement.Node == "" {
			landed["pending"]++
			continue
		}
		s.cluster.Assume(replica, placement.Node)
		landed[strings.TrimRight(placement.Node, "0123456789")]++
	}
	return landed
}

func (s *scenario) want(what string, got, want map[string]int) {
	s.Helper()
	if !maps.Equal(got, want) {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func web() PodBuilder { return Pod("").Revision("web", "v1").Requests("cpu=100m,memory=128Mi") }

func daemon() PodBuilder { return Pod("").OwnedBy("apps/v1", "DaemonSet", "logs") }

func spot(name string) NodeBuilder {
	return Node(name).Labels("karpenter.sh/capacity-type=spot").Has("cpu=16")
}

func TestSpotShareKeepsItsRatioAndOneOnDemand(t *testing.T) {
	for replicas, onSpot := range map[int]int{1: 0, 2: 1, 3: 2, 10: 7, 100: 70} {
		s := newScenario(t, "spot-share.yaml", spot("spot1"), spot("spot2"),
			Node("demand1"), Node("demand2").Labels("karpenter.sh/capacity-type=on-demand"))
		if got := s.place(replicas, web()); got["spot"] != onSpot || got["demand"] != replicas-onSpot {
			t.Errorf("%d replicas land as %v, want %d on spot", replicas, got, onSpot)
		}
	}
}

func TestSpotShareHoldsAfterARollingUpdate(t *testing.T) {
	for replicas, onSpot := range map[int]int{1: 0, 2: 1, 3: 2, 10: 7} {
		s := newScenario(t, "spot-share.yaml", spot("spot"), Node("demand"))
		s.place(replicas, web())
		got := map[string]int{}
		for old := range replicas { // with a surge of one, and the newest going first
			for node, n := range s.place(1, web().Revision("web", "v2")) {
				got[node] += n
			}
			s.cluster.Delete(s.placed[replicas-1-old])
		}
		if got["spot"] != onSpot || got["demand"] != replicas-onSpot {
			t.Errorf("%d new replicas land as %v, want %d on spot", replicas, got, onSpot)
		}
	}
}

func TestSpotShareGivesWayWhereThereAreOnlySpotNodes(t *testing.T) {
	s := newScenario(t, "spot-share.yaml", spot("spot"))
	s.want("at first", s.place(3, web()), map[string]int{"pending": 3})
	s.want("a daemon pod", s.place(1, daemon()), map[string]int{"spot": 1})
	s.want("two minutes later", s.place(3, web().UnscheduledSince(time.Now().Add(-2*time.Minute))), map[string]int{"spot": 3})
}

func TestBinPackingFillsOneNodeAtATime(t *testing.T) {
	s := newScenario(t, "bin-packing.yaml", Node("a"), Node("b"), Node("c"), ReplicaSet("web-v1", "app=web"))
	if got := s.place(8, web().Requests("cpu=500m,memory=1Gi")); len(got) != 1 {
		t.Errorf("eight pods that fill one node land as %v", got)
	}
}

func TestMaxPerNodeAndZoneHoldsThoseThatOptIn(t *testing.T) {
	nodes := []Object{Node("east1").Zone("east"), Node("east2").Zone("east"), Node("west1").Zone("west"), Node("nowhere")}
	perNode, perZone := web().Annotation("example.com/max-per-node", "2"), web().Annotation("example.com/max-per-zone", "3")
	s := newScenario(t, "max-per-node-and-zone.yaml", nodes...)
	s.want("per node", s.place(9, perNode), map[string]int{"east": 4, "west": 2, "nowhere": 2, "pending": 1})
	s.want("the next revision", s.place(1, perNode.Revision("web", "v2")), map[string]int{"pending": 1})
	s.want("per zone", s.place(7, perZone.Revision("api", "v1")), map[string]int{"east": 3, "west": 3, "pending": 1})
	if got := s.place(20, web()); got["pending"] != 0 {
		t.Errorf("pods without an annotation land as %v", got)
	}
}

func TestStartLimitLetsAPodInWhenAnotherHasStarted(t *testing.T) {
	s := newScenario(t, "start-limit.yaml", Node("a"))
	s.want("at first", s.place(4, web()), map[string]int{"a": 3, "pending": 1})
	s.cluster.Set(web().Named("p0").On("a").Phase(v1.PodRunning).Build())
	s.want("once one runs", s.place(2, web()), map[string]int{"a": 1, "pending": 1})
	s.want("a daemon pod", s.place(1, daemon()), map[string]int{"a": 1})
}

func TestGPUNodesTakeOnlyGPUAndDaemonPods(t *testing.T) {
	s := newScenario(t, "gpu-nodes.yaml", Node("gpu").Has("cpu=64,nvidia.com/gpu=2"), Node("plain"))
	s.want("plain pods", s.place(3, web().Requests("cpu=2")), map[string]int{"plain": 2, "pending": 1})
	s.want("GPU pods", s.place(2, web().Requests("nvidia.com/gpu=1")), map[string]int{"gpu": 2})
	s.want("a daemon pod", s.place(1, daemon().Requests("cpu=1")), map[string]int{"gpu": 1})
}

func TestZoneAndRacksKeepsAServiceToTheRacksOfOneZone(t *testing.T) {
	s := newScenario(t, "zone-and-racks.json", Service("web", "app=web"), web().Named("first").On("east-a"), Node("rackless").Zone("east"),
		Node("east-a").Zone("east").Labels("rack=a").Has("cpu=64"),
		Node("east-b").Zone("east").Labels("rack=b"),
		Node("west-c").Zone("west").Labels("rack=c"))
	s.want("five more", s.place(5, web()), map[string]int{"east-a": 2, "east-b": 3})
}
