package dump_test

import (
	"bytes"
	"compress/gzip"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/input/inventory"
	"github.com/berth-scheduler/berth/internal/input/redact"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/testing/fixture"
)

const (
	node = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": {"capacity": {"cpu": "2", "pods": "9"}}}`
	pod  = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, ` +
		`"spec": {"containers": [{"resources": {"limits": {"cpu": "2"}}}]}}`
	both = "Node /a, Pod home/p"
)

// read returns the kind and name of each object.
func read(path, stdin string) (string, dump.Summary, error) {
	var names []string
	sink := func(obj kinds.Object) { names = append(names, kinds.Of(obj)+" "+obj.GetNamespace()+"/"+obj.GetName()) }
	summary, err := dump.Read([]string{path}, dump.Options{Stdin: strings.NewReader(stdin), Namespace: "home", Sink: sink})
	return strings.Join(names, ", "), summary, err
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestClusterReadsTheSameHoweverItWasSaved(t *testing.T) {
	list := `{"apiVersion": "v1", "items": [` + node + ",\n" + pod + `], "kind": "List"}`
	bare := strings.Replace(node, `"apiVersion": "v1", "kind": "Node", `, "", 1)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(list)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"list":                  list,
		"byte order mark":       "\ufeff" + list,
		"UTF-16":                utf16,
		"gzip":                  zipped(list),
		"JSON stream":           node + "\n" + pod,
		"array":                 "[" + node + "," + pod + "]",
		"list in a list":        `{"apiVersion": "v1", "kind": "List", "items": [` + list + "]}",
		"typed list":            `{"apiVersion": "v1", "kind": "NodeList", "items": [` + bare + "]}" + pod,
		"typed list, kind last": `{"items": [` + bare + `], "apiVersion": "v1", "kind": "NodeList"}` + pod,
		"YAML documents":        "# a comment\r\n---\r\n" + node + "\r\n---\r\n---\r\n" + pod + "\r\n---\r\n",
		"kubectl's YAML": "apiVersion: v1\nitems:\n- " + node + "\n# a comment\n" +
			"- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: p\n    annotations:\n      a: |\n        - x\nkind: List\n",
		"indented items, old line ends": "%YAML 1.1\r---\rkind: List\rapiVersion: v1\ritems: # all\r\r" +
			"  - " + node + "\r  -\r    " + pod + "\r...\r",
		"YAML sequence": "- " + node + "\n- " + pod,
		"flow items":    "kind: List\napiVersion: v1\nitems:\n  [" + node + ",\n  " + pod + "]",
		"kubectl's KYAML": "---\n{\n  apiVersion: \"v1\",\n  items: [{\n    " + node[1:len(node)-1] +
			",\n  }, {\n    " + pod[1:len(pod)-1] + ",\n  }],\n  kind: \"List\",\n}\n",
		"aliases across items": "x: &v v1\nitems:\n- {apiVersion: *v, kind: Node, metadata: {name: a}, spec: &none {}}\n" +
			"- {apiVersion: *v, kind: Pod, metadata: {name: p}, spec: *none}\nkind: List\napiVersion: *v",
		"JSON, then YAML": node + "\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: p\n",
	} {
		got, summary, err := read("-", text)
		if got != both || err != nil || summary.Gaps != nil {
			t.Errorf("%s gives %q, the gaps %v and the error %v", name, got, summary.Gaps, err)
		}
	}
}

func TestFolderIsReadWhole(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{"nodes.json": node, "shop/pods.yaml.gz": zipped(pod), "shop/p/logs.txt": "not an object", ".git/x.json": "{"}
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, _, err := read(dir, "")
	if got != both || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestOtherKindsAreSkippedAndCounted(t *testing.T) {
	got, summary, err := read("-", `{"apiVersion": "serving.knative.dev/v1", "kind": "Service"}
		{"apiVersion": "v1", "kind": "Secret"} {"apiVersion": "v1", "kind": "Secret"}
		{"apiVersion": "example.com/v1", "kind": "AllowList", "metadata": {"name": "x"}}
		{"apiVersion": "example.com/v1", "kind": "Menu", "items": 3}
		{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "check", "annotations": {"helm.sh/hook": "test"}}}
		{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate", "annotations": {"helm.sh/hook": "pre-upgrade"}}}`)
	want := map[string]int{"Service": 1, "Secret": 2, "AllowList": 1, "Menu": 1, "Helm hook": 1}
	if !maps.Equal(summary.Skipped, want) || got != "Job home/migrate" || err != nil {
		t.Errorf("read %q, skipped %v and met %v", got, summary.Skipped, err)
	}
}

func TestWhatIsLeftOutAndMattersIsAGap(t *testing.T) {
	for _, tc := range []struct{ text, want string }{
		{"{apiVersion: v1, kind: ' Pod', spec: {containers: []}}", "looks like a pod"},
		{"# nothing\n", "standard input is empty"},
		{
			"apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  nodeselector: {a: b}",
			`line 5: Pod "p": the field /spec/nodeselector is unknown`,
		},
		{"{apiVersion: extensions/v1beta1, kind: Deployment}", "berth reads apps/v1 Deployment"},
		{"{apiVersion: argoproj.io/v1alpha1, kind: Rollout, spec: {template: {spec: {containers: [{}]}}}}", "does not know the kind Rollout"},
		{`{"apiVersion": "v1", "kind": "NodeList", "metadata": {"continue": "more"}, "items": [` + node + "]}", "only the first page"},
	} {
		_, summary, err := read("-", tc.text)
		if err != nil || len(summary.Gaps) != 1 || !summary.Gaps[0].Decisive || !strings.Contains(summary.Gaps[0].Text, tc.want) {
			t.Errorf("got %v and %v, want a gap with %q", summary.Gaps, err, tc.want)
		}
	}
}

func TestBrokenInputIsRefusedWithItsPlace(t *testing.T) {
	for _, tc := range []struct{ text, want string }{
		{node + "\n" + node + "\n" + node[:40], "standard input, line 3: the file is cut short"},
		{zipped(node)[:60], "the file is cut short"},
		{node + "\n==== START logs for container c\na: b: c\n", "--output-directory"},
		{"{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {taints: [{effect: Noschedule}]}}", "use NoSchedule"},
		{"kind: List\napiVersion: v1\nitems:\n- " + node + "\n- a: b\n   c: d", "line 6"},
		{
			"kind: List\napiVersion: v1\nitems:\n- " + node + "\n\n- {apiVersion: v1, kind: Pod}",
			"line 6 (items[1]): the Pod needs a metadata.name",
		},
		{"a: b\n c: d", "line 2"},
		{"{\n\"kind\" \"Pod\"}", "line 2: invalid character '\"' after object name (expecting ':'); correct the JSON"},
		{"{\u201ckind\u201d: \"Pod\"}", "correct the JSON"},
		{"kind: NodeList\napiVersion: v1\nitems:\n- metadata:\n\tname: a", "indent with spaces, not tabs"},
		{"kind: {{ .Kind }}", "this looks like a template, so render it first"},
		{"NAME   READY\nweb 1/1", "line 1: this is not a Kubernetes object"},
		{`{"kind": "Pod"}`, "line 1: the object needs both an apiVersion and a kind"},
		{"apiVersion: v1\nitems:\n- " + node, "the list has no kind"},
		{"apiVersion: v1\nkind: Node\nmetadata: {name: a}\napiVersion: v1", "line 4"},
		{`{"apiVersion": "v1", "kind": "List", "items": [` + node + `, {"kind": "Pod"}]}`, "line 1 (items[1]): the Pod needs a metadata.name"},
		{
			"apiVersion: v1\nkind: Node\nmetadata: {name: a, labels: {ssd: true}}",
			`line 3: Node "a": /metadata/labels/ssd must be text in quotes`,
		},
		{strings.Replace(node, `"2"`, `"2 cores"`, 1), `Node "a": /status/capacity/cpu: quantities must match`},
		{strings.Replace(pod, `"2"`, `"-2"`, 1), "negative amount of cpu"},
		{`{"apiVersion": "v1", "kind": "List", "items": [], "snapshot": {"version": 1000}}`, "upgrade berth"},
	} {
		_, _, err := read("-", tc.text)
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("error = %v, want one with %q", err, tc.want)
		}
	}
}

func TestAnObjectLargerThanAServerStoresIsRefused(t *testing.T) {
	const start = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{}`
	objects := start + strings.Repeat(",{}", 260_000) + "]}}"
	nulls := start + strings.Repeat(",null", 260_000) + "]}}"
	list := `{"kind": "List", "apiVersion": "v1", "items": [` + node + ",\n" + nulls + "]}"
	inYAML := "kind: Pod\nspec:\n  containers:\n" + strings.Repeat("  - {}\n", 410_000)
	long := `{"kind": "` + strings.Repeat("x", 17<<20) + `"}`
	for name, tc := range map[string]struct{ text, want string }{
		"objects":             {zipped(objects), "line 1: an object can hold"},
		"nulls in a list":     {list, "line 2 (items[1]): an object can hold"},
		"items of no type":    {"[{}" + strings.Repeat(",{}", 810_000) + "]", "an object can hold"},
		"YAML":                {inYAML, "line 1, column 1: an object can hold"},
		"YAML like a comment": {"x: [\"a\n  #\"" + strings.Repeat(",{}", 810_000) + "]", "an object can hold"},
		"a long value":        {"[" + long + long + "]", "16 MiB at most"},
		"a long YAML line":    {"kind: " + long, "16 MiB at most"},
		"a long YAML value":   {"kind: |\n" + strings.Repeat("  "+long[:1000]+"\n", 17_000), "16 MiB at most"},
	} {
		_, _, err := read("-", tc.text)
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: error = %.200v, want one with %q", name, err, tc.want)
		}
	}
	table := "apiVersion: v1\nkind: ConfigMap\ndata:\n  table.csv: |\n" + strings.Repeat("    "+strings.Repeat(",", 1000)+"\n", 1000)
	_, _, err := read("-", table)
	if err != nil {
		t.Errorf("the commas of a text count as values: %v", err)
	}
}

func TestAYAMLListIsPassedOnBeforeItHasBeenReadToItsEnd(t *testing.T) {
	items := strings.NewReader("apiVersion: v1\nkind: List\nitems:\n" + strings.Repeat("- "+node+"\n", 20_000))
	var unread atomic.Int64
	counted := readerFunc(func(p []byte) (int, error) {
		defer func() { unread.Store(int64(items.Len())) }()
		return items.Read(p)
	})
	atFirst := sync.OnceValue(unread.Load)
	_, err := dump.Read([]string{"-"}, dump.Options{Stdin: counted, Sink: func(kinds.Object) { atFirst() }})
	if err != nil || atFirst() < items.Size()/2 {
		t.Errorf("%d of %d bytes were unread at the first object (%v)", atFirst(), items.Size(), err)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestDeviceTaintRulesAreReadInEveryVersion(t *testing.T) {
	got, summary, err := read("-", `{"apiVersion": "resource.k8s.io/v1beta2", "kind": "DeviceTaintRule",
		"metadata": {"name": "r"}, "spec": {"deviceSelector": {}}}`)
	if got != "DeviceTaintRule /r" || summary.Gaps != nil || err != nil {
		t.Errorf("read %q, with %v and %v", got, summary.Gaps, err)
	}
}

func TestSnapshotKeepsWhatSchedulingReadsAndNoSecrets(t *testing.T) {
	secret := []string{"hunter2"}
	p := fixture.Pod("p").Requests("cpu=1").Init("").Annotation(v1.LastAppliedConfigAnnotation, secret[0]).Annotation("team", "red").
		Annotation("kubernetes.io/change-cause", "kubectl set env KEY="+secret[0]).
		Annotation("example.com/task", `{"command": "hunter2"}`).Build()
	p.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	for _, c := range []*v1.Container{&p.Spec.InitContainers[0], &p.Spec.Containers[0]} {
		c.Command = secret
		c.Args = secret
		c.Env = []v1.EnvVar{{Name: "KEY", Value: secret[0]}}
		c.ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: secret}}}
		c.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: secret}}}
	}
	terminated := &v1.ContainerStateTerminated{Message: secret[0]}
	p.Status.ContainerStatuses = []v1.ContainerStatus{{State: v1.ContainerState{Terminated: terminated}}}
	d := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: *p.ObjectMeta.DeepCopy()}
	d.Spec.Template.Spec = *p.Spec.DeepCopy()

	var file strings.Builder
	filter := redact.NewFilter()
	filter.Keep(algorithm.Parts{Annotations: []string{"team"}})
	w := dump.NewWriter(&file, filter)
	coverage := inventory.Coverage{Listed: true, Release: 34, Forbidden: []string{"StorageClass"}, Unserved: []string{"DeviceTaintRule"}}
	w.Add(d)
	w.Add(p)
	objects, err := w.Close(coverage, time.Time{})
	if objects != 2 || err != nil {
		t.Fatal(objects, err)
	}
	text := file.String()
	if strings.Contains(text, secret[0]) || strings.Count(text, `"cpu":"1"`) != 2 || strings.Count(text, `"team":"red"`) != 2 {
		t.Errorf("the snapshot is %s", text)
	}
	got, summary, err := read("-", text)
	coverage.Omitted = filter.Omitted()
	diff := cmp.Diff(coverage, summary.Coverage)
	if diff != "" || err != nil || got != "Deployment default/p, Pod default/p" {
		t.Errorf("read %q, with %v and the coverage\n%s", got, err, diff)
	}
}

// Every later release must open this file. Do not regenerate it.
func TestSnapshotOfFormat1Opens(t *testing.T) {
	got, summary, err := read("testdata/snapshot-1.json", "")
	want := "Node /a, Deployment default/web, Pod default/web-1"
	if got != want || err != nil || !summary.Listed || summary.Release != 34 || summary.Gaps != nil {
		t.Errorf("read %q, with %+v and %v", got, summary, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`{"apiVersion": "v1", "items": [` + node + ",\n" + pod + `], "kind": "List"}`)
	f.Add("a: &a {kind: Pod}\n---\n{<<: {apiVersion: v1}, kind: Node, metadata: {name: a}}")
	f.Fuzz(func(t *testing.T, text string) {
		_, _, err := read("-", text)
		if err != nil && !strings.Contains(err.Error(), "standard input") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
