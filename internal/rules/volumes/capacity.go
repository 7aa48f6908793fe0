package volumes

import (
	"context"
	"math"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/berth-scheduler/berth/algorithm"
)

// SpareCapacity favours the nodes on which a pod's unbound claims would take the
// smallest share of the storage. It scores only in the releases that do so.
type SpareCapacity struct{}

// Describe implements [algorithm.Describer].
func (SpareCapacity) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"StorageCapacityPriority"},
		Summary: "from 1.37, nodes with much storage left for the pod's unbound claims",
		Weight:  1,
		Plugin:  "VolumeBinding",
	}
}

// Watches implements [algorithm.Watcher].
func (SpareCapacity) Watches() []algorithm.Kind { return Binding{}.Watches() }

// Scorer implements [algorithm.Priority].
func (SpareCapacity) Scorer(_ context.Context, p *algorithm.Pod, v *algorithm.View, _ algorithm.NodeSet) (algorithm.Scorer, error) {
	if !v.Behaviour().ScoresStorageCapacity {
		return algorithm.Scorer{}, nil
	}
	claims, _ := newPodClaims(p.Pod, v)
	if claims == nil || claims.unbound == nil {
		return algorithm.Scorer{}, nil
	}
	return algorithm.Scorer{Score: claims.spareShare, Reads: claims.reads()}, nil
}

// storageUse is what a pod would take of one class's storage on a node, in bytes.
type storageUse struct{ requested, capacity int64 }

// spareShare returns the mean, over the classes, of the percentage that would be left.
func (p *podClaims) spareShare(n *algorithm.Node) int64 {
	_, _, volumes := p.match(n)
	uses := p.useOfVolumes(volumes)
	if len(uses) == 0 {
		uses = p.useOfCapacity(n)
	}
	var sum int64
	for _, use := range uses {
		if use.requested < use.capacity {
			sum += algorithm.MaxScore - use.requested*algorithm.MaxScore/use.capacity
		}
	}
	return int64(math.Round(float64(sum) / float64(max(1, len(uses)))))
}

// useOfVolumes adds up, by storage class, the claims that get an existing volume.
func (p *podClaims) useOfVolumes(volumes []*v1.PersistentVolume) map[string]storageUse {
	uses := map[string]storageUse{}
	for i, pv := range volumes {
		if w := p.unbound[i]; pv != nil {
			use := uses[w.class.Name]
			uses[w.class.Name] = storageUse{use.requested + w.size.Value(), use.capacity + pv.Spec.Capacity.Storage().Value()}
		}
	}
	return uses
}

// useOfCapacity adds up the claims by storage class, for a node on which they must all be provisioned.
func (p *podClaims) useOfCapacity(n *algorithm.Node) map[string]storageUse {
	uses := map[string]storageUse{}
	for _, w := range p.unbound {
		if pool := w.largestCapacity(p.view, n); pool != nil {
			uses[w.class.Name] = storageUse{uses[w.class.Name].requested + w.size.Value(), pool.Capacity.Value()}
		}
	}
	return uses
}

// largestCapacity returns the largest published capacity from which the claim's volume could be made for the node, or nil.
func (w *unboundClaim) largestCapacity(v *algorithm.View, n *algorithm.Node) (best *storagev1.CSIStorageCapacity) {
	if w.largestNew == nil {
		return nil
	}
	for _, published := range algorithm.IndexBy(v, capacities{w.class.Name}).Near(n) {
		for _, c := range published {
			suits := c.Capacity != nil && largestVolumeOf(c).Value() >= w.size.Value() && isInTopology(n, c)
			if suits && (best == nil || c.Capacity.Value() > best.Capacity.Value()) {
				best = c
			}
		}
	}
	return best
}
