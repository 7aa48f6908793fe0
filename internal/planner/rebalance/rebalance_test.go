package rebalance_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/nodetypes"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/model/admission"
	"github.com/berth-scheduler/berth/internal/planner/plan"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func now() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

func load(objects ...metav1.Object) *inventory.Inventory {
	inv := inventory.New(inventory.StoppedClock(now()), func(*v1.Pod) bool { return true })
	loader := admission.NewLoader(inv)
	for _, obj := range objects {
		loader.Add(obj.(kinds.Object))
	}
	loader.Close(inventory.Coverage{Listed: true})
	return inv
}

func planner() plan.Planner {
	profile := Must(factory.NewRegistry().Build(nil))
	return plan.Planner{ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}
}

func planFor(t *testing.T, inv *inventory.Inventory, o rebalance.Options) *rebalance.Plan {
	t.Helper()
	o.Planner, o.MaxMoves = planner(), cmp.Or(o.MaxMoves, math.MaxInt)
	o.KnowsScheduler = func(pod *v1.Pod) bool { return pod.Spec.SchedulerName == "berth" }
	if o.Goals == nil {
		o.Goals = []rebalance.Goal{rebalance.Consolidate}
	}
	return Must(o.Plan(t.Context(), inv))
}

func nodes(names ...string) *Fleet {
	fleet := &Fleet{}
	for _, name := range names {
		fleet.Nodes = append(fleet.Nodes, Node(name).Zone(name).Build())
	}
	return fleet
}

func whyKept(p *rebalance.Plan, node string) string {
	i := slices.IndexFunc(p.Kept, func(note rebalance.Note) bool { return note.Name == node })
	if i < 0 {
		return "freed"
	}
	return p.Kept[i].Why
}

