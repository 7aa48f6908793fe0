package volumes

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	translation "k8s.io/csi-translation-lib"
	"k8s.io/utils/ptr"

	"github.com/berth-scheduler/berth/algorithm"
)

// AttachLimits refuses nodes on which a CSI driver could attach no more volumes,
// and those without a driver that insists on being there.
type AttachLimits struct{}

const (
	overLimit algorithm.Verdict = iota + 1
	driverMissing

	overLimitText = "node(s) exceed max volume count"
)

// An attachment is a volume that takes up one of a driver's places on a node.
type attachment struct {
	driver, handle string
	plugin         string // the built-in one that it comes from, if any
}

// Watches implements [algorithm.Watcher].
func (AttachLimits) Watches() []algorithm.Kind {
	return claimKinds(algorithm.CSINodes, algorithm.CSIDrivers, algorithm.VolumeAttachments)
}

// Filter implements [algorithm.Predicate].
func (AttachLimits) Filter(_ context.Context, p *algorithm.Pod, v *algorithm.View) (algorithm.Filter, error) {
	l := &ledger{view: v, wanted: attachmentsOf(v, algorithm.IDOf(p), p.Spec.Volumes, nil)}
	if l.wanted == nil {
		return algorithm.Filter{}, nil
	}
	return algorithm.Filter{
		Check: func(n *algorithm.Node) algorithm.Verdict {
			verdict, _ := l.check(n)
			return verdict
		},
		Why: func(n *algorithm.Node, _ algorithm.Verdict) []algorithm.Reason {
			verdict, driver := l.check(n)
			if verdict == driverMissing {
				return []algorithm.Reason{{Text: "node(s) didn't have a CSI driver that the pod needs", Detail: "needs " + driver, Unresolvable: true}}
			}
			return []algorithm.Reason{{Text: overLimitText, Detail: fmt.Sprintf("%s can attach %d", driver, *limitOf(l.csiNode(n), driver))}}
		},
	}, nil
}

// A ledger counts one pod's attachments against each node's.
type ledger struct {
	view     *algorithm.View
	wanted   []attachment
	attached map[string][]string // the names of PersistentVolumes, by node; built on first use
}

func (l *ledger) csiNode(n *algorithm.Node) *storagev1.CSINode {
	return algorithm.Get[*storagev1.CSINode](l.view, "", n.Name)
}

// check also returns the driver that a refusal is about.
func (l *ledger) check(n *algorithm.Node) (algorithm.Verdict, string) {
	node := l.csiNode(n)
	for _, a := range l.wanted {
		if driverOn(node, a.driver) == nil {
			if driver := algorithm.Get[*storagev1.CSIDriver](l.view, "", a.driver); driver != nil && ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false) {
				return driverMissing, a.driver
			}
		} else if limit := limitOf(node, a.driver); limit != nil && l.exceeds(n, node, a.driver, int(*limit)) {
			return overLimit, a.driver
		}
	}
	return algorithm.Fits, ""
}

func (l *ledger) exceeds(n *algorithm.Node, node *storagev1.CSINode, driver string, limit int) bool {
	attached := l.attachedTo(n.Name)
	atMost := len(l.wanted) + len(attached)
	for _, p := range n.Pods() {
		atMost += len(p.Volumes)
	}
	if atMost <= limit {
		return false
	}

	handles := func(all []attachment) (handles []string) {
		for _, a := range all {
			if a.driver == driver && (a.plugin == "" || hasLimit(a.plugin, node)) {
				handles = append(handles, a.handle)
			}
		}
		slices.Sort(handles)
		return slices.Compact(handles)
	}
	var held []attachment
	for _, p := range n.Pods() {
		held = attachmentsOf(l.view, p.PodID, p.Volumes, held)
	}
	ofPods := handles(held)
	added := slices.DeleteFunc(handles(l.wanted), func(handle string) bool { return slices.Contains(ofPods, handle) })
	// A volume that is still detaching keeps its place. As in kube-scheduler, it
	// counts twice if it is also one of those added.
	for _, name := range attached {
		if pv := algorithm.Get[*v1.PersistentVolume](l.view, "", name); pv != nil && pv.Spec.CSI != nil {
			held = append(held, attachment{driver: pv.Spec.CSI.Driver, handle: pv.Spec.CSI.VolumeHandle})
		}
	}
	return len(added) > 0 && len(handles(held))+len(added) > limit
}

func (l *ledger) attachedTo(node string) []string {
	if l.attached == nil {
		l.attached = map[string][]string{}
		for a := range algorithm.List[*storagev1.VolumeAttachment](l.view) {
			if name := a.Spec.Source.PersistentVolumeName; name != nil {
				l.attached[a.Spec.NodeName] = append(l.attached[a.Spec.NodeName], *name)
			}
		}
	}
	return l.attached[node]
}

func driverOn(node *storagev1.CSINode, name string) *storagev1.CSINodeDriver {
	for i := 0; node != nil && i < len(node.Spec.Drivers); i++ {
		if node.Spec.Drivers[i].Name == name {
			return &node.Spec.Drivers[i]
		}
	}
	return nil
}

// limitOf returns nil if there is none.
func limitOf(node *storagev1.CSINode, driver string) *int32 {
	if d := driverOn(node, driver); d != nil && d.Allocatable != nil {
		return d.Allocatable.Count
	}
	return nil
}

// attachmentsOf appends those of a pod's volumes.
func attachmentsOf(v *algorithm.View, pod algorithm.PodID, volumes []v1.Volume, to []attachment) []attachment {
	for i := range volumes {
		pv, inline, provisioner, claimID := resolve(v, pod, &volumes[i])
		plugin := ""
		if pv == nil && inline == nil {
			if driver, err := translation.New().GetCSINameFromInTreeName(provisioner); err == nil {
				provisioner, plugin = driver, provisioner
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

// resolve returns what a pod's volume is: a PersistentVolume; an inline volume; a
// claim without a volume yet, by its provisioner and a name of its own; or nothing known.
func resolve(v *algorithm.View, pod algorithm.PodID, vol *v1.Volume) (pv *v1.PersistentVolume, inline *v1.Volume, provisioner, claimID string) {
	name := claimName(pod.Name, vol)
	if name == "" {
		return nil, vol, "", ""
	}
	claim := algorithm.Get[*v1.PersistentVolumeClaim](v, pod.Namespace, name)
	if claim == nil {
		return nil, nil, "", ""
	} else if pv := volumeOf(v, claim); pv != nil {
		return pv, nil, "", ""
	} else if class := classOf(v, claim); class != nil {
		return nil, nil, class.Provisioner, "\x00" + pod.Namespace + "/" + name
	}
	return nil, nil, "", ""
}
