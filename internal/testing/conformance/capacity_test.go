package conformance_test

import (
	"fmt"
	"maps"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
	"github.com/berth-scheduler/berth/internal/testing/testcluster"
)

// 1.34 has what 1.37 turns on behind a feature gate.
func TestStorageCapacityIsScoredAsByKubeScheduler(t *testing.T) {
	w := &twin{server: clusters.Borrow(t), copy: engine.NewCluster(clock.RealClock{})}
	w.copy.SetRelease(37)
	objects := []Object{TrackingDriver(), Class("fast", Driver), Class("slow", Driver), Class("local", "")}
	for i, size := range []string{"7Gi", "20Gi", "333Gi"} {
		node := fmt.Sprint("n", i)
		objects = append(objects, Node(node), Volume("disk-"+node, "local", size, node),
			Capacity("fast-"+node, "fast", size, v1.LabelHostname+"="+node), Capacity("slow-"+node, "slow", "30Gi", v1.LabelHostname+"="+node))
	}
	pods := map[string][]string{"one": {"fast"}, "twice": {"fast", "fast"}, "both": {"fast", "slow"}, "static": {"local", "fast"}}
	for name, classes := range pods {
		for i, class := range classes {
			objects = append(objects, Claim(fmt.Sprint(name, i), class, "5Gi"))
		}
	}
	for _, obj := range objects {
		created := obj.Object()
		w.create(t, created)
		if pv, ok := created.(*v1.PersistentVolume); ok {
			pv.Status.Phase = v1.VolumeAvailable
			w.copy.Set(Must(w.server.Client.CoreV1().PersistentVolumes().UpdateStatus(t.Context(), pv, metav1.UpdateOptions{})))
		}
	}
	w.runKubeScheduler(t, `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{schedulerName: berth, plugins: {score: {disabled: [{name: "*"}], enabled: [{name: VolumeBinding}]}}}]
`, "--feature-gates=StorageCapacityScoring=true")

	profile := &algorithm.Profile{Priorities: []algorithm.WeightedPriority{{Name: "Spare", Weight: 1, Priority: volumes.SpareCapacity{}}}}
	for name, classes := range pods {
		pod := Pod(name)
		for i := range classes {
			pod = pod.Mounts(fmt.Sprint(name, i))
		}
		got := map[string]int64{}
		for _, node := range Must(w.copy.Explain(t.Context(), profile, pod.Build(), 0)).Nodes {
			got[node.Name] = node.Total
		}
		w.server.Create(t, pod)
		testcluster.Eventually(t, "the scores of "+name, func() bool { return len(w.loggedScores(name)) == len(got) })
		if want := w.loggedScores(name); !maps.Equal(got, want) {
			t.Errorf("%s: kube-scheduler gives %v, and berth %v", name, want, got)
		}
	}
}
