package scheduler

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/scheduler/binding"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

const noCPU = "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu."

// whole returns a pod that fills a node.
func whole(name string) PodBuilder { return Pod(name).Requests("cpu=4") }

func TestBoundPodGetsOneBindingAndOneEvent(t *testing.T) {
	scenario(t, func(api *server) {
		api.start(Node("a"), Pod("p"), Pod("theirs").With(func(p *v1.Pod) { p.Spec.SchedulerName = "other" }))
		api.pass(time.Hour)
		got := api.seen()
		equal(t, "binds", got.binds, []string{"p>a"})
		equal(t, "events", got.events, []string{"p Scheduled"})
		equal(t, "reads and patches", len(got.readAt)+got.patches, 0)
		api.remove("theirs")
		api.wantTracked(0)
	})
}

func TestRefusedBindFreesTheRoomAndThePodCountsOnce(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return first(1, call, errRefused) }
		api.start(Node("a"), whole("p"))
		api.want("p", `SchedulerError: binding to node a was refused: pods "p" is forbidden: a webhook said no`)

		api.create(Node("b").Has("cpu=8"))
		api.pass(time.Second)
		api.want("p", "b")

		api.create(whole("q"), whole("r"), whole("s"))
		api.pass(time.Second)
		api.want("s", "Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.")
		equal(t, "binds", len(api.seen().binds), 4) // so q and r found a empty, and b half full
	})
}

func TestAssumedRoomOutlastsASilentWatch(t *testing.T) {
	scenario(t, func(api *server) {
		api.hold(&api.assigned, true)
		api.start(Node("a"), whole("p"), whole("q"))
		api.pass(10 * time.Minute)
		api.want("p", "a")
		api.want("q", noCPU)

		api.hold(&api.assigned, false)
		api.wantTracked(1)
		reads := len(api.seen().readAt)
		api.pass(10 * time.Minute)
		api.want("q", noCPU)
		equal(t, "reads once confirmed", len(api.seen().readAt), reads)
	})
}

func TestUnconfirmedRoomIsFreedOnceThePodIsFoundGone(t *testing.T) {
	for name, end := range map[string]func(*server){
		"deleted":  func(api *server) { api.remove("p") },
		"finished": func(api *server) { api.edit("p", func(p *v1.Pod) { p.Status.Phase = v1.PodSucceeded }) },
		"replaced": func(api *server) { api.create(Pod("p").Gated("wait")) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.hold(&api.assigned, true)
				api.start(Node("a"), whole("p"), whole("q"))
				api.pass(1500 * time.Millisecond) // the first read finds it bound
				end(api)
				api.pass(time.Second)
				api.want("q", "a")
			})
		})
	}
}

func TestLateBindDoesNotPlaceANamesake(t *testing.T) {
	scenario(t, func(api *server) {
		release := make(chan struct{})
		api.onBind = func(int, string) error { <-release; return nil }
		api.start(Node("a"), Pod("p").Requests("cpu=1"))
		api.create(Pod("p").Requests("cpu=5"))
		close(release)
		api.pass(time.Minute)
		api.want("p", noCPU)
		api.wantTracked(1)

		api.create(whole("q"))
		api.want("q", "a")
	})
}

func TestPodDeletedWhileBindingGivesUpItsRoomWithoutWaitingForTheCall(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error {
			if call == 1 {
				<-api.t.Context().Done()
			}
			return nil
		}
		api.start(Node("a"), whole("p"), whole("q"))
		api.want("q", noCPU)
		api.remove("p")
		api.pass(confirmationWait + minRequeueInterval)
		api.want("q", "a")
		api.wantTracked(0)
	})
}

func TestLateFailurePatchLeavesABoundPodAlone(t *testing.T) {
	scenario(t, func(api *server) {
		release := make(chan struct{})
		api.onBind = func(call int, _ string) error { return first(1, call, errRefused) }
		api.onPatch = func(int) error { <-release; return nil }
		api.start(Node("a"), Pod("p"))
		api.pass(time.Second)
		api.want("p", "a")
		close(release)
		api.pass(time.Hour)
		api.want("p", "a")
		equal(t, "patches", api.seen().patches, 1)
	})
}

