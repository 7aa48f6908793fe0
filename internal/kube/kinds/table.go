package kinds

import (
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/algorithm"
	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube"
)

// On returns the table, with each kind read through the client. Pods come late, so that whoever reads the kinds
// in order has seen whatever a pod refers to. NodeMetrics come last, so that they include each pod that has PodMetrics.
//
// To have berth read another kind, add a row here and run "make generate".
func On(client kubernetes.Interface) []Kind {
	core, apps, batch := client.CoreV1(), client.AppsV1(), client.BatchV1()
	storage, devices := client.StorageV1(), client.ResourceV1()
	return []Kind{
		clusterWide(core.Nodes, "nodes", "no", Room),
		clusterWide(core.Namespaces, "namespaces", "ns", Tenancy),
		namespaced(core.Services, "services", "svc", Spreading),
		namespaced(core.ReplicationControllers, "replicationcontrollers", "rc", Spreading),
		namespaced(apps.ReplicaSets, "replicasets", "rs", Spreading),
		namespaced(apps.StatefulSets, "statefulsets", "sts", Spreading),
		namespaced(apps.Deployments, "deployments", "deploy", Workloads),
		namespaced(apps.DaemonSets, "daemonsets", "ds", Workloads),
		namespaced(batch.Jobs, "jobs", "", Workloads),
		namespaced(batch.CronJobs, "cronjobs", "cj", Workloads),
		namespaced(client.PolicyV1().PodDisruptionBudgets, "poddisruptionbudgets", "pdb", Budgets),
		namespaced(client.AutoscalingV2().HorizontalPodAutoscalers, "horizontalpodautoscalers", "hpa", Autoscaling).optional().
			alsoIn("autoscaling/v1"),
		namespaced(core.ResourceQuotas, "resourcequotas", "quota", Admission),
		namespaced(core.LimitRanges, "limitranges", "limits", Admission),
		clusterWide(client.SchedulingV1().PriorityClasses, "priorityclasses", "pc", Admission),
		clusterWide(client.NodeV1().RuntimeClasses, "runtimeclasses", "", Admission),
		namespaced(core.PersistentVolumeClaims, "persistentvolumeclaims", "pvc", Storage).written(),
		clusterWide(core.PersistentVolumes, "persistentvolumes", "pv", Storage).written(),
		clusterWide(storage.StorageClasses, "storageclasses", "sc", Storage),
		clusterWide(storage.CSINodes, "csinodes", "", Storage),
		clusterWide(storage.CSIDrivers, "csidrivers", "", Storage),
		namespaced(storage.CSIStorageCapacities, "csistoragecapacities", "", Storage).optional(),
		clusterWide(storage.VolumeAttachments, "volumeattachments", "", Storage).
			readBy(func(b algorithm.Behaviour) bool { return b.ReadsVolumeAttachments }),
		namespaced(devices.ResourceClaims, "resourceclaims", "", Devices).optional().written(),
		namespaced(devices.ResourceClaimTemplates, "resourceclaimtemplates", "", Devices).optional(),
		clusterWide(devices.ResourceSlices, "resourceslices", "", Devices).optional(),
		clusterWide(devices.DeviceClasses, "deviceclasses", "", Devices).optional(),
		clusterWide(devices.DeviceTaintRules, "devicetaintrules", "", Devices).optional().
			inVersions(deviceTaintRuleVersions(), deviceTaintRules(client)),
		namespaced(client.SchedulingV1beta1().PodGroups, "podgroups", "", Gangs).optional(),
		podGroups[gang.CoschedulingPodGroup](client, gang.Coscheduling, "v1alpha1"),
		podGroups[gang.VolcanoPodGroup](client, gang.Volcano, "v1beta1"),
		namespaced(core.Pods, "pods", "po", Room).written(),
		polled[*metricsv1.PodMetrics, metricsv1.PodMetricsList](client, "pods", true),
		polled[*metricsv1.NodeMetrics, metricsv1.NodeMetricsList](client, "nodes", false),
	}
}

// A typedClient is client-go's for one kind. Its methods give a row its Go type.
type typedClient[T Object, List runtime.Object] interface {
	kube.Resource[List]
	Get(context.Context, string, metav1.GetOptions) (T, error)
}

func namespaced[T Object, List runtime.Object, C typedClient[T, List]](in func(string) C, plural, short string, topic Topic) Kind {
	k := Kind{Plural: plural, Short: short, Namespaced: true, Topic: topic, goType: reflect.TypeFor[T]().Elem()}
	registered, _, _ := scheme.Scheme.ObjectKinds(k.New()) // which has every type that has a typed client
	k.GroupVersionKind = registered[0]
	k.APIVersions = []string{k.GroupVersion().String()}
	k.listWatch = func(namespace string) *cache.ListWatch { return kube.ListWatch(in(namespace), "") }
	return k
}

func clusterWide[T Object, List runtime.Object, C typedClient[T, List]](client func() C, plural, short string, topic Topic) Kind {
	k := namespaced(func(string) C { return client() }, plural, short, topic)
	k.Namespaced = false
	return k
}

func (k Kind) optional() Kind {
	k.Optional = true
	return k
}

func (k Kind) written() Kind {
	k.Written = true
	return k
}

func (k Kind) readBy(release func(algorithm.Behaviour) bool) Kind {
	k.ReadBy = release
	return k
}

// alsoIn lets files have the kind in another version, which has the same keys for all that berth reads.
func (k Kind) alsoIn(version string) Kind {
	k.FileVersions = append(k.FileVersions, version)
	return k
}

// inVersions is for a cluster-wide kind that has the same JSON in several versions, and a ListWatch that converts them.
func (k Kind) inVersions(versions []string, converted *cache.ListWatch) Kind {
	k.APIVersions = versions
	k.listWatch = func(string) *cache.ListWatch { return converted }
	return k
}
