package engine_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/devices"
	"github.com/berth-scheduler/berth/internal/rules/volumes"
	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

// spied notes the nodes that a predicate's check is run on.
type spied struct {
	algorithm.Predicate
	checked *[]string
}

func (s spied) Filter(ctx context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	f, err := s.Predicate.Filter(ctx, p, v)
	check := f.Check
	f.Check = func(n *algorithm.Node) algorithm.Verdict {
		*s.checked = append(*s.checked, n.Name)
		return check(n)
	}
	return f, err
}

func TestAChangeToAnObjectHasOnlyTheNodesThatItAffectsJudgedAgain(t *testing.T) {
	allocatedOnB := DeviceClaim("other", 1).With(func(c *resourcev1.ResourceClaim) {
		c.Status.Allocation = &resourcev1.AllocationResult{}
		c.Status.Allocation.Devices.Results = []resourcev1.DeviceRequestAllocationResult{{Driver: Driver, Pool: "b", Device: "gpu-0"}}
	})
	mounting := func(class string) func(string) []Object {
		return func(name string) []Object { return []Object{Pod(name).Mounts(name), Claim(name, class, "1Gi")} }
	}
	using := func(name string) []Object { return []Object{Pod(name).Uses(name), DeviceClaim(name, 1)} }
	for name, tc := range map[string]struct {
		rule   algorithm.Predicate
		pod    func(name string) []Object // and its claim
		change Object
		want   string
	}{
		"a volume":               {volumes.Binding{}, mounting("local"), Volume("new", "local", "1Gi", "b"), "b"},
		"another class's volume": {volumes.Binding{}, mounting("local"), Volume("new", "other", "1Gi", "b"), ""},
		"a zone's capacity": {
			volumes.Binding{}, mounting("made"), Capacity("new", "made", "1Gi", "topology.kubernetes.io/zone=2"), "b c",
		},
		"an attach limit": {volumes.AttachLimits{}, mounting("made"), CSINode("c", Driver, 0), "c"},
		"a slice":         {devices.NewClaims(), using, Devices("c", 2), "c"},
		"an allocation":   {devices.NewClaims(), using, allocatedOnB, "b"},
	} {
		c := Cluster(
			Node("a").Zone("1"), Node("b").Zone("2"), Node("c").Zone("2"),
			Class("local", ""), Class("made", Driver), TrackingDriver(),
			Volume("v", "local", "1Gi", "a"), Capacity("old", "made", "1Gi", "topology.kubernetes.io/zone=1"),
			GPUs(), Devices("a", 1), Devices("b", 1),
		)
		var checked []string
		profile := &algorithm.Profile{Predicates: []algorithm.NamedPredicate{{Predicate: spied{tc.rule, &checked}}}}
		for _, pod := range []string{"first", "second", "third"} {
			checked = nil
			if pod == "third" {
				c.Set(tc.change.Object())
			}
			objects := tc.pod(pod)
			c.Set(objects[1].Object())
			Must(c.Place(t.Context(), profile, objects[0].(PodBuilder).Build(), 0))
		}
		slices.Sort(checked)
		if got := strings.Join(checked, " "); got != tc.want {
			t.Errorf("after a change to %s, %q are judged; want %q", name, got, tc.want)
		}
	}
}

func TestAnObjectThatTheWatchNeverSawIsFoundToBeGoneByALaterList(t *testing.T) {
	c, holder := Cluster(), algorithm.PodID{Name: "p"}
	reserved := []metav1.Object{DeviceClaim("c", 1).Build()}
	c.Reserve(holder, reserved)
	c.Refresh(DeviceClaim("c", 1).With(func(c *resourcev1.ResourceClaim) { c.UID, c.ResourceVersion = "u", "10" }).Build())
	c.Release(holder, reserved)
	for version, want := range map[string]int{"9": 0, "11": 1} {
		if gone := c.MissingFromList(&resourcev1.ResourceClaim{}, version); len(gone) != want {
			t.Errorf("a list at %s shows %d to be gone, want %d", version, len(gone), want)
		}
	}
}
