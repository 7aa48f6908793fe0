package scheduler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// worker fills a node.
func worker() PodBuilder { return Pod("").Requests("cpu=4") }

func (api *server) wantBound(prefix string, want int) {
	api.t.Helper()
	api.seen()
	api.mu.Lock()
	defer api.mu.Unlock()
	var bound int
	for name, pod := range api.pods {
		if pod != nil && strings.HasPrefix(name, prefix) && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
			bound++
		}
	}
	if bound != want {
		api.t.Errorf("after %v, %d pods of %s are bound, want %d", time.Since(api.began), bound, prefix, want)
	}
}

func TestAGangWaitsForItsGroupItsPodsAndItsRoomAndHoldsNothing(t *testing.T) {
	for _, dialect := range []gang.Dialect{gang.Kubernetes, gang.Coscheduling, gang.Volcano} {
		scenario(t, func(api *server) {
			job := Gang(dialect, "job", 3, "", worker())
			api.start(Node("a"), Node("b"), job[1], job[2])
			api.want("job-0", fmt.Sprintf("Unschedulable: waiting for the PodGroup default/job of %s, which does not exist", dialect))
			api.create(job[0])
			api.pass(time.Second)
			api.want("job-0", "Unschedulable: waiting for more pods of the gang default/job: it has 2, and needs 1 more")
			api.create(job[3])
			api.pass(time.Second)
			api.want("job-0", "Unschedulable: the gang default/job needs 3 pod(s) to fit together, but there is room for 2. "+
				"For job-2, 0/2 nodes are available: 2 Insufficient cpu.")

			api.create(worker().Named("single"))
			api.wantBound("single", 1)
			api.create(Node("c"), Node("d"))
			api.pass(time.Second)
			api.wantBound("job", 3)
			api.wantTracked(0)
			phases := slices.Compact(api.seen().phases)
			if phases[0] != gang.Waiting || slices.Contains(phases, gang.Incomplete) || phases[len(phases)-1] < gang.Scheduled {
				t.Errorf("the phases were %v", phases)
			}
		})
	}
}

func TestARefusedBindingOfAGangKeepsItsRoomAndIsRepeated(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return first(1, call, errRefused) }
		api.start(append(Gang(gang.Coscheduling, "job", 2, "", worker()), Node("a"), Node("b"))...)
		api.create(worker().Named("rival"))
		api.pass(5 * time.Second)
		api.wantBound("job", 2)
		if slices.Contains(api.seen().phases, gang.Incomplete) {
			t.Error("one refusal marked the PodGroup")
		}
	})
}

func TestARefusedBindingOfAGangDoesNotHoldUpTheNextLeader(t *testing.T) {
	scenario(t, func(api *server) {
		ctx, stop := context.WithTimeout(api.t.Context(), 5*time.Second)
		defer stop()
		api.onBind = func(_ int, node string) error { return map[string]error{"b": errRefused}[node] }
		api.create(append(Gang(gang.Coscheduling, "job", 2, "", worker()), Node("a"), Node("b"))...)
		equal(t, "settled", api.s.Run(ctx, api.t.Context()), true)
		api.wantBound("job", 1)
	})
}

func TestAGangThatCannotBeCompletedSaysSo(t *testing.T) {
	for name, lose := range map[string]func(*server){
		"its node goes": func(api *server) { api.s.Delete(Node("b").Build()) },
		"its pod goes": func(api *server) {
			for _, name := range []string{"job-0", "job-1"} {
				if api.pod(name).Spec.NodeName == "" {
					api.remove(name)
				}
			}
		},
	} {
		scenario(t, func(api *server) {
			api.onBind = func(_ int, node string) error { return map[string]error{"b": errRefused}[node] }
			api.start(append(Gang(gang.Volcano, "job", 2, "", worker()), Node("a"), Node("b"))...)
			lose(api)
			api.pass(10 * time.Second)
			seen := api.seen()
			isAboutBoundPod := func(event string) bool { return strings.HasSuffix(event, " GangIncomplete") }
			if !slices.Contains(seen.phases, gang.Incomplete) || !slices.ContainsFunc(seen.events, isAboutBoundPod) {
				t.Errorf("%s: the phases were %v, and the events %q", name, seen.phases, seen.events)
			}
		})
	}
}

