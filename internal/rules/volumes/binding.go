package volumes

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// Binding refuses nodes that cannot reach a pod's bound volumes, and nodes on which one of its unbound claims could
// get no volume. On the chosen node it reserves an existing volume for each unbound claim, or marks the claim for
// provisioning.
type Binding struct{}

// A verdict has at most one of the first two bits, for bound claims, and one of the last two, for unbound claims.
const (
	nodeAffinityConflict algorithm.Verdict = 1 << iota
	volumeMissing
	noVolume
	noCapacity
)

// Describe implements [algorithm.Describer].
func (Binding) Describe() algorithm.Description {
	return algorithm.Description{
		Names:   []string{"CheckVolumeBinding", "NoVolumeNodeConflict"},
		Summary: "nodes that the pod's volumes cannot reach, or where its claims could get none",
		Runs:    algorithm.ForSafety,
		Plugin:  "VolumeBinding",
	}
}

// Watches implements [algorithm.Watcher].
func (Binding) Watches() []algorithm.Kind {
	return claimKinds(algorithm.CSINodes, algorithm.CSIDrivers, algorithm.CSIStorageCapacities)
}

// Filter implements [algorithm.Predicate].
func (Binding) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	claims, refusal := newPodClaims(p.Pod, v)
	if claims == nil {
		return refusal, nil
	}
	return algorithm.Filter{Check: claims.check, Why: claims.why, Reads: claims.reads(), Reserve: claims.reserve}, nil
}

// newPodClaims collects the pod's claims. If the answer is the same for every node, it returns nil and a filter that
// gives that answer.
func newPodClaims(pod *v1.Pod, v *algorithm.View) (*podClaims, algorithm.Filter) {
	p := &podClaims{view: v}
	immediate := false
	for vol, claim := range claimsOf(v, pod) {
		refusal := unusable(pod, vol, claim)
		switch {
		case refusal.Everywhere != nil:
			return nil, refusal
		case IsBound(claim):
			p.bound = append(p.bound, newBoundClaim(v, claim))
		case !waitsForConsumer(v, claim):
			immediate = true
		case !slices.ContainsFunc(p.unbound, func(w *unboundClaim) bool { return w.Name == claim.Name }):
			p.unbound = append(p.unbound, newUnboundClaim(v, claim))
		}
	}
	if immediate {
		return nil, algorithm.Nowhere(unboundImmediate, "")
	}
	if p.bound == nil && p.unbound == nil {
		return nil, algorithm.Filter{}
	}
	slices.SortStableFunc(p.unbound, func(a, b *unboundClaim) int { return a.size.Cmp(b.size) })
	return p, algorithm.Filter{}
}

// unusable returns a refusal if no node could ever mount the claim as it is.
func unusable(pod *v1.Pod, vol *v1.Volume, claim *v1.PersistentVolumeClaim) algorithm.Filter {
	switch {
	case claim == nil && vol.Ephemeral != nil:
		const text = "waiting for ephemeral volume controller to create the persistentvolumeclaim %q"
		return algorithm.Nowhere(fmt.Sprintf(text, claimName(pod.Name, vol)), "")
	case claim == nil:
		return claimMissing(vol)
	case claim.Status.Phase == v1.ClaimLost:
		const text = "persistentvolumeclaim %q bound to non-existent persistentvolume %q"
		return algorithm.Nowhere(fmt.Sprintf(text, claim.Name, claim.Spec.VolumeName), "")
	case claim.DeletionTimestamp != nil:
		return algorithm.Nowhere(fmt.Sprintf("persistentvolumeclaim %q is being deleted", claim.Name), "")
	case vol.Ephemeral != nil && ephemeral.VolumeIsForPod(pod, claim) != nil:
		return algorithm.Nowhere(ephemeral.VolumeIsForPod(pod, claim).Error(), "")
	}
	return algorithm.Filter{}
}

// A podClaims holds one pod's claims, during one scheduling attempt.
type podClaims struct {
	view    *algorithm.View
	bound   []boundClaim
	unbound []*unboundClaim // those that wait for their first consumer, smallest first
}

