package volumes

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
)

// A waitingClaim is an unbound claim, with all that can be worked out about it without a node.
type waitingClaim struct {
	*v1.PersistentVolumeClaim
	class *storagev1.StorageClass

	// The volumes that would suit it on some node. One that names the claim is the only choice.
	promised *v1.PersistentVolume
	free     byHost[*v1.PersistentVolume]

	// The places with room to make its volume. That matters only if the driver tracks it.
	tracked bool
	room    byHost[labels.Selector]
}

func (w *waitingClaim) size() *resource.Quantity { return w.Spec.Resources.Requests.Storage() }

func newWaitingClaim(v *algorithm.View, claim *v1.PersistentVolumeClaim) *waitingClaim {
	w := &waitingClaim{PersistentVolumeClaim: claim, class: classOf(v, claim), free: byHost[*v1.PersistentVolume]{}, room: byHost[labels.Selector]{}}
	for pv := range algorithm.List[*v1.PersistentVolume](v) {
		w.consider(pv)
	}
	_, sized := claim.Spec.Resources.Requests[v1.ResourceStorage]
	driver := algorithm.Get[*storagev1.CSIDriver](v, "", w.class.Provisioner)
	if w.tracked = sized && driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false); w.tracked {
		for capacity := range algorithm.List[*storagev1.CSIStorageCapacity](v) {
			w.considerRoom(capacity)
		}
	}
	return w
}

func (w *waitingClaim) consider(pv *v1.PersistentVolume) {
	promised := volume.IsVolumeBoundToClaim(pv, w.PersistentVolumeClaim)
	if pv.Spec.ClaimRef != nil && !promised || volume.GetPersistentVolumeClass(pv) != w.class.Name {
		return
	}
	// The helper does all the other tests at once. With no affinity, any node will do for it.
	anywhere := *pv
	anywhere.Spec.NodeAffinity = nil
	match, _ := volume.FindMatchingVolume(w.PersistentVolumeClaim, []*v1.PersistentVolume{&anywhere}, &v1.Node{}, nil, true, true) // a bad selector matches nothing
	switch {
	case match == nil:
	case !promised:
		w.free.add(pv, hostsOf(pv.Spec.NodeAffinity)...)
	case w.promised == nil || pv.Name < w.promised.Name:
		w.promised = pv
	}
}

func (w *waitingClaim) considerRoom(c *storagev1.CSIStorageCapacity) {
	largest := cmp.Or(c.MaximumVolumeSize, c.Capacity)
	if c.StorageClassName != w.class.Name || c.NodeTopology == nil || largest == nil || largest.Cmp(*w.size()) < 0 {
		return
	}
	if selector, err := metav1.LabelSelectorAsSelector(c.NodeTopology); err == nil {
		var hosts []nodeLabel
		for key, value := range c.NodeTopology.MatchLabels {
			hosts = []nodeLabel{{key, value}} // any one of them narrows the search
		}
		w.room.add(selector, hosts...)
	}
}

// smallestFor returns the volume for the claim on this node, or nil.
func (w *waitingClaim) smallestFor(n *algorithm.Node, taken []*v1.PersistentVolume) (best *v1.PersistentVolume) {
	reaches := func(pv *v1.PersistentVolume) bool { return volume.CheckNodeAffinity(pv, n.Labels) == nil }
	if w.promised != nil {
		if reaches(w.promised) {
			return w.promised
		}
		return nil
	}
	for pv := range w.free.near(n) {
		smaller := best == nil || cmp.Or(pv.Spec.Capacity.Storage().Cmp(*best.Spec.Capacity.Storage()), cmp.Compare(pv.Name, best.Name)) < 0
		if smaller && !slices.Contains(taken, pv) && reaches(pv) {
			best = pv
		}
	}
	return best
}

func (w *waitingClaim) canProvision(n *algorithm.Node) algorithm.Verdict {
	allowed := len(w.class.AllowedTopologies) == 0 || slices.ContainsFunc(w.class.AllowedTopologies, func(term v1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, func(r v1.TopologySelectorLabelRequirement) bool {
			value, ok := n.Labels[r.Key]
			return !ok || !slices.Contains(r.Values, value)
		})
	})
	if !allowed || w.class.Provisioner == "" || w.class.Provisioner == volume.NotSupportedProvisioner {
		return noVolume
	}
	if !w.tracked {
		return algorithm.Fits
	}
	for selector := range w.room.near(n) {
		if selector.Matches(labels.Set(n.Labels)) {
			return algorithm.Fits
		}
	}
	return noCapacity
}
