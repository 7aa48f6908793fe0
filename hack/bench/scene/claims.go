package scene

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/berth-scheduler/berth/internal/testing/fixture"
)

const (
	storageClass, volumeSize = "disk", "100Gi"
	disksOnNode              = 2
	gpusOnNode, gpuUnits     = 4, 1000
	budgets                  = 2000
	hardPods                 = 20
)

// Units is the capacity of a GPU that claims take shares of.
const Units resourcev1.QualifiedName = "units"

// LocalDisk returns the name of one of a node's disks in the workload [Local].
func LocalDisk(node string, i int) string { return fmt.Sprint(node, "-disk-", i) }

// NewVolume returns what a provisioner makes for a claim.
func NewVolume(claim *v1.PersistentVolumeClaim, node string) *v1.PersistentVolume {
	pv := Volume(claim.Name, storageClass, volumeSize, node).Build()
	pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	return pv
}

func (s *Scene) add(objects ...Object) {
	for _, obj := range objects {
		s.Others = append(s.Others, obj.Object().(client.Object))
	}
}

// addVolumes gives each pending pod a claim.
func (s *Scene) addVolumes(w Workload) {
	if w == Local {
		s.add(Class(storageClass, ""))
	} else {
		driver := TrackingDriver().With(func(d *storagev1.CSIDriver) { d.Spec.StorageCapacity = new(w == Provisioned) })
		s.add(Class(storageClass, Driver), driver)
	}
	for _, n := range s.Nodes {
		s.add(CSINode(n.Name, Driver, 25))
		if w == Provisioned {
			s.add(Capacity(n.Name, storageClass, "2Ti", v1.LabelHostname+"="+n.Name))
		}
		if w == Local {
			for i := range disksOnNode {
				s.add(Volume(LocalDisk(n.Name, i), storageClass, volumeSize, n.Name))
			}
		}
	}
	for i, p := range s.Pending {
		p.Spec.Volumes = Pod("").Mounts(p.Name).Build().Spec.Volumes
		if w != Bound {
			s.add(Claim(p.Name, storageClass, volumeSize))
			continue
		}
		s.add(BoundClaim(p.Name, p.Name), Volume(p.Name, "", volumeSize, "any").With(func(pv *v1.PersistentVolume) {
			zone := &pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0]
			zone.Key, zone.Values = v1.LabelTopologyZone, []string{fmt.Sprint("zone-", i%3)}
			pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: p.Namespace, Name: p.Name}
			pv.Status.Phase = v1.VolumeBound
		}))
	}
}

// addGPUs gives each pending pod a claim for part of a GPU, or for one or two whole ones.
// As real ones do, the class has a selector and each device has an attribute of its own.
func (s *Scene) addGPUs(rng *rand.Rand) {
	s.add(GPUs().With(func(c *resourcev1.DeviceClass) { c.Spec.Selectors = DeviceSelector("%s.type == 'gpu'") }))
	for _, n := range s.Nodes {
		s.add(Devices(n.Name, gpusOnNode).With(func(slice *resourcev1.ResourceSlice) {
			for i := range slice.Spec.Devices {
				d := &slice.Spec.Devices[i]
				d.AllowMultipleAllocations = new(true)
				d.Attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
					"type": {StringValue: new("gpu")}, "serial": {StringValue: new(n.Name + d.Name)},
				}
				d.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{Units: {Value: *resource.NewQuantity(gpuUnits, resource.DecimalSI)}}
			}
		}))
	}
	for _, p := range s.Pending {
		p.Spec.ResourceClaims = Pod("").Uses(p.Name).Build().Spec.ResourceClaims
		units := 100 * (1 + rng.Int64N(12))
		count := 1 + units/1200
		s.add(DeviceClaim(p.Name, count).With(func(c *resourcev1.ResourceClaim) {
			share := *resource.NewQuantity(min(units, gpuUnits), resource.DecimalSI)
			c.Spec.Devices.Requests[0].Exactly.Capacity = &resourcev1.CapacityRequirements{
				Requests: map[resourcev1.QualifiedName]resource.Quantity{Units: share},
			}
		}))
	}
}

