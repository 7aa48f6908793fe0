package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/engine/requests"
	"github.com/berth-scheduler/berth/internal/input/redact"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// Coverage says how much of a cluster a source has provided.
type Coverage struct {
	// Listed says that a server was asked for every kind, so a kind without objects really has none in the cluster.
	Listed bool `json:"-"`
	// Release is the server's minor version, if that is known.
	Release uint `json:"release,omitzero"`
	// Forbidden are the kinds that the user may not list across namespaces. Unserved are those that the server does not have.
	Forbidden []string `json:"forbidden,omitzero"`
	Unserved  []string `json:"unserved,omitzero"`
	// Unread are the kinds that berth did not read yet when it took a snapshot.
	Unread []string `json:"-"`
	// Omitted is what a snapshot has left out of its objects.
	Omitted redact.Omitted `json:"omitted,omitzero"`
	Gaps    []Gap          `json:"-"`
}

// A Gap is something that an answer leaves out, usually because the input lacks it.
type Gap struct {
	Text string `json:"text"`
	// Decisive says that it could change whether a pod fits.
	Decisive bool `json:"decisive"`
}

// LacksNodesOrPods reports whether listing nodes or pods was forbidden, so that the free room is unknown.
func (c Coverage) LacksNodesOrPods() bool {
	return slices.Contains(c.Forbidden, kinds.Node) || slices.Contains(c.Forbidden, kinds.Pod)
}

// Rights returns the forbidden kinds that match, by the resource names that an RBAC role would use.
func (c Coverage) Rights(match func(kinds.Kind) bool) (resources []string) {
	for _, k := range kinds.All() {
		if slices.Contains(c.Forbidden, k.Kind) && match(k) {
			resources = append(resources, k.Resource())
		}
	}
	return resources
}

// Coverage returns what was given to [Inventory.SetCoverage].
func (inv *Inventory) Coverage() Coverage { return inv.coverage }

// SetCoverage must be called after the last of a source's objects has been added.
func (inv *Inventory) SetCoverage(c Coverage) {
	c.Gaps = append(c.Gaps, inv.coverage.Gaps...)
	inv.coverage = c
	inv.claimless = Lacks[*resourcev1.ResourceClaim](inv)
	inv.Cluster.SetRelease(cmp.Or(c.Release, inv.newestKubelet()))
	for _, kind := range c.Unserved {
		inv.Cluster.SetServed(algorithm.Kind(kind), false)
	}
	if !c.Listed {
		inv.checkPodsAgainstNodes()
	}
}

// newestKubelet returns the highest minor version on any node, or 0. No server is older than that.
func (inv *Inventory) newestKubelet() (minor uint) {
	for _, node := range List[*v1.Node](inv, "") {
		if v, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err == nil {
			minor = max(minor, v.Minor())
		}
	}
	return minor
}

// checkPodsAgainstNodes records a gap if the input seems to have only some of the cluster's nodes or pods.
func (inv *Inventory) checkPodsAgainstNodes() {
	unknown := slices.DeleteFunc(sets.List(inv.hosts), inv.Cluster.HasNode)
	if len(unknown) > 0 {
		inv.AddDecisiveGap("pods are bound to %d node(s) that the input lacks, such as %s", len(unknown), unknown[0])
	}
	// A node with a kubelet has pods, of kube-system at least.
	if !slices.ContainsFunc(List[*v1.Node](inv, ""), func(n *v1.Node) bool { return n.Status.NodeInfo.KubeletVersion != "" }) {
		return
	}
	namespaces := sets.List(inv.populated)
	userNamespaces := inv.populated.Clone().Delete(metav1.NamespaceSystem)
	switch {
	case len(inv.hosts) == 0:
		inv.AddDecisiveGap("the input has no running pods, so its nodes are taken to be empty; add the output of kubectl get pods -A -o json")
	case len(namespaces) == 1 && len(userNamespaces) == 1:
		const gap = "the input has pods of the namespace %s alone, so the room that others take is left out; use kubectl get -A"
		inv.AddDecisiveGap(gap, namespaces[0])
	case len(userNamespaces) <= 1:
		const gap = "the input has pods of only %s; if other namespaces have any, the room that they take is left out, so use --all-namespaces"
		inv.AddGap(gap, strings.Join(namespaces, " and "))
	}
}

