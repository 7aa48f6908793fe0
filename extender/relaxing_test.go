package extender_test

import (
	"testing"
	"time"

	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/extender"
	"github.com/berth-scheduler/berth/factory"
)

// preferB has the rig refuse node a for an hour.
func (r *rig) preferB() {
	const text = `predicates: [{name: B, relaxAfter: 1h, argument: {cel: {expression: "node.metadata.name == 'b'"}}}]`
	profile, err := factory.NewRegistry().BuildExtender(parse(r.t, text))
	check(r.t, err)
	r.SetProfile(profile)
}

func TestRelaxedRuleRanksAndIsReportedOnceWhenItIsWaived(t *testing.T) {
	var waived []string
	r := newRig(t, extender.Options{OnWaived: func(pod algorithm.PodID, rule string) { waived = append(waived, pod.Name+" "+rule) }})
	r.preferB()
	old := pod("old").UnscheduledSince(time.Now().Add(-time.Hour))
	equal(t, "a new pod", r.filter(pod("new"), "a b"), "b")
	equal(t, "an old pod", r.filter(old, "a b"), "a b")
	equal(t, "its scores", ask[extenderv1.HostPriorityList](r, "prioritize", offer(old, "a b")),
		extenderv1.HostPriorityList{{Host: "b", Score: 10}})
	equal(t, "waived so far", waived, nil)
	for range 2 {
		equal(t, "without b", r.filter(old, "a"), "a")
	}
	equal(t, "waived", waived, []string{"old B"})
	equal(t, "counted", count(t, r.metrics, "berth_relaxations_total", "B"), 1)
}

func TestSchedulerMayNotEvictWhileOnlyARelaxableRuleKeepsThePodOffANodeWithRoom(t *testing.T) {
	r := newRig(t, extender.Options{}, pod("victim").On("b"))
	r.preferB()
	candidates := func(name string) int {
		return len(ask[extenderv1.ExtenderPreemptionResult](r, "preempt", extenderv1.ExtenderPreemptionArgs{
			Pod: pod(name).Build(), NodeNameToMetaVictims: map[string]*extenderv1.MetaVictims{"b": {Pods: []*extenderv1.MetaPod{{UID: "victim"}}}},
		}).NodeNameToMetaVictims)
	}
	equal(t, "nodes that pass", r.filter(pod("small"), "a"), "")
	equal(t, "candidates for a pod that a has room for", candidates("small"), 0)
	equal(t, "for one that fits nowhere", candidates("large"), 1)
}