func TestNoPodOfAGangIsBoundUntilAllHaveTheirDevices(t *testing.T) {
	scenario(t, func(api *server) {
		api.onWrite = func(call int) error { return first(1, call, errRefused) }
		job := Gang(gang.Kubernetes, "job", 2, "", worker())
		job[2] = job[2].(PodBuilder).Uses("gpu")
		api.start(append(job, Node("a"), Node("b"), GPUs(), Devices("b", 1), DeviceClaim("gpu", 1))...)
		equal(t, "the Bindings after a failed write", api.seen().binds, nil)
		api.pass(5 * time.Second)
		api.wantBound("job", 2)
	})
}

func TestANewLeaderCompletesAGangBeforeOtherPods(t *testing.T) {
	scenario(t, func(api *server) {
		job := Gang(gang.Coscheduling, "job", 2, "", worker().Priority(1))
		never := func(p *v1.Pod) { p.Spec.PreemptionPolicy = new(v1.PreemptNever) }
		api.start(Node("a"), Node("b"), worker().Named("urgent").Priority(9).With(never), job[2], job[0], job[1].(PodBuilder).On("a"))
		api.want("job-1", "b")
	})
}

func TestAGangPreemptsOnlyIfAllOfItThenFits(t *testing.T) {
	for size, evictions := range map[int]int{2: 2, 3: 0} {
		scenario(t, func(api *server) {
			api.start(append(Gang(gang.Kubernetes, "job", size, "", worker().Priority(5)), Node("a"), Node("b"), Node("c"),
				worker().Named("low-a").On("a"), worker().Named("low-b").On("b"), worker().Named("high").Priority(9).On("c"))...)
			api.pass(time.Minute)
			equal(t, "evictions", len(api.seen().evictions), evictions)
			if evictions == 0 {
				return
			}
			api.remove("low-a")
			api.create(worker().Named("rival").Priority(5))
			api.pass(time.Second)
			api.wantBound("job", 0)
			api.remove("low-b")
			api.pass(time.Second)
			api.wantBound("job", 2)
			equal(t, "evictions", len(api.seen().evictions), evictions)
		})
	}
}

func TestSmallerPodsDoNotStarveAGang(t *testing.T) {
	for restart, want := range map[v1.RestartPolicy]int{v1.RestartPolicyNever: 2, v1.RestartPolicyAlways: 0} {
		scenario(t, func(api *server) {
			small := Pod("").Requests("cpu=3").With(func(p *v1.Pod) { p.Spec.RestartPolicy = restart })
			api.start(Node("a"), Node("b"), small.Named("small-0"), small.Named("small-1"))
			api.create(Gang(gang.Kubernetes, "job", 2, "", worker().With(createdNow))...)
			for i := range int(engine.StarvationLimit/time.Minute) + 3 { // each minute one ends, and another comes
				api.pass(time.Minute)
				api.remove(fmt.Sprint("small-", i))
				api.create(small.Named(fmt.Sprint("small-", i+2)))
			}
			api.pass(time.Second)
			api.wantBound("job", want)
			api.wantBound("small", 2-want) // no room is kept behind pods that never end
		})
	}
}

func TestNoPodOfAGangIsBoundIfAnotherLosesItsNodeWhileTheyWait(t *testing.T) {
	scenario(t, func(api *server) {
		gate := make(chan struct{})
		api.onPatch = func(call int) error {
			if call == 2 {
				<-gate
			}
			return nil
		}
		api.start(append(Gang(gang.Kubernetes, "job", 2, "", worker()), Node("a"), Node("b"))...)
		api.s.Delete(Node(api.pod("job-0").Status.NominatedNodeName + api.pod("job-1").Status.NominatedNodeName).Build())
		close(gate)
		api.pass(10 * time.Second)
		equal(t, "Bindings", api.seen().binds, nil)
	})
}

