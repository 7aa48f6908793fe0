package volumes

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A reachable is a volume with its node affinity parsed.
type reachable struct {
	*v1.PersistentVolume
	nodes *nodeaffinity.LazyErrorNodeSelector // nil for all
}

// newReachable returns nil for nil.
func newReachable(pv *v1.PersistentVolume) *reachable {
	if pv == nil {
		return nil
	}
	r := &reachable{PersistentVolume: pv}
	if affinity := affinityOf(pv); affinity != nil {
		r.nodes = nodeaffinity.NewLazyErrorNodeSelector(affinity)
	}
	return r
}

// from reports whether a node can reach the volume. As in Kubernetes, only its labels count.
func (r *reachable) from(node *v1.Node) bool {
	if r.nodes == nil {
		return true
	}
	var labelled v1.Node
	labelled.Labels = node.Labels
	matches, _ := r.nodes.Match(&labelled) // a term that does not parse matches nothing
	return matches
}

// addTo adds all that from depends on. The volume may be nil.
func (r *reachable) addTo(key *digest.Builder) {
	key.Bool(r != nil)
	key.Bool(r != nil && r.nodes != nil)
	if r != nil && r.nodes != nil {
		key.Message(affinityOf(r.PersistentVolume))
	}
}

// A boundClaim has a volume, unless that is missing.
type boundClaim struct {
	*v1.PersistentVolumeClaim
	volume *reachable
	// A built-in plugin's volume has another affinity on a node that has migrated it.
	migrated *reachable
	plugin   string
}

func newBoundClaim(v *algorithm.View, claim *v1.PersistentVolumeClaim) boundClaim {
	b := boundClaim{PersistentVolumeClaim: claim, volume: newReachable(volumeOf(v, claim))}
	if b.volume != nil {
		migrated, plugin := asCSI(b.volume.PersistentVolume, nil)
		b.migrated, b.plugin = newReachable(migrated), plugin
	}
	return b
}

func (b boundClaim) addTo(key *digest.Builder) {
	b.volume.addTo(key)
	b.migrated.addTo(key)
	key.String(b.plugin)
}

func (b boundClaim) reaches(v *algorithm.View, node *v1.Node) bool {
	if b.migrated != nil {
		csi := algorithm.Get[*storagev1.CSINode](v, "", node.Name)
		if listsAsMigrated(csi, b.plugin) && hasLimit(b.plugin, csi) {
			return b.migrated.from(node)
		}
	}
	return b.volume.from(node)
}
