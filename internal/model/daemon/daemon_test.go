package daemon_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/model/daemon"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func TestWhereADaemonPodMayStartAndStay(t *testing.T) {
	pod, node := Pod(""), Node("a")
	offline := node.Taint(v1.TaintNodeNetworkUnavailable, v1.TaintEffectNoSchedule)
	belongs := daemon.Fit{Start: true, Stay: true}
	for name, tc := range map[string]struct {
		pod  PodBuilder
		node NodeBuilder
		want daemon.Fit
	}{
		"room plays no part":  {pod.Requests("cpu=100"), node, belongs},
		"cordoned and unwell": {pod, node.Taint(v1.TaintNodeUnschedulable, v1.TaintEffectNoSchedule).Taint(v1.TaintNodeNotReady, v1.TaintEffectNoExecute), belongs},
		"host network":        {pod.With(func(p *v1.Pod) { p.Spec.HostNetwork = true }), offline, belongs},
		"pod network":         {pod, offline, daemon.Fit{Stay: true, Why: "needs a toleration for node.kubernetes.io/network-unavailable:NoSchedule"}},
		"NoExecute":           {pod, node.Taint("x", v1.TaintEffectNoExecute), daemon.Fit{Why: "needs a toleration for x:NoExecute"}},
		"selector":            {pod.NodeSelector("disk=ssd"), node, daemon.Fit{Why: "the nodeSelector needs disk=ssd"}},
		"nodeName":            {pod.On("b"), node, daemon.Fit{Why: "the template's nodeName is b"}},
	} {
		if got := daemon.NewSet(DaemonSet("d", tc.pod)).On(tc.node.Build()); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestHeadroomKeepsRoomOnlyForDaemonPodsThatAreDue(t *testing.T) {
	const refused = "node(s) had to keep room for daemon pods: "
	agent := Pod("").Requests("cpu=2").HostPort("", 9100).NodeSelector("role=worker")
	cluster := []Object{
		Plain(DaemonSet("agent", agent)),
		Node("arrived").Labels("role=worker").Has("cpu=5"), agent.Named("agent-1").OwnedBy("apps/v1", "DaemonSet", "agent").On("arrived"),
		Node("due").Labels("role=worker"), Node("other-role"), Node("too-small").Labels("role=worker").Has("cpu=1"),
	}
	for name, tc := range map[string]struct {
		pod PodBuilder
		due string
	}{
		"leaves enough":  {Pod("p").Requests("cpu=2"), "fits"},
		"takes too much": {Pod("p").Requests("cpu=3"), refused + "2 cpu is kept for default/agent"},
		"takes the port": {Pod("p").HostPort("", 9100), refused + "9100/TCP is kept for default/agent"},
		"is a daemon":    {Pod("p").Requests("cpu=3").OwnedBy("apps/v1", "DaemonSet", "other"), "fits"},
	} {
		if got := Verdicts(t, &daemon.Headroom{}, tc.pod, cluster...); !slices.Equal(got, []string{"fits", tc.due, "fits", "fits"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAfterARollbackThePodsOfTheRestoredRevisionAreCurrent(t *testing.T) {
	ds := DaemonSet("d", Pod(""))
	ds.Annotations, ds.Generation = map[string]string{appsv1.DeprecatedTemplateGeneration: "3"}, 3
	ds.Status = appsv1.DaemonSetStatus{ObservedGeneration: 3, UpdatedNumberScheduled: 1}
	pods := []*v1.Pod{
		Pod("restored").On("a").Labels("pod-template-generation=1,controller-revision-hash=good").Build(),
		Pod("undone").On("b").Labels("pod-template-generation=2,controller-revision-hash=bad").Build(),
	}
	steps := daemon.NewSet(ds).Decide([]*v1.Node{Node("a").Build(), Node("b").Build()}, pods, time.Now())
	if steps[0].Delete != nil || len(steps[1].Delete) != 1 {
		t.Errorf("the controller would delete %v on a, and %v on b; want only the pod on b", steps[0].Delete, steps[1].Delete)
	}
}
