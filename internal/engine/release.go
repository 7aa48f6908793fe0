package engine

// NewestRelease is the last minor version of Kubernetes whose changes to scheduling berth knows of.
const NewestRelease = 37

// Behaviour is what differs between the releases of kube-scheduler.
//
// A feature that comes with a field of its own has no switch, since a server stores the
// field only if the feature is on. Among those are the toleration operators Gt and Lt,
// resizing by pod-level requests, and fractional shares of a device.
type Behaviour struct {
	// Release is the minor version, such as 34 for 1.34, or 0 if that is not known.
	Release uint

	// ReadsVolumeAttachments counts volumes that are still detaching against a node's limit.
	ReadsVolumeAttachments bool
	// InitContainersShareDevices lets an init container use the devices that a DeviceClass provides to later containers.
	InitContainersShareDevices bool
	// ScoresDeviceChoices favours the nodes that can serve an early entry of a request's firstAvailable.
	ScoresDeviceChoices bool
	// ClassesProvideResources has every DeviceClass provide an extended resource, for which the scheduler creates claims.
	ClassesProvideResources bool
	// AuthorizesClaimBinding has the server ask for the right to update resourceclaims/binding.
	AuthorizesClaimBinding bool
	// NodesDeclareFeatures takes a node that declares no features to have none.
	NodesDeclareFeatures bool
	// ScoresChangeInBalance scores what the pod does to a node's balance, rather than the balance that results.
	ScoresChangeInBalance bool
	// ScoresImageVolumes counts the images of image volumes among those that a node may hold.
	ScoresImageVolumes bool
	// ImageVolumesCountAsContainers has each image volume raise the total image size that is needed for the top score.
	ImageVolumesCountAsContainers bool
	// ScoresStorageCapacity favours the nodes that have the most storage to spare.
	ScoresStorageCapacity bool
	// ResizesByPodTotals has a pod that is being resized hold the largest of its totals, rather than the sum of
	// each container's largest request.
	ResizesByPodTotals bool
	// ExactNamespaceSelectors keeps a namespaceSelector that matches a namespace without labels from selecting all of them.
	ExactNamespaceSelectors bool
}

// BehaviourOf returns the behaviour of a minor version. For 0 it returns that of 1.34, except that a
// DeviceClass provides an extended resource as in 1.36.
func BehaviourOf(minor uint) Behaviour {
	if minor == 0 {
		return Behaviour{ReadsVolumeAttachments: true, InitContainersShareDevices: true, ClassesProvideResources: true}
	}
	b := Behaviour{Release: minor}
	turnedOn := map[uint][]*bool{
		32: {&b.ReadsVolumeAttachments},
		35: {&b.InitContainersShareDevices, &b.ScoresDeviceChoices},
		36: {&b.ClassesProvideResources, &b.AuthorizesClaimBinding, &b.NodesDeclareFeatures, &b.ScoresChangeInBalance, &b.ScoresImageVolumes},
		37: {&b.ImageVolumesCountAsContainers, &b.ScoresStorageCapacity, &b.ResizesByPodTotals, &b.ExactNamespaceSelectors},
	}
	for release, switches := range turnedOn {
		for _, on := range switches {
			*on = minor >= release
		}
	}
	return b
}

// SetRelease has the cluster follow the [BehaviourOf] a minor version.
func (c *Cluster) SetRelease(minor uint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.behaviour = BehaviourOf(minor)
	// Nothing that is cached outlives the release, so that no rule needs the release in its key.
	clear(c.derived)
	clear(c.caches)
	c.cacheBytes = 0

	var resizing []*AssignedPod
	for _, p := range c.pods {
		if p.resize != nil {
			resizing = append(resizing, p)
		}
	}
	for _, p := range resizing {
		c.deletePod(p.PodID)
		c.setPod(p)
	}
}

// Behaviour returns the behaviour of the cluster's Kubernetes release.
func (v *View) Behaviour() Behaviour { return v.cluster.behaviour }
