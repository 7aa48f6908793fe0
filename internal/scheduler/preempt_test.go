package scheduler

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

const twoFull = "Unschedulable: 0/2 nodes are available: 2 Insufficient cpu."

// startFull starts with two full nodes, of which a has the pod that matters least.
func (api *server) startFull(more ...Object) {
	api.start(append([]Object{Node("a"), Node("b"), whole("low").On("a"), whole("middle").Priority(1).On("b")}, more...)...)
	api.pass(newPolls().Step())
}

func (api *server) wantNominated(name, node string) {
	api.t.Helper()
	api.seen()
	equal(api.t, "nomination of "+name, api.pod(name).Status.NominatedNodeName, node)
}

func TestAPreemptorWaitsForItsVictimAndKeepsTheRoom(t *testing.T) {
	scenario(t, func(api *server) {
		api.startFull(whole("urgent").Priority(5), whole("idle"))
		api.want("urgent", twoFull)
		api.wantNominated("urgent", "a")
		api.pass(time.Hour)
		api.remove("low")
		api.pass(time.Second)
		api.want("urgent", "a")
		api.want("idle", twoFull)
		equal(api.t, "evictions", api.seen().evictions, []string{"low"})
		equal(api.t, "nominations left", api.s.cluster.Size().Nominated, 0)
	})
}

func TestAPreemptorWhoseVictimHasGoneWaitsForNoBatch(t *testing.T) {
	scenario(t, func(api *server) {
		api.startFull(whole("urgent").Priority(5))
		api.pass(time.Second)
		api.create(Node("a").Labels("starts=a-batch"))
		api.pass(time.Millisecond)
		api.remove("low")
		api.pass(time.Millisecond)
		api.want("urgent", "a")
		equal(api.t, "victims remembered", len(api.s.preemptors), 0)
	})
}

func TestStuckEvictionsSlowPreemptionButStopNothing(t *testing.T) {
	scenario(t, func(api *server) {
		api.onEvict = func(int) error { return errBroken }
		objects := []Object{Node("spare").Has("cpu=1"), Pod("small").Requests("cpu=1")}
		for i := range maxEvicting + 5 {
			node := fmt.Sprint("n", i)
			objects = append(objects, Node(node), whole(fmt.Sprint("low-", i)).On(node), whole(fmt.Sprint("urgent-", i)).Priority(5))
		}
		api.start(objects...)
		api.pass(maxEvictionWait / 2)
		equal(api.t, "nominations at first", api.s.cluster.Size().Nominated, maxEvicting)
		api.pass(6 * maxEvictionWait)
		equal(api.t, "nominations later", api.s.cluster.Size().Nominated, maxEvicting+5)
		api.want("small", "spare")
	})
}

func TestASlowEvictionStartsNoSecondOne(t *testing.T) {
	scenario(t, func(api *server) {
		api.onEvict = func(call int) error {
			<-time.After(5 * time.Second)
			return first(1, call, errBroken)
		}
		api.startFull(whole("urgent").Priority(5))
		api.hold(&api.assigned, true)
		for i := range 20 {
			api.create(Node("a").Labels(fmt.Sprint("wake=", i)))
			api.pass(time.Second)
		}
		equal(api.t, "evictions, of which one failed", api.seen().evictions, []string{"low", "low"})
	})
}

func TestAVictimThatLeavesByItselfStrandsNobody(t *testing.T) {
	scenario(t, func(api *server) {
		api.onEvict = func(int) error {
			api.remove("low")
			return nil
		}
		api.startFull(whole("urgent").Priority(5))
		api.pass(time.Second)
		api.want("urgent", "a")
	})
}

func TestARefusedEvictionIsReportedAndGivesUpTheRoom(t *testing.T) {
	scenario(t, func(api *server) {
		api.onEvict = func(call int) error { return first(1, call, errRefused) }
		api.startFull(whole("urgent").Priority(5))
		api.want("urgent", "SchedulerError: cannot preempt default/low: "+errRefused.Error())
		api.wantNominated("urgent", "")
		api.pass(2 * time.Second)
		api.wantNominated("urgent", "a")
	})
}

