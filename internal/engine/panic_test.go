package engine_test

import (
	"context"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	"github.com/berth-scheduler/berth/internal/engine"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

type filterFunc func(*algorithm.View) algorithm.Filter

func (f filterFunc) Filter(_ context.Context, _ *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	return f(v), nil
}

// fragile panics on a node or a volume that is named "odd".
type fragile struct{}

func (fragile) Domain(node *v1.Node) (string, bool) { return refuseOdd(node), true }

func (fragile) Keys(pv *v1.PersistentVolume) []algorithm.IndexKey {
	return []algorithm.IndexKey{{Name: refuseOdd(pv)}}
}

func refuseOdd(obj metav1.Object) string {
	if obj.GetName() == "odd" {
		panic("odd")
	}
	return ""
}

func TestAPanicWhileTheClusterChangesFailsOnlyItsOwnRule(t *testing.T) {
	for name, tc := range map[string]struct {
		use func(*algorithm.View)
		odd Object
	}{
		"in a topology": {func(v *algorithm.View) { v.Inside(fragile{}) }, Node("odd").Has("cpu=0")},
		"in an indexer": {func(v *algorithm.View) { algorithm.IndexBy[*v1.PersistentVolume](v, fragile{}) }, Volume("odd", "", "1Gi", "")},
	} {
		t.Run(name, func(t *testing.T) {
			c, pod := Cluster(Node("a")), Pod("p").Requests("cpu=1")
			profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{
				{Name: "Fragile", Predicate: filterFunc(func(v *algorithm.View) algorithm.Filter { tc.use(v); return algorithm.Filter{} })},
				{Name: "Innocent", Predicate: predicates.Resources{}},
			}}
			place(t, c, profile, pod)
			c.Set(tc.odd.Object())
			wantPlacement(t, c, pod, "a")

			_, err := c.Place(t.Context(), profile, pod.Build(), 0)
			if err == nil || err.Error() != "rule Fragile: panic: odd" || !strings.Contains(engine.StackOf(err), "refuseOdd") {
				t.Errorf("got %v, with the stack\n%s", err, engine.StackOf(err))
			}
			c.Delete(tc.odd.Object())
			if got := place(t, c, profile, pod); got != "a" {
				t.Errorf("afterwards the pod gets %q", got)
			}
		})
	}
}

func TestAPanicIsNotBlamedOnTheRuleThatRanLast(t *testing.T) {
	// The first rule's function is called again later, for the terms of a nominated pod.
	picky := filterFunc(func(v *algorithm.View) algorithm.Filter {
		v.TermsAbout(algorithm.NewPod(Pod("p").Build()), func(algorithm.Term) bool { panic("picky") })
		return algorithm.Filter{}
	})
	c := Cluster(Node("a"))
	c.Nominate(Pod("nominee").Avoids(Required, Term(v1.LabelHostname, "app=db")).Build(), "a")
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{
		{Name: "Picky", Predicate: picky},
		{Name: "Innocent", Predicate: predicates.Resources{}},
	}}
	if _, err := c.Place(t.Context(), profile, Pod("p").Build(), 0); err == nil || err.Error() != "rule Picky: panic: picky" {
		t.Errorf("got %v", err)
	}

	// A priority that is nil panics in the engine, after the predicate has run.
	profile = only(predicates.Resources{})
	profile.Priorities = []algorithm.WeightedPriority{{Name: "Absent", Weight: 1}}
	_, err := Cluster(nodes(2)...).Place(t.Context(), profile, Pod("p").Build(), 0)
	if err == nil || !strings.HasPrefix(err.Error(), "berth's engine: panic: ") {
		t.Errorf("got %v", err)
	}
}
