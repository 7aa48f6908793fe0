package diagnose_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/planner/diagnose"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

func newExplainer(objects ...Object) diagnose.Explainer {
	inv, profile := inventory.New(clock.RealClock{}, nil), Must(factory.NewRegistry().Build(nil))
	for _, obj := range objects {
		inv.Set(obj.Object().(kinds.Object))
	}
	return diagnose.Explainer{Inventory: inv, ProfileOf: func(*v1.Pod) *algorithm.Profile { return profile }}
}

func TestSuggestionsAreTheSmallestChanges(t *testing.T) {
	web, a := Pod("p").Labels("app=web"), Node("a").Zone("a")
	peer := func(name string) Object { return web.Named(name).On("a") }
	for want, tc := range map[string]struct {
		pod     PodBuilder
		cluster []Object
	}{
		"lower the cpu request from 9 to 6": {web.Requests("cpu=9"), []Object{a, Node("b").Has("cpu=6")}},
		"lower the cpu request from 6 to 4": {web.Requests("cpu=3").Sidecar("cpu=2").Init("cpu=4"), []Object{a}},
		"lower the example.com/gpu request from 2 to 1": {
			web.Requests("example.com/gpu=2").Limits("example.com/gpu=2"), []Object{a.Has("example.com/gpu=1")},
		},
		"uncordon a; tolerate x:NoSchedule": {
			web.Spread(v1.LabelHostname, 1, v1.DoNotSchedule, "app=web"), []Object{a.Cordoned(), Node("b").Taint("x", v1.TaintEffectNoSchedule)},
		},
		"uncordon a + tolerate x:NoExecute": {
			web.HostPort("", 80), []Object{a.Cordoned().Taint("x", v1.TaintEffectNoExecute)},
		},
		"give a the label disk=ssd; remove disk=ssd from the nodeSelector": {web.NodeSelector("disk=ssd"), []Object{a}},
		"remove disk=ssd from the nodeSelector":                            {web.NodeSelector("disk=ssd"), []Object{a.Labels("disk=hdd")}},
		"do without the host port 80/TCP": {
			web.HostPort("", 80).HostPort("", 443), []Object{a, Pod("old").HostPort("", 80).On("a")},
		},
		"make the required pod anti-affinity preferred": {
			web.Avoids(Required, Term(v1.LabelHostname, "app=web")), []Object{a, peer("x")},
		},
		"raise the maxSkew over topology.kubernetes.io/zone from 1 to 3": {
			web.Spread(v1.LabelTopologyZone, 1, v1.DoNotSchedule, "app=web"), []Object{a, Node("b").Zone("b").Has("pods=0"), peer("x"), peer("y")},
		},
		"remove kubernetes.io/arch=arm64 from the nodeSelector": {web.NodeSelector("kubernetes.io/arch=arm64"), []Object{a}},
		"": {web.Requests("cpu=2"), []Object{
			a.Taint(v1.TaintNodeNotReady, v1.TaintEffectNoSchedule),
			Node("b").Taint("node.cilium.io/agent-not-ready", v1.TaintEffectNoSchedule),
			Node("c").Has("cpu=1"),
			Plain(&v1.LimitRange{
				ObjectMeta: web.Build().ObjectMeta,
				Spec:       v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{{Type: v1.LimitTypeContainer, Min: Resources("cpu=2")}}},
			}),
		}},
	} {
		var got []string
		for _, s := range Must(newExplainer(tc.cluster...).Explain(t.Context(), diagnose.Case{Pod: tc.pod.Build()})).Suggestions {
			got = append(got, strings.Join(s.Changes, " + "))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNoLowerRequestIsSuggestedWhenTheOverheadAloneIsTooMuch(t *testing.T) {
	pod := Pod("p").Init("").With(func(p *v1.Pod) { p.Spec.Overhead = Resources("cpu=5") })
	if got := Must(newExplainer(Node("a")).Explain(t.Context(), diagnose.Case{Pod: pod.Build()})).Suggestions; len(got) > 0 {
		t.Errorf("got %+v, want no suggestion", got)
	}
}

func patched[T any](obj *T, patch diagnose.Patch) *T {
	var out T
	if err := json.Unmarshal(Must(strategicpatch.StrategicMergePatch(Must(json.Marshal(obj)), patch.Patch, obj)), &out); err != nil {
		panic(err)
	}
	return &out
}

// applyPatches returns the pod and the cluster's objects as a suggestion would leave them.
func applyPatches(patches []diagnose.Patch, pod *v1.Pod, objects []Object, inv *inventory.Inventory) (*v1.Pod, []Object) {
	objects = slices.Clone(objects)
	for _, p := range patches {
		switch p.Kind {
		case kinds.Pod:
			pod = patched(pod, p)
		case kinds.Node:
			node := inventory.Get[*v1.Node](inv, "", p.Name)
			objects = append(objects, Plain(patched(node, p)))
		default:
			owner := inv.Object(p.Kind, p.Namespace, p.Name)
			kind, _ := kinds.Named(p.Kind)
			changed := kind.New()
			if err := json.Unmarshal(Must(strategicpatch.StrategicMergePatch(Must(json.Marshal(owner)), p.Patch, owner)), changed); err != nil {
				panic(err)
			}
			pod = &v1.Pod{ObjectMeta: pod.ObjectMeta, Spec: kinds.TemplateOf(changed).Spec, Status: pod.Status}
		}
	}
	return pod, objects
}

// matchTemplate gives a pod's workload, if it has one, the template that the pod would have come from.
func matchTemplate(inv *inventory.Inventory, pod *v1.Pod) {
	ref := inventory.OwnerOf(pod)
	if owner := inv.Object(ref.Kind, pod.Namespace, ref.Name); owner != nil {
		owner = owner.DeepCopyObject().(kinds.Object)
		kinds.TemplateOf(owner).Spec = *pod.Spec.DeepCopy()
		inv.Set(owner)
	}
}

// One explainer is asked about many pods, so a change that it failed to undo would show.
func TestEverySuggestionWorksOnAFreshCluster(t *testing.T) {
	followed := 0
	for seed := range uint64(60) {
		r := NewRandom(seed, 6)
		var objects []Object
		for i := range r.Nodes {
			objects = append(objects, r.Node(fmt.Sprint("n", i)))
		}
		for i := range 20 {
			objects = append(objects, r.Pod(fmt.Sprint("old-", i)).On(r.NodeName()), Plain(r.Other()))
		}
		explainer := newExplainer(objects...)
		for i := range 15 {
			pod := r.Pod(fmt.Sprint("new-", i)).Build()
			matchTemplate(explainer.Inventory, pod)
			for _, s := range Must(explainer.Explain(t.Context(), diagnose.Case{Pod: pod})).Suggestions {
				followed++
				changed, cluster := applyPatches(s.Patches, pod, objects, explainer.Inventory)
				if Must(Cluster(cluster...).Place(t.Context(), explainer.ProfileOf(pod), changed, 0)).Node != s.Node {
					t.Errorf("seed %d: %s does not go to %s after %q", seed, pod.Name, s.Node, s.Changes)
				}
			}
		}
	}
	t.Log(followed, "suggestions")
	if followed < 200 {
		t.Error("that is too few to show much")
	}
}
