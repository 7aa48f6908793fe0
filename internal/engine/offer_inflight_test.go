package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// quota lets in no pod once the whole cluster has one.
type quota struct{}

func (quota) Filter(_ context.Context, _ *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	for n := range v.Nodes(v.All()) {
		if len(n.Pods()) > 0 {
			return algorithm.Filter{Everywhere: &algorithm.Reason{Text: "full"}}, nil
		}
	}
	return algorithm.Filter{}, nil
}

func TestAPodWaitsOnlyForThoseThatCouldChangeItsAnswer(t *testing.T) {
	web, db := Pod("p").Labels("app=web"), Pod("p").Labels("app=db")
	zones := predicates.ServiceAffinity{Labels: []string{v1.LabelTopologyZone}}
	byLabel := algorithm.PredicateFunc(func(_ *v1.Pod, n *algorithm.Node) (bool, string, error) { return n.Labels["broken"] == "", "", nil })
	notTwo := algorithm.PredicateFunc(func(_ *v1.Pod, n *algorithm.Node) (bool, string, error) { return len(n.Pods()) != 2, "", nil })
	for name, tc := range map[string]struct {
		rule      algorithm.Predicate
		earlier   PodBuilder
		times     int
		offered   string // to the earlier pods; the later one gets a and b
		later     PodBuilder
		wantsWait bool
	}{
		"a peer of its Service":               {zones, web, 1, "c", web, true},
		"a pod of another Service":            {zones, db, 9, "a b", web, false},
		"a like pod in another namespace":     {zones, web.In("lab"), 1, "a b", web, false},
		"a peer, when the pod names its zone": {zones, web, 1, "a b", web.NodeSelector(v1.LabelTopologyZone + "=x"), false},
		"a pod that it avoids": {
			predicates.PodAffinity{}, db, 1, "a", web.Avoids(Required, Term(v1.LabelHostname, "app=db")), true,
		},
		"a pod that avoids it": {
			predicates.PodAffinity{}, db.Avoids(Required, Term(v1.LabelHostname, "app=web")), 1, "a", web, true,
		},
		"a pod that only prefers to avoid it": {
			predicates.PodAffinity{}, db.Avoids(5, Term(v1.LabelHostname, "app=web")), 1, "a", web, false,
		},
		"a pod that could take its room":           {predicates.Resources{}, db.Requests("cpu=3"), 1, "b c", web.Requests("cpu=2"), true},
		"a pod that leaves room enough":            {predicates.Resources{}, db.Requests("cpu=2"), 1, "a b", web.Requests("cpu=2"), false},
		"pods that take its room only together":    {predicates.Resources{}, db.Requests("cpu=1"), 3, "a b", web.Requests("cpu=2"), true},
		"a pod that can only go elsewhere":         {predicates.Resources{}, db.Requests("cpu=3"), 1, "c", web.Requests("cpu=2"), false},
		"a pod with its port":                      {predicates.HostPorts{}, db.HostPort("", 80), 1, "a", web.HostPort("", 80), true},
		"a pod with another port":                  {predicates.HostPorts{}, db.HostPort("", 81), 1, "a", web.HostPort("", 80), false},
		"any pods, under a func that reads labels": {byLabel, web, 9, "a b", web, false},
		"some of the pods, though not all":         {notTwo, web, 3, "a", web, true},
		"a pod elsewhere, if all are read":         {quota{}, db, 1, "c", web, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := Cluster(Node("a").Zone("x"), Node("b").Zone("y"), Node("c").Zone("z"), Service("web", "app=web"), Service("db", "app=db"))
			profile := only(tc.rule)
			var earlier []*engine.InFlightPod
			for i := range tc.times {
				offer := engine.Offer{Pod: tc.earlier.Named(fmt.Sprint("earlier-", i)).Build(), Nodes: strings.Fields(tc.offered)}
				earlier = append(earlier, filterOffer(t, c, profile, offer).Passed)
			}
			s := filterOffer(t, c, profile, engine.Offer{Pod: tc.later.Build(), Nodes: []string{"a", "b"}}, earlier...)
			if waits := s.Awaits != nil; waits != tc.wantsWait {
				t.Errorf("waits = %t, want %t", waits, tc.wantsWait)
			}
		})
	}
}

func TestAnEarlierPodMayLandOnANodeThatCameAfterItPassed(t *testing.T) {
	c, profile, big := Cluster(Node("a")), only(predicates.Resources{}), Pod("p").Requests("cpu=3")
	first := filterOffer(t, c, profile, engine.Offer{Pod: big.Build(), Nodes: []string{"new"}, Objects: []*v1.Node{Node("new").Build()}})
	c.Set(Node("other").Build()) // which takes the slot that the offer's node had
	c.Set(Node("new").Build())
	if s := filterOffer(t, c, profile, engine.Offer{Pod: big.Named("q").Build(), Nodes: []string{"new"}}, first.Passed); s.Awaits == nil {
		t.Error("the second pod does not wait")
	}
}

func TestAPanicWhileTryingEarlierPodsLeavesNoneBehind(t *testing.T) {
	c, profile := Cluster(Node("a")), only(algorithm.PredicateFunc(func(_ *v1.Pod, n *algorithm.Node) (bool, string, error) {
		return []bool{true}[len(n.Pods())], "", nil
	}))
	first := filterOffer(t, c, profile, engine.Offer{Pod: Pod("p").Build(), Nodes: []string{"a"}})
	second := engine.Offer{Pod: Pod("q").Build(), Nodes: []string{"a"}}
	_, err := c.FilterOffer(t.Context(), profile, second, func(yield func(*engine.InFlightPod) bool) { yield(first.Passed) })
	if err == nil || !strings.Contains(err.Error(), "rule Rule: panic") {
		t.Errorf("error = %v, want the rule's panic", err)
	}
	if filterOffer(t, c, profile, second).Passed == nil {
		t.Error("the node no longer passes")
	}
}
