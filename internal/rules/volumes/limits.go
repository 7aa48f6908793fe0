package volumes

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	translation "k8s.io/csi-translation-lib"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/rules/digest"
)

// AttachLimits refuses nodes on which a CSI driver can attach no more volumes. It also refuses nodes that lack a
// driver whose CSIDriver sets preventPodSchedulingIfMissing.
type AttachLimits struct{}

const (
	overLimit algorithm.Verdict = iota + 1
	driverMissing

	overLimitText = "node(s) exceed max volume count"
)

// An attachment is a volume that counts towards a driver's limit on a node.
type attachment struct {
	driver, handle string
	plugin         string // the in-tree plugin that it was migrated from, if any
}

// Describe implements [algorithm.Describer].
func (AttachLimits) Describe() algorithm.Description {
	return algorithm.Description{
		Names:     []string{"MaxCSIVolumeCountPred", "MaxCSIVolumeCount"},
		Summary:   "nodes whose CSINode allows no more volumes, counting those that are still detaching",
		Runs:      algorithm.ForSafety,
		Plugin:    "NodeVolumeLimits",
		Contested: true,
	}
}

// Watches implements [algorithm.Watcher].
func (AttachLimits) Watches() []algorithm.Kind {
	return claimKinds(algorithm.CSINodes, algorithm.CSIDrivers, algorithm.VolumeAttachments)
}

// Filter implements [algorithm.Predicate].
func (AttachLimits) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	wanted := attachmentsOf(v, algorithm.IDOf(p), p.Spec.Volumes, nil)
	if wanted == nil {
		return algorithm.Filter{}, nil
	}
	l := &limitChecker{view: v, wanted: wanted, attachedTo: attachedVolumes(v)}
	var drivers digest.Builder
	for _, a := range wanted {
		drivers.String(a.driver)
	}
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			verdict, _ := l.check(n, l.exceeds)
			return verdict
		},
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			verdict, driver := l.check(n, l.exceeds)
			if verdict == driverMissing {
				return []algorithm.Reason{{Text: "node(s) didn't have a CSI driver that the pod needs", Detail: "needs " + driver, Unresolvable: true}}
			}
			limit := *limitOf(l.attachedTo(n).csiNode, driver)
			return []algorithm.Reason{{Text: overLimitText, Detail: fmt.Sprintf("%s can attach %d", driver, limit)}}
		},
		// Pods seldom have the same volumes, so the exact answer is not cached. The pessimistic one is,
		// and the exact check is then needed only on nodes that are nearly full.
		Reads: algorithm.Reads{}.ImpliedBy(func(n *algorithm.Node) algorithm.Verdict {
			verdict, _ := l.check(n, l.mayExceed)
			return verdict
		}, algorithm.NodeAndPods(drivers.Sum()).AndObjects()),
	}, nil
}

// A limitChecker checks one pod's attachments against the limits of nodes.
type limitChecker struct {
	view       *algorithm.View
	wanted     []attachment
	attachedTo func(*algorithm.Node) *attached
}

// check returns the verdict for a node and, with a refusal, the driver that caused it.
func (l *limitChecker) check(n *algorithm.Node, exceeds func(node *attached, driver string, limit int) bool) (algorithm.Verdict, string) {
	node := l.attachedTo(n)
	for _, a := range l.wanted {
		if driverOn(node.csiNode, a.driver) == nil {
			driver := algorithm.Get[*storagev1.CSIDriver](l.view, "", a.driver)
			if driver != nil && ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false) {
				return driverMissing, a.driver
			}
			continue
		}
		if limit := limitOf(node.csiNode, a.driver); limit != nil && exceeds(node, a.driver, int(*limit)) {
			return overLimit, a.driver
		}
	}
	return algorithm.Fits, ""
}

// mayExceed is a pessimistic form of exceeds. It assumes that none of the pod's volumes is attached to the node yet.
func (l *limitChecker) mayExceed(node *attached, driver string, limit int) bool {
	return len(node.byDriver[driver])+len(l.wanted) > limit
}

func (l *limitChecker) exceeds(node *attached, driver string, limit int) bool {
	held := node.byDriver[driver]
	var added []string
	for _, a := range l.wanted {
		// kube-scheduler counts a volume that is still detaching once more if its pod comes back, and can evict for that.
		if a.driver == driver && a.countsOn(node.csiNode) && !held.Has(a.handle) && !slices.Contains(added, a.handle) {
			added = append(added, a.handle)
		}
	}
	return len(added) > 0 && len(held)+len(added) > limit
}

