package rebalance_test

import (
	"math"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/rebalance"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func app(name string) PodBuilder { return Pod(name).Labels("app=" + name).Requests("cpu=1") }

func options() rebalance.Options {
	return rebalance.Options{
		Planner: planner(), Goals: []rebalance.Goal{rebalance.Consolidate}, MaxMoves: math.MaxInt,
		KnowsScheduler: func(*v1.Pod) bool { return true },
	}
}

func cordonForFreeing(n *v1.Node) {
	n.Spec.Unschedulable, n.Annotations = true, Labels(kinds.CordonedFor+"=consolidate")
}

func expectKept(t *testing.T, node, want string, objects ...metav1.Object) {
	t.Helper()
	got := whyKept(planFor(t, load(objects...), rebalance.Options{Nodes: []string{node}}), node)
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAReplacementIsJudgedByItsTemplate(t *testing.T) {
	for want, template := range map[string]PodBuilder{
		"freed":                 app("web").Requests("cpu=2"),
		"Insufficient cpu":      app("web").Requests("cpu=4"),
		"in its nodeSelector":   app("web").NodeSelector("pool=gone"),
		"in its containers":     app("web").HostPort("", 80),
		"in its affinity":       app("web").Avoids(Required, Term(v1.LabelHostname, "app=web")),
		"no PriorityClass gone": app("web").With(func(p *v1.Pod) { p.Spec.PriorityClassName = "gone" }),
	} {
		fleet := nodes("a", "b", "c")
		fleet.AddDeployment("web", app("web"), 0, 1, 2)
		fleet.ReplicaSets[0].Spec.Template.Spec = template.Build().Spec
		expectKept(t, "a", want, fleet.Objects()...)
	}
}

func TestAReplacementLacksATolerationThatItsTemplateHasLost(t *testing.T) {
	fleet := nodes("a", "b", "c")
	fleet.AddDeployment("web", app("web").Tolerates("pool"), 0, 1, 2)
	for _, n := range fleet.Nodes {
		n.Spec.Taints = []v1.Taint{{Key: "pool", Effect: v1.TaintEffectNoSchedule}}
	}
	fleet.ReplicaSets[0].OwnerReferences, fleet.ReplicaSets[0].Spec.Template.Spec.Tolerations = nil, nil
	expectKept(t, "a", "has no other place", fleet.Objects()...)
}

func TestAReplacementGetsTheDefaultsOfANewLimitRange(t *testing.T) {
	fleet := nodes("a", "b", "c")
	fleet.AddDeployment("web", app("web"), 0, 1, 2)
	for _, p := range fleet.Pods {
		p.CreationTimestamp = metav1.NewTime(now())
	}
	limits := &v1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "new"}}
	limits.Spec.Limits = []v1.LimitRangeItem{{Type: v1.LimitTypeContainer, DefaultRequest: Resources("memory=32Gi")}}
	expectKept(t, "a", "Insufficient memory", append(fleet.Objects(), limits)...)
}

func TestAMoveBreaksNoOtherPodsAffinity(t *testing.T) {
	for clientNode, want := range map[int]string{0: "freed", 1: "would leave behind default/client"} {
		fleet := nodes("a", "b", "c", "d")
		fleet.Nodes[1].Labels[v1.LabelTopologyZone] = "a"
		fleet.Nodes[1].Status.Allocatable = Resources("cpu=1,memory=1Gi,pods=1")
		fleet.AddDeployment("cache", app("cache"), 0, 2, 3)
		fleet.AddDeployment("client", app("client").Near(Required, Term(v1.LabelTopologyZone, "app=cache")), clientNode, 2, 3)
		fleet.Nodes[1].Spec.Unschedulable = true
		expectKept(t, "a", want, fleet.Objects()...)
	}
}

