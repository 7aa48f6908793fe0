package engine

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// DeviceClassFor returns the DeviceClass that provides an extended resource on nodes that do not list it as
// allocatable, or nil. If several classes name the resource, it returns the newest. A rule that calls it must
// be a [Watcher] of DeviceClasses.
func (v *View) DeviceClassFor(name v1.ResourceName) (provider *resourcev1.DeviceClass) {
	if !strings.Contains(string(name), "/") {
		return nil
	}
	index := IndexBy(v, byExtendedResource{})
	if class, implicit := strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix); implicit {
		// An older server stores extendedResourceName only if the feature has been turned on.
		if v.Behaviour().ClassesProvideResources || index.Lookup(IndexKey{}) != nil {
			return Get[*resourcev1.DeviceClass](v, "", class)
		}
		return nil
	}
	for _, class := range index.Lookup(IndexKey{Value: string(name)}) {
		if provider == nil || class.CreationTimestamp.After(provider.CreationTimestamp.Time) {
			provider = class
		}
	}
	return provider
}

// byExtendedResource indexes DeviceClasses by the extended resource that they name. The zero key has every
// class that names one.
type byExtendedResource struct{}

func (byExtendedResource) Keys(class *resourcev1.DeviceClass) []IndexKey {
	if class.Spec.ExtendedResourceName == nil {
		return nil
	}
	return []IndexKey{{}, {Value: *class.Spec.ExtendedResourceName}}
}
