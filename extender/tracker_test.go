package extender_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/extender"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// These tests run in synctest bubbles, where time passes only while everything waits.

// later starts a filter request, and returns a way to see its answer, or that it is "waiting".
func (r *rig) later(p PodBuilder, nodes string) func() string {
	answers := make(chan string, 1)
	go func() { answers <- r.filter(p, nodes) }()
	synctest.Wait()
	answer := "waiting"
	return func() string {
		synctest.Wait()
		if len(answers) > 0 {
			answer = <-answers
		}
		return answer
	}
}

func unscheduled(p PodBuilder, version, message string) PodBuilder {
	return p.With(func(p *v1.Pod) {
		p.ResourceVersion = version
		p.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Message: message}}
	})
}

func TestASiblingWaitsUntilTheEarlierPodsOutcomeIsKnown(t *testing.T) {
	first := unscheduled(web("first"), "10", "the last attempt")
	for name, tc := range map[string]struct {
		news func(*rig)
		want string
	}{
		"bound":                    {func(r *rig) { r.set(first.On("b")) }, "b"},
		"deleted":                  {func(r *rig) { r.Delete(first.Build()) }, "a b"},
		"being deleted":            {func(r *rig) { r.set(first.Terminating()) }, "a b"},
		"failed":                   {func(r *rig) { r.set(first.Phase(v1.PodFailed)) }, "a b"},
		"newly marked unscheduled": {func(r *rig) { r.set(unscheduled(first, "11", "this attempt")) }, "a b"},
		"refused when asked again": {func(r *rig) { r.filter(first, "bare") }, "a b"},
		"edited, with an old mark": {func(r *rig) { r.set(unscheduled(first, "11", "the last attempt")) }, "waiting"},
		"an older mark, seen late": {func(r *rig) { r.set(unscheduled(first, "9", "an earlier attempt")) }, "waiting"},
		"passed when asked again":  {func(r *rig) { r.filter(first, "a b") }, "waiting"},
		"a namesake deleted":       {func(r *rig) { r.Delete(first.With(func(p *v1.Pod) { p.UID = "old" }).Build()) }, "waiting"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, extender.Options{}, Node("bare"))
				equal(t, "the first pod", r.filter(first, "a b"), "a b")
				second := r.later(web("second"), "a b")
				equal(t, "at first", second(), "waiting")
				equal(t, "a pod of no Service", r.later(pod("other"), "a b")(), "a b")
				equal(t, "scores", len(ask[extenderv1.HostPriorityList](r, "prioritize", offer(web("third"), "a b"))), 0)
				tc.news(r)
				equal(t, "afterwards", second(), tc.want)
			})
		})
	}
}

func TestAPodThatNeverBindsHoldsOthersUpForALimitedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t, extender.Options{}), time.Now()
		r.filter(web("stuck"), "a b")
		var answers []string
		for range 3 {
			answer := r.filter(web("next"), "a b")
			answers = append(answers, fmt.Sprint(time.Since(began), " ", answer))
		}
		const timedOut = "berth: the answer depends on where default/stuck goes, and that pod is not bound yet"
		equal(t, "answers", answers, []string{"4s " + timedOut, "8s " + timedOut, "10s a b"})
		equal(t, "waits", count(t, r.metrics, "berth_extender_waits_total"), 3)
		equal(t, "expiries", count(t, r.metrics, "berth_extender_expired_holds_total"), 1)
		contains(t, r.log.String(), "pod=default/stuck")
	})
}

func TestNobodyWaitsForAPodOfWhichNoNewsIsDue(t *testing.T) {
	for name, tc := range map[string]struct {
		options extender.Options
		before  func(*rig)
		want    string
	}{
		"it was deleted before its request came": {before: func(r *rig) { r.Delete(web("first").Build()) }, want: "a b"},
		"it was bound before its request came":   {before: func(r *rig) { r.set(web("first").On("a")) }, want: "a"},
		"the cluster is a dump":                  {options: extender.Options{AtRest: true}, before: func(*rig) {}, want: "a b"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, tc.options)
				tc.before(r)
				equal(t, "the pod itself", r.filter(web("first"), "a b"), "a b")
				equal(t, "its sibling", r.later(web("second"), "a b")(), tc.want)
			})
		})
	}
}

func TestARequestThatWasGivenUpLeavesNoPodInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, extender.Options{})
		r.filter(web("first"), "a b")
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		r.post(impatient, "filter", encode(t, offer(web("second"), "a b")))
		r.set(web("first").On("a"))
		equal(t, "the third pod", r.later(web("third"), "a b")(), "a")
	})
}

func TestAPodIsNeverInItsOwnWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, p := newRig(t, extender.Options{}), web("p").Requests("cpu=2")
		for range 3 {
			equal(t, "answer", r.later(p, "a b")(), "a b")
		}
		equal(t, "a pod that fits beside one of it", r.later(pod("q").Requests("cpu=2"), "a")(), "a")
	})
}

func TestOnlyOneOfManyParallelRequestsGetsTheLastRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, extender.Options{})
		big := func(i int) PodBuilder { return pod(fmt.Sprint("p", i)).Requests("cpu=3") }
		passed := make(chan int, 8)
		for i := range cap(passed) {
			go func() {
				if r.filter(big(i), "a") == "a" {
					passed <- i
				}
			}()
		}
		synctest.Wait()
		r.set(big(<-passed).On("a"))
		synctest.Wait()
		equal(t, "others that passed", len(passed), 0)
		equal(t, "requests answered", count(t, r.metrics, "berth_extender_requests_total", "filter", "answered"), cap(passed))
	})
}