// addBudgets puts each running pod under one of the budgets, of which half allow a disruption.
func (s *Scene) addBudgets() {
	for i, p := range s.Running {
		p.Labels["app"] = fmt.Sprint("guarded-", i%budgets)
	}
	for i := range budgets {
		s.add(Budget(fmt.Sprint("guarded-", i), fmt.Sprint("app=guarded-", i), int32(i%2)))
	}
}

// SlowPolicy has a rule that costs nearly as much as is allowed, on each node, for the pods of [Slow] that ask for it.
func SlowPolicy() string {
	list := "[" + strings.Repeat("1, ", 12) + "1]"
	expression := fmt.Sprintf("%[1]s.all(a, %[1]s.all(b, %[1]s.all(c, a + b + c > 0 && pod.metadata.name != node.metadata.name)))", list)
	return `{"extends": "DefaultProvider", "predicates": [{"name": "Slow", "argument": {"cel": {"when": "'slow' in pod.metadata.labels",
		"expression": "` + expression + `"}}}]}`
}

// addHardPods adds pods that are first in the queue and can never be decided. No two share any work.
func (s *Scene) addHardPods() {
	s.add(GPUs())
	for i := range min(hardPods, len(s.Nodes)) {
		name := fmt.Sprint("hard-", i)
		slice, claim := Puzzle(s.Nodes[i].Name, name, 40, false)
		s.add(slice, claim.With(func(c *resourcev1.ResourceClaim) { c.Spec.Devices.Requests[0].Name = name }))
		s.add(pod("hard", 100, 100).Named(name).Uses(name), pod("hard", 100, 100).Named(name+"-rule").Labels("slow=yes"))
	}
}

// IsHard reports whether the pod is one of those of [Slow] that cannot be bound.
func IsHard(pod *v1.Pod) bool { return pod.Labels["app"] == "hard" }

// ClaimViolations lists the volumes and devices that are out of their pods' reach, or have been given away twice.
func ClaimViolations(nodes []*v1.Node, pods []*v1.Pod, volumes []v1.PersistentVolume, claims []resourcev1.ResourceClaim) []string {
	return append(volumeViolations(nodes, pods, volumes), deviceViolations(pods, claims)...)
}

func volumeViolations(nodes []*v1.Node, pods []*v1.Pod, volumes []v1.PersistentVolume) (faults []string) {
	byName := map[string]*v1.Node{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	volumeOf := map[string]*v1.PersistentVolume{}
	for i, pv := range volumes {
		if pv.Spec.ClaimRef != nil {
			volumeOf[pv.Spec.ClaimRef.Name] = &volumes[i]
		}
	}
	for _, p := range pods {
		for _, vol := range p.Spec.Volumes {
			pv := volumeOf[vol.PersistentVolumeClaim.ClaimName]
			if pv == nil || volume.CheckNodeAffinity(pv, byName[p.Spec.NodeName].Labels) != nil {
				faults = append(faults, p.Name+" cannot reach its volume")
			}
		}
	}
	return faults
}

func deviceViolations(pods []*v1.Pod, claims []resourcev1.ResourceClaim) (faults []string) {
	allocationOf := map[string]*resourcev1.AllocationResult{}
	for _, c := range claims {
		allocationOf[c.Name] = c.Status.Allocation
	}
	given := map[string]int64{} // units, by device
	for _, p := range pods {
		for _, c := range p.Spec.ResourceClaims {
			allocation := allocationOf[*c.ResourceClaimName]
			if allocation == nil {
				faults = append(faults, p.Name+" has no devices")
				continue
			}
			for _, r := range allocation.Devices.Results {
				device, share := r.Pool+"/"+r.Device, r.ConsumedCapacity[Units]
				given[device] += cmp.Or(share.Value(), gpuUnits)
				if r.Pool != p.Spec.NodeName || given[device] > gpuUnits {
					fault := fmt.Sprintf("%s on %s has %s, of which %d units are given away", p.Name, p.Spec.NodeName, device, given[device])
					faults = append(faults, fault)
				}
			}
		}
	}
	return faults
}