func TestACordonDoesNotBlockTheNextReplicaOfASpread(t *testing.T) {
	for maxSkew, want := range map[int32]string{1: "would still count in the spread", 2: "freed"} {
		fleet := nodes("a", "b", "c")
		fleet.AddDeployment("web", app("web").Spread(v1.LabelTopologyZone, maxSkew, v1.DoNotSchedule, "app=web"), 0, 1)
		expectKept(t, "c", want, fleet.Objects()...)
	}
}

func TestABudgetWhoseStatusAllowsNothingHoldsItsPods(t *testing.T) {
	for _, reason := range []string{policyv1.SyncFailedReason, policyv1.InsufficientPodsReason} {
		fleet, budget := nodes("a", "b", "c"), Budget("web", "app=web", 0).Build()
		fleet.AddDeployment("web", app("web"), 0, 1, 2)
		budget.Spec.MaxUnavailable = new(intstr.FromInt32(1))
		budget.Status.Conditions = []metav1.Condition{{Type: policyv1.DisruptionAllowedCondition, Reason: reason}}
		expectKept(t, "a", "its status allows no disruption", append(fleet.Objects(), budget)...)
	}
}

func TestAWorkloadWithoutABudgetLosesNoSecondPod(t *testing.T) {
	fleet := nodes("a", "b", "c")
	fleet.AddDeployment("web", app("web"), 0, 1, 2)
	fleet.Pods[2].Status.Conditions[0].Status = v1.ConditionFalse
	expectKept(t, "a", "is already without", fleet.Objects()...)
}

func TestOneNodeStaysForNewPods(t *testing.T) {
	if p := planFor(t, load(nodes("a", "b").Objects()...), rebalance.Options{}); len(p.Freed) != 1 {
		t.Errorf("it frees %v", p.Freed)
	}
}

func TestARunForOneNamespaceLeavesEmptyNodesAlone(t *testing.T) {
	o := options()
	o.Scope.Namespace = "shop"
	if p := Must(o.Plan(t.Context(), load(nodes("a", "b").Objects()...))); len(p.Freed) > 0 {
		t.Errorf("it frees %v", p.Freed)
	}
}

func TestAResumedRunKeepsToMaxMoves(t *testing.T) {
	fleet := nodes("a", "b", "c")
	fleet.AddDeployment("web", app("web"), 0, 0, 1, 2)
	cordonForFreeing(fleet.Nodes[0])
	if p := planFor(t, load(fleet.Objects()...), rebalance.Options{MaxMoves: 1}); len(p.Moves) > 1 {
		t.Errorf("the moves are %v", p.Moves)
	}
}

func TestAFreedNodeIsReopenedForAPendingPod(t *testing.T) {
	objects := func() []metav1.Object {
		fleet := nodes("a", "freed")
		fleet.AddDeployment("web", app("web"), 0)
		cordonForFreeing(fleet.Nodes[1])
		return append(fleet.Objects(), Pod("large").Requests("cpu=4").Build())
	}
	o := options()
	o.Goals = []rebalance.Goal{rebalance.MakeRoom}
	p := Must(o.Plan(t.Context(), load(objects()...)))
	revised := o.Revise(t.Context(), load(objects()...), p.Stages[0])
	if len(p.Placed) != 1 || len(revised.Cordons) > 0 {
		t.Errorf("it places %v, and keeps the cordons %v", p.Placed, revised.Cordons)
	}
}

func TestARevisedPlanStillKeepsTheRoomToSurvive(t *testing.T) {
	fleet := func() *Fleet {
		f := nodes("a", "b", "c", "d")
		f.AddDeployment("web", app("web").Requests("cpu=2"), 0, 1, 2, 3)
		return f
	}
	o := options()
	stage := Must(o.Plan(t.Context(), load(fleet().Objects()...))).Stages[0]
	o.Survive = []string{v1.LabelTopologyZone}
	revised := o.Revise(t.Context(), load(fleet().Objects()...), stage)
	if len(stage.Cordons) != 2 || len(revised.Cordons) != 1 {
		t.Errorf("the cordons are %v, and then %v", stage.Cordons, revised.Cordons)
	}
}