func TestBindInDoubtKeepsItsRoomAndIsRepeated(t *testing.T) {
	for name, err := range map[string]error{"server error": errBroken, "timeout": context.DeadlineExceeded} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.onBind = func(call int, _ string) error { return first(2, call, err) }
				api.start(Node("a"), whole("p"), whole("q"))
				api.pass(2 * time.Second)
				api.want("q", noCPU)
				api.pass(time.Second)
				equal(t, "binds", api.seen().binds, []string{"p>a", "p>a", "p>a"})
				api.want("p", "a")
			})
		})
	}
}

func TestBindThatLandedDespiteAnErrorKeepsItsRoom(t *testing.T) {
	for name, landsAt := range map[string]int{"before the read": 1, "between the read and the repeat": 2} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.hold(&api.assigned, true)
				api.onBind = func(call int, node string) error {
					if call == landsAt {
						_ = api.land(algorithm.IDOf(api.pod("p")), node)
					}
					return first(1, call, errBroken)
				}
				api.start(Node("a"), whole("p"), whole("q"))
				api.pass(time.Hour)
				api.want("p", "a")
				api.want("q", noCPU)
				equal(t, "binds", len(api.seen().binds), landsAt)
			})
		})
	}
}

func TestARefusedRepeatFreesNoRoomWhileTheFirstBindingCanLand(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return cmp.Or[error](first(1, call, errBroken), errRefused) }
		api.start(Node("a"), whole("p"), whole("q"))
		api.pass(binding.LandingLimit - time.Second)
		api.want("q", noCPU)
		api.pass(time.Minute)
		if !slices.Contains(api.seen().binds, "q>a") {
			t.Errorf("the room was never freed: %v", api.seen().binds)
		}
	})
}

func TestBindInDoubtIsNotRepeatedToADeletedNode(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(call int, _ string) error { return first(1, call, errBroken) }
		api.start(Node("a"), Pod("p"))
		api.s.Delete(Node("a").Build())
		api.create(Node("b"))
		api.pass(time.Second)
		api.want("p", "b")
	})
}

func TestPodBoundElsewhereBySomeoneElseIsChargedThere(t *testing.T) {
	scenario(t, func(api *server) {
		api.hold(&api.assigned, true)
		api.onBind = func(call int, _ string) error {
			if call == 1 {
				return api.land(algorithm.IDOf(api.pod("p")), "b")
			}
			return nil
		}
		api.start(Node("a").Has("cpu=5"), Node("b"), whole("p"))
		api.create(whole("q"), whole("r"))
		api.pass(time.Second)
		api.want("q", "a")
		api.want("r", "Unschedulable: 0/2 nodes are available: 2 Insufficient cpu.")
	})
}

func TestStaleUnassignedEventDoesNotQueueABoundPod(t *testing.T) {
	for name, confirmed := range map[string]bool{"assumed": false, "confirmed": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(api *server) {
				api.hold(&api.assigned, !confirmed)
				api.create(Node("a"), Pod("p"))
				stale := api.pod("p").DeepCopy()
				api.start()
				stale.Labels = Labels("edited=yes")
				api.s.SetUnassigned(stale)
				api.pass(time.Minute)
				equal(t, "attempts", api.seen().judged, []string{"p"})
			})
		})
	}
}

func TestSlowBindHoldsUpNoOtherPod(t *testing.T) {
	scenario(t, func(api *server) {
		api.onBind = func(int, string) error { <-time.After(10 * time.Second); return nil }
		api.start(Node("a"), Pod("p"), Pod("q"), Pod("r"))
		equal(t, "times of the binds", api.seen().bindAt, []time.Duration{0, 0, 0})
		api.pass(10 * time.Second)
		api.wantTracked(0)
	})
}
