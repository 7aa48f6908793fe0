package diagnose_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func explain(t *testing.T, pod PodBuilder, objects ...Object) diagnose.Explanation {
	t.Helper()
	return Must(newExplainer(objects...).Explain(t.Context(), diagnose.Case{Pod: pod.Build()}))
}

func TestANearMissInALabelIsTheCause(t *testing.T) {
	node := Node("a").Labels("disk=ssd,example.com/tier=gold,arch=amd64")
	for wanted, meant := range map[string]string{
		"disk=sdd": "disk=ssd", "disk=SSD": "disk=ssd", "dsik=ssd": "disk=ssd", "tier=gold": "example.com/tier=gold",
		"disk=hdd": "", "arch=arm64": "",
	} {
		_, got, _ := strings.Cut(explain(t, Pod("p").NodeSelector(wanted), node).Cause, "Did you mean ")
		got = strings.TrimSuffix(got, "?")
		if got != meant {
			t.Errorf("for %s, got %q, want %q", wanted, got, meant)
		}
	}
}

func TestALabelThatSomeNodeHasIsNoNearMiss(t *testing.T) {
	got := explain(t, Pod("p").NodeSelector("rack=r-1"), Node("a").Labels("rack=r-1").Has("pods=0"), Node("b").Labels("rack=r-2"))
	if got.Cause != "" {
		t.Errorf("got the cause %q, want none", got.Cause)
	}
}

func TestANearMissInATolerationIsTheCause(t *testing.T) {
	got := explain(t, Pod("p").Tolerates("dedicatd"), Node("a").Taint("dedicated", v1.TaintEffectNoSchedule))
	if !strings.Contains(got.Cause, "but the taint is dedicated:NoSchedule") {
		t.Errorf("got the cause %q", got.Cause)
	}
}

func TestAPodIsToldWhenARuleWillRelax(t *testing.T) {
	explainer := newExplainer(Node("a").Has("cpu=1"), Pod("old").Requests("cpu=1").On("a"))
	profile := explainer.ProfileOf(nil)
	i := slices.IndexFunc(profile.Predicates, func(p algorithm.NamedPredicate) bool { return p.Name == "PodFitsResources" })
	profile.Predicates[i].RelaxAfter = time.Hour
	got := Must(explainer.Explain(t.Context(), diagnose.Case{Pod: Pod("p").Requests("cpu=1").Build()}))
	want := "default/p will fit on a in 1h0m0s, once the relaxAfter of PodFitsResources has passed."
	if got.Cause != want || got.Notes != nil {
		t.Errorf("got %q with the notes %q, want %q", got.Cause, got.Notes, want)
	}
}

func TestANominatedPodWithoutClaimsWaitsForPodsToEnd(t *testing.T) {
	pod := Pod("p").With(func(p *v1.Pod) { p.Status.NominatedNodeName = "a" })
	got := explain(t, pod, Node("a")).Notes
	if !slices.Contains(got, "It has been nominated to a, and may be waiting for pods there to end.") {
		t.Errorf("got the notes %q", got)
	}
}

func deploymentOf(pod PodBuilder) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec:       appsv1.DeploymentSpec{Template: v1.PodTemplateSpec{Spec: pod.Build().Spec}},
	}
}

func TestSuggestionsPatchTheWorkloadAndSpareInjectedContainers(t *testing.T) {
	template := Pod("p").Revision("web", "abc").Requests("cpu=4")
	deployment := deploymentOf(template)
	got := explain(t, template.Sidecar("cpu=1"), Node("a").Has("cpu=3"), Plain(deployment)).Suggestions
	if len(got) != 1 || got[0].Patches[0].Kind != kinds.Deployment {
		t.Fatalf("got %+v, want a patch for the Deployment", got)
	}
	spec := patched(deployment, got[0].Patches[0]).Spec.Template.Spec
	if cpu := spec.Containers[0].Resources.Requests.Cpu(); cpu.String() != "2" || spec.InitContainers != nil {
		t.Errorf("the template asks for %s cpus, with the init containers %v; want 2 and none", cpu, spec.InitContainers)
	}
}

func TestWhatTheTemplateLacksIsPatchedOnThePod(t *testing.T) {
	template := Pod("p").Revision("web", "abc")
	got := explain(t, template.Gated("example.com/queue"), Node("a"), Plain(deploymentOf(template))).Suggestions
	if len(got) != 1 || got[0].Patches[0].Kind != kinds.Pod {
		t.Errorf("got %+v, want a patch for the pod", got)
	}
}