// reads returns a cache key that pods share if their unbound claims ask for the same, and their bound volumes have
// the same node affinity.
func (p *podClaims) reads() algorithm.Reads {
	var key digest.Builder
	key.Int(int64(len(p.bound)))
	for _, b := range p.bound {
		b.addTo(&key)
	}
	for _, w := range p.unbound {
		w.addTo(&key)
	}
	return algorithm.NodeObject(key.Sum()).AndObjects()
}

func (p *podClaims) check(n *algorithm.Node) algorithm.Verdict {
	ofBound, _ := p.checkBound(n)
	ofUnbound, _, _ := p.match(n)
	return ofBound | ofUnbound
}

func (p *podClaims) why(n *algorithm.Node, _ algorithm.Verdict) (reasons []algorithm.Reason) {
	if verdict, claim := p.checkBound(n); verdict != algorithm.Fits {
		reasons = append(reasons, p.reason(verdict, claim))
	}
	if verdict, claim, _ := p.match(n); verdict != algorithm.Fits {
		reasons = append(reasons, p.reason(verdict, claim))
	}
	return reasons
}

func (p *podClaims) reason(verdict algorithm.Verdict, claim string) algorithm.Reason {
	reason := algorithm.Reason{Detail: "for the claim " + claim, Unresolvable: true}
	switch {
	case verdict == nodeAffinityConflict:
		reason.Text = "node(s) didn't match PersistentVolume's node affinity"
	case verdict == volumeMissing:
		reason.Text = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
	case verdict == noVolume:
		reason.Text = "node(s) didn't find available persistent volumes to bind"
	case p.view.Served(algorithm.CSIStorageCapacities):
		reason.Text = "node(s) did not have enough free storage"
	default:
		reason.Text = "berth lacks storage capacity tracking on a server without storage.k8s.io/v1 CSIStorageCapacity"
		reason.Undecided = true
	}
	return reason
}

// checkBound checks the bound claims against a node. With a refusal it returns the name of the first claim that
// fails.
func (p *podClaims) checkBound(n *algorithm.Node) (algorithm.Verdict, string) {
	for _, b := range p.bound {
		if b.volume == nil {
			return volumeMissing, b.Name
		}
		if !b.reaches(p.view, n.Node) {
			return nodeAffinityConflict, b.Name
		}
	}
	return algorithm.Fits, ""
}

// match finds a volume on the node for each unbound claim. A nil volume means that one must be provisioned. With a
// refusal it returns the name of the claim that can get none.
func (p *podClaims) match(n *algorithm.Node) (_ algorithm.Verdict, refused string, volumes []*v1.PersistentVolume) {
	for _, w := range p.unbound {
		node, selected := w.Annotations[volume.AnnSelectedNode]
		if selected && node != n.Name {
			return noVolume, w.Name, nil
		}
		var pv *v1.PersistentVolume
		if !selected {
			pv = w.smallestFor(n, volumes)
		}
		volumes = append(volumes, pv)
	}
	for i, w := range p.unbound {
		if volumes[i] == nil {
			if verdict := w.canProvision(n); verdict != algorithm.Fits {
				return verdict, w.Name, nil
			}
		}
	}
	return algorithm.Fits, "", volumes
}

func (p *podClaims) reserve(n *algorithm.Node) (objects []metav1.Object) {
	for _, b := range p.bound {
		objects = append(objects, b.PersistentVolumeClaim) // unchanged, so that Bound checks it again
	}
	_, _, volumes := p.match(n)
	for i, pv := range volumes {
		claim := p.unbound[i].PersistentVolumeClaim
		if pv == nil {
			claim = claim.DeepCopy()
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnSelectedNode, n.Name)
			objects = append(objects, claim)
			continue
		}
		bound, _, err := volume.GetBindVolumeToClaim(pv, claim)
		if err != nil {
			p.view.Fail(fmt.Errorf("claim %s: %w", claim.Name, err))
			continue
		}
		objects = append(objects, bound)
	}
	return objects
}