func TestAPodBeyondTheMinimumPreemptsWithoutMarkingItsGroup(t *testing.T) {
	scenario(t, func(api *server) {
		job := Gang(gang.Coscheduling, "job", 2, "", worker().Priority(5))
		surplus := job[1].(PodBuilder).Named("job-2")
		api.start(append(job, surplus, Node("a"), Node("b"), Node("c"), worker().Named("low").On("c"))...)
		api.pass(time.Minute)
		equal(t, "evictions", api.seen().evictions, []string{"low"})
		api.remove("low")
		api.pass(time.Second)
		api.wantBound("job", 3)
		equal(t, "the group was called incomplete", slices.Contains(api.seen().phases, gang.Incomplete), false)
	})
}

// finishes starts a Job of three workers, and lets some of them succeed while the others are deleted.
func finishes(api *server, successes int) (pod PodBuilder) {
	pod = worker().OwnedBy("batch/v1", "Job", "job").InGang(gang.Coscheduling, "job")
	api.start(append(Gang(gang.Coscheduling, "job", 3, "", pod), Node("a"), Node("b"), Node("c"))...)
	for i := range 3 {
		if i < successes {
			api.edit(fmt.Sprint("job-", i), func(p *v1.Pod) { p.Status.Phase = v1.PodSucceeded })
		} else {
			api.remove(fmt.Sprint("job-", i))
		}
	}
	api.pass(time.Minute)
	return pod.With(createdNow)
}

func createdNow(p *v1.Pod) { p.CreationTimestamp = metav1.Now() }

func TestAJobsLastWorkerIsRunAgainAfterTheOthersHaveSucceeded(t *testing.T) {
	scenario(t, func(api *server) {
		api.create(finishes(api, 2).Named("retry"))
		api.pass(engine.LastPodsWait + time.Second)
		api.wantBound("retry", 1)
		equal(t, "the group was called waiting", slices.Contains(api.seen().phases, gang.Waiting), false)
	})
}

func TestSucceededPodsDoNotStandInForOnesThatAreGatedOrBackingOff(t *testing.T) {
	t.Run("gated", func(t *testing.T) {
		scenario(t, func(api *server) {
			next := finishes(api, 3)
			api.create(next.Named("next-0"), next.Named("next-1").Gated("quota"))
			api.pass(time.Minute)
			api.wantBound("next", 0)
			api.remove("next-1")
			api.pass(time.Second)
			api.wantBound("next", 1)
		})
	})
	t.Run("backing off", func(t *testing.T) {
		scenario(t, func(api *server) {
			next := finishes(api, 3)
			api.create(worker().Named("rival"), next.Named("next-0"), next.Named("next-1"), next.Named("next-2"))
			api.pass(time.Minute)
			api.onPatch = func(int) error { // they have been placed, and are being nominated
				api.s.Delete(Node("c").Build())
				return nil
			}
			api.remove("rival")
			api.pass(time.Minute)
			api.wantBound("next", 0)
		})
	})
}

func TestSucceededPodsLetNoPartOfANewSetOfWorkersBeBound(t *testing.T) {
	for name, c := range map[string]struct {
		successes int
		owner     string
		gap       time.Duration // between the first pod and the other two
	}{
		"the same Job's next set": {3, "job", engine.LastPodsWait / 2},
		"too few have succeeded":  {1, "job", time.Hour},
		"another Job's pods":      {3, "later", time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				next := finishes(api, c.successes).OwnedBy("batch/v1", "Job", c.owner)
				api.create(worker().Named("rival"), next.Named("next-0"))
				api.pass(c.gap)
				next = next.With(createdNow)
				api.create(next.Named("next-1"), next.Named("next-2"))
				api.pass(time.Minute)
				api.wantBound("next", 0)
				api.remove("rival")
				api.pass(time.Second)
				api.wantBound("next", 3)
			})
		})
	}
}
