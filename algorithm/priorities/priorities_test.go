package priorities_test

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/priorities"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

const (
	zone = v1.LabelTopologyZone
	host = v1.LabelHostname
)

// A row gives the score of each node of a cluster, in order of name.
type row struct {
	rule    algorithm.Priority
	pod     PodBuilder
	cluster []Object
	want    []int64
}

func check(t *testing.T, rows map[string]row) {
	t.Helper()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			if got := Scores(t, r.rule, r.pod, r.cluster...); !slices.Equal(got, r.want) {
				t.Errorf("scores = %v, want %v", got, r.want)
			}
		})
	}
}

func cluster(objects ...Object) []Object { return objects }
func scores(values ...int64) []int64     { return values }

// zoned returns the objects with the nodes a1 and a2 in zone a, and b1 in zone b.
func zoned(more ...Object) []Object {
	return append(cluster(Node("a1").Zone("a"), Node("a2").Zone("a"), Node("b1").Zone("b")), more...)
}

func TestAllocationScores(t *testing.T) {
	pod, a := Pod("p").Requests("cpu=1500m,memory=2Gi"), cluster(Node("a"))
	// The defaults of these pods, which request nothing, add up to more than the node has.
	crowded := cluster(Node("a").Has("cpu=250m,memory=512Mi"))
	for i := range 3 {
		crowded = append(crowded, Pod(fmt.Sprint(i)).On("a"))
	}
	podLevel := func(p *v1.Pod) { p.Spec.Resources = &v1.ResourceRequirements{Requests: Resources("cpu=2")} }
	check(t, map[string]row{
		"least":    {priorities.LeastRequested{}, pod, a, scores(68)},
		"most":     {priorities.MostRequested{}, pod, a, scores(31)},
		"balanced": {priorities.Balanced{}, pod, a, scores(93)},
		"balanced in floating point": {
			priorities.Balanced{}, Pod("p").Requests("cpu=6,memory=8"), cluster(Node("a").Has("cpu=10,memory=10")),
			scores(89),
		},
		"a missing resource drops out": {
			priorities.LeastRequested{}, pod, cluster(Node("a").Has("memory=0"), Node("b").Has("cpu=0,memory=0")),
			scores(62, 0),
		},
		"no requests count a little":  {priorities.LeastRequested{}, Pod("p"), a, scores(97)},
		"an explicit zero does not":   {priorities.LeastRequested{}, Pod("p").Requests("cpu=0,memory=0"), a, scores(100)},
		"own pod level is overlooked": {priorities.LeastRequested{}, Pod("p").With(podLevel), a, scores(97)},
		"a placed pod's is not": {
			priorities.LeastRequested{}, Pod("p"), cluster(Node("a"), Pod("old").On("a").With(podLevel)), scores(71),
		},
		"most is full past allocatable": {priorities.MostRequested{}, Pod("p"), crowded, scores(100)},
		"balanced ignores the defaults": {priorities.Balanced{}, Pod("p").Requests("cpu=125m"), crowded, scores(75)},
		"balanced skips request-less pod": {
			priorities.Balanced{}, Pod("p"), cluster(Node("a"), Node("b"), Pod("old").On("a").Requests("cpu=3")),
			scores(0, 0),
		},
		"limits": {
			priorities.ResourceLimits{}, Pod("p").Limits("cpu=6"), cluster(Node("a"), Node("b").Has("cpu=6")),
			scores(0, 1),
		},
	})
}

func TestCapacityRatioFollowsItsShape(t *testing.T) {
	rule := priorities.CapacityRatio{
		Shape:     []priorities.Point{{Utilization: 20, Score: 0}, {Utilization: 60, Score: 100}, {Utilization: 80, Score: 50}},
		Resources: []priorities.ResourceWeight{{Name: "cpu", Weight: 1}, {Name: "example.com/gpu", Weight: 3}},
	}
	a := cluster(Node("a").Has("cpu=10,example.com/gpu=10"), Pod("old").On("a").Requests("cpu=0,example.com/gpu=1"))
	check(t, map[string]row{
		"below the shape":         {rule, Pod("p").Requests("cpu=1"), a, scores(0)},
		"rising":                  {rule, Pod("p").Requests("cpu=3"), a, scores(25)},
		"beyond the shape":        {rule, Pod("p").Requests("cpu=20"), a, scores(50)},
		"weighted and rounded":    {rule, Pod("p").Requests("cpu=3,example.com/gpu=6"), a, scores(63)},
		"a zero loses its weight": {rule, Pod("p").Requests("cpu=6,example.com/gpu=1"), a, scores(100)},
	})
}

