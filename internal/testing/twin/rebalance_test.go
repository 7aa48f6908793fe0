package twin_test

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

var fleetNodes = flag.Int("twin.nodes", 15, "how many nodes to consolidate")

func TestRebalancingKeepsItsPromises(t *testing.T) {
	plane := startControlPlane(t)
	t.Setenv(asBerth, "1")
	runBerth(t, "schedule", "--kubeconfig", plane.Kubeconfig, "--leader-elect=false", "--health-listen=")
	for i, tc := range []struct {
		name string
		run  func(*rebalancing)
	}{
		{"with kube-scheduler it frees what it planned", func(r *rebalancing) { r.consolidate(v1.DefaultSchedulerName) }},
		{"with berth it frees what it planned", func(r *rebalancing) { r.consolidate("berth") }},
		{"it waits out refused evictions", (*rebalancing).refuseEvictions},
		{"it goes on after a crash", (*rebalancing).killHalfWay},
		{"it plans again when nodes fill up", (*rebalancing).fillNodes},
		{"a signal undoes its own cordons", (*rebalancing).interrupt},
		{"it stops at a replacement that is not ready", (*rebalancing).crashReplacements},
		{"it repairs a spread", (*rebalancing).repair},
		{"it makes room", (*rebalancing).makeRoom},
	} {
		t.Run(tc.name, func(t *testing.T) { tc.run(newRebalancing(t, plane, *firstSeed+i)) })
	}
}

func (r *rebalancing) consolidate(scheduler string) {
	r.loadFleet(scheduler)
	planned := r.plan()
	r.finish(r.start(), 0)
	freed := r.cordonedAndEmpty()
	r.t.Logf("freed %d of the %d nodes planned, in %d moves of %d", len(freed), len(planned.Freed), r.evictions.Load(), len(planned.Moves))
	if len(planned.Freed) == 0 || len(freed) < len(planned.Freed)*9/10 {
		r.t.Errorf("freed %v, and planned %+v", freed, planned)
	}
	events := Must(r.Client.CoreV1().Events(r.namespace).List(r.t.Context(), listWhere("reason=Rebalanced"))).Items
	if len(events) != r.moved() {
		r.t.Errorf("%d moves left %d events", r.moved(), len(events))
	}
}

func (r *rebalancing) refuseEvictions() {
	r.onEviction = func(w http.ResponseWriter, count int64) bool {
		if count%3 == 1 {
			w.Header().Set("Retry-After", "10")
			testcluster.Refuse(w, http.StatusTooManyRequests, "TooManyRequests")
		}
		return count%3 != 1
	}
	r.consolidate(v1.DefaultSchedulerName)
}

func (r *rebalancing) killHalfWay() {
	r.loadFleet(v1.DefaultSchedulerName)
	planned := r.plan()
	berth := r.startAndPauseAt(len(planned.Moves) / 2)
	berth.Signal(syscall.SIGKILL)
	berth.Status(r.t)
	r.resume()
	r.finish(r.start(), 0)
	if freed := r.cordonedAndEmpty(); len(freed) == 0 {
		r.t.Error("the second run freed no node")
	}
}

func (r *rebalancing) fillNodes() {
	r.loadFleet(v1.DefaultSchedulerName)
	planned := r.plan()
	berth := r.startAndPauseAt(len(planned.Moves) / 3)
	r.settle(briefly)
	for _, node := range r.nodes()[:*fleetNodes/2] {
		if !node.Spec.Unschedulable {
			free := node.Status.Allocatable.Cpu().MilliValue() - milliUsed(v1.ResourceCPU, r.podsOn(node.Name))
			r.create(Pod("filler-" + node.Name).In(r.namespace).Requests(fmt.Sprintf("cpu=%dm", free)).On(node.Name).Build())
		}
	}
	r.settle(briefly)
	r.resume()
	r.finish(berth, 0)
	if freed := r.cordonedAndEmpty(); len(freed) >= len(planned.Freed) {
		r.t.Errorf("it freed %v, so the nodes were not full enough to test anything", freed)
	}
}

func (r *rebalancing) interrupt() {
	r.loadFleet(v1.DefaultSchedulerName)
	taken := r.plan().Moves[0].From
	berth := r.startAndPauseAt(2)
	for _, verb := range []string{"uncordon", "cordon"} { // the cordon is now someone else's
		r.check(r.Kubectl(r.t, verb, taken).Run())
	}
	berth.Signal(syscall.SIGTERM)
	r.finish(berth, 1)
	for _, node := range r.nodes() {
		if isTaken := node.Name == taken; node.Spec.Unschedulable != isTaken && (isTaken || r.podsOn(node.Name) != nil) {
			r.t.Errorf("%s has unschedulable=%v", node.Name, node.Spec.Unschedulable)
		}
	}
}

func (r *rebalancing) crashReplacements() {
	r.loadFleet(v1.DefaultSchedulerName)
	r.newPodsCrash = true
	berth := r.start("--timeout=2s", "--max-concurrent=3")
	r.finish(berth, 1)
	if !strings.Contains(berth.Log(), "did not become ready") || r.moved() > 3 {
		r.t.Errorf("it made %d moves", r.moved())
	}
	r.cordonedAndEmpty()
}

func (r *rebalancing) repair() {
	web := Pod("web").Labels("app=web").Requests("cpu=500m").Spread(v1.LabelTopologyZone, 1, v1.DoNotSchedule, "app=web")
	fleet := &Fleet{Nodes: []*v1.Node{Node("a").Zone("a").Build(), Node("b").Zone("b").Build(), Node("back").Zone("c").Build()}}
	fleet.AddDeployment("web", web, 0, 0, 0, 1, 1, 1)
	r.load(fleet.Objects(), v1.DefaultSchedulerName)
	r.finish(r.start("--goal=repair"), 0)
	if len(r.podsOn("back")) != 2 || r.moved() != 2 || len(r.plan("--goal=repair").Moves) > 0 {
		r.t.Errorf("after %d moves, %d pods are in the zone that came back", r.moved(), len(r.podsOn("back")))
	}
}

func (r *rebalancing) makeRoom() {
	fleet := &Fleet{Nodes: []*v1.Node{Node("a").Build(), Node("b").Build(), Node("c").Build()}}
	fleet.AddDeployment("web", Pod("web").Labels("app=web").Requests("cpu=1"), 0, 0, 1, 1, 2, 2)
	fleet.Pods = append(fleet.Pods, Pod("large").Requests("cpu=4").Build())
	r.load(fleet.Objects(), v1.DefaultSchedulerName)
	r.finish(r.start("--goal=make-room"), 0)
	isPending := func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" }
	if slices.ContainsFunc(r.pods(), isPending) || r.moved() != 2 || len(r.plan("--goal=make-room").Moves) > 0 {
		r.t.Errorf("after %d moves:\n%s", r.moved(), r.observe(&scenario{}).layout)
	}
	r.cordonedAndEmpty()
}
