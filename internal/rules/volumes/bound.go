package volumes

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// A parsedVolume is a volume with its node affinity parsed.
type parsedVolume struct {
	*v1.PersistentVolume
	nodes *nodeaffinity.LazyErrorNodeSelector // nil for all
}

// parseVolume returns nil for nil.
func parseVolume(pv *v1.PersistentVolume) *parsedVolume {
	if pv == nil {
		return nil
	}
	r := &parsedVolume{PersistentVolume: pv}
	if affinity := affinityOf(pv); affinity != nil {
		r.nodes = nodeaffinity.NewLazyErrorNodeSelector(affinity)
	}
	return r
}

// reachableFrom reports whether a node can reach the volume. As in Kubernetes, only its labels count.
func (r *parsedVolume) reachableFrom(node *v1.Node) bool {
	if r.nodes == nil {
		return true
	}
	var labelled v1.Node
	labelled.Labels = node.Labels
	matches, _ := r.nodes.Match(&labelled) // a term that does not parse matches nothing
	return matches
}

// addTo adds to a cache key everything that reachableFrom depends on. The volume may be nil.
func (r *parsedVolume) addTo(key *digest.Builder) {
	key.Bool(r != nil)
	key.Bool(r != nil && r.nodes != nil)
	if r != nil && r.nodes != nil {
		key.Message(affinityOf(r.PersistentVolume))
	}
}

// A boundClaim is a bound claim with its volume, which is nil if it is missing.
type boundClaim struct {
	*v1.PersistentVolumeClaim
	volume *parsedVolume
	// migrated is an in-tree plugin's volume in its CSI form, whose node affinity applies on nodes that have migrated the plugin.
	migrated *parsedVolume
	plugin   string
}

func newBoundClaim(v *algorithm.View, claim *v1.PersistentVolumeClaim) boundClaim {
	b := boundClaim{PersistentVolumeClaim: claim, volume: parseVolume(volumeOf(v, claim))}
	if b.volume != nil {
		migrated, plugin := asCSI(b.volume.PersistentVolume, nil)
		b.migrated, b.plugin = parseVolume(migrated), plugin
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
			return b.migrated.reachableFrom(node)
		}
	}
	return b.volume.reachableFrom(node)
}
