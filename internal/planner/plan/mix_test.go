package plan_test

import (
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

func TestAPodThatIsTiedToAZoneNeedsNoNodesInOthers(t *testing.T) {
	inv := inventory.New(inventory.StoppedClock{}, func(*v1.Pod) bool { return true })
	loader := admission.NewLoader(inv)
	for _, zone := range []string{"a", "b", "c"} {
		loader.Add(Node(zone).Zone(zone).Build())
	}
	loader.Add(Pod("tied").Requests("cpu=8").NodeSelector(v1.LabelTopologyZone + "=c").Build())
	loader.Close(inventory.Coverage{Listed: true})
	profile := Must(factory.NewRegistry().Build(nil))
	planner := plan.Planner{ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}
	types := []nodetypes.Type{{Name: "large", Price: 1, Allocatable: Resources("cpu=8,memory=32Gi,pods=110"), Max: math.MaxInt32}}

	mix := Must(planner.CheapestMix(t.Context(), inv, plan.Changes{}, types))
	want := []plan.Purchase{{Type: "large", Count: 1, Cost: 1, Zones: map[string]int{"c": 1}}}
	if diff := cmp.Diff(want, mix.Purchases); diff != "" || mix.LowerBound != 1 {
		t.Errorf("the bound is %v\n%s", mix.LowerBound, diff)
	}
}
