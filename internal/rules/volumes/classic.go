package volumes

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/csi-translation-lib/plugins"

	"github.com/berth-scheduler/berth/algorithm"
)

// A ClassicLimit limits the number of one cloud's disks on a node, as Kubernetes did before CSI.
type ClassicLimit struct {
	Cloud Cloud
	// Default, if above 0, replaces the cloud's own limit for a node that states none.
	Default int64
}

// A Cloud is the name of an in-tree volume plugin.
type Cloud string

// The plugins that had a limit.
const (
	EBS       Cloud = plugins.AWSEBSInTreePluginName
	GCEPD     Cloud = plugins.GCEPDInTreePluginName
	AzureDisk Cloud = plugins.AzureDiskInTreePluginName
	Cinder    Cloud = plugins.CinderInTreePluginName
)

// NewClassicLimit returns the rule for one cloud. Like kube-scheduler, it reads the default limit from
// KUBE_MAX_PD_VOLS.
func NewClassicLimit(cloud Cloud) ClassicLimit {
	limit, _ := strconv.ParseInt(os.Getenv("KUBE_MAX_PD_VOLS"), 10, 32) // anything but a positive number means none
	return ClassicLimit{Cloud: cloud, Default: limit}
}

// Describe implements [algorithm.Describer].
func (l ClassicLimit) Describe() algorithm.Description {
	name := map[Cloud]string{EBS: "EBS", GCEPD: "GCEPD", AzureDisk: "AzureDisk", Cinder: "Cinder"}[l.Cloud]
	return algorithm.Description{
		Names:   []string{"Max" + name + "VolumeCount"},
		Summary: "nodes with too many volumes of the in-tree plugin " + string(l.Cloud),
		Plugin:  name + "Limits",
	}
}

// Watches implements [algorithm.Watcher].
func (ClassicLimit) Watches() []algorithm.Kind { return claimKinds(algorithm.CSINodes) }

// Filter implements [algorithm.Predicate].
func (l ClassicLimit) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	wanted := l.disks(v, algorithm.IDOf(p), p.Spec.Volumes, nil)
	if wanted == nil {
		return algorithm.Filter{}, nil
	}
	held := algorithm.Derive(v, algorithm.NodeAndPods(l.Cloud).AndObjects(), func(n *algorithm.Node) (disks []string) {
		for _, other := range n.Pods() {
			disks = l.disks(v, other.PodID, other.Volumes, disks)
		}
		return distinct(disks)
	})
	// fitsWith makes a check from a function that says how many disks the pod would add to those that a node holds.
	fitsWith := func(added func(held []string) int) func(*algorithm.Node) algorithm.Verdict {
		return func(n *algorithm.Node) algorithm.Verdict {
			if listsAsMigrated(algorithm.Get[*storagev1.CSINode](v, "", n.Name), string(l.Cloud)) {
				return algorithm.Fits // the CSI driver's limit applies
			}
			disks := held(n)
			return algorithm.FitsIf(int64(len(disks)+added(disks)) <= l.limit(n))
		}
	}
	exact := fitsWith(func(held []string) int { return len(distinct(slices.Concat(held, wanted))) - len(held) })
	ifAllAreNew := fitsWith(func([]string) int { return len(wanted) })
	return algorithm.Filter{
		Check: exact,
		Reads: algorithm.Reads{}.ImpliedBy(ifAllAreNew, algorithm.NodeAndPods(len(wanted)).AndObjects()),
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			return []algorithm.Reason{{Text: overLimitText, Detail: fmt.Sprintf("%s can attach %d", l.Cloud, l.limit(n))}}
		},
	}, nil
}

func distinct(disks []string) []string {
	slices.Sort(disks)
	return slices.Compact(disks)
}

// disks appends to a list the IDs of the pod's volumes that belong to this cloud.
func (l ClassicLimit) disks(v *algorithm.View, pod algorithm.PodID, volumes []v1.Volume, to []string) []string {
	for i := range volumes {
		id := ""
		pv, inline, provisioner, claimID := resolve(v, pod, &volumes[i])
		switch {
		case inline != nil:
			id = l.Cloud.diskIn(inline.AWSElasticBlockStore, inline.GCEPersistentDisk, inline.AzureDisk, inline.Cinder)
		case pv != nil && pv.Spec.Cinder != nil:
			id = l.Cloud.diskIn(nil, nil, nil, &v1.CinderVolumeSource{VolumeID: pv.Spec.Cinder.VolumeID})
		case pv != nil:
			id = l.Cloud.diskIn(pv.Spec.AWSElasticBlockStore, pv.Spec.GCEPersistentDisk, pv.Spec.AzureDisk, nil)
		case provisioner == string(l.Cloud):
			id = claimID
		}
		if id != "" {
			to = append(to, id)
		}
	}
	return to
}

// diskIn returns the ID in the volume source that belongs to this cloud, or "" if that source is nil.
func (c Cloud) diskIn(
	ebs *v1.AWSElasticBlockStoreVolumeSource, gce *v1.GCEPersistentDiskVolumeSource,
	azure *v1.AzureDiskVolumeSource, cinder *v1.CinderVolumeSource,
) string {
	switch {
	case c == EBS && ebs != nil:
		return ebs.VolumeID
	case c == GCEPD && gce != nil:
		return gce.PDName
	case c == AzureDisk && azure != nil:
		return azure.DiskName
	case c == Cinder && cinder != nil:
		return cinder.VolumeID
	}
	return ""
}

func (l ClassicLimit) limit(n *algorithm.Node) int64 {
	plugin := strings.TrimPrefix(string(l.Cloud), "kubernetes.io/")
	if stated, ok := n.Status.Allocatable[v1.ResourceName(v1.ResourceAttachableVolumesPrefix+plugin)]; ok {
		return stated.Value()
	}
	machine := cmp.Or(n.Labels[v1.LabelInstanceTypeStable], n.Labels[v1.LabelInstanceType])
	switch {
	case l.Default > 0:
		return l.Default
	case l.Cloud == Cinder:
		return 256
	case l.Cloud != EBS:
		return 16
	case isNitro(machine):
		return 25
	}
	return 39
}

// isNitro reports whether an EC2 instance type is one of those for which kube-scheduler has a lower limit.
func isNitro(instanceType string) bool {
	family := instanceType[:min(2, len(instanceType))]
	return slices.Contains([]string{"c5", "m5", "r5"}, family) || strings.Contains(instanceType, "t3") || strings.Contains(instanceType, "z1d")
}