func TestScoresFromNodeObjects(t *testing.T) {
	has := func(key string) v1.NodeSelectorTerm {
		return v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpExists}}}
	}
	labelled := cluster(Node("a").Labels("x=1,y=1"), Node("b").Labels("x=1"), Node("c"))
	soft := v1.TaintEffectPreferNoSchedule
	tainted := cluster(Node("a").Taint("x", soft).Taint("y", soft), Node("b").Taint("x", soft), Node("c").Taint("z", v1.TaintEffectNoSchedule))
	annotated := func(name, text string) NodeBuilder {
		return Node(name).With(func(n *v1.Node) { n.Annotations = map[string]string{v1.PreferAvoidPodsAnnotationKey: text} })
	}
	const avoidWeb = `{"preferAvoidPods":[{"podSignature":{"podController":{"kind":"ReplicaSet","uid":"web"}}}]}`
	avoiding := cluster(annotated("a", avoidWeb), annotated("b", "{"))
	holding := cluster(Node("a").Image("r:5000/app:latest", 500), Node("b").Image("r:5000/app:latest", 500), Node("c"), Node("d"))
	check(t, map[string]row{
		"equal": {priorities.Equal{}, Pod("p"), labelled, scores(1, 1, 1)},
		"preferred nodes": {
			priorities.PreferredNodes{}, Pod("p").NodeAffinity(10, has("x")).NodeAffinity(20, has("y")), labelled,
			scores(100, 33, 0),
		},
		"labels": {
			priorities.LabelPreferences{{Label: "x", Presence: true}, {Label: "y", Presence: true}, {Label: "z"}},
			Pod("p"),
			labelled,
			scores(100, 66, 33),
		},
		"soft taints":      {priorities.SoftTaints{}, Pod("p"), tainted, scores(0, 50, 100)},
		"tolerated taints": {priorities.SoftTaints{}, Pod("p").Tolerates("x"), tainted, scores(0, 100, 100)},
		"no taints":        {priorities.SoftTaints{}, Pod("p"), labelled, scores(100, 100, 100)},
		"avoided owner":    {priorities.AvoidPods{}, Pod("p").OwnedBy("apps/v1", "ReplicaSet", "web"), avoiding, scores(0, 100)},
		"other owner":      {priorities.AvoidPods{}, Pod("p").OwnedBy("apps/v1", "ReplicaSet", "db"), avoiding, scores(100, 100)},
		"image, tag added": {priorities.ImageLocality{}, Pod("p").Image("r:5000/app"), holding, scores(23, 23, 0, 0)},
		"image, other tag": {priorities.ImageLocality{}, Pod("p").Image("r:5000/app:v2"), holding, scores(0, 0, 0, 0)},
		"image of one size": {
			priorities.ImageLocality{}, Pod("p"), cluster(Node("a").Image("app:v1", 300), Node("b").Image("app:v1", 500)),
			scores(48, 48),
		},
	})
}

func TestSpreadingFavoursEmptierDomains(t *testing.T) {
	web := Pod("p").Labels("app=web")
	peers := cluster(web.Named("x").On("a1"), web.Named("y").On("a1"), web.Named("z").On("b1"), web.Named("leaving").On("a2").Terminating())
	served, owned := zoned(append(peers, Service("web", "app=web"))...), zoned(append(peers, ReplicaSet("web", "app=web"))...)
	soft := web.Spread(zone, 1, v1.ScheduleAnyway, "app=web")
	check(t, map[string]row{
		"by Service":    {priorities.TopologySpread{}, web, served, scores(75, 100, 100)},
		"by controller": {priorities.TopologySpread{}, web.OwnedBy("apps/v1", "ReplicaSet", "web"), owned, scores(75, 100, 100)},
		"an RC overrides a Service": {
			priorities.TopologySpread{}, web.Labels("app=old").OwnedBy("v1", "ReplicationController", "web"),
			append(owned, Service("old", "app=old"), Plain(&v1.ReplicationController{
				ObjectMeta: web.Named("web").Build().ObjectMeta, Spec: v1.ReplicationControllerSpec{Selector: Labels("app=web")},
			})),
			scores(75, 100, 100),
		},
		"another group's kind":      {priorities.TopologySpread{}, web.OwnedBy("example.com/v1", "ReplicaSet", "web"), owned, scores(0, 0, 0)},
		"hard constraints only":     {priorities.TopologySpread{}, web.Spread(host, 1, v1.DoNotSchedule, "app=web"), served, scores(0, 0, 0)},
		"unlabelled node is last":   {priorities.TopologySpread{}, soft, append(served, Node("c")), scores(33, 33, 100, 0)},
		"selector spread":           {priorities.SelectorSpread{}, web, served, scores(0, 33, 50)},
		"selector spread, no peers": {priorities.SelectorSpread{}, web, owned, scores(100, 100, 100)},
		"selector spread gives way": {priorities.SelectorSpread{}, soft, served, scores(0, 0, 0)},
		"service anti-affinity": {
			priorities.ServiceAntiAffinity{Labels: []string{zone}}, web, append(served, Node("c")), scores(33, 33, 66, 0),
		},
		"without a Service": {
			priorities.ServiceAntiAffinity{Labels: []string{zone}}, web, append(owned, Node("c")),
			scores(100, 100, 100, 0),
		},
	})
}

func TestPodAffinityWeighsBothSides(t *testing.T) {
	web, db, cache := Pod("p").Labels("app=web"), Pod("db").Labels("app=db").On("a1"), Pod("cache").Labels("app=cache").On("a2")
	rule := priorities.PodAffinity{HardWeight: 5}
	check(t, map[string]row{
		"own terms":         {rule, web.Near(10, Term(zone, "app=db")).Avoids(30, Term(host, "app=db")), zoned(db), scores(0, 100, 66)},
		"in floating point": {rule, web.Near(100, Term(host, "app=db")).Near(29, Term(host, "app=cache")), zoned(db, cache), scores(100, 28, 0)},
		"others' terms": {
			rule, web, zoned(db.Near(Required, Term(host, "app=web")), cache.Near(10, Term(host, "app=web"))),
			scores(50, 100, 0),
		},
	})
}
