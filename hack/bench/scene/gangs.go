package scene

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/internal/engine/gang"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// SetRacks deals the nodes out to a number of racks.
func (s *Scene) SetRacks(racks int) {
	for i, n := range s.Nodes {
		n.Labels["rack"] = fmt.Sprint("rack-", i%racks)
	}
}

// AsGang returns the same scene, with the pending pods as one gang that must be within a rack.
func (s *Scene) AsGang() *Scene {
	group := PodGroup("job", int32(len(s.Pending))).Build()
	group.Annotations = map[string]string{gang.TopologyAnnotation: "rack"}
	out := *s
	out.Others, out.Pending = append(slices.Clone(s.Others), group), nil
	for _, p := range s.Pending {
		p = p.DeepCopy()
		p.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: &group.Name}
		out.Pending = append(out.Pending, p)
	}
	return &out
}
