package predicates_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm/predicates"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// zoned returns the objects with the nodes a1 and a2 in zone a, and b1 in zone b.
func zoned(more ...Object) []Object {
	return append(of[Object](Node("a1").Zone("a"), Node("a2").Zone("a"), Node("b1").Zone("b")), more...)
}

func TestSpreadLimitsTheSkew(t *testing.T) {
	const text = "node(s) didn't match pod topology spread constraints"
	skewed := func(z string) string {
		return text + ": " + zone + "=" + z + " would have a skew of 2, and the most allowed is 1"
	}
	unlabelled := "never " + text + " (missing required label): needs the label " + zone
	web := Pod("p").Labels("app=web,rev=1")
	pod, peerA, peerB := web.Spread(zone, 1, v1.DoNotSchedule, "app=web"), web.Named("x").On("a1"), web.Named("y").On("b1")
	tweak := func(change func(*v1.TopologySpreadConstraint)) PodBuilder {
		return pod.With(func(p *v1.Pod) { change(&p.Spec.TopologySpreadConstraints[0]) })
	}
	anywhere, onlyB := of(fits, fits, fits), of(skewed("a"), skewed("a"), fits)
	taintedB := Node("b1").Zone("b").Taint("t", v1.TaintEffectNoSchedule)
	check(t, predicates.TopologySpread{}, map[string]row{
		"uneven":              {pod, zoned(peerA), onlyB},
		"even":                {pod, zoned(peerA, peerB), anywhere},
		"terminating peer":    {pod, zoned(peerA.Terminating()), anywhere},
		"not its own peer":    {pod.Labels("app=db"), zoned(peerA), anywhere},
		"no node has the key": {pod, of[Object](Node("a"), Node("b")), of(unlabelled, unlabelled)},
		"empty selector":      {web.Spread(zone, 1, v1.DoNotSchedule, ""), zoned(peerA), anywhere},
		"too few domains": {
			tweak(func(c *v1.TopologySpreadConstraint) { c.MinDomains = new(int32(3)) }), zoned(peerA, peerB),
			of(skewed("a"), skewed("a"), skewed("b")),
		},
		"other revision": {
			tweak(func(c *v1.TopologySpreadConstraint) { c.MatchLabelKeys = of("rev") }), zoned(peerA.Labels("rev=2")),
			anywhere,
		},
		"selected nodes only": {pod.NodeSelector(zone + "=a"), zoned(peerA), anywhere},
		"tainted nodes count": {pod, zoned(peerA, taintedB), onlyB},
		"unless honoured": {
			tweak(func(c *v1.TopologySpreadConstraint) { c.NodeTaintsPolicy = new(v1.NodeInclusionPolicyHonor) }),
			zoned(peerA, taintedB),
			anywhere,
		},
	})
}

func TestPodAffinityAndAntiAffinity(t *testing.T) {
	lonely := func(z string) string {
		return "never node(s) didn't match pod affinity rules: " + zone + "=" + z + " has no pod that this one must be near"
	}
	avoids := "node(s) didn't match pod anti-affinity rules: " + zone + "=a has default/db, which this pod avoids"
	avoidsShop := strings.Replace(avoids, "default/", "shop/", 1)
	avoided := "node(s) didn't satisfy existing pods anti-affinity rules: " + host + "=a1 has default/db, which avoids this pod"
	web, db, dbZone := Pod("p").Labels("app=web"), Pod("db").Labels("app=db").On("a1"), Term(zone, "app=db")
	across := func(namespaces string) v1.PodAffinityTerm {
		term := dbZone
		term.NamespaceSelector = Selector(namespaces)
		return term
	}
	anywhere, nowhere, red := of(fits, fits, fits), of(lonely("a"), lonely("a"), lonely("b")), Namespace("shop", "team=red")
	check(t, predicates.PodAffinity{}, map[string]row{
		"near": {web.Near(Required, dbZone), zoned(db), of(fits, fits, lonely("b"))},
		"one pod must match all": {
			web.Near(Required, dbZone).Near(Required, Term(zone, "tier")), zoned(db, Pod("t").Labels("tier=x").On("a1")),
			nowhere,
		},
		"first of its kind": {
			web.Near(Required, Term(zone, "app=web")), zoned(Node("c")),
			append(anywhere, "never node(s) didn't match pod affinity rules: needs the label "+zone),
		},
		"avoids":     {web.Avoids(Required, dbZone), zoned(db.Terminating(), Node("c")), of(avoids, avoids, fits, fits)},
		"is avoided": {web, zoned(db.Avoids(Required, Term(host, "app=web"))), of(avoided, fits, fits)},
		"hostname shared by two": {
			web, zoned(db.Avoids(Required, Term(host, "app=web")), Node("c").Labels(host+"=a1")),
			of(avoided, fits, fits, avoided),
		},
		"preferences do not filter": {web.Avoids(100, dbZone), zoned(db.Avoids(100, Term(zone, "app=web"))), anywhere},
		"own namespace by default":  {web.Avoids(Required, dbZone), zoned(db.In("shop")), anywhere},
		"selected namespace":        {web.Avoids(Required, across("team=red")), zoned(db.In("shop"), red), of(avoidsShop, avoidsShop, fits)},
		"unselected namespace":      {web.Avoids(Required, across("team=blue")), zoned(db.In("shop"), red), anywhere},
		"own NotIn selects all": {
			web.Avoids(Required, across("team notin (red)")), zoned(db.In("shop"), red), of(avoidsShop, avoidsShop, fits),
		},
		"a placed pod's does not": {db.On("").In("shop"), zoned(web.On("a1").Avoids(Required, across("team notin (red)")), red), anywhere},
	})
}

func TestPodWithATermThatDoesNotParseFitsNowhere(t *testing.T) {
	like := metav1.LabelSelectorRequirement{Key: "a", Operator: "Like"}
	bad := v1.PodAffinityTerm{TopologyKey: zone, LabelSelector: &metav1.LabelSelector{MatchExpressions: of(like)}}
	if got := Verdicts(t, predicates.PodAffinity{}, Pod("p").Near(10, bad), Node("a"))[0]; !strings.HasPrefix(got, "never parsing pod: ") {
		t.Errorf("verdict = %q, want one about parsing", got)
	}
}
