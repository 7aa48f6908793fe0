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

	. "github.com/berth-scheduler/berth/internal/fixture"
)

// writeDump writes unindented JSON without statuses, which leaves the least room for a ratio to its size.
func writeDump(path string, nodes int) error {
	file := Must(os.Create(path))
	defer file.Close()
	out := bufio.NewWriter(file)
	pod := Pod("").Requests("cpu=100m,memory=256Mi").Image("registry.example/team/app:v1").Build()
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	for i := range 8 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, v1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value of usual length"})
	}
	pod.Name = "pending"
	_, _ = fmt.Fprintf(out, `{"apiVersion":"v1","kind":"List","items":[%s`, Must(json.Marshal(pod)))
	for i := range nodes {
		node := Node(fmt.Sprint("node-", i)).Zone(fmt.Sprint("zone-", i%3)).Has("cpu=16,memory=64Gi").Build()
		node.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
		_, _ = fmt.Fprintf(out, ",%s", Must(json.Marshal(node)))
		for j := range 30 {
			pod.Name, pod.Labels, pod.Spec.NodeName = fmt.Sprint("running-", i, "-", j), Labels(fmt.Sprint("app=app-", (i+j)%200)), node.Name
			_, _ = fmt.Fprintf(out, ",%s", Must(json.Marshal(pod)))
		}
	}
	_, _ = out.WriteString("]}")
	return out.Flush()
}

// BenchmarkExplainDump compares berth explain, as a process, with decoding its input and no more.
func BenchmarkExplainDump(b *testing.B) {
	program := filepath.Join(b.TempDir(), "berth") // the test's own binary is far larger, and that counts as memory
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "./berth").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	// A child's peak starts from its parent's, so all are run before this process has decoded anything.
	type run struct {
		path    string
		took    time.Duration
		peakKiB int64
	}
	runs := map[int]run{}
	sizes := []int{1250, 2500, 5000}
	for _, nodes := range sizes {
		r := run{path: filepath.Join(b.TempDir(), "dump.json")}
		if err := writeDump(r.path, nodes); err != nil {
			b.Fatal(err)
		}
		command, began := exec.CommandContext(b.Context(), program, "explain", "-f", r.path), time.Now()
		if err := command.Run(); err != nil {
			b.Fatal(err)
		}
		r.took, r.peakKiB = time.Since(began), command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
		runs[nodes] = r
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
