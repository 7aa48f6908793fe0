//go:build linux

package cmd_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// A listFormat is how a List is written, item by item.
type listFormat struct {
	start, between, end string
	item                func(metav1.Object) []byte
}

// asJSON does not indent, which leaves the least room for a ratio to the file's size.
func asJSON() listFormat {
	return listFormat{
		`{"apiVersion":"v1","kind":"List","items":[`, ",", "]}", func(obj metav1.Object) []byte { return Must(json.Marshal(obj)) },
	}
}

func asYAML() listFormat {
	return listFormat{
		"apiVersion: v1\nitems:\n", "", "kind: List\n", func(obj metav1.Object) []byte { return Must(yaml.Marshal([]metav1.Object{obj})) },
	}
}

// writeDump writes nodes with 30 running pods each, and one pending pod.
func writeDump(path string, nodes int, format listFormat) error {
	file := Must(os.Create(path))
	defer file.Close()
	out := bufio.NewWriter(file)
	pod := Pod("pending").Requests("cpu=100m,memory=256Mi").Image("registry.example/team/app:v1").Build()
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	for i := range 8 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, v1.EnvVar{
			Name: fmt.Sprint("SETTING_", i), Value: "a value of usual length",
		})
	}
	_, _ = fmt.Fprintf(out, "%s%s", format.start, format.item(pod))
	for i := range nodes {
		node := Node(fmt.Sprint("node-", i)).Zone(fmt.Sprint("zone-", i%3)).Has("cpu=16,memory=64Gi").Build()
		node.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
		_, _ = fmt.Fprintf(out, "%s%s", format.between, format.item(node))
		for j := range 30 {
			pod.Name, pod.Labels, pod.Spec.NodeName = fmt.Sprint("running-", i, "-", j), Labels(fmt.Sprint("app=app-", (i+j)%200)), node.Name
			_, _ = fmt.Fprintf(out, "%s%s", format.between, format.item(pod))
		}
	}
	_, _ = out.WriteString(format.end)
	return out.Flush()
}

// buildBerth returns the program. The test's own binary is far larger, and that counts as memory.
func buildBerth(b *testing.B) string {
	program := filepath.Join(b.TempDir(), "berth")
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "./berth").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return program
}

// An explained is a dump, and what berth explain took on it.
type explained struct {
	path    string
	took    time.Duration
	peakKiB int64
}

func explainDump(b *testing.B, program string, nodes int, format listFormat) explained {
	path := filepath.Join(b.TempDir(), "dump")
	if err := writeDump(path, nodes, format); err != nil {
		b.Fatal(err)
	}
	command, began := exec.CommandContext(b.Context(), program, "explain", "-f", path), time.Now()
	if err := command.Run(); err != nil {
		b.Fatal(err)
	}
	return explained{path, time.Since(began), command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss}
}

// BenchmarkYAMLDump compares berth explain on YAML with the same on JSON.
func BenchmarkYAMLDump(b *testing.B) {
	const nodes = 3000
	program := buildBerth(b)
	for b.Loop() {
		fromJSON, fromYAML := explainDump(b, program, nodes, asJSON()), explainDump(b, program, nodes, asYAML())
		b.ReportMetric(fromYAML.took.Seconds()/fromJSON.took.Seconds(), "time/JSON")
		b.ReportMetric(float64(fromYAML.peakKiB)/float64(fromJSON.peakKiB), "peak/JSON")
	}
}

// BenchmarkExplainDump compares berth explain, as a process, with decoding its input and no more.
func BenchmarkExplainDump(b *testing.B) {
	program := buildBerth(b)
	// A child's peak starts from its parent's, so all are run before this process has decoded anything.
	runs := map[int]explained{}
	sizes := []int{1250, 2500, 5000}
	for _, nodes := range sizes {
		runs[nodes] = explainDump(b, program, nodes, asJSON())
	}
	for _, nodes := range sizes {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			r := runs[nodes]
			text := Must(os.ReadFile(r.path))
			for b.Loop() {
				if err := json.Unmarshal(text, new(any)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(r.took.Seconds(), "s-to-explain")
			b.ReportMetric(r.took.Seconds()/b.Elapsed().Seconds()*float64(b.N), "of-decoding")
			b.ReportMetric(float64(r.peakKiB<<10)/float64(len(text)), "peak/file")
		})
	}
}