// AddDecisiveGap records a gap that could change whether a pod fits.
func (inv *Inventory) AddDecisiveGap(format string, args ...any) {
	inv.AddGaps(Gap{fmt.Sprintf(format, args...), true})
}

// AddGap records a gap that is not decisive.
func (inv *Inventory) AddGap(format string, args ...any) {
	inv.AddGaps(Gap{Text: fmt.Sprintf(format, args...)})
}

// AddGaps records the gaps, and skips duplicates.
func (inv *Inventory) AddGaps(gaps ...Gap) { inv.coverage.Gaps = withGaps(inv.coverage.Gaps, gaps) }

// A Basis is the Policy that a result was computed with, and the gaps in its input.
type Basis struct {
	Policy string `json:"policy"`
	Gaps   []Gap  `json:"incomplete,omitempty"`
}

// AddGaps adds the gaps, and skips duplicates.
func (b *Basis) AddGaps(gaps []Gap) { b.Gaps = withGaps(b.Gaps, gaps) }

func withGaps(known, more []Gap) []Gap {
	for _, gap := range more {
		if !slices.Contains(known, gap) {
			known = append(known, gap)
		}
	}
	return known
}

// Lacks reports whether the source may have left a kind out altogether.
func Lacks[T kinds.Object](inv *Inventory) bool {
	var none T
	return inv.lacks(kinds.Of(none))
}

func (inv *Inventory) lacks(kind string) bool {
	wasListed := inv.coverage.Listed && !slices.Contains(inv.coverage.Unread, kind)
	return !wasListed && inv.objects[kind] == nil
}

// Require records a gap if the input lacks a kind that a rule reads whatever the pod.
func (inv *Inventory) Require(name algorithm.Kind, rule string) {
	kind, _ := kinds.Find(kinds.All(), name)
	switch {
	case slices.Contains(inv.coverage.Forbidden, kind.Kind):
		inv.AddDecisiveGap("listing %s, which %s reads, is forbidden", kind.Resource(), rule)
	case inv.lacks(kind.Kind):
		inv.AddDecisiveGap("the input has no %s, which %s reads; add the output of kubectl get %[1]s -A -o json", kind.Resource(), rule)
	}
}

// Gaps returns what an answer about these pods leaves out.
func (inv *Inventory) Gaps(pods []*v1.Pod) []Gap {
	topics := sets.New(kinds.Room, kinds.Tenancy, kinds.Budgets, kinds.Workloads, kinds.Spreading) // the topics that affect these pods
	lacking := map[string]Gap{}
	for _, pod := range pods {
		if kinds.HandWritten(pod) {
			topics.Insert(kinds.Admission, kinds.Autoscaling)
		}
		inv.dependencies(pod, func(topic kinds.Topic, plural string, lacks bool) {
			topics.Insert(topic)
			if lacks {
				text := fmt.Sprintf("the input has no %s, which %s depends on, so the answer leaves out %s", plural, algorithm.IDOf(pod), topic)
				lacking[plural] = Gap{Text: text, Decisive: topic != kinds.Spreading}
			}
		})
	}
	gaps := slices.Clone(inv.coverage.Gaps)
	for _, plural := range slices.Sorted(maps.Keys(lacking)) {
		gaps = append(gaps, lacking[plural])
	}
	for _, topic := range sets.List(topics) {
		if rights := inv.coverage.Rights(func(k kinds.Kind) bool { return k.Topic == topic }); rights != nil {
			text := fmt.Sprintf("listing %s across the cluster is forbidden, so the answer leaves out %s", strings.Join(rights, ", "), topic)
			gaps = append(gaps, Gap{Text: text, Decisive: true})
		}
	}
	return gaps
}

// A dependencyFunc is called for a kind that a pod's placement depends on, with whether the input lacks that kind.
type dependencyFunc func(topic kinds.Topic, plural string, lacks bool)

