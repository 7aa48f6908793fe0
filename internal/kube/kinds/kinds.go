// Package kinds lists the kinds of object that explaining and planning read. Start at [All].
package kinds

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An Object is an API object of any kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// A Kind is in the version that berth holds it in.
type Kind struct {
	schema.GroupVersionKind
	Plural, Short string
	Namespaced    bool
	Topic         Topic

	goType reflect.Type
}

// A Topic is what an answer leaves out if a kind cannot be read.
type Topic string

// The topics.
const (
	Room      Topic = "what room there is"
	Tenancy   Topic = "affinity across namespaces"
	Spreading Topic = "default spreading"
	Workloads Topic = "workloads"
	Budgets   Topic = "disruption budgets"
	Admission Topic = "what admission adds to new pods"
	Storage   Topic = "volumes"
	Devices   Topic = "devices"
)

// The names of the kinds that have pods, and of pods and nodes.
const (
	Node                  = "Node"
	Pod                   = "Pod"
	Deployment            = "Deployment"
	ReplicaSet            = "ReplicaSet"
	ReplicationController = "ReplicationController"
	StatefulSet           = "StatefulSet"
	DaemonSet             = "DaemonSet"
	Job                   = "Job"
	CronJob               = "CronJob"
)

// HelmHook is the annotation that says when Helm runs an object, such as "pre-install,pre-upgrade".
const HelmHook = "helm.sh/hook"

// All has pods last, so that a reader has seen whatever they refer to.
func All() []Kind {
	const namespaced, clusterWide = true, false
	core, apps, batch := v1.SchemeGroupVersion, appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	storage, devices := storagev1.SchemeGroupVersion, resourcev1.SchemeGroupVersion
	return []Kind{
		kind[v1.Node](core, "nodes", "no", clusterWide, Room),
		kind[v1.Namespace](core, "namespaces", "ns", clusterWide, Tenancy),
		kind[v1.Service](core, "services", "svc", namespaced, Spreading),
		kind[v1.ReplicationController](core, "replicationcontrollers", "rc", namespaced, Spreading),
		kind[appsv1.ReplicaSet](apps, "replicasets", "rs", namespaced, Spreading),
		kind[appsv1.StatefulSet](apps, "statefulsets", "sts", namespaced, Spreading),
		kind[appsv1.Deployment](apps, "deployments", "deploy", namespaced, Workloads),
		kind[appsv1.DaemonSet](apps, "daemonsets", "ds", namespaced, Workloads),
		kind[batchv1.Job](batch, "jobs", "", namespaced, Workloads),
		kind[batchv1.CronJob](batch, "cronjobs", "cj", namespaced, Workloads),
		kind[policyv1.PodDisruptionBudget](policyv1.SchemeGroupVersion, "poddisruptionbudgets", "pdb", namespaced, Budgets),
		kind[v1.LimitRange](core, "limitranges", "limits", namespaced, Admission),
		kind[schedulingv1.PriorityClass](schedulingv1.SchemeGroupVersion, "priorityclasses", "pc", clusterWide, Admission),
		kind[nodev1.RuntimeClass](nodev1.SchemeGroupVersion, "runtimeclasses", "", clusterWide, Admission),
		kind[v1.PersistentVolumeClaim](core, "persistentvolumeclaims", "pvc", namespaced, Storage),
		kind[v1.PersistentVolume](core, "persistentvolumes", "pv", clusterWide, Storage),
		kind[storagev1.StorageClass](storage, "storageclasses", "sc", clusterWide, Storage),
		kind[storagev1.CSINode](storage, "csinodes", "", clusterWide, Storage),
		kind[storagev1.CSIDriver](storage, "csidrivers", "", clusterWide, Storage),
		kind[storagev1.CSIStorageCapacity](storage, "csistoragecapacities", "", namespaced, Storage),
		kind[storagev1.VolumeAttachment](storage, "volumeattachments", "", clusterWide, Storage),
		kind[resourcev1.ResourceClaim](devices, "resourceclaims", "", namespaced, Devices),
		kind[resourcev1.ResourceClaimTemplate](devices, "resourceclaimtemplates", "", namespaced, Devices),
		kind[resourcev1.ResourceSlice](devices, "resourceslices", "", clusterWide, Devices),
		kind[resourcev1.DeviceClass](devices, "deviceclasses", "", clusterWide, Devices),
		kind[resourcev1.DeviceTaintRule](devices, "devicetaintrules", "", clusterWide, Devices),
		kind[v1.Pod](core, "pods", "po", namespaced, Room),
	}
}

func kind[T any](version schema.GroupVersion, plural, short string, namespaced bool, topic Topic) Kind {
	goType := reflect.TypeFor[T]()
	return Kind{version.WithKind(goType.Name()), plural, short, namespaced, topic, goType}
}

// DeviceTaintRuleVersions returns the versions that servers have had that kind in, newest first. Their JSON is the same.
func DeviceTaintRuleVersions() []string {
	return []string{resourcev1.SchemeGroupVersion.String(), resourcev1.GroupName + "/v1beta2", resourcev1.GroupName + "/v1alpha3"}
}

// APIVersions returns those that berth reads the kind in, its own first.
func (k Kind) APIVersions() []string {
	if k.goType == reflect.TypeFor[resourcev1.DeviceTaintRule]() {
		return DeviceTaintRuleVersions()
	}
	return []string{k.GroupVersion().String()}
}

// New returns an empty object.
func (k Kind) New() Object { return reflect.New(k.goType).Interface().(Object) }

// Resource names the kind as kubectl and roles do, such as "deployments.apps".
func (k Kind) Resource() string {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}.String()
}

// Named finds a kind by any of the words that kubectl takes, such as "deploy" or "Deployment.v1.apps".
func Named(word string) (Kind, bool) {
	name, group, _ := strings.Cut(strings.ToLower(word), ".")
	for _, k := range All() {
		if name != "" && slices.Contains([]string{strings.ToLower(k.Kind), k.Plural, k.Short}, name) &&
			slices.Contains([]string{"", k.Group, k.Version + "." + k.Group}, group) {
			return k, true
		}
	}
	return Kind{}, false
}

// Of returns the name of an object's kind.
func Of(obj metav1.Object) string { return reflect.TypeOf(obj).Elem().Name() }

// HandWritten reports whether an object has never been through an API server.
func HandWritten(obj metav1.Object) bool {
	return obj.GetResourceVersion() == "" && obj.GetCreationTimestamp().Time.IsZero()
}
