package plan_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/nodetypes"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/planner/plan"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestPodsThatAreTiedToZonesNeedNoNodesInOthers(t *testing.T) {
	for _, wanted := range []map[string]int{{"c": 1}, {"c": 3}, {"b": 1, "c": 2}} {
		pods := wanted["b"] + wanted["c"]
		for _, limit := range []int{math.MaxInt32, pods} {
			mix := mixFor(t, fillers(wanted), eightCores("large", 1, limit))
			want := []plan.Purchase{{Type: "large", Count: pods, Cost: float64(pods), Zones: wanted}}
			if diff := cmp.Diff(want, mix.Purchases); diff != "" || mix.LowerBound != float64(pods) {
				t.Errorf("with a max of %d, the bound is %v\n%s", limit, mix.LowerBound, diff)
			}
		}
	}
}

func TestALimitedTypeIsNotSpentOnAZoneThatNeedsNone(t *testing.T) {
	half := Pod("free").Requests("cpu=4,memory=16Gi")
	mix := mixFor(t, []PodBuilder{half, half.Named("tied").NodeSelector(v1.LabelTopologyZone + "=c")}, eightCores("only", 1, 1))
	if len(mix.StillPending) > 0 {
		t.Errorf("one node holds both pods, but %v stay pending", mix.StillPending)
	}
	mix = mixFor(t, fillers(map[string]int{"b": 1, "c": 1}), eightCores("cheap", 1, 2), eightCores("dear", 5, math.MaxInt32))
	if mix.Cost != 2 {
		t.Errorf("bought %v, want two cheap nodes", mix.Purchases)
	}
}

func eightCores(name string, price float64, limit int) nodetypes.Type {
	return nodetypes.Type{Name: name, Price: price, Allocatable: Resources("cpu=8,memory=32Gi,pods=110"), Max: limit}
}

// fillers returns so many pods for each zone, which each fill a node of eight cores.
func fillers(zones map[string]int) (pods []PodBuilder) {
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		for i := range zones[zone] {
			pods = append(pods, Pod(fmt.Sprint(zone, i)).Requests("cpu=8").NodeSelector(v1.LabelTopologyZone+"="+zone))
		}
	}
	return pods
}

// mixFor buys for some pods, in a cluster of three zones whose nodes are too small for them.
func mixFor(t *testing.T, pods []PodBuilder, types ...nodetypes.Type) *plan.Mix {
	t.Helper()
	inv := inventory.New(inventory.StoppedClock{}, func(*v1.Pod) bool { return true })
	loader := admission.NewLoader(inv)
	for _, zone := range []string{"a", "b", "c"} {
		loader.Add(Node(zone).Zone(zone).Has("cpu=1").Build())
	}
	for _, pod := range pods {
		loader.Add(pod.Build())
	}
	loader.Close(inventory.Coverage{Listed: true})
	profile := Must(factory.NewRegistry().Build(nil))
	planner := plan.Planner{ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}
	return Must(planner.CheapestMix(t.Context(), inv, plan.Changes{}, types))
}
