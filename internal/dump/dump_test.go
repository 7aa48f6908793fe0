package dump_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/factory"
	"github.com/berth-scheduler/berth/internal/dump"
)

const (
	node    = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": {"capacity": {"cpu": "2", "pods": "9"}}}`
	pending = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"resources": {"limits": {"cpu": "2"}}}]}}`
	noCPU   = "0/1 nodes are available: 1 Insufficient cpu."
)

func load(text string) (*dump.Dump, error) {
	return dump.Load([]string{"-"}, strings.NewReader(text), clock.RealClock{})
}

// fates returns "namespace/name: node or message" for each pending pod.
func fates(t *testing.T, d *dump.Dump, err error) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	profile, err := factory.NewRegistry().Build(nil)
	if err != nil {
		t.Fatal(err)
	}
	var out []string
	for _, pod := range d.Pending {
		placement, err := d.Cluster.Place(t.Context(), profile, pod, 0)
		if err != nil {
			t.Fatal(err)
		}
		if placement.Rejection != nil {
			placement.Node = placement.Rejection.Message
		}
		out = append(out, algorithm.IDOf(pod).String()+": "+placement.Node)
	}
	return strings.Join(out, "\n")
}

func wantFates(t *testing.T, text, want string) {
	t.Helper()
	d, err := load(text)
	if got := fates(t, d, err); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestClusterReadsTheSameHoweverItWasSaved(t *testing.T) {
	list := `{"apiVersion": "v1", "items": [` + node + ",\n" + pending + `], "kind": "List"}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(list)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"list":            list,
		"byte order mark": "\ufeff" + list,
		"UTF-16":          utf16,
		"JSON stream":     pending + "\n" + node,
		"typed list":      `{"apiVersion": "v1", "kind": "NodeList", "items": [` + strings.Replace(node, `"apiVersion": "v1", "kind": "Node", `, "", 1) + "]}" + pending,
		"YAML documents":  "# a comment\r\n---\r\n" + node + "\r\n---\r\n---\r\n" + pending + "\r\n---\r\n",
	} {
		t.Run(name, func(t *testing.T) { wantFates(t, text, "default/p: a") })
	}
}

func TestFolderIsReadWhole(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"nodes.json": node, "shop/pods.yaml": pending, "shop/logs.txt": "not an object"} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	d, err := dump.Load([]string{dir}, nil, clock.RealClock{})
	if got, want := fates(t, d, err), "default/p: a"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLaterObjectOfANameStands(t *testing.T) {
	running := strings.Replace(pending, `"spec": {`, `"spec": {"nodeName": "a", `, 1)
	other := strings.Replace(pending, `"name": "p"`, `"name": "q"`, 1)
	wantFates(t, node+pending+pending, "default/p: a")
	wantFates(t, node+pending+running+other, "default/q: "+noCPU)
	wantFates(t, node+running+pending, "default/p: a")
}

func TestHandWrittenPodsGetTheServersDefaults(t *testing.T) {
	pod := func(name, spec string) string {
		return "\n---\n{apiVersion: v1, kind: Pod, metadata: {name: " + name + ", labels: {app: x}}, spec: {" + spec + "}}"
	}
	const hostNetwork = "hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]"
	const labelled = "# YAML\n{apiVersion: v1, kind: Node, metadata: {name: a, labels: {k: v}}, status: {capacity: {cpu: 2, pods: 9}}}"
	for name, tc := range map[string]struct{ pods, want string }{
		"container limit":         {pod("p", "initContainers: [{resources: {limits: {cpu: 3}}}]"), noCPU},
		"pod limit":               {pod("p", "resources: {limits: {cpu: 3}}"), noCPU},
		"pod limit over requests": {pod("p", "resources: {limits: {cpu: 3}}, containers: [{resources: {requests: {cpu: 1}}}]"), "a"},
		"host network": {
			pod("old", "nodeName: a, "+hostNetwork) + pod("p", hostNetwork),
			"0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports.",
		},
		"namespace's name label": {
			pod("old", "nodeName: a") + pod("p", `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
				{topologyKey: k, labelSelector: {}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}}]}}`),
			"0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules.",
		},
	} {
		t.Run(name, func(t *testing.T) { wantFates(t, labelled+tc.pods, "default/p: "+tc.want) })
	}
}

func TestOtherKindsAreSkippedAndCounted(t *testing.T) {
	d, err := load(`{"apiVersion": "serving.knative.dev/v1", "kind": "Service"} {"apiVersion": "v1", "kind": "Secret"} {"apiVersion": "v1", "kind": "Secret"}
		{"apiVersion": "example.com/v1", "kind": "AllowList", "metadata": {"name": "x"}} {"apiVersion": "example.com/v1", "kind": "Menu", "items": 3}`)
	if err != nil {
		t.Fatal(err)
	}
	if want := map[string]int{"Service": 1, "Secret": 2, "AllowList": 1, "Menu": 1}; !maps.Equal(d.Skipped, want) {
		t.Errorf("skipped %v, want %v", d.Skipped, want)
	}
}

func TestBrokenInputIsRefusedWithItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		node + node + node[:40]: "standard input: document 3: unexpected EOF; the file must be whole, and JSON or YAML",
		"a: b\n c: d":           "line 2",
		"NAME   READY\nweb 1/1": "document 1: this is not a Kubernetes object",
		`{"kind": "Pod"}`:       "document 1: the object needs both an apiVersion and a kind",
		`{"apiVersion": "v1", "kind": "List", "items": [` + node + `, {"kind": "Pod"}]}`: "document 1: items[1]: the Pod needs a metadata.name",
		"apiVersion: v1\nkind: Node\nmetadata: {name: a, labels: {ssd: true}}":           `Node "a": /metadata/labels/ssd must be text; put it in quotes`,
		strings.Replace(node, `"2"`, `"2 cores"`, 1):                                     `Node "a": /status/capacity/cpu: quantities must match`,
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}