func TestVictimsAreSparedOnceTheirPreemptorHasGone(t *testing.T) {
	scenario(t, func(api *server) {
		api.onEvict = func(int) error {
			api.remove("urgent")
			return nil
		}
		api.start(Node("a"), Pod("one").Requests("cpu=2").On("a"), Pod("two").Requests("cpu=2").On("a"), whole("urgent").Priority(5))
		api.pass(time.Second)
		equal(api.t, "evictions", api.seen().evictions, []string{"one"})

		api.onEvict = nil
		api.create(whole("next").Priority(5))
		api.pass(time.Second)
		equal(api.t, "evictions for the next", api.seen().evictions, []string{"one", "two"})
	})
}

func TestAHigherPreemptorTakesOverTheVictimsOfALowerOne(t *testing.T) {
	scenario(t, func(api *server) {
		api.startFull(whole("urgent").Priority(5))
		api.onPatch = func(int) error {
			<-time.After(300 * time.Millisecond) // so that the old nomination lingers in the status
			return nil
		}
		api.create(whole("vital").Priority(9))
		api.pass(2 * time.Second)
		api.wantNominated("vital", "a")
		api.wantNominated("urgent", "b")
		equal(api.t, "evictions", api.seen().evictions, []string{"low", "middle"})
	})
}

func TestEquivalentPodsEachGetVictimsOfTheirOwn(t *testing.T) {
	scenario(t, func(api *server) {
		api.profile().ReplicasAlike = true
		api.startFull(whole("p").Priority(5), whole("q").Priority(5), whole("r").Priority(5))
		api.pass(time.Second)
		api.remove("middle")
		api.pass(time.Second)
		api.remove("low")
		api.pass(time.Second)
		equal(api.t, "evictions and binds", []int{len(api.seen().evictions), len(api.seen().binds)}, []int{2, 2})
		api.want("r", twoFull)
	})
}

func TestANominationFromBeforeTheStartKeepsItsRoomEvenWhileThePodWaitsForClaims(t *testing.T) {
	for _, held := range []PodBuilder{whole("held").Gated("wait"), whole("held").Uses("missing")} {
		scenario(t, func(api *server) {
			api.start(Node("a"), whole("p"), held.Priority(1).With(func(p *v1.Pod) { p.Status.NominatedNodeName = "a" }))
			api.want("p", "Unschedulable: 0/1 nodes are available: 1 Insufficient cpu.")
			api.want("held", "")
			api.remove("held")
			api.pass(time.Second)
			api.want("p", "a")
		})
	}
}

func TestPreemptionCanBeTurnedOff(t *testing.T) {
	scenario(t, func(api *server) {
		api.profile().Preemption.Disabled = true
		api.startFull(whole("urgent").Priority(5))
		api.wantNominated("urgent", "")
		equal(api.t, "evictions", api.seen().evictions, nil)
	})
}

func TestNobodyIsEvictedUntilTheNominationIsStored(t *testing.T) {
	scenario(t, func(api *server) {
		api.onPatch = func(call int) error { return first(6, call, errBroken) }
		api.startFull(whole("urgent").Priority(5))
		api.pass(time.Second)
		equal(api.t, "evictions", api.seen().evictions, nil)
		api.pass(time.Minute)
		equal(api.t, "evictions in the end", api.seen().evictions, []string{"low"})
	})
}

func TestNobodyIsEvictedOnceThatWouldNoLongerHelp(t *testing.T) {
	scenario(t, func(api *server) {
		api.onPatch = func(call int) error { return first(3, call, errBroken) }
		api.start(Node("a"), whole("low").On("a"), whole("urgent").Priority(5))
		api.create(Node("a").Taint("t", v1.TaintEffectNoSchedule))
		api.pass(time.Minute)
		equal(api.t, "evictions", api.seen().evictions, nil)
		api.wantNominated("urgent", "")
	})
}
