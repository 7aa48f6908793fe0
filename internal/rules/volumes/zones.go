package volumes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// Zones keeps a pod in the zones and regions that its bound volumes are labelled with.
type Zones struct{}

// A zoneKey is a zone or region label of a volume. A node that lacks the label may have the newer one instead.
type zoneKey struct{ key, newer string }

func zoneKeys() [4]zoneKey {
	return [...]zoneKey{
		{v1.LabelTopologyZone, v1.LabelTopologyZone}, {v1.LabelTopologyRegion, v1.LabelTopologyRegion},
		{v1.LabelFailureDomainBetaZone, v1.LabelTopologyZone}, {v1.LabelFailureDomainBetaRegion, v1.LabelTopologyRegion},
	}
}

type zoneRequirement struct {
	zoneKey
	values []string
}

func (d zoneRequirement) metBy(n *algorithm.Node) bool {
	value, ok := n.Labels[d.key]
	if !ok {
		value, ok = n.Labels[d.newer]
	}
	return ok && slices.Contains(d.values, value)
}

// Describe implements [algorithm.Describer].
func (Zones) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"NoVolumeZoneConflict"},
		Summary: "nodes outside the zone or region that a volume is labelled with",
		Runs:    algorithm.ForSafety,
		Plugin:  "VolumeZone",
	}
}

// Watches implements [algorithm.Watcher].
func (Zones) Watches() []algorithm.Kind { return claimKinds() }

// Filter implements [algorithm.Predicate].
func (Zones) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	var requirements []zoneRequirement
	for vol, claim := range claimsOf(v, p.Pod) {
		switch {
		case vol.Ephemeral != nil:
		case claim == nil:
			return claimMissing(vol), nil
		case waitsForConsumer(v, claim):
		case claim.Spec.VolumeName == "":
			return algorithm.Nowhere(unboundImmediate, ""), nil
		case volumeOf(v, claim) == nil:
			return algorithm.Nowhere(fmt.Sprintf("persistentvolume %q not found", claim.Spec.VolumeName), ""), nil
		default:
			requirements = append(requirements, zoneRequirementsOf(volumeOf(v, claim))...)
		}
	}
	if requirements == nil {
		return algorithm.Filter{}, nil
	}

	keys := zoneKeys()
	unmet := func(n *algorithm.Node) int {
		hasLabel := func(k zoneKey) bool {
			_, ok := n.Labels[k.key]
			return ok
		}
		if !slices.ContainsFunc(keys[:], hasLabel) {
			return -1 // a cluster of one zone need not label its nodes
		}
		return slices.IndexFunc(requirements, func(d zoneRequirement) bool { return !d.metBy(n) })
	}
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict { return algorithm.FitsIf(unmet(n) < 0) },
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			d := requirements[unmet(n)]
			detail := fmt.Sprintf("needs %s=%s", d.key, strings.Join(d.values, " or "))
			return []algorithm.Reason{{Text: "node(s) had no available volume zone", Detail: detail, Unresolvable: true}}
		},
		Reads: algorithm.NodeObject(fmt.Sprintf("%q", requirements)),
	}, nil
}

// zoneRequirementsOf leaves out a label whose list has an empty item, as kube-scheduler does.
func zoneRequirementsOf(pv *v1.PersistentVolume) (requirements []zoneRequirement) {
	for _, k := range zoneKeys() {
		values := strings.Split(pv.Labels[k.key], "__")
		if !slices.Contains(values, "") {
			requirements = append(requirements, zoneRequirement{k, values})
		}
	}
	return requirements
}
