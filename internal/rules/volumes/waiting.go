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

// A waitingClaim is an unbound claim, with all that can be worked out about it without a node.
type waitingClaim struct {
	*v1.PersistentVolumeClaim
	class *storagev1.StorageClass
	size  resource.Quantity

	// A volume that names the claim is the only choice.
	promised *reachable
	free     *algorithm.Index[*v1.PersistentVolume]
	// choices are the free volumes under each key that has been looked at, smallest first.
	choices map[algorithm.IndexKey][]choice

	// largestNew gives the size of volume that can be made for a node. It is nil unless the driver tracks that.
	largestNew func(*algorithm.Node) *resource.Quantity
}

// A choice is a volume that suits a claim on some node. Most are never asked about, so they are parsed on first use.
type choice struct {
	volume *v1.PersistentVolume
	parsed *reachable
}

func newWaitingClaim(v *algorithm.View, claim *v1.PersistentVolumeClaim) *waitingClaim {
	size, sized := claim.Spec.Resources.Requests[v1.ResourceStorage]
	w := &waitingClaim{PersistentVolumeClaim: claim, class: classOf(v, claim), size: size, choices: map[algorithm.IndexKey][]choice{}}
	w.free = algorithm.IndexBy(v, freeVolumes{w.class.Name})

	naming := algorithm.IndexBy(v, volumesByClaim{}).Lookup(algorithm.IndexKey{Name: claim.Namespace, Value: claim.Name})
	if i := slices.IndexFunc(naming, w.suits); i >= 0 {
		w.promised = newReachable(naming[i])
	}
	driver := algorithm.Get[*storagev1.CSIDriver](v, "", w.class.Provisioner)
	if sized && driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false) {
		w.largestNew = largestNewVolume(v, w.class.Name)
	}
	return w
}

// addTo adds what the claim asks for, and nothing that only names it.
func (w *waitingClaim) addTo(key *digest.Builder) {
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
	w.promised.addTo(key)
}

// suits reports whether the volume would do for the claim on a node that could reach it.
func (w *waitingClaim) suits(pv *v1.PersistentVolume) bool {
	// The helper does all the other tests at once. With no affinity, any node will do for it.
	anywhere := *pv
	anywhere.Spec.NodeAffinity = nil
	match, _ := volume.FindMatchingVolume(w.PersistentVolumeClaim, []*v1.PersistentVolume{&anywhere}, &v1.Node{}, nil, true, true) // a bad selector matches nothing
	return match != nil && volume.GetPersistentVolumeClass(pv) == w.class.Name
}

func bySize(a, b *v1.PersistentVolume) int {
	return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
}

func (w *waitingClaim) choicesAmong(key algorithm.IndexKey, volumes []*v1.PersistentVolume) []choice {
	choices, known := w.choices[key]
	if !known {
		for _, pv := range volumes {
			if w.suits(pv) {
				choices = append(choices, choice{volume: pv})
			}
		}
		slices.SortFunc(choices, func(a, b choice) int { return bySize(a.volume, b.volume) })
		w.choices[key] = choices
	}
	return choices
}

func (c *choice) reachableFrom(n *algorithm.Node) bool {
	if c.parsed == nil {
		c.parsed = newReachable(c.volume)
	}
	return c.parsed.from(n.Node)
}

// smallestFor returns the volume for the claim on this node, or nil.
func (w *waitingClaim) smallestFor(n *algorithm.Node, taken []*v1.PersistentVolume) (best *v1.PersistentVolume) {
	if w.promised != nil {
		if w.promised.from(n.Node) {
			return w.promised.PersistentVolume
		}
		return nil
	}
	for key, volumes := range w.free.Near(n) {
		choices := w.choicesAmong(key, volumes)
		for i := range choices {
			if c := &choices[i]; !slices.Contains(taken, c.volume) && c.reachableFrom(n) {
				if best == nil || bySize(c.volume, best) < 0 {
					best = c.volume
				}
				break
			}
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
	if w.largestNew != nil {
		if largest := w.largestNew(n); largest == nil || largest.Cmp(w.size) < 0 {
			return noCapacity
		}
	}
	return algorithm.Fits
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
