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

// A kitchen is a cluster under one of the recipes.
type kitchen struct {
	*testing.T
	cluster *engine.Cluster
	profile *algorithm.Profile
	placed  []*v1.Pod
}

func cook(t *testing.T, recipe string, objects ...Object) *kitchen {
	t.Helper()
	p, err := policy.Load("policies/" + recipe)
	if err != nil || p.Warnings() != nil {
		t.Fatal(err, p)
	}
	profile, err := factory.NewRegistry().Build(p)
	if err != nil {
		t.Fatal(err)
	}
	return &kitchen{T: t, cluster: Cluster(objects...), profile: profile}
}

// place returns how many of the replicas land on each node, less any number at its end.
func (k *kitchen) place(replicas int, pod PodBuilder) map[string]int {
	k.Helper()
	landed := map[string]int{}
	for range replicas {
		replica := pod.Named(fmt.Sprint("p", len(k.placed))).Build()
		placement, err := k.cluster.Place(k.Context(), k.profile, replica, 0)
		if err != nil {
			k.Fatal(err)
		}
		if k.placed = append(k.placed, replica); placement.Node == "" {
			landed["pending"]++
			continue
		}
		k.cluster.Assume(replica, placement.Node)
		landed[strings.TrimRight(placement.Node, "0123456789")]++
	}
	return landed
}

func (k *kitchen) want(what string, got, want map[string]int) {
	k.Helper()
	if !maps.Equal(got, want) {
		k.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func web() PodBuilder { return Pod("").Revision("web", "v1").Requests("cpu=100m,memory=128Mi") }

func daemon() PodBuilder { return Pod("").OwnedBy("apps/v1", "DaemonSet", "logs") }

func spot(name string) NodeBuilder {
	return Node(name).Labels("karpenter.sh/capacity-type=spot").Has("cpu=16")
}

func TestSpotShareKeepsItsRatioAndOneOnDemand(t *testing.T) {
	for replicas, onSpot := range map[int]int{1: 0, 2: 1, 3: 2, 10: 7, 100: 70} {
		k := cook(t, "spot-share.yaml", spot("spot1"), spot("spot2"), Node("demand1"), Node("demand2").Labels("karpenter.sh/capacity-type=on-demand"))
		if got := k.place(replicas, web()); got["spot"] != onSpot || got["demand"] != replicas-onSpot {
			t.Errorf("%d replicas land as %v, want %d on spot", replicas, got, onSpot)
		}
	}
}

func TestSpotShareHoldsAfterARollingUpdate(t *testing.T) {
	for replicas, onSpot := range map[int]int{1: 0, 2: 1, 3: 2, 10: 7} {
		k := cook(t, "spot-share.yaml", spot("spot"), Node("demand"))
		k.place(replicas, web())
		got := map[string]int{}
		for old := range replicas { // with a surge of one, and the newest going first
			for node, n := range k.place(1, web().Revision("web", "v2")) {
				got[node] += n
			}
			k.cluster.Delete(k.placed[replicas-1-old])
		}
		if got["spot"] != onSpot || got["demand"] != replicas-onSpot {
			t.Errorf("%d new replicas land as %v, want %d on spot", replicas, got, onSpot)
		}
	}
}

func TestSpotShareGivesWayWhereThereAreOnlySpotNodes(t *testing.T) {
	k := cook(t, "spot-share.yaml", spot("spot"))
	k.want("at first", k.place(3, web()), map[string]int{"pending": 3})
	k.want("a daemon pod", k.place(1, daemon()), map[string]int{"spot": 1})
	k.want("two minutes later", k.place(3, web().UnscheduledSince(time.Now().Add(-2*time.Minute))), map[string]int{"spot": 3})
}

func TestBinPackingFillsOneNodeAtATime(t *testing.T) {
	k := cook(t, "bin-packing.yaml", Node("a"), Node("b"), Node("c"), ReplicaSet("web-v1", "app=web"))
	if got := k.place(8, web().Requests("cpu=500m,memory=1Gi")); len(got) != 1 {
		t.Errorf("eight pods that fill one node land as %v", got)
	}
}

func TestMaxPerNodeAndZoneHoldsThoseThatOptIn(t *testing.T) {
	nodes := []Object{Node("east1").Zone("east"), Node("east2").Zone("east"), Node("west1").Zone("west"), Node("nowhere")}
	perNode, perZone := web().Annotation("example.com/max-per-node", "2"), web().Annotation("example.com/max-per-zone", "3")
	k := cook(t, "max-per-node-and-zone.yaml", nodes...)
	k.want("per node", k.place(9, perNode), map[string]int{"east": 4, "west": 2, "nowhere": 2, "pending": 1})
	k.want("the next revision", k.place(1, perNode.Revision("web", "v2")), map[string]int{"pending": 1})
	k.want("per zone", k.place(7, perZone.Revision("api", "v1")), map[string]int{"east": 3, "west": 3, "pending": 1})
	if got := k.place(20, web()); got["pending"] != 0 {
		t.Errorf("pods without an annotation land as %v", got)
	}
}

func TestStartLimitLetsAPodInWhenAnotherHasStarted(t *testing.T) {
	k := cook(t, "start-limit.yaml", Node("a"))
	k.want("at first", k.place(4, web()), map[string]int{"a": 3, "pending": 1})
	k.cluster.Set(web().Named("p0").On("a").Phase(v1.PodRunning).Build())
	k.want("once one runs", k.place(2, web()), map[string]int{"a": 1, "pending": 1})
	k.want("a daemon pod", k.place(1, daemon()), map[string]int{"a": 1})
}

func TestGPUNodesTakeOnlyGPUAndDaemonPods(t *testing.T) {
	k := cook(t, "gpu-nodes.yaml", Node("gpu").Has("cpu=64,nvidia.com/gpu=2"), Node("plain"))
	k.want("plain pods", k.place(3, web().Requests("cpu=2")), map[string]int{"plain": 2, "pending": 1})
	k.want("GPU pods", k.place(2, web().Requests("nvidia.com/gpu=1")), map[string]int{"gpu": 2})
	k.want("a daemon pod", k.place(1, daemon().Requests("cpu=1")), map[string]int{"gpu": 1})
}

func TestZoneAndRacksKeepsAServiceToTheRacksOfOneZone(t *testing.T) {
	k := cook(t, "zone-and-racks.json", Service("web", "app=web"), web().Named("first").On("east-a"), Node("rackless").Zone("east"),
		Node("east-a").Zone("east").Labels("rack=a").Has("cpu=64"), Node("east-b").Zone("east").Labels("rack=b"), Node("west-c").Zone("west").Labels("rack=c"))
	k.want("five more", k.place(5, web()), map[string]int{"east-a": 2, "east-b": 3})
}