func (a attachment) countsOn(node *storagev1.CSINode) bool {
	return a.plugin == "" || hasLimit(a.plugin, node)
}

// attached holds the volumes that count towards a node's limits.
type attached struct {
	csiNode  *storagev1.CSINode
	byDriver map[string]sets.Set[string] // the handles, for the drivers that have a limit
}

func attachedVolumes(v *algorithm.View) func(*algorithm.Node) *attached {
	attachments := algorithm.IndexBy(v, attachmentsByNode{})
	return algorithm.Derive(v, algorithm.NodeAndPods(attachmentsByNode{}).AndObjects(), func(n *algorithm.Node) *attached {
		node := &attached{csiNode: algorithm.Get[*storagev1.CSINode](v, "", n.Name)}
		if node.csiNode == nil {
			return node
		}
		for _, a := range attachments.Lookup(algorithm.NodeKey(n.Name)) {
			if pv := algorithm.Get[*v1.PersistentVolume](v, "", *a.Spec.Source.PersistentVolumeName); pv != nil && pv.Spec.CSI != nil {
				node.add(attachment{driver: pv.Spec.CSI.Driver, handle: pv.Spec.CSI.VolumeHandle})
			}
		}
		for _, p := range n.Pods() {
			for _, a := range attachmentsOf(v, p.PodID, p.Volumes, nil) {
				node.add(a)
			}
		}
		return node
	})
}

func (node *attached) add(a attachment) {
	if limitOf(node.csiNode, a.driver) == nil || !a.countsOn(node.csiNode) {
		return
	}
	if node.byDriver == nil {
		node.byDriver = map[string]sets.Set[string]{}
	}
	if node.byDriver[a.driver] == nil {
		node.byDriver[a.driver] = sets.New[string]()
	}
	node.byDriver[a.driver].Insert(a.handle)
}

func driverOn(node *storagev1.CSINode, name string) *storagev1.CSINodeDriver {
	if node == nil {
		return nil
	}
	for i := range node.Spec.Drivers {
		if node.Spec.Drivers[i].Name == name {
			return &node.Spec.Drivers[i]
		}
	}
	return nil
}

// limitOf returns the number of volumes that a driver can attach to the node, or nil if it has no limit.
func limitOf(node *storagev1.CSINode, driver string) *int32 {
	if d := driverOn(node, driver); d != nil && d.Allocatable != nil {
		return d.Allocatable.Count
	}
	return nil
}

// attachmentsOf appends to a list the attachments that a pod's volumes need.
func attachmentsOf(v *algorithm.View, pod algorithm.PodID, volumes []v1.Volume, to []attachment) []attachment {
	for i := range volumes {
		pv, inline, provisioner, claimID := resolve(v, pod, &volumes[i])
		plugin := ""
		if pv == nil && inline == nil {
			if driver, err := translation.New().GetCSINameFromInTreeName(provisioner); err == nil {
				plugin = provisioner
				provisioner = driver
			}
			if provisioner != "" {
				to = append(to, attachment{provisioner, claimID, plugin})
			}
			continue
		}
		if pv == nil || pv.Spec.CSI == nil {
			pv, plugin = asCSI(pv, inline)
		}
		if pv != nil && pv.Spec.CSI != nil {
			to = append(to, attachment{pv.Spec.CSI.Driver, pv.Spec.CSI.VolumeHandle, plugin})
		}
	}
	return to
}

// resolve finds what is behind a pod's volume. It returns a PersistentVolume, or an inline volume, or, for a claim
// that has no volume yet, its provisioner and a unique ID. All the results are zero if the claim or its class is
// missing.
func resolve(
	v *algorithm.View, pod algorithm.PodID, vol *v1.Volume,
) (pv *v1.PersistentVolume, inline *v1.Volume, provisioner, claimID string) {
	name := claimName(pod.Name, vol)
	if name == "" {
		return nil, vol, "", ""
	}
	claim := algorithm.Get[*v1.PersistentVolumeClaim](v, pod.Namespace, name)
	if claim == nil {
		return nil, nil, "", ""
	}
	if pv := volumeOf(v, claim); pv != nil {
		return pv, nil, "", ""
	}
	if class := classOf(v, claim); class != nil {
		return nil, nil, class.Provisioner, "\x00" + pod.Namespace + "/" + name
	}
	return nil, nil, "", ""
}