func TestAFinishedPodGivesUpItsRoomAndItsZone(t *testing.T) {
	for _, phase := range []v1.PodPhase{v1.PodSucceeded, v1.PodFailed} {
		theirs := web("theirs").Requests("cpu=4").On("a").With(func(p *v1.Pod) { p.Spec.SchedulerName = "another" })
		r, ours := newRig(t, extender.Options{}, theirs), web("ours").Requests("cpu=1")
		equal(t, "while it runs", r.filter(ours, "a b"), "")
		r.set(theirs.Phase(phase))
		equal(t, "afterwards", r.filter(ours, "a b"), "a b")
	}
}

func TestNobodyIsEvictedForAPodWhoseZoneIsStillOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, extender.Options{}, pod("va").On("a"), pod("vb").On("b"))
		r.filter(web("first"), "a b")
		go func() {
			synctest.Wait()
			r.set(web("first").On("b"))
		}()
		var kept []string
		for node := range ask[extenderv1.ExtenderPreemptionResult](r, "preempt", extenderv1.ExtenderPreemptionArgs{
			Pod: web("second").Build(),
			NodeNameToMetaVictims: map[string]*extenderv1.MetaVictims{
				"a": {Pods: []*extenderv1.MetaPod{{UID: "va"}}},
				"b": {Pods: []*extenderv1.MetaPod{{UID: "vb"}}},
			},
		}).NodeNameToMetaVictims {
			kept = append(kept, node)
		}
		equal(t, "nodes kept", slices.Sorted(slices.Values(kept)), []string{"b"})
	})
}

func TestAPodThatKeepsPassingAndIsNeverBoundGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, extender.Options{})
		r.filter(web("stuck"), "a b")
		contains(t, r.filter(web("next"), "a b"), "depends on where default/stuck goes")
		for range 2 {
			contains(t, r.filter(web("stuck"), "a b"), "default/next goes first")
		}
		equal(t, "the starved pod", r.filter(web("next"), "a b"), "a b")
		r.set(web("next").On("b"))
		equal(t, "the stuck pod", r.filter(web("stuck"), "a b"), "b")
	})
}

func TestTheConditionFromARefusalDoesNotUntrackTheNextAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, extender.Options{}, Node("bare"))
		r.filter(web("first"), "bare")
		r.filter(web("first"), "a") // before the scheduler has seen its own mark
		r.set(unscheduled(web("first"), "11", "no rack"))
		second := r.later(web("second"), "a b")
		equal(t, "after the late mark", second(), "waiting")
		r.set(unscheduled(web("first"), "12", "the bind failed"))
		equal(t, "after the next", second(), "a b")
	})
}

func TestOnceTheZoneIsSettledASlowPeerCostsOnlyAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t, extender.Options{}, web("peer").On("a")), time.Now()
		r.filter(web("slow"), "a b")
		equal(t, "answer", r.filter(web("next"), "a b"), "a")
		equal(t, "wait", time.Since(began), 500*time.Millisecond)

		<-time.After(time.Minute)
		r.filter(pod("other"), "a")
		equal(t, "expiries", count(t, r.metrics, "berth_extender_expired_holds_total"), 2)
	})
}

func TestAPodBoundToAnUnknownNodeIsWaitedForUntilTheNodeIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, fresh := newRig(t, extender.Options{}), racked("new").Zone("y")
		ask[extenderv1.ExtenderFilterResult](r, "filter", whole(web("first"), fresh))
		r.set(web("first").On("new"))
		second := r.later(web("second"), "a b")
		equal(t, "at first", second(), "waiting")
		r.set(fresh)
		equal(t, "afterwards", second(), "b")
	})
}

func TestANominatedPodKeepsItsRoomAndItsZone(t *testing.T) {
	nominee := unscheduled(web("first").Requests("cpu=3"), "11", "").With(func(p *v1.Pod) { p.Status.NominatedNodeName = "b" })
	r := newRig(t, extender.Options{AtRest: true}, nominee)
	equal(t, "a sibling", r.filter(web("second"), "a b"), "b")
	equal(t, "a big pod", r.filter(big("p"), "a b"), "a")
	equal(t, "a big pod of higher priority", r.filter(big("p").Priority(1), "a b"), "a b")
	r.Delete(nominee.Build())
	equal(t, "once it has gone", r.filter(big("p"), "a b"), "a b")
}

func TestADryRunMakesNobodyWait(t *testing.T) {
	r := newRig(t, extender.Options{MaxWait: time.Millisecond})
	equal(t, "refusals", filterAB(t, clientOf(t, serving(t, r), namesMode, extender.ClientOptions{DryRun: true})), "map[]")
	equal(t, "a pod that needs the whole node", r.filter(pod("q").Requests("cpu=4"), "a b"), "a b")
	equal(t, "waits", count(t, r.metrics, "berth_extender_waits_total"), 0)
}

func TestAPodThatWaitsForItsVolumeStillCountsButHoldsUpNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, extender.Options{})
		r.filter(web("db").Mounts("data"), "a b")
		<-time.After(5 * time.Minute)
		began := time.Now()
		contains(t, r.filter(web("next"), "a b"), "that pod is waiting for its claims")
		equal(t, "the wait", time.Since(began), 0)
	})
}

func TestAPodStillCountsWhileEarlierBindingsAreArriving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, extender.Options{})
		r.filter(pod("earlier"), "a b")
		<-time.After(time.Millisecond)
		r.filter(web("queued"), "a b")
		<-time.After(9 * time.Second)
		r.set(pod("earlier").On("a"))
		contains(t, r.filter(web("next"), "a b"), "the answer depends on where default/queued goes")
	})
}
