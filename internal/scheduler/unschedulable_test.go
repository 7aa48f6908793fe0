package scheduler

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestQueueOrderIsPriorityThenNewThenArrival(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Pod("parked-low"), Pod("parked-high").Priority(5))
		api.pass(time.Second)

		api.s.mu.Lock() // so that the loop sees all of this at once
		for _, pod := range []PodBuilder{Pod("new-1"), Pod("new-2"), Pod("new-top").Priority(9)} {
			e := &entry{id: algorithm.IDOf(pod.Build()), pod: pod.Build()}
			api.s.entries[e.id] = e
			api.s.enqueue(e)
		}
		api.s.noteChange()
		api.s.mu.Unlock()
		equal(t, "order", api.seen().judged[2:], []string{"new-top", "parked-high", "new-1", "new-2", "parked-low"})
	})
}

func TestGatedPodIsLeftAloneUntilItsGatesGo(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a"), Pod("p").Gated("quota"))
		api.pass(time.Hour)
		got := api.seen()
		equal(t, "attempts and writes", len(got.judged)+got.patches+len(got.events), 0)
		api.edit("p", func(p *v1.Pod) { p.Spec.SchedulingGates = nil })
		api.want("p", "a")
	})
}

func TestChangeBetweenJudgingAndRejectingIsNotLost(t *testing.T) {
	for name, change := range map[string]func(*server){
		"node added": func(api *server) { api.create(Node("a")) },
		"pod edited": func(api *server) { api.edit("p", func(p *v1.Pod) { *p = *withUID(Pod("p").Tolerates("t"), p) }) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.create(Node("a").Taint("t", v1.TaintEffectNoSchedule), Pod("p"))
				a, _ := api.s.take()
				placement, err := api.s.cluster.Place(t.Context(), api.profile(), a.pod, 0)
				change(api)
				api.s.concludeLive(a, []judgement{{Placement: placement, err: err}}, nil)
				api.start()
				api.want("p", "a")
			})
		})
	}
}

func withUID(b PodBuilder, from *v1.Pod) *v1.Pod {
	return b.With(func(p *v1.Pod) { p.UID = from.UID }).Build()
}

func TestAnyChangeThatCouldHelpRequeuesThePod(t *testing.T) {
	const host = v1.LabelHostname
	p, blocker := Pod("p").Labels("app=web"), Pod("blocker").Labels("app=db").On("a")
	remove := func(api *server) { api.remove("blocker") }
	add := func(obj Object) func(*server) { return func(api *server) { api.create(obj) } }
	inRed := Term(host, "app=db")
	inRed.NamespaceSelector = Selector("team=red")
	for name, tc := range map[string]struct {
		before []Object
		change func(*server)
	}{
		"node grows":              {[]Object{p.Requests("cpu=5")}, add(Node("a").Has("cpu=5"))},
		"pod finishes":            {[]Object{blocker.Requests("cpu=4"), whole("p")}, add(blocker.Phase(v1.PodFailed))},
		"pod that repels it goes": {[]Object{blocker.Avoids(Required, Term(host, "app=web")), p}, remove},
		"match of one of two terms goes": {
			[]Object{blocker, p.Avoids(Required, Term(host, "app=db")).Avoids(Required, Term(host, "app=cache"))}, remove,
		},
		"last peer goes, so it is first": {
			[]Object{Node("b").Has("pods=0"), blocker.Labels("app=web").On("b"), p.Near(Required, Term(host, "app=web"))}, remove,
		},
		"company is placed by berth": {[]Object{p.Near(Required, Term(host, "app=db"))}, add(blocker.On(""))},
		"namespace is relabelled":    {[]Object{blocker.In("shop"), p.Near(Required, inRed)}, add(Namespace("shop", "team=red"))},
		"its own tolerations are changed": {
			[]Object{Node("a").Taint("t", v1.TaintEffectNoSchedule), p},
			func(api *server) { api.edit("p", func(pod *v1.Pod) { *pod = *withUID(p.Tolerates("t"), pod) }) },
		},
		"spread peer starts terminating": {
			[]Object{Node("b").Has("pods=0"), blocker.Labels("app=web"), p.Spread(host, 1, v1.DoNotSchedule, "app=web")},
			func(api *server) { api.edit("blocker", func(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.create(Node("a"))
				api.start(tc.before...)
				api.pass(time.Minute)
				equal(t, "binds before the change", api.seen().binds, nil)
				tc.change(api)
				api.pass(2 * minRequeueInterval)
				api.want("p", "a")
			})
		})
	}
}

