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
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// An unboundClaim is a claim that waits for its first consumer, with everything about it that does not depend on a
// node.
type unboundClaim struct {
	*v1.PersistentVolumeClaim
	class *storagev1.StorageClass
	size  resource.Quantity

	// prebound is a volume whose claimRef names this claim. If there is one, no other volume is considered.
	prebound *parsedVolume
	free     *algorithm.Index[*v1.PersistentVolume]
	// candidates caches the suitable free volumes under each index key, smallest first.
	candidates map[algorithm.IndexKey][]candidate

	// largestNew gives the size of volume that can be made for a node. It is nil unless the driver tracks that.
	largestNew func(*algorithm.Node) *resource.Quantity
}

// A candidate is a volume that suits a claim on some node. Most are never checked against a node, so their node
// affinity is parsed on first use.
type candidate struct {
	volume *v1.PersistentVolume
	parsed *parsedVolume
}

func newUnboundClaim(v *algorithm.View, claim *v1.PersistentVolumeClaim) *unboundClaim {
	size, sized := claim.Spec.Resources.Requests[v1.ResourceStorage]
	w := &unboundClaim{PersistentVolumeClaim: claim, class: classOf(v, claim), size: size, candidates: map[algorithm.IndexKey][]candidate{}}
	w.free = algorithm.IndexBy(v, freeVolumes{w.class.Name})

	reservedForClaim := algorithm.IndexBy(v, volumesByClaim{}).Lookup(algorithm.IndexKey{Name: claim.Namespace, Value: claim.Name})
	if i := slices.IndexFunc(reservedForClaim, w.suits); i >= 0 {
		w.prebound = parseVolume(reservedForClaim[i])
	}
	driver := algorithm.Get[*storagev1.CSIDriver](v, "", w.class.Provisioner)
	if sized && driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false) {
		w.largestNew = largestNewVolume(v, w.class.Name)
	}
	return w
}

// addTo adds to a cache key what the claim asks for. It leaves out the claim's name, so that similar claims share a
// key.
func (w *unboundClaim) addTo(key *digest.Builder) {
	spec := w.Spec
	spec.DataSource, spec.DataSourceRef = nil, nil
	key.Message(&spec)
	key.Message(&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: w.class.Name}, Provisioner: w.class.Provisioner, AllowedTopologies: w.class.AllowedTopologies,
	})
	node, selected := w.Annotations[volume.AnnSelectedNode]
	key.Bool(selected)
	key.String(node)
	key.Bool(w.largestNew != nil)
	w.prebound.addTo(key)
}

// suits reports whether the volume would do for the claim on a node that could reach it.
func (w *unboundClaim) suits(pv *v1.PersistentVolume) bool {
	// FindMatchingVolume makes the checks. Without the node affinity, it accepts any node.
	anywhere := *pv
	anywhere.Spec.NodeAffinity = nil
	volumes := []*v1.PersistentVolume{&anywhere}
	match, _ := volume.FindMatchingVolume(w.PersistentVolumeClaim, volumes, &v1.Node{}, nil, true, true) // a bad selector matches nothing
	return match != nil && volume.GetPersistentVolumeClass(pv) == w.class.Name
}

func bySize(a, b *v1.PersistentVolume) int {
	return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
}

func (w *unboundClaim) candidatesAmong(key algorithm.IndexKey, volumes []*v1.PersistentVolume) []candidate {
	candidates, known := w.candidates[key]
	if !known {
		for _, pv := range volumes {
			if w.suits(pv) {
				candidates = append(candidates, candidate{volume: pv})
			}
		}
		slices.SortFunc(candidates, func(a, b candidate) int { return bySize(a.volume, b.volume) })
		w.candidates[key] = candidates
	}
	return candidates
}

func (c *candidate) reachableFrom(n *algorithm.Node) bool {
	if c.parsed == nil {
		c.parsed = parseVolume(c.volume)
	}
	return c.parsed.reachableFrom(n.Node)
}

// smallestFor returns the smallest volume that suits the claim on this node and is not taken, or nil.
func (w *unboundClaim) smallestFor(n *algorithm.Node, taken []*v1.PersistentVolume) (best *v1.PersistentVolume) {
	if w.prebound != nil {
		if w.prebound.reachableFrom(n.Node) {
			return w.prebound.PersistentVolume
		}
		return nil
	}
	for key, volumes := range w.free.Near(n) {
		candidates := w.candidatesAmong(key, volumes)
		for i := range candidates {
			if c := &candidates[i]; !slices.Contains(taken, c.volume) && c.reachableFrom(n) {
				if best == nil || bySize(c.volume, best) < 0 {
					best = c.volume
				}
				break
			}
		}
	}
	return best
}

func (w *unboundClaim) canProvision(n *algorithm.Node) algorithm.Verdict {
	allowed := len(w.class.AllowedTopologies) == 0 ||
		slices.ContainsFunc(w.class.AllowedTopologies, func(term v1.TopologySelectorTerm) bool { return matchesTerm(n, term) })
	if !allowed || w.class.Provisioner == "" || w.class.Provisioner == volume.NotSupportedProvisioner {
		return noVolume
	}
	if w.largestNew != nil {
		if largest := w.largestNew(n); largest == nil || largest.Cmp(w.size) < 0 {
			return noCapacity
		}
	}
	return algorithm.Fits
}

// matchesTerm reports whether the node meets every requirement of the term. An empty term matches no node.
func matchesTerm(n *algorithm.Node, term v1.TopologySelectorTerm) bool {
	for _, r := range term.MatchLabelExpressions {
		if value, ok := n.Labels[r.Key]; !ok || !slices.Contains(r.Values, value) {
			return false
		}
	}
	return len(term.MatchLabelExpressions) > 0
}

// largestNewVolume returns a function that gives the size of the largest volume of
// a class that can be made for a node, or nil if no capacity is published for it.
func largestNewVolume(v *algorithm.View, class string) func(*algorithm.Node) *resource.Quantity {
	index := algorithm.IndexBy(v, capacities{class})
	return algorithm.Derive(v, algorithm.NodeObject(capacities{class}).AndObjects(), func(n *algorithm.Node) (largest *resource.Quantity) {
		for _, published := range index.Near(n) {
			for _, c := range published {
				size := largestVolumeOf(c)
				if size != nil && (largest == nil || largest.Cmp(*size) < 0) && isInTopology(n, c) {
					largest = new(size.DeepCopy())
				}
			}
		}
		return largest
	})
}

func largestVolumeOf(c *storagev1.CSIStorageCapacity) *resource.Quantity {
	return cmp.Or(c.MaximumVolumeSize, c.Capacity)
}

func isInTopology(n *algorithm.Node, c *storagev1.CSIStorageCapacity) bool {
	selector, err := metav1.LabelSelectorAsSelector(c.NodeTopology)
	return err == nil && selector.Matches(labels.Set(n.Labels))
}
