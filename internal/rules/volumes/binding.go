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

// Binding refuses nodes that a pod's bound volumes cannot reach, and those on
// which its waiting claims could get none. On the node chosen it reserves, for each
// such claim, an existing volume or the making of a new one.
type Binding struct{}

// A verdict has at most one of the first two, and one of the last two.
const (
	outOfReach algorithm.Verdict = 1 << iota
	volumeGone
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
	plan, refusal := newPlan(p.Pod, v)
	if plan == nil {
		return refusal, nil
	}
	return algorithm.Filter{Check: plan.check, Why: plan.why, Reads: plan.reads(), Reserve: plan.reserve}, nil
}

// newPlan returns nil if the node makes no difference, and then the filter that says so.
func newPlan(pod *v1.Pod, v *algorithm.View) (*plan, algorithm.Filter) {
	p, immediate := &plan{view: v}, false
	for vol, claim := range claimsOf(v, pod) {
		switch refusal := unusable(pod, vol, claim); {
		case refusal.Everywhere != nil:
			return nil, refusal
		case IsBound(claim):
			p.bound = append(p.bound, newBoundClaim(v, claim))
		case !waitsForConsumer(v, claim):
			immediate = true
		case !slices.ContainsFunc(p.waiting, func(w *waitingClaim) bool { return w.Name == claim.Name }):
			p.waiting = append(p.waiting, newWaitingClaim(v, claim))
		}
	}
	if immediate {
		return nil, algorithm.Nowhere(unboundImmediate, "")
	} else if p.bound == nil && p.waiting == nil {
		return nil, algorithm.Filter{}
	}
	slices.SortStableFunc(p.waiting, func(a, b *waitingClaim) int { return a.size.Cmp(b.size) })
	return p, algorithm.Filter{}
}

// unusable returns a refusal if no node could ever mount the claim as it is.
func unusable(pod *v1.Pod, vol *v1.Volume, claim *v1.PersistentVolumeClaim) algorithm.Filter {
	switch {
	case claim == nil && vol.Ephemeral != nil:
		return algorithm.Nowhere(fmt.Sprintf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", claimName(pod.Name, vol)), "")
	case claim == nil:
		return claimMissing(vol)
	case claim.Status.Phase == v1.ClaimLost:
		return algorithm.Nowhere(fmt.Sprintf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", claim.Name, claim.Spec.VolumeName), "")
	case claim.DeletionTimestamp != nil:
		return algorithm.Nowhere(fmt.Sprintf("persistentvolumeclaim %q is being deleted", claim.Name), "")
	case vol.Ephemeral != nil && ephemeral.VolumeIsForPod(pod, claim) != nil:
		return algorithm.Nowhere(ephemeral.VolumeIsForPod(pod, claim).Error(), "")
	}
	return algorithm.Filter{}
}

// A plan is one pod's claims.
type plan struct {
	view    *algorithm.View
	bound   []boundClaim
	waiting []*waitingClaim // smallest first
}

// reads gives one key to all the pods whose claims ask for the same, or have volumes in the same places.
func (p *plan) reads() algorithm.Reads {
	var key digest.Builder
	key.Int(int64(len(p.bound)))
	for _, b := range p.bound {
		b.addTo(&key)
	}
	for _, w := range p.waiting {
		w.addTo(&key)
	}
	return algorithm.NodeObject(key.Sum()).AndObjects()
}

func (p *plan) check(n *algorithm.Node) algorithm.Verdict {
	ofBound, _ := p.checkBound(n)
	ofWaiting, _, _ := p.match(n)
	return ofBound | ofWaiting
}

func (p *plan) why(n *algorithm.Node, _ algorithm.Verdict) (reasons []algorithm.Reason) {
	add := func(verdict algorithm.Verdict, claim string) {
		if text := map[algorithm.Verdict]string{
			outOfReach: "node(s) didn't match PersistentVolume's node affinity",
			volumeGone: "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
			noVolume:   "node(s) didn't find available persistent volumes to bind",
			noCapacity: "node(s) did not have enough free storage",
		}[verdict]; text != "" {
			lacking := verdict == noCapacity && !p.view.Served(algorithm.CSIStorageCapacities)
			if lacking {
				text = "berth lacks storage capacity tracking on a server without storage.k8s.io/v1 CSIStorageCapacity"
			}
			reasons = append(reasons, algorithm.Reason{Text: text, Detail: "for the claim " + claim, Unresolvable: true, Undecided: lacking})
		}
	}
	add(p.checkBound(n))
	verdict, claim, _ := p.match(n)
	add(verdict, claim)
	return reasons
}

// checkBound also names the first claim that is refused.
func (p *plan) checkBound(n *algorithm.Node) (algorithm.Verdict, string) {
	for _, b := range p.bound {
		if b.volume == nil {
			return volumeGone, b.Name
		} else if !b.reaches(p.view, n.Node) {
			return outOfReach, b.Name
		}
	}
	return algorithm.Fits, ""
}

// match gives each waiting claim an existing volume or, for one to be made, nil.
func (p *plan) match(n *algorithm.Node) (_ algorithm.Verdict, refused string, volumes []*v1.PersistentVolume) {
	for _, w := range p.waiting {
		node, selected := w.Annotations[volume.AnnSelectedNode]
		if selected && node != n.Name {
			return noVolume, w.Name, nil
		} else if volumes = append(volumes, nil); !selected {
			volumes[len(volumes)-1] = w.smallestFor(n, volumes)
		}
	}
	for i, w := range p.waiting {
		if volumes[i] == nil {
			if verdict := w.canProvision(n); verdict != algorithm.Fits {
				return verdict, w.Name, nil
			}
		}
	}
	return algorithm.Fits, "", volumes
}

func (p *plan) reserve(n *algorithm.Node) (objects []metav1.Object) {
	for _, b := range p.bound {
		objects = append(objects, b.PersistentVolumeClaim) // unchanged, to be read again
	}
	_, _, volumes := p.match(n)
	for i, pv := range volumes {
		claim := p.waiting[i].PersistentVolumeClaim
		if pv == nil {
			claim = claim.DeepCopy()
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnSelectedNode, n.Name)
			objects = append(objects, claim)
		} else if pv, _, err := volume.GetBindVolumeToClaim(pv, claim); err == nil {
			objects = append(objects, pv)
		} else {
			p.view.Fail(fmt.Errorf("claim %s: %w", claim.Name, err))
		}
	}
	return objects
}
