package shadow

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/algorithm/predicates"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestBindingsThatWereStoredOutOfOrderAreNotCalledRefused(t *testing.T) {
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Spread", Predicate: predicates.TopologySpread{}}}}
	for name, tc := range map[string]struct {
		nodes   string
		refused float64
	}{"evened out at once": {"aab", 0}, "uneven": {"aa", 1}} {
		synctest.Test(t, func(t *testing.T) {
			a := New(Cluster(Node("a"), Node("b")), slog.New(slog.DiscardHandler), prometheus.NewRegistry())
			a.SetProfiles(func(*v1.Pod) *algorithm.Profile { return profile })
			go a.Run(t.Context())
			synctest.Wait()
			for i, node := range tc.nodes {
				pod := Pod(tc.nodes[:i+1]).Labels("app=web").Spread(v1.LabelHostname, 1, v1.DoNotSchedule, "app=web").On(string(node)).Build()
				pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue}}
				a.Set(pod)
			}
			<-time.After(2 * settlingTime)
			if got := testutil.ToFloat64(a.bindings.WithLabelValues("refused")); got != tc.refused {
				t.Errorf("%s: %v bindings were refused, want %v", name, got, tc.refused)
			}
		})
	}
}
