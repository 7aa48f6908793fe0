package dump_test

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/input/dump"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
	"github.com/berth-scheduler/berth/internal/kube/limits"
)

type entry struct{ path, text string }

func archiveOf(t *testing.T, entries ...entry) string {
	t.Helper()
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, e := range entries {
		if err := w.WriteHeader(&tar.Header{Name: "./" + e.path, Size: int64(len(e.text))}); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write([]byte(e.text))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func folderOf(t *testing.T, entries ...entry) string {
	t.Helper()
	folder := t.TempDir()
	for _, e := range entries {
		path := filepath.Join(folder, e.path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(e.text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// inEachForm reads the files as a folder and as archives, and passes on the objects' names, sorted and each once.
func inEachForm(t *testing.T, entries []entry, check func(form, got string, summary dump.Summary, err error)) {
	t.Helper()
	backwards := slices.Clone(entries)
	slices.Reverse(backwards)
	for _, form := range []struct{ name, path, stdin string }{
		{"folder", folderOf(t, entries...), ""},
		{"tar", "-", archiveOf(t, entries...)},
		{"tar.gz, backwards", "-", zipped(archiveOf(t, backwards...))},
	} {
		got, summary, err := read(form.path, form.stdin)
		names := strings.Split(got, ", ")
		slices.Sort(names)
		check(form.name, strings.Join(slices.Compact(names), ", "), summary, err)
	}
}

func TestBundleGivesItsObjectsAndNothingElse(t *testing.T) {
	for name, entries := range map[string][]entry{
		"troubleshoot.sh": {
			{"b/analysis.json", `[{"name": "x"}]`},
			{"b/host-collectors/etcd.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: static}}"},
			{"b/cluster-resources/resources.json", `[{"kind": "APIResourceList"}]`},
			{"b/cluster-resources/._nodes.json", "\x00"},
			{"b/cluster-resources/nodes.json", node},
			{"b/cluster-resources/nodes-errors.json", "null"},
			{"b/cluster-resources/pods-errors.json", "{}"},
			{"b/cluster-resources/events-errors.json", `["forbidden"]`},
			{"b/cluster-resources/pods/home.json", "[" + pod + "]"},
			{"b/cluster-resources/pods/logs/home/p/out.json", "not JSON: {"},
		},
		"troubleshoot.sh without kinds": {
			{"cluster-resources/nodes.json", `{"metadata": {}, "items": [{"metadata": {"name": "a"}}]}`},
			{"cluster-resources/pods/home.json", `[{"metadata": {"name": "p"}}]`},
			{"cluster-resources/pvcs/home.json", `{"metadata": {}, "items": null}`},
		},
		"must-gather": {
			{"m/image/etcd_info/members.json", `{"members": []}`},
			{"m/image/cluster-scoped-resources/core/nodes/a.yaml", node},
			{"m/image/namespaces/home/core/pods.yaml", "apiVersion: v1\nitems:\n- " + pod + "\nkind: PodList"},
			{"m/image/namespaces/home/core/services.yaml", "apiVersion: v1\nitems: null\nkind: ServiceList"},
			{"m/image/namespaces/home/pods/p/p.yaml", pod},
			{"m/image/namespaces/home/pods/p/c/status.json", ""},
		},
		"no bundle": {{"nodes.json", node}, {"shop/pods.yaml.gz", zipped(pod)}, {"logs.txt", "{"}},
	} {
		inEachForm(t, entries, func(form, got string, summary dump.Summary, err error) {
			if got != both || err != nil || summary.Gaps != nil {
				t.Errorf("%s as a %s gives %q, the gaps %v and the error %v", name, form, got, summary.Gaps, err)
			}
		})
	}
}

func TestBundleThatCouldNotListSomethingIsIncomplete(t *testing.T) {
	for _, tc := range []struct{ file, text, want string }{
		{"pods-errors.json", `{"shop": "forbidden"}`, `pods-errors.json: the bundle could not list pods ("shop: forbidden")`},
		{"pvs-errors.json", `["timeout"]`, `persistentvolumes ("timeout")`},
		{"storage-errors.json", "no JSON", "storageclasses"},
		{"pod-disruption-budgets-info.json", `{"shop": "forbidden"}`, "poddisruptionbudgets"},
		{"pods/shop.json", "", "shop.json is empty"},
	} {
		entries := []entry{{"cluster-resources/nodes.json", node}, {"cluster-resources/" + tc.file, tc.text}}
		inEachForm(t, entries, func(form, _ string, summary dump.Summary, err error) {
			if err != nil || len(summary.Gaps) != 1 || !summary.Gaps[0].Decisive || !strings.Contains(summary.Gaps[0].Text, tc.want) {
				t.Errorf("a %s gives %v and %v, want a gap with %q", form, summary.Gaps, err, tc.want)
			}
		})
	}
}

func TestOnlyABundlesOtherFilesArePassedOver(t *testing.T) {
	for _, bad := range []entry{
		{"beside.json", `{"a": 1}`},
		{"repo/cluster-resources/values.yaml", "a: 1"},
		{"b/cluster-resources/pods/shop.json", pod[:40]},
		{"b/cluster-resources/more.json", pod + pod[:40]},
		{"b/namespaces/shop/core/pods.yaml", "apiVersion: v1\nitems:\n- " + pod},
		{"b/namespaces/shop/apps/deployments.yaml", "a: b\n c: d"},
	} {
		inEachForm(t, []entry{{"b/cluster-resources/nodes.json", node}, bad}, func(form, _ string, _ dump.Summary, err error) {
			if err == nil || !strings.Contains(err.Error(), filepath.Base(bad.path)+", line") {
				t.Errorf("%s in a %s gives the error %v", bad.path, form, err)
			}
		})
	}
}

func TestManifestsAreNeverTakenForABundle(t *testing.T) {
	folder := folderOf(t, entry{"cluster-resources/nodes.json", node}, entry{"values.yaml", "a: 1"})
	_, err := dump.Read([]string{folder}, dump.Options{Sink: func(kinds.Object) {}, Applying: true})
	if err == nil || !strings.Contains(err.Error(), "values.yaml") {
		t.Errorf("got the error %v", err)
	}
}

func TestBadArchiveIsRefused(t *testing.T) {
	whole := archiveOf(t, entry{"cluster-resources/nodes.json", node}, entry{"a.log", strings.Repeat("x", 5000)})
	compressed := zipped(whole)
	huge := `{"metadata": {"name": "` + strings.Repeat("x", 2*limits.MaxBytes) + `"}}`
	for _, tc := range []struct{ text, want string }{
		{whole[:3000], "cut short"},
		{compressed[:len(compressed)-4], "cut short"},
		{archiveOf(t, entry{"a.log", "x"}), "has no file that ends in .json"},
		{archiveOf(t, entry{"\x1b[2J.json", "{}"}), `"\x1b[2J.json"`},
		{archiveOf(t, entry{"cluster-resources/nodes.json", huge}), "16 MiB at most"},
	} {
		_, _, err := read("-", tc.text)
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want an error with %q", err, tc.want)
		}
	}
}