func TestWhatMustNotMoveKeepsItsNodeAndIsNamed(t *testing.T) {
	web := Pod("web").Labels("app=web").RunningSince(now().Add(-time.Hour))
	with := func(source v1.VolumeSource) PodBuilder {
		return web.With(func(p *v1.Pod) { p.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: source}} })
	}
	scratch := with(v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}})
	budget := func(name string, unavailable int32) func(*Fleet) {
		return func(f *Fleet) {
			b := Budget(name, "app=web", unavailable).Build()
			b.Spec.MaxUnavailable = new(intstr.FromInt32(unavailable))
			f.Budgets = append(f.Budgets, b)
		}
	}
	for _, tc := range []struct {
		pod    PodBuilder
		change func(*Fleet)
		want   string
	}{
		{pod: web, want: "freed"},
		{pod: web.Annotation(kinds.SafeToEvict, "false"), want: "safe-to-evict=false"},
		{pod: web.Annotation(kinds.SafeToEvict, "on-completion"), want: "safe-to-evict=on-completion"},
		{pod: web.Annotation(kinds.DoNotDisrupt, "true"), want: "do-not-disrupt"},
		{pod: web.Annotation(kinds.DoNotDisrupt, "2h"), want: "do-not-disrupt"},
		{pod: web.Annotation(kinds.DoNotDisrupt, "30m"), want: "freed"},
		{pod: web.Annotation(kinds.PreferNoEviction, ""), want: "prefer-no-eviction"},
		{pod: scratch, want: "emptyDir volume data"},
		{pod: scratch.Annotation(kinds.SafeToEvict, "true"), want: "freed"},
		{pod: scratch.Annotation(kinds.SafeToEvictLocalVolumes, "logs,data"), want: "freed"},
		{pod: with(v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/srv"}}), want: "hostPath"},
		{pod: web.Priority(2_000_000_000), want: "system-critical"},
		{pod: web.NodeSelector(v1.LabelHostname + "=a"), want: "has no other place"},
		{pod: web.With(func(p *v1.Pod) { p.Spec.SchedulerName = "volcano" }), want: "has the scheduler volcano"},
		{web, func(f *Fleet) { f.Pods[0].OwnerReferences = nil }, "has no controller"},
		{web, func(f *Fleet) { f.Pods[0].OwnerReferences[0].Kind = kinds.Job }, "belongs to a Job"},
		{web, func(f *Fleet) { f.Pods[0].Status.Conditions[0].Status = v1.ConditionFalse }, "is not ready"},
		{web, func(f *Fleet) { f.Pods[1].Status.Conditions[0].Status, f.Pods = v1.ConditionFalse, f.Pods[:2] }, "only ready replica"},
		{web, func(f *Fleet) { f.Pods = f.Pods[:2]; f.Nodes = f.Nodes[:2] }, "would join all the other replicas"},
		{web, budget("strict", 0), "PodDisruptionBudget strict"},
		{web, func(f *Fleet) { budget("one", 1)(f); budget("two", 1)(f) }, "PodDisruptionBudget"},
		{web, func(f *Fleet) { f.Nodes[0].Annotations = Labels(kinds.ScaleDownDisabled + "=true") }, "scale-down-disabled"},
		{web, func(f *Fleet) { f.Nodes[0].Annotations = Labels(kinds.DoNotDisrupt + "=true") }, "do-not-disrupt"},
		{web, func(f *Fleet) { f.Nodes[0].Spec.Unschedulable = true }, "someone else has cordoned it"},
	} {
		fleet := nodes("a", "b", "c")
		fleet.AddDeployment("web", tc.pod, 0, 1, 2)
		if tc.change != nil {
			tc.change(fleet)
		}
		got := whyKept(planFor(t, load(fleet.Objects()...), rebalance.Options{Nodes: []string{"a"}}), "a")
		if !strings.Contains(got, tc.want) {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}

func TestNoPodMovesTwiceAndASecondPlanIsNearlyEmpty(t *testing.T) {
	for seed := range uint64(3) {
		inv := load(NewFleet(seed, 30, 8, 16).Objects()...)
		first := planFor(t, inv, rebalance.Options{})
		moved := map[string]bool{}
		for _, m := range first.Moves {
			if moved[m.Pod] || slices.Contains(first.Freed, m.To) || !slices.Contains(first.Freed, m.From) {
				t.Errorf("seed %d: the move %+v is needless", seed, m)
			}
			moved[m.Pod] = true
		}
		if c := first.Cost; c.After < c.LowerBound || c.After > 1.1*c.LowerBound {
			t.Errorf("seed %d: the cost is %+v", seed, *c)
		}
		for _, name := range first.Freed {
			inv.Delete(Node(name).Build())
		}
		if second := planFor(t, inv, rebalance.Options{}); len(second.Freed) > 1 {
			t.Errorf("seed %d: a second plan frees %v", seed, second.Freed)
		}
	}
}

func TestMaxMovesIsALimit(t *testing.T) {
	for _, limit := range []int{5, 20} {
		p := planFor(t, load(NewFleet(1, 30, 8).Objects()...), rebalance.Options{MaxMoves: limit})
		if len(p.Moves) > limit || len(p.Freed) == 0 {
			t.Errorf("with a limit of %d, %d moves free %d nodes", limit, len(p.Moves), len(p.Freed))
		}
	}
}

func TestSurviveKeepsTheRoomToLoseAZone(t *testing.T) {
	for survive, want := range map[string]int{"": 2, v1.LabelTopologyZone: 1} {
		fleet := nodes("a", "b", "c", "d")
		fleet.AddDeployment("web", Pod("web").Labels("app=web").Requests("cpu=2"), 0, 1, 2, 3)
		if p := planFor(t, load(fleet.Objects()...), rebalance.Options{Survive: strings.Fields(survive)}); len(p.Freed) != want {
			t.Errorf("with %q it frees %v, want %d nodes", survive, p.Freed, want)
		}
	}
}

func TestTheDearestNodeIsFreed(t *testing.T) {
	priced := func(name string, price float64) nodetypes.Type { return nodetypes.Type{Name: name, Price: price} }
	for want, types := range map[string][]nodetypes.Type{"gpu": nil, "b": {priced("a", 1), priced("b", 9), priced("gpu", 2)}} {
		fleet := nodes("a", "b", "gpu")
		fleet.Nodes[2].Status.Allocatable["nvidia.com/gpu"] = Resources("gpu=1")["gpu"]
		for _, node := range fleet.Nodes {
			node.Labels[v1.LabelInstanceTypeStable] = node.Name
		}
		fleet.AddDeployment("web", Pod("web").Labels("app=web").Requests("cpu=2"), 0, 1, 2)
		if p := planFor(t, load(fleet.Objects()...), rebalance.Options{Types: types}); !slices.Equal(p.Freed, []string{want}) {
			t.Errorf("it frees %v, want %s", p.Freed, want)
		}
	}
}

func TestRepairMovesOnlyWhatBreaksARule(t *testing.T) {
	web := Pod("web").Labels("app=web")
	for name, tc := range map[string]struct {
		pod   PodBuilder
		moves int
	}{
		"no rule":       {web, 0},
		"spread":        {web.Spread(v1.LabelTopologyZone, 1, v1.DoNotSchedule, "app=web"), 1},
		"anti-affinity": {web.Avoids(Required, Term(v1.LabelHostname, "app=web")), 1},
	} {
		fleet := nodes("a", "b", "c")
		fleet.AddDeployment("web", tc.pod, 0, 0, 1)
		inv, o := load(fleet.Objects()...), rebalance.Options{Goals: []rebalance.Goal{rebalance.Repair}}
		first, second := planFor(t, inv, o), planFor(t, inv, o)
		if len(first.Moves) != tc.moves || len(second.Moves) > 0 {
			t.Errorf("%s: the moves are %v, and then %v", name, first.Moves, second.Moves)
		}
	}
}

func TestMakeRoomTakesTheFewestMovesAndStrandsNoPod(t *testing.T) {
	for cpu, want := range map[int]string{3: "1 moves, 1 placed", 4: "2 moves, 1 placed", 5: "0 moves, 0 placed"} {
		fleet := nodes("a", "b", "c")
		fleet.AddDeployment("web", Pod("web").Labels("app=web").Requests("cpu=1"), 0, 0, 0, 1, 1, 1, 2, 2)
		inv := load(append(fleet.Objects(), Pod("large").Requests(fmt.Sprint("cpu=", cpu)).Build())...)
		p := planFor(t, inv, rebalance.Options{Goals: []rebalance.Goal{rebalance.MakeRoom}})
		if got := fmt.Sprintf("%d moves, %d placed", len(p.Moves), len(p.Placed)); got != want || len(inv.Pending()) != 1-len(p.Placed) {
			t.Errorf("for %d cores: %s, want %s", cpu, got, want)
		}
	}
}
