package admission_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/model/admission"
)

func load(t *testing.T, documents ...string) *inventory.Inventory {
	t.Helper()
	inv := inventory.New(clock.RealClock{}, nil)
	loader := admission.NewLoader(inv)
	summary, err := dump.Read([]string{"-"}, dump.Options{
		Sink: loader.Add, Namespace: "default", Stdin: strings.NewReader(strings.Join(documents, "\n---\n")),
	})
	if err != nil {
		t.Fatal(err)
	}
	loader.Close(summary.Coverage)
	return inv
}

func object(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, name, rest)
}

func pod(name, spec string) string { return object("v1", "Pod", name, "spec: {"+spec+"}") }

func node(status string) string {
	return "{apiVersion: v1, kind: Node, metadata: {name: a, labels: {k: v}}, status: {capacity: {cpu: 2, pods: 9}, " + status + "}}"
}

func TestHandWrittenObjectsAreJudgedAsAClusterWouldHaveThem(t *testing.T) {
	const (
		hostNetwork = "hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]"
		twoCPUs     = "containers: [{resources: {limits: {cpu: 2}}}]"
		noCPU       = "Insufficient cpu"
		fits        = "fits"
	)
	limits := func(item string) string {
		return object("v1", "LimitRange", "l", "spec: {limits: [{type: Container, "+item+"}]}")
	}
	profile, err := factory.NewRegistry().Build(nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		objects []string
		want    string
	}{
		"container limit":         {[]string{pod("p", "initContainers: [{resources: {limits: {cpu: 3}}}]")}, noCPU},
		"pod limit":               {[]string{pod("p", "resources: {limits: {cpu: 3}}")}, noCPU},
		"pod limit over requests": {[]string{pod("p", "resources: {limits: {cpu: 3}}, containers: [{resources: {requests: {cpu: 1}}}]")}, fits},
		"host network":            {[]string{pod("old", "nodeName: a, "+hostNetwork), pod("p", hostNetwork)}, "free ports"},
		"namespace's name label": {[]string{pod("old", "nodeName: a"), pod("p", `affinity: {podAntiAffinity: {
			requiredDuringSchedulingIgnoredDuringExecution: [
			{topologyKey: k, labelSelector: {}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}}]}}`)}, "anti-affinity"},
		"LimitRange after the pod": {[]string{pod("p", "containers: [{}]"), limits("defaultRequest: {cpu: 3}")}, noCPU},
		"LimitRange for a bound pod": {
			[]string{pod("old", "nodeName: a, containers: [{}]"), pod("p", twoCPUs), limits("default: {cpu: 1}")}, noCPU,
		},
		"own limit before a LimitRange": {[]string{pod("p", twoCPUs), limits("defaultRequest: {cpu: 3}")}, fits},
		"a pod from a server stays": {[]string{
			"{apiVersion: v1, kind: Pod, metadata: {name: p, resourceVersion: '1'}, spec: {containers: [{}]}}", limits("defaultRequest: {cpu: 3}"),
		}, fits},
		"RuntimeClass overhead": {
			[]string{pod("p", "runtimeClassName: r, "+twoCPUs), object("node.k8s.io/v1", "RuntimeClass", "r", "overhead: {podFixed: {cpu: 1m}}")},
			noCPU,
		},
		"RuntimeClass nodes": {
			[]string{pod("p", "runtimeClassName: r"), object("node.k8s.io/v1", "RuntimeClass", "r", "scheduling: {nodeSelector: {k: w}}")},
			"affinity/selector",
		},
		"node not ready":      {[]string{node("conditions: [{type: Ready, status: 'False'}]"), pod("p", "")}, "untolerated taint"},
		"node under pressure": {[]string{node("conditions: [{type: DiskPressure, status: 'True'}]"), pod("p", "")}, "untolerated taint"},
		"claim template and default class": {[]string{
			pod("p", "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {}}}}]"),
			`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com, ` +
				`metadata: {name: s, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`,
		}, fits},
		"the later of two bound and pending": {[]string{pod("p", "nodeName: a, "+twoCPUs), pod("p", twoCPUs)}, fits},
		"the later of two pending and bound": {[]string{pod("old", twoCPUs), pod("old", "nodeName: a, "+twoCPUs), pod("p", twoCPUs)}, noCPU},
	} {
		inv := load(t, append([]string{node("")}, tc.objects...)...)
		placement, err := inv.Cluster.Place(t.Context(), profile, inv.Pending()[0], 0)
		got := fits
		if placement.Rejection != nil {
			got = placement.Rejection.Message
		}
		if err != nil || len(inv.Pending()) != 1 || !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, tc.want)
		}
	}
}

func TestPriorityComesFromTheClass(t *testing.T) {
	class := func(name, rest string) string { return object("scheduling.k8s.io/v1", "PriorityClass", name, rest) }
	inv := load(t, pod("named", "priorityClassName: high"), pod("unnamed", ""),
		pod("system", "priorityClassName: system-node-critical"), pod("lost", "priorityClassName: gone"),
		class("high", "value: 9"), class("usual", "value: 3, globalDefault: true"))
	for i, want := range []int32{9, 3, 2_000_001_000, 0} {
		if p := inv.Pending()[i]; *p.Spec.Priority != want || len(p.Spec.Tolerations) != 2 || p.Spec.Tolerations[0].Key != v1.TaintNodeNotReady {
			t.Errorf("%s has the priority %d and the tolerations %v", p.Name, *p.Spec.Priority, p.Spec.Tolerations)
		}
	}
	if gaps := inv.Gaps(nil); len(gaps) != 1 || !strings.Contains(gaps[0].Text, `no PriorityClass "gone"`) {
		t.Errorf("the gaps are %v", gaps)
	}
}

func TestIncompleteClusterIsNoticed(t *testing.T) {
	kubelet := node("nodeInfo: {kubeletVersion: v1.34.3}")
	for want, objects := range map[string][]string{
		"bound to 1 node(s) that the input lacks": {node(""), pod("old", "nodeName: b")},
		"no running pods":                         {kubelet, pod("p", "")},
		"pods of the namespace default alone":     {kubelet, pod("old", "nodeName: a")},
		"no persistentvolumeclaims":               {node(""), pod("p", "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]")},
	} {
		inv := load(t, objects...)
		if gaps := inv.Gaps(inv.Pending()); len(gaps) != 1 || !gaps[0].Decisive || !strings.Contains(gaps[0].Text, want) {
			t.Errorf("got %v, want a gap with %q", gaps, want)
		}
	}
}