func TestHeartbeatsAndOwnPatchesRequeueNothing(t *testing.T) {
	scenario(t, func(api *server) {
		node := Node("a").Has("cpu=1").Condition(v1.NodeReady, v1.ConditionTrue)
		api.start(node, whole("p"), Pod("running").On("a"))
		for range 20 {
			api.create(node.With(func(n *v1.Node) { n.Status.Conditions[0].LastHeartbeatTime = metav1.Now() }))
			api.edit("running", func(p *v1.Pod) { p.Status.Message += "." })
			api.pass(10 * time.Second)
		}
		equal(t, "attempts", len(api.seen().judged), 1)
		api.pass(25 * time.Minute) // after which the event would be repeated
		equal(t, "patches", api.seen().patches, 1)
		equal(t, "events", api.seen().events, []string{"p FailedScheduling"})
	})
}

func TestPassingTimeRequeuesThePodAtARulesDeadlineOrAfterFiveMinutes(t *testing.T) {
	for name, tc := range map[string]struct {
		stated bool
		want   time.Duration
	}{"stated": {true, 90 * time.Second}, "not stated": {false, maxUnschedulableTime}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				opens := time.Now().Add(90 * time.Second)
				api.onJudge = func(int) (f algorithm.Filter, err error) {
					if time.Now().Before(opens) {
						f.Check = func(*algorithm.Node) algorithm.Verdict { return algorithm.Refused }
					}
					if tc.stated {
						f.Until = opens
					}
					return f, nil
				}
				api.start(Node("a"), Pod("p"))
				api.pass(time.Hour)
				equal(t, "time of the bind", api.seen().bindAt, []time.Duration{tc.want})
			})
		})
	}
}

func TestBurstOfChangesIsOneBatchAndEquivalentPodsAreJudgedOnce(t *testing.T) {
	scenario(t, func(api *server) {
		api.profile().ReplicasAlike = true
		replica := func(i int) PodBuilder {
			return whole(fmt.Sprint("web-", i)).With(func(p *v1.Pod) {
				p.Spec.Volumes = []v1.Volume{{
					Name: fmt.Sprint("kube-api-access-", i), VolumeSource: v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{}},
				}}
				p.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: fmt.Sprint("kube-api-access-", i)}}
			})
		}
		api.start(Node("a").Has("cpu=1"), replica(0), replica(1), replica(2), Pod("other").Requests("cpu=5"))
		equal(t, "first attempts", api.seen().judged, []string{"web-0", "other"})
		api.want("web-2", noCPU)

		for i := range 50 {
			api.create(Node("a").Has("cpu=1").Labels(fmt.Sprint("change=", i)))
			api.pass(time.Millisecond)
		}
		api.pass(time.Second)
		equal(t, "attempts after the first change and after the rest", len(api.seen().judged), 2+2+2)

		api.create(Node("b").Has("cpu=12"))
		api.pass(time.Second)
		equal(t, "binds", len(api.seen().binds), 3)
	})
}

func TestNewPodIsNotRefusedOnAnEquivalentPodsOutdatedAnswer(t *testing.T) {
	scenario(t, func(api *server) {
		api.profile().ReplicasAlike = true
		api.start(Node("a").Has("cpu=1"), whole("old"))
		api.create(Node("a").Has("cpu=2")) // starts a batch, so that the next must wait
		api.want("old", noCPU)
		api.create(Node("b"), whole("new"))
		api.want("new", "b")
	})
}

