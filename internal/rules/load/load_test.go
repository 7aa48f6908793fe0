package load_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/load"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func now() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

func ago(d time.Duration) time.Time { return now().Add(-d) }

func clusterOf(clock *clocktesting.FakePassiveClock, objects ...metav1.Object) *engine.Cluster {
	c := engine.NewCluster(clock)
	for _, obj := range append(objects, Node("a").Build()) {
		c.Set(obj)
	}
	return c
}

func TestLoadCountsWhatTheFiguresDoNotShow(t *testing.T) {
	web := Pod("web-v1-a").Revision("web", "v1").Requests("cpu=100m").On("a")
	figures := NodeMetrics("a", "cpu=1,memory=1Gi", ago(time.Minute))
	sibling := func(name, hash, cpu string, age time.Duration) metav1.Object {
		return PodMetrics(Pod(name).Revision("web", hash).Build(), "cpu="+cpu, ago(age))
	}
	own := PodMetrics(web.Build(), "cpu=300m", ago(time.Minute))
	for name, tc := range map[string]struct {
		objects []metav1.Object
		cpu     int64
	}{
		"an old pod":                       {[]metav1.Object{figures, web.RunningSince(ago(time.Hour)).Build()}, 1000},
		"a recent pod that was measured":   {[]metav1.Object{figures, web.RunningSince(ago(2 * time.Minute)).Build(), own}, 1000},
		"a recent pod that was not":        {[]metav1.Object{figures, web.RunningSince(ago(2 * time.Minute)).Build()}, 1100},
		"a pod newer than the figures":     {[]metav1.Object{figures, web.RunningSince(ago(time.Second)).Build(), own}, 1300},
		"a pod that began in their window": {[]metav1.Object{figures, web.RunningSince(ago(70 * time.Second)).Build(), own}, 1300},
		"a Pending pod without requests":   {[]metav1.Object{figures, web.Requests("").Phase("Pending").Build()}, 1100},
		"the mean of its siblings": {
			[]metav1.Object{figures, web.Phase("Pending").Build(), sibling("web-v1-b", "v1", "20m", 0), sibling("web-v1-c", "v1", "40m", 0)}, 1030,
		},
		"an earlier revision that uses more": {[]metav1.Object{figures, web.Phase("Pending").Build(), sibling("web-v0-b", "v0", "2", 0)}, 3000},
		"an earlier revision that uses less": {[]metav1.Object{figures, web.Phase("Pending").Build(), sibling("web-v0-b", "v0", "1m", 0)}, 1100},
		"siblings with old figures": {
			[]metav1.Object{figures, web.Phase("Pending").Build(), sibling("web-v1-b", "v1", "2", time.Hour)}, 1100,
		},
		"a new pod with the figures of its namesake": {
			[]metav1.Object{figures, web.RunningSince(ago(100 * time.Second)).Build(), PodMetrics(web.Build(), "cpu=300m", ago(2*time.Minute))},
			1300,
		},
		"no figures and no requests": {[]metav1.Object{web.Requests("").Build()}, 100},
		"no figures":                 {[]metav1.Object{web.Build()}, 100},
		"figures of 3 minutes":       {[]metav1.Object{NodeMetrics("a", "cpu=1,memory=1", ago(load.MaxAge)), web.Build()}, 1000},
		"older figures": {
			[]metav1.Object{NodeMetrics("a", "cpu=1,memory=1", ago(load.MaxAge+time.Second)), web.Build()}, 100,
		},
		"no figures, but busy siblings": {[]metav1.Object{web.Build(), sibling("web-v1-b", "v1", "2", 0)}, 2000},
	} {
		clusterOf(clocktesting.NewFakePassiveClock(now()), tc.objects...).Inspect(func(v *algorithm.View) {
			if got := load.NewMeter(v).On(v.Node("a")).CPU; got != tc.cpu {
				t.Errorf("%s: the load is %dm, want %dm", name, got, tc.cpu)
			}
		})
	}
}

func TestRefusedPodIsDueWhenTheFiguresExpireAndEvictsNobody(t *testing.T) {
	clock := clocktesting.NewFakePassiveClock(now())
	c := clusterOf(clock, NodeMetrics("a", "cpu=3900m,memory=1Gi", now()), Pod("cheap").On("a").Build())
	profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Name: "Usage", Predicate: load.UsageBelow{}}}}
	pod := Pod("p").Priority(9).Build()
	for range 3 { // so that the refusal is cached
		rejection := Must(c.Place(t.Context(), profile, pod, 0)).Rejection
		if rejection == nil || rejection.Until.Sub(now()).Truncate(time.Second) != load.MaxAge {
			t.Fatalf("the rejection is %+v", rejection)
		}
		if victims := Must(c.Preempt(t.Context(), profile, pod, rejection, 0)).Victims; victims != nil {
			t.Errorf("%v would be evicted", victims)
		}
	}
	if Must(c.Place(t.Context(), profile, Pod("d").OwnedBy("apps/v1", "DaemonSet", "logs").Build(), 0)).Node == "" {
		t.Error("a daemon pod was refused")
	}
	clock.SetTime(now().Add(load.MaxAge + time.Second))
	if Must(c.Place(t.Context(), profile, pod, 0)).Node == "" {
		t.Error("the pod is still refused once the figures are too old")
	}
}
