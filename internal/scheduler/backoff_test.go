package scheduler

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-scheduler/berth/algorithm"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func seconds(values ...int) (out []time.Duration) {
	for _, v := range values {
		out = append(out, time.Duration(v)*time.Second)
	}
	return out
}

func TestBackoffDoublesUpToTheMaximum(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(int, string) error { return errRefused }
		api.start(Node("a"), Pod("p"))
		api.pass(4 * time.Minute)
		equal(t, "times of the binds", api.seen().bindAt, seconds(0, 1, 3, 7, 15, 31, 63, 123, 183))
		equal(t, "times of the reads", api.seen().readAt, seconds(1, 3, 7, 15, 31, 63, 123, 183))
		equal(t, "patches of one and the same error", api.seen().patches, 1)
	})
}

func TestBackoffIsPerPodAndForgottenWhenIdleForTwiceTheMaximum(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(0, 0))
	b := newBackoff(clock, time.Second, time.Minute)
	p, q, namesake := algorithm.PodID{Name: "p", UID: "1"}, algorithm.PodID{Name: "q"}, algorithm.PodID{Name: "p", UID: "2"}
	equal(t, "waits", []time.Duration{b.next(p), b.next(p), b.next(q), b.next(namesake), b.next(p)}, seconds(1, 2, 1, 1, 4))

	clock.Step(2*time.Minute - time.Nanosecond)
	equal(t, "wait just inside the limit", b.next(q), 2*time.Second)
	clock.Step(time.Nanosecond)
	equal(t, "wait at the limit", b.next(p), time.Second)
}

func TestIdleBackoffIsCollected(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(int, string) error { return errRefused }
		api.start(Node("a"), Pod("p"))
		api.s.Delete(Node("a").Build()) // so that it is unschedulable from its next attempt on
		key := backoffKey(algorithm.IDOf(api.pod("p")))
		api.pass(2*time.Minute - time.Second)
		equal(t, "entry before the limit", api.s.backoff.waits.Get(key), time.Second)
		api.pass(time.Second)
		equal(t, "entry at the limit", api.s.backoff.waits.Get(key), 0)
	})
}

func TestAfterBackoffOnlyTheSameUnassignedPodIsRequeued(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(*server)
		attempts  int
	}{
		"unchanged": {func(*server) {}, 2},
		"deleted":   {func(api *server) { api.remove("p") }, 1},
		"replaced":  {func(api *server) { api.create(Pod("p")) }, 1},
		"assigned":  {func(api *server) { api.edit("p", func(p *v1.Pod) { p.Spec.NodeName = "a" }) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.onBind = func(call int, _ string) error { return first(1, call, errRefused) }
				api.start(Node("a"), Pod("p"))
				api.hold(&api.assigned, true) // so that only the read can tell
				api.hold(&api.unassigned, true)
				tc.meanwhile(api)
				api.pass(time.Minute)
				equal(t, "attempts", len(api.seen().judged), tc.attempts)
			})
		})
	}
}

func TestFailedReadBacksOffAndTriesAgain(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return first(1, call, errRefused) }
		api.onRead = func(call int) error { return first(2, call, errBroken) }
		api.start(Node("a"), Pod("p"))
		api.pass(time.Minute)
		equal(t, "times of the reads", api.seen().readAt, seconds(1, 3, 7))
		api.want("p", "a")
	})
}

func TestErrorAfterARejectionRetriesWithoutAnyEvent(t *testing.T) {
	for name, breakOnce := range map[string]func(*server){
		"bind": func(api *server) { api.onBind = func(call int, _ string) error { return first(1, call, errRefused) } },
		"rule": func(api *server) {
			api.onJudge = func(call int) (algorithm.Filter, error) {
				return algorithm.Filter{}, first(2, call, errBroken)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.start(Node("a").Has("cpu=1"), whole("p"))
				api.want("p", noCPU)
				breakOnce(api)
				api.create(Node("b"))
				equal(t, "attempts before the backoff", len(api.seen().judged), 2)
				api.pass(time.Second) // with no other pod, only the requeue can wake the loop
				api.want("p", "b")
			})
		})
	}
}

func TestPodRecreatedDuringItsFailingAttemptIsQueuedOnce(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error {
			if call == 1 {
				api.create(Pod("p"))
			}
			return first(1, call, errRefused)
		}
		api.start(Node("a"), Pod("p"))
		api.pass(time.Minute)
		api.want("p", "a")
		equal(t, "attempts, one for each pod", len(api.seen().judged), 2)
		api.wantTracked(0)
	})
}
