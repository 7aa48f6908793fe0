package daemon_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/rules/daemon"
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
		"room plays no part": {pod.Requests("cpu=100"), node, belongs},
		"cordoned and unwell": {
			pod,
			node.Taint(v1.TaintNodeUnschedulable, v1.TaintEffectNoSchedule).Taint(v1.TaintNodeNotReady, v1.TaintEffectNoExecute),
			belongs,
		},
		"host network": {pod.With(func(p *v1.Pod) { p.Spec.HostNetwork = true }), offline, belongs},
		"pod network": {
			pod, offline,
			daemon.Fit{Stay: true, Why: "needs a toleration for node.kubernetes.io/network-unavailable:NoSchedule"},
		},
		"NoExecute": {pod, node.Taint("x", v1.TaintEffectNoExecute), daemon.Fit{Why: "needs a toleration for x:NoExecute"}},
		"selector":  {pod.NodeSelector("disk=ssd"), node, daemon.Fit{Why: "the nodeSelector needs disk=ssd"}},
		"nodeName":  {pod.On("b"), node, daemon.Fit{Why: "the template's nodeName is b"}},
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