func TestStatusIsRewrittenForNewReasonsButOnlyLaterForNewCounts(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a").Has("cpu=1"), whole("p"))
		since := kube.Unscheduled(api.pod("p")).LastTransitionTime
		api.create(Node("b").Has("cpu=1"))
		api.pass(statusRefresh - time.Second)
		api.want("p", noCPU)
		api.pass(2 * time.Second)
		api.want("p", "Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.")

		api.create(Node("c").Has("pods=0"))
		api.pass(time.Second)
		api.want("p", "Unschedulable: 0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu.")
		equal(t, "transition time", kube.Unscheduled(api.pod("p")).LastTransitionTime, since)
	})
}

func TestStatusLeftByAnEarlierProcessIsNotWrittenAgain(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a").Has("cpu=1"), whole("p").With(func(p *v1.Pod) {
			p.Status.Conditions = []v1.PodCondition{{
				Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonUnschedulable,
				Message:            "0/1 nodes are available: 1 Insufficient cpu.",
				LastTransitionTime: metav1.Now(),
			}}
		}))
		api.pass(29 * time.Minute)
		equal(t, "writes", api.seen().patches+len(api.seen().events), 0)
	})
}

func TestFailedStatusPatchIsTriedAgain(t *testing.T) {
	scenario(t, func(api *server) {
		api.onPatch = func(call int) error {
			if call == 2 {
				api.edit("p", func(p *v1.Pod) { p.Status.Message = "someone else's write" })
			}
			return first(1, call, errBroken)
		}
		api.start(Node("a").Has("cpu=1"), whole("p"))
		api.pass(time.Second)
		api.want("p", noCPU)
		equal(t, "patches", api.seen().patches, 3)
	})
}

func TestTerminatingPodsAmidChurnLeaveNothingBehind(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a"))
		for i := range 300 {
			api.create(Pod(fmt.Sprint("leaving-", i)).Terminating(), Pod("busy").On("a"), Pod("unfit").Requests("cpu=9"))
			api.pass(10 * time.Millisecond)
		}
		api.remove("unfit")
		api.pass(time.Second)
		api.wantTracked(0)
		got := api.seen()
		equal(t, "binds", got.binds, nil)
		equal(t, "events", len(got.events), 600)
		equal(t, "jobs left", api.s.reads.Len()+api.s.statuses.Len()+api.s.events.Len()+len(api.s.unschedulablePods.rejections), 0)
	})
}

func TestAfterARestartNewPodsGoBeforeThoseThatFittedNowhere(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a"), Pod("old").With(func(p *v1.Pod) {
			p.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonUnschedulable}}
		}), Pod("new"))
		equal(api.t, "order", api.seen().judged, []string{"new", "old"})
	})
}

func TestAPodThatIsRetriedAfterAnErrorGoesBehindNewOnes(t *testing.T) {
	scenario(t, func(api *server) {
		busy := make(chan struct{})
		api.onJudge = func(call int) (algorithm.Filter, error) { return algorithm.Filter{}, first(1, call, errBroken) }
		api.onBind = func(int, string) error { <-busy; return nil }
		api.start(Node("a"), Pod("retried"))
		api.createMany("filler", bindWorkers+1) // the last of which the loop waits with
		api.pass(2 * time.Second)
		api.create(Pod("new"))
		close(busy)
		equal(t, "order", api.seen().judged[bindWorkers+2:], []string{"new", "retried"})
	})
}

func TestAPendingPodsEventIsRepeatedBeforeItExpires(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a").Has("cpu=1"), whole("p"))
		api.pass(2*time.Hour - time.Minute)
		equal(t, "events and patches", []int{len(api.seen().events), api.seen().patches}, []int{4, 1})
	})
}

func TestPodsAreEquivalentOnlyIfNoRuleCanTellThemApart(t *testing.T) {
	mounting := func(volume string, options ...string) EquivalenceKey {
		return EquivalenceKeyOf(Pod(volume).Volume(volume, v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{}}).With(func(p *v1.Pod) {
			p.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: volume, BindMountOptions: options}}
		}).Build())
	}
	equal(t, "replicas", mounting("kube-api-access-abcde") == mounting("kube-api-access-vwxyz"), true)
	equal(t, "a mount that needs a feature of the node", mounting("data") == mounting("data", "noexec"), false)
}
