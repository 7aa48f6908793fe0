package rights

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	eventsv1 "k8s.io/api/events/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// A Need is one verb on one resource. Without a namespace, it is needed in all.
type Need struct {
	verb, group, resource string // which may end in a subresource
	namespace, name       string
	when                  condition
	// ifServedIn, if set, is an API version that servers may lack the resource in, and then need no right for it.
	ifServedIn string
}

// A condition names the switch of an [algorithm.Behaviour] under which a right is needed.
type condition int

const (
	always condition = iota
	ifClaimBindingIsAuthorized
	ifClassesProvideResources
)

// String names the right for a message, such as "create pods/binding".
func (n Need) String() string { return strings.TrimSpace(n.verb + " " + n.resource + " " + n.name) }

// ToBind returns what it takes to send a Binding and to find out whether it was stored.
func ToBind() []Need {
	return []Need{{verb: "create", resource: "pods/binding"}, {verb: "get", resource: "pods"}}
}

// ToSchedule returns what the scheduler does under a profile, besides listing and watching.
func ToSchedule(profile *algorithm.Profile) []Need {
	needs := append(ToBind(),
		Need{verb: "patch", resource: "pods/status"},
		Need{verb: "create", group: eventsv1.GroupName, resource: "events"})
	for _, name := range kinds.PodGroups() {
		kind, _ := kinds.Find(kinds.All(), name)
		needs = append(needs, Need{verb: "patch", group: kind.Group, resource: "podgroups/status", ifServedIn: kind.APIVersions[0]})
	}
	if !profile.Preemption.Disabled {
		needs = append(needs, Need{verb: "delete", resource: "pods"})
	}
	if slices.Contains(profile.Kinds(), algorithm.CSIStorageCapacities) { // which only the binding of volumes reads
		for _, resource := range []string{"persistentvolumeclaims", "persistentvolumes"} {
			needs = append(needs, Need{verb: "get", resource: resource}, Need{verb: "patch", resource: resource})
		}
	}
	if slices.Contains(profile.Kinds(), algorithm.ResourceClaims) {
		needs = append(needs,
			Need{verb: "get", group: resourcev1.GroupName, resource: "resourceclaims"},
			Need{verb: "update", group: resourcev1.GroupName, resource: "resourceclaims"},
			Need{verb: "update", group: resourcev1.GroupName, resource: "resourceclaims/status"},
			Need{verb: "update", group: resourcev1.GroupName, resource: "resourceclaims/binding", when: ifClaimBindingIsAuthorized},
			Need{verb: "create", group: resourcev1.GroupName, resource: "resourceclaims", when: ifClassesProvideResources},
			Need{verb: "delete", group: resourcev1.GroupName, resource: "resourceclaims", when: ifClassesProvideResources})
	}
	return needs
}

// ToLead returns what it takes to hold a Lease.
func ToLead(namespace, name string) []Need {
	return []Need{
		{verb: "create", group: coordinationv1.GroupName, resource: "leases", namespace: namespace},
		{verb: "get", group: coordinationv1.GroupName, resource: "leases", namespace: namespace, name: name},
		{verb: "update", group: coordinationv1.GroupName, resource: "leases", namespace: namespace, name: name},
	}
}

// ToRegister returns what it takes to point a ValidatingWebhookConfiguration at the leader. The namespace is
// that of the leader's pod, or "" if it does not run in one.
func ToRegister(configuration, namespace string) []Need {
	const resource = "validatingwebhookconfigurations"
	needs := []Need{
		{verb: "get", group: admissionregistrationv1.GroupName, resource: resource, name: configuration},
		{verb: "watch", group: admissionregistrationv1.GroupName, resource: resource, name: configuration},
		{verb: "patch", group: admissionregistrationv1.GroupName, resource: resource, name: configuration},
	}
	if namespace != "" {
		needs = append(needs, Need{verb: "patch", resource: "pods", namespace: namespace})
	}
	return needs
}

// ToFollow returns what it takes to see the edits of a ConfigMap.
func ToFollow(namespace, name string) []Need {
	return []Need{
		{verb: "list", resource: "configmaps", namespace: namespace, name: name},
		{verb: "watch", resource: "configmaps", namespace: namespace, name: name},
	}
}
