package volumes

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// Conflicts keeps two pods from writing to one disk on a node, and from sharing a
// ReadWriteOncePod claim anywhere.
type Conflicts struct{}

const (
	diskTaken algorithm.Verdict = iota + 1
	claimTaken
)

// Describe implements [algorithm.Describer].
func (Conflicts) Describe() algorithm.Description {
	return algorithm.Description{
		Names:     []string{"NoDiskConflict"},
		Summary:   "nodes where another pod writes to one of the pod's disks, and every node while another has its ReadWriteOncePod claim",
		Runs:      algorithm.ForSafety,
		Plugin:    "VolumeRestrictions",
		Contested: true,
	}
}

// Watches implements [algorithm.Watcher].
func (Conflicts) Watches() []algorithm.Kind {
	return []algorithm.Kind{algorithm.PersistentVolumeClaims}
}

// Filter implements [algorithm.Predicate].
func (Conflicts) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	taken := ""
	for vol, claim := range claimsOf(v, p.Pod) {
		switch {
		case vol.Ephemeral != nil: // no other pod can have its claim
		case claim == nil:
			return claimMissing(vol), nil
		case slices.Contains(claim.Spec.AccessModes, v1.ReadWriteOncePod) && v.ClaimInUse(claim.Namespace, claim.Name):
			taken = claim.Name
		}
	}
	var disks []*v1.Volume
	for i := range p.Spec.Volumes {
		vol := &p.Spec.Volumes[i]
		if vol.GCEPersistentDisk != nil || vol.AWSElasticBlockStore != nil || vol.ISCSI != nil || vol.RBD != nil {
			disks = append(disks, vol)
		}
	}
	if taken == "" && disks == nil {
		return algorithm.Filter{}, nil
	}

	var key digest.Builder
	key.Bool(taken != "")
	for _, disk := range disks {
		key.Message(&disk.VolumeSource)
	}
	reads := algorithm.NodeAndPods(key.Sum())
	if disks == nil {
		reads = algorithm.PerDomain()
	}
	return algorithm.Filter{
		Reads: reads,
		Check: func(n *algorithm.Node) algorithm.Verdict {
			if holder, _ := holderOf(disks, n); holder != nil {
				return diskTaken
			}
			if taken != "" {
				return claimTaken
			}
			return algorithm.Fits
		},
		Why: func(n *algorithm.Node, verdict algorithm.Verdict) []algorithm.Reason {
			if verdict == claimTaken {
				return []algorithm.Reason{{
					Text:   "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
					Detail: fmt.Sprintf("the claim %s is in use", taken),
				}}
			}
			holder, disk := holderOf(disks, n)
			detail := fmt.Sprintf("the disk of the volume %s is held by %s", disk.Name, holder.PodID)
			return []algorithm.Reason{{Text: "node(s) had no available disk", Detail: detail}}
		},
	}, nil
}

// holderOf returns the first of the disks that conflicts with a pod on the node, and that pod. Of several pods it
// returns the first by name.
func holderOf(disks []*v1.Volume, n *algorithm.Node) (holder *algorithm.AssignedPod, disk *v1.Volume) {
	for _, disk := range disks {
		for _, other := range n.Pods() {
			conflicts := slices.ContainsFunc(other.Volumes, func(held v1.Volume) bool { return conflict(disk, &held) })
			if conflicts && (holder == nil || other.String() < holder.String()) {
				holder = other
			}
		}
		if holder != nil {
			return holder, disk
		}
	}
	return nil, nil
}

func conflict(a, b *v1.Volume) bool {
	switch {
	case a.AWSElasticBlockStore != nil && b.AWSElasticBlockStore != nil:
		return a.AWSElasticBlockStore.VolumeID == b.AWSElasticBlockStore.VolumeID
	case a.GCEPersistentDisk != nil && b.GCEPersistentDisk != nil:
		return a.GCEPersistentDisk.PDName == b.GCEPersistentDisk.PDName && (!a.GCEPersistentDisk.ReadOnly || !b.GCEPersistentDisk.ReadOnly)
	case a.ISCSI != nil && b.ISCSI != nil:
		return a.ISCSI.IQN == b.ISCSI.IQN && (!a.ISCSI.ReadOnly || !b.ISCSI.ReadOnly)
	case a.RBD != nil && b.RBD != nil:
		sameCluster := slices.ContainsFunc(a.RBD.CephMonitors, func(monitor string) bool { return slices.Contains(b.RBD.CephMonitors, monitor) })
		return sameCluster && a.RBD.RBDPool == b.RBD.RBDPool && a.RBD.RBDImage == b.RBD.RBDImage && (!a.RBD.ReadOnly || !b.RBD.ReadOnly)
	}
	return false
}