// dependencies calls needs for each kind that the pod's placement depends on.
func (inv *Inventory) dependencies(pod *v1.Pod, needs dependencyFunc) {
	inv.storageDependencies(pod, needs)
	inv.deviceDependencies(pod, needs)
	if member := gang.Of(pod); member != nil {
		needs(kinds.Gangs, "podgroups."+string(member.Dialect), inv.lacks(kinds.Of(member.Object())))
	}
	if a := pod.Spec.Affinity; a != nil && (a.PodAffinity != nil || a.PodAntiAffinity != nil) && Lacks[*v1.Namespace](inv) {
		needs(kinds.Tenancy, "namespaces", slices.ContainsFunc(algorithm.NewPod(pod).Terms, selectsNamespacesByLabel))
	}
	owner := OwnerOf(pod)
	isSpreadByDefault := slices.Contains([]string{kinds.ReplicaSet, kinds.StatefulSet, kinds.ReplicationController}, owner.Kind)
	if isSpreadByDefault && !kinds.HandWritten(pod) {
		needs(kinds.Spreading, strings.ToLower(owner.Kind)+"s", !inv.coverage.Listed && inv.objects[owner.Kind] == nil)
	}
}

func (inv *Inventory) storageDependencies(pod *v1.Pod, needs dependencyFunc) {
	for _, vol := range pod.Spec.Volumes {
		name := pod.Name + "-" + vol.Name
		if vol.PersistentVolumeClaim != nil {
			name = vol.PersistentVolumeClaim.ClaimName
		} else if vol.Ephemeral == nil {
			continue
		}
		claim := Get[*v1.PersistentVolumeClaim](inv, pod.Namespace, name)
		switch {
		case claim == nil:
			needs(kinds.Storage, "persistentvolumeclaims", Lacks[*v1.PersistentVolumeClaim](inv))
		case claim.Spec.VolumeName != "":
			needs(kinds.Storage, "persistentvolumes", Lacks[*v1.PersistentVolume](inv))
		default:
			classless := claim.Spec.StorageClassName != nil && volume.GetPersistentVolumeClaimClass(claim) == ""
			needs(kinds.Storage, "storageclasses", !classless && Lacks[*storagev1.StorageClass](inv))
		}
	}
}

func (inv *Inventory) deviceDependencies(pod *v1.Pod, needs dependencyFunc) {
	if len(pod.Spec.ResourceClaims) > 0 {
		needs(kinds.Devices, "resourceclaims", Lacks[*resourcev1.ResourceClaim](inv))
		usesTemplate := slices.ContainsFunc(pod.Spec.ResourceClaims, func(c v1.PodResourceClaim) bool { return c.ResourceClaimName == nil })
		needsTemplate := usesTemplate && pod.Status.ResourceClaimStatuses == nil
		needs(kinds.Devices, "resourceclaimtemplates", needsTemplate && Lacks[*resourcev1.ResourceClaimTemplate](inv))
		needs(kinds.Devices, "resourceslices", Lacks[*resourcev1.ResourceSlice](inv))
		needs(kinds.Devices, "deviceclasses", Lacks[*resourcev1.DeviceClass](inv))
	}
	if requested := requests.AnyExtended(pod); requested && inv.needsDeviceClass(pod) {
		needs(kinds.Devices, "resourceclaims", inv.claimless)
		needs(kinds.Devices, "resourceslices", Lacks[*resourcev1.ResourceSlice](inv))
	} else if requested && !Lacks[*resourcev1.ResourceSlice](inv) {
		needs(kinds.Devices, "deviceclasses", Lacks[*resourcev1.DeviceClass](inv))
	}
}

// needsDeviceClass reports whether a DeviceClass provides some extended resource that the pod requests.
func (inv *Inventory) needsDeviceClass(pod *v1.Pod) (needs bool) {
	inv.Cluster.Inspect(func(v *algorithm.View) {
		needs = slices.ContainsFunc(algorithm.NewPod(pod).Requests, func(r algorithm.Request) bool { return v.DeviceClassFor(r.Name) != nil })
	})
	return needs
}

// selectsNamespacesByLabel reports whether a term needs the Namespace objects. One that selects only by the name label does not.
func selectsNamespacesByLabel(term algorithm.Term) bool {
	if term.Pods.NamespaceLabels == nil {
		return false
	}
	requirements, _ := term.Pods.NamespaceLabels.Requirements()
	for _, r := range requirements {
		if r.Key() != v1.LabelMetadataName {
			return true
		}
	}
	return false
}
