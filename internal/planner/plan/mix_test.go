package plan_test

import (
	"fmt"
	"math"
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
			types := []nodetypes.Type{{Name: "large", Price: 1, Allocatable: Resources("cpu=8,memory=32Gi,pods=110"), Max: limit}}
			mix := mixForPodsIn(t, wanted, types)
			want := []plan.Purchase{{Type: "large", Count: pods, Cost: float64(pods), Zones: wanted}}
			if diff := cmp.Diff(want, mix.Purchases); diff != "" || mix.LowerBound != float64(pods) {
				t.Errorf("with a max of %d, the bound is %v\n%s", limit, mix.LowerBound, diff)
			}
		}
	}
}

// mixForPodsIn buys for some pods in each zone, which are too large for the nodes that are there.
func mixForPodsIn(t *testing.T, zones map[string]int, types []nodetypes.Type) *plan.Mix {
	t.Helper()
	inv := inventory.New(inventory.StoppedClock{}, func(*v1.Pod) bool { return true })
	loader := admission.NewLoader(inv)
	for _, zone := range []string{"a", "b", "c"} {
		loader.Add(Node(zone).Zone(zone).Build())
		for i := range zones[zone] {
			loader.Add(Pod(fmt.Sprint(zone, i)).Requests("cpu=8").NodeSelector(v1.LabelTopologyZone + "=" + zone).Build())
		}
	}
	loader.Close(inventory.Coverage{Listed: true})
	profile := Must(factory.NewRegistry().Build(nil))
	planner := plan.Planner{ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}
	return Must(planner.CheapestMix(t.Context(), inv, plan.Changes{}, types))
}
