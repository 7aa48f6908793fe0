package scene_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/hack/bench/scene"
)

func TestScenesStartLegal(t *testing.T) {
	for _, w := range scene.All() {
		s, err := scene.New(w, scene.Size{Nodes: 60, Running: 1800, Pending: 10})
		if err != nil {
			t.Fatal(err)
		}
		if faults := scene.Violations(s.Nodes, s.Running); faults != nil {
			t.Errorf("%s: %q", w, faults)
		}
	}
}

func TestViolationsAreFound(t *testing.T) {
	for w, want := range map[scene.Workload][]string{
		scene.Basic:        nil,
		scene.AntiAffinity: {"pending-1 on node-00000 is beside a peer", "pending-2 on node-00000 is beside a peer"},
		scene.Spread:       {"web has [0 0 3] pods in the zones"},
		scene.Tight:        {"pending-2 on node-00000 overfills it"},
	} {
		s, err := scene.New(w, scene.Size{Nodes: 3, Pending: 3})
		if err != nil {
			t.Fatal(err)
		}
		var crowded []*v1.Pod
		for _, p := range s.Pending {
			p.Spec.NodeName = s.Nodes[0].Name
			crowded = append(crowded, p)
		}
		if diff := cmp.Diff(want, scene.Violations(s.Nodes, crowded)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", w, diff)
		}
	}
}
