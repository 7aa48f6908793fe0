package redact

import (
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/berth-scheduler/berth/internal/engine/gang"
	"github.com/berth-scheduler/berth/internal/kube/kinds"
)

// keptAnnotations returns the keys of the annotations that berth or one of its libraries reads.
func keptAnnotations() []string {
	return []string{
		v1.PreferAvoidPodsAnnotationKey, v1.PodDeletionCost, appsv1.DeprecatedTemplateGeneration,
		volume.AnnBindCompleted, volume.AnnSelectedNode, v1.BetaStorageClassAnnotation, v1.MigratedPluginsAnnotationKey,
		"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class",
		resourcev1.ExtendedResourceClaimAnnotation, resourcev1.PodResourceClaimAnnotation,
		kinds.SafeToEvict, kinds.SafeToEvictLocalVolumes, kinds.ScaleDownDisabled, kinds.DoNotDisrupt, kinds.PreferNoEviction, kinds.CordonedFor,
		gang.VolcanoAnnotation, gang.VolcanoTask, gang.TopologyAnnotation,
	}
}

// A fieldList has, for each type, the JSON keys of the fields that berth reads. A type that is not in it keeps only its metadata.
type fieldList map[reflect.Type][]string

func keep[T any](list fieldList, keys ...string) {
	list[reflect.TypeFor[T]()] = strings.Fields(strings.Join(keys, " "))
}

func keptFields() fieldList {
	l := fieldList{}
	commonFields(l)
	nodeFields(l)
	podFields(l)
	workloadFields(l)
	admissionFields(l)
	storageFields(l)
	deviceFields(l)
	gangFields(l)
	metricsFields(l)
	return l
}

func commonFields(l fieldList) {
	keep[metav1.ObjectMeta](l, "name namespace uid resourceVersion generation creationTimestamp deletionTimestamp labels annotations",
		"ownerReferences")
	keep[metav1.OwnerReference](l, "apiVersion kind name uid controller")
	keep[metav1.LabelSelector](l, "matchLabels matchExpressions")
	keep[metav1.LabelSelectorRequirement](l, "key operator values")
	keep[metav1.Condition](l, "type status")
	keep[v1.Service](l, "spec")
	keep[v1.ServiceSpec](l, "selector")
}

func nodeFields(l fieldList) {
	keep[v1.Node](l, "spec status")
	keep[v1.NodeSpec](l, "unschedulable taints")
	keep[v1.Taint](l, "key value effect")
	keep[v1.NodeStatus](l, "capacity allocatable conditions nodeInfo images declaredFeatures")
	keep[v1.NodeCondition](l, "type status")
	keep[v1.NodeSystemInfo](l, "kubeletVersion")
	keep[v1.ContainerImage](l, "names sizeBytes")
	keep[v1.NodeSelector](l, "nodeSelectorTerms")
	keep[v1.NodeSelectorTerm](l, "matchExpressions matchFields")
	keep[v1.NodeSelectorRequirement](l, "key operator values")
}

func podFields(l fieldList) {
	const terms = "requiredDuringSchedulingIgnoredDuringExecution preferredDuringSchedulingIgnoredDuringExecution"
	keep[v1.Pod](l, "spec status")
	keep[v1.PodTemplateSpec](l, "spec")
	keep[v1.PodSpec](l, "nodeName schedulerName priority priorityClassName preemptionPolicy runtimeClassName nodeSelector affinity",
		"tolerations topologySpreadConstraints schedulingGates schedulingGroup initContainers containers resources overhead",
		"volumes resourceClaims hostNetwork hostUsers restartPolicy activeDeadlineSeconds")
	keep[v1.Container](l, "name image ports resources restartPolicy restartPolicyRules volumeMounts")
	keep[v1.ContainerPort](l, "containerPort hostPort hostIP protocol")
	keep[v1.ContainerRestartRule](l, "action")
	keep[v1.VolumeMount](l, "name bindMountOptions")
	keep[v1.ResourceRequirements](l, "requests limits")
	keep[v1.Toleration](l, "key operator value effect tolerationSeconds")
	keep[v1.Affinity](l, "nodeAffinity podAffinity podAntiAffinity")
	keep[v1.NodeAffinity](l, terms)
	keep[v1.PodAffinity](l, terms)
	keep[v1.PodAntiAffinity](l, terms)
	keep[v1.PreferredSchedulingTerm](l, "weight preference")
	keep[v1.WeightedPodAffinityTerm](l, "weight podAffinityTerm")
	keep[v1.PodAffinityTerm](l, "labelSelector namespaces namespaceSelector topologyKey matchLabelKeys mismatchLabelKeys")
	keep[v1.TopologySpreadConstraint](l, "maxSkew topologyKey whenUnsatisfiable labelSelector minDomains nodeAffinityPolicy",
		"nodeTaintsPolicy matchLabelKeys")
	keep[v1.PodSchedulingGate](l, "name")
	keep[v1.PodSchedulingGroup](l, "podGroupName")
	keep[v1.PodResourceClaim](l, "name resourceClaimName resourceClaimTemplateName")
	keep[v1.PodStatus](l, "phase reason conditions nominatedNodeName startTime initContainerStatuses containerStatuses resources",
		"allocatedResources resourceClaimStatuses extendedResourceClaimStatus")
	keep[v1.PodCondition](l, "type status reason lastTransitionTime") // and the message of PodScheduled, with URLs cut to their hosts
	keep[v1.ContainerStatus](l, "name state started restartCount resources allocatedResources")
	keep[v1.ContainerState](l, "waiting terminated")
	keep[v1.ContainerStateWaiting](l, "reason")
	keep[v1.PodResourceClaimStatus](l, "name resourceClaimName")
	keep[v1.PodExtendedResourceClaimStatus](l, "resourceClaimName requestMappings")
	keep[v1.ContainerExtendedResourceRequest](l, "containerName resourceName requestName")
}

func workloadFields(l fieldList) {
	keep[v1.ReplicationController](l, "spec")
	keep[v1.ReplicationControllerSpec](l, "replicas selector template")
	keep[appsv1.ReplicaSet](l, "spec")
	keep[appsv1.ReplicaSetSpec](l, "replicas selector template")
	keep[appsv1.Deployment](l, "spec")
	keep[appsv1.DeploymentSpec](l, "replicas selector template strategy paused minReadySeconds")
	keep[appsv1.DeploymentStrategy](l, "type rollingUpdate")
	keep[appsv1.RollingUpdateDeployment](l, "maxSurge maxUnavailable")
	keep[appsv1.StatefulSet](l, "spec status")
	keep[appsv1.StatefulSetSpec](l, "replicas selector template volumeClaimTemplates podManagementPolicy updateStrategy",
		"ordinals minReadySeconds")
	keep[appsv1.StatefulSetUpdateStrategy](l, "type rollingUpdate")
	keep[appsv1.RollingUpdateStatefulSetStrategy](l, "partition maxUnavailable")
	keep[appsv1.StatefulSetOrdinals](l, "start")
	keep[appsv1.StatefulSetStatus](l, "observedGeneration updateRevision")
	keep[appsv1.DaemonSet](l, "spec status")
	keep[appsv1.DaemonSetSpec](l, "selector template updateStrategy minReadySeconds")
	keep[appsv1.DaemonSetUpdateStrategy](l, "type rollingUpdate")
	keep[appsv1.RollingUpdateDaemonSet](l, "maxSurge maxUnavailable")
	keep[appsv1.DaemonSetStatus](l, "observedGeneration desiredNumberScheduled updatedNumberScheduled")
	keep[batchv1.CronJob](l, "spec")
	keep[batchv1.CronJobSpec](l, "jobTemplate suspend")
	keep[batchv1.JobTemplateSpec](l, "spec")
	keep[batchv1.Job](l, "spec status")
	keep[batchv1.JobSpec](l, "parallelism completions completionMode suspend selector template backoffLimit backoffLimitPerIndex",
		"podFailurePolicy podReplacementPolicy")
	keep[batchv1.PodFailurePolicy](l, "rules")
	keep[batchv1.PodFailurePolicyRule](l, "action onPodConditions onExitCodes")
	keep[batchv1.PodFailurePolicyOnExitCodesRequirement](l, "operator values")
	keep[batchv1.PodFailurePolicyOnPodConditionsPattern](l, "type status")
	keep[autoscalingv2.HorizontalPodAutoscaler](l, "spec")
	keep[autoscalingv2.HorizontalPodAutoscalerSpec](l, "scaleTargetRef minReplicas maxReplicas")
	keep[autoscalingv2.CrossVersionObjectReference](l, "apiVersion kind name")
	keep[batchv1.JobStatus](l, "succeeded failed conditions")
	keep[batchv1.JobCondition](l, "type status")
	keep[policyv1.PodDisruptionBudget](l, "spec status")
	keep[policyv1.PodDisruptionBudgetSpec](l, "selector minAvailable maxUnavailable unhealthyPodEvictionPolicy")
	keep[policyv1.PodDisruptionBudgetStatus](l, "observedGeneration disruptionsAllowed disruptedPods currentHealthy",
		"desiredHealthy expectedPods")
}

func admissionFields(l fieldList) {
	keep[v1.ResourceQuota](l, "spec status")
	keep[v1.ResourceQuotaSpec](l, "hard scopes scopeSelector")
	keep[v1.ResourceQuotaStatus](l, "hard used")
	keep[v1.ScopeSelector](l, "matchExpressions")
	keep[v1.ScopedResourceSelectorRequirement](l, "scopeName operator values")
	keep[v1.LimitRange](l, "spec")
	keep[v1.LimitRangeSpec](l, "limits")
	keep[v1.LimitRangeItem](l, "type min max default defaultRequest maxLimitRequestRatio")
	keep[schedulingv1.PriorityClass](l, "value globalDefault preemptionPolicy")
	keep[nodev1.RuntimeClass](l, "overhead scheduling")
	keep[nodev1.Overhead](l, "podFixed")
	keep[nodev1.Scheduling](l, "nodeSelector tolerations")
}

func storageFields(l fieldList) {
	const disks = "gcePersistentDisk awsElasticBlockStore azureDisk cinder portworxVolume"
	keep[v1.Volume](l, "name persistentVolumeClaim ephemeral emptyDir hostPath image iscsi rbd", disks)
	keep[v1.PersistentVolumeClaimVolumeSource](l, "claimName readOnly")
	keep[v1.EphemeralVolumeSource](l, "volumeClaimTemplate")
	keep[v1.PersistentVolumeClaimTemplate](l, "spec")
	keep[v1.ImageVolumeSource](l, "reference")
	keep[v1.GCEPersistentDiskVolumeSource](l, "pdName readOnly")
	keep[v1.AWSElasticBlockStoreVolumeSource](l, "volumeID readOnly")
	keep[v1.AzureDiskVolumeSource](l, "diskName diskURI kind")
	keep[v1.CinderVolumeSource](l, "volumeID")
	keep[v1.CinderPersistentVolumeSource](l, "volumeID")
	keep[v1.PortworxVolumeSource](l, "volumeID")
	keep[v1.ISCSIVolumeSource](l, "iqn readOnly")
	keep[v1.RBDVolumeSource](l, "monitors pool image readOnly")
	keep[v1.PersistentVolumeClaim](l, "spec status")
	keep[v1.PersistentVolumeClaimSpec](l, "accessModes selector resources volumeName storageClassName volumeMode volumeAttributesClassName")
	keep[v1.VolumeResourceRequirements](l, "requests")
	keep[v1.PersistentVolumeClaimStatus](l, "phase")
	keep[v1.PersistentVolume](l, "spec status")
	keep[v1.PersistentVolumeSpec](l, "capacity accessModes claimRef storageClassName volumeMode volumeAttributesClassName",
		"nodeAffinity csi local hostPath", disks)
	keep[v1.ObjectReference](l, "apiVersion kind namespace name uid")
	keep[v1.VolumeNodeAffinity](l, "required")
	keep[v1.CSIPersistentVolumeSource](l, "driver volumeHandle") // a handle that is more than a plain name becomes a digest
	keep[v1.PersistentVolumeStatus](l, "phase")
	keep[storagev1.StorageClass](l, "provisioner volumeBindingMode allowedTopologies allowVolumeExpansion")
	keep[v1.TopologySelectorTerm](l, "matchLabelExpressions")
	keep[v1.TopologySelectorLabelRequirement](l, "key values")
	keep[storagev1.CSINode](l, "spec")
	keep[storagev1.CSINodeSpec](l, "drivers")
	keep[storagev1.CSINodeDriver](l, "name topologyKeys allocatable")
	keep[storagev1.VolumeNodeResources](l, "count")
	keep[storagev1.CSIDriver](l, "spec")
	keep[storagev1.CSIDriverSpec](l, "attachRequired storageCapacity preventPodSchedulingIfMissing")
	keep[storagev1.CSIStorageCapacity](l, "storageClassName nodeTopology capacity maximumVolumeSize")
	keep[storagev1.VolumeAttachment](l, "spec")
	keep[storagev1.VolumeAttachmentSpec](l, "attacher nodeName source")
	keep[storagev1.VolumeAttachmentSource](l, "persistentVolumeName")
}

func deviceFields(l fieldList) {
	keep[resourcev1.DeviceClass](l, "spec")
	keep[resourcev1.DeviceClassSpec](l, "selectors extendedResourceName")
	keep[resourcev1.DeviceSelector](l, "cel")
	keep[resourcev1.CELDeviceSelector](l, "expression")
	keep[resourcev1.ResourceSlice](l, "spec")
	keep[resourcev1.ResourceSliceSpec](l, "driver pool nodeName nodeSelector allNodes perDeviceNodeSelection devices sharedCounters")
	keep[resourcev1.ResourcePool](l, "name generation resourceSliceCount")
	keep[resourcev1.CounterSet](l, "name counters")
	keep[resourcev1.Counter](l, "value")
	keep[resourcev1.Device](l, "name attributes capacity consumesCounters nodeName nodeSelector allNodes taints bindsToNode bindingConditions",
		"bindingFailureConditions allowMultipleAllocations")
	keep[resourcev1.DeviceAttribute](l, "int bool string version")
	keep[resourcev1.DeviceCapacity](l, "value requestPolicy")
	keep[resourcev1.CapacityRequestPolicy](l, "default validValues validRange")
	keep[resourcev1.CapacityRequestPolicyRange](l, "min max step")
	keep[resourcev1.DeviceCounterConsumption](l, "counterSet counters")
	keep[resourcev1.DeviceTaint](l, "key value effect")
	keep[resourcev1.DeviceTaintRule](l, "spec")
	keep[resourcev1.DeviceTaintRuleSpec](l, "deviceSelector taint")
	keep[resourcev1.DeviceTaintSelector](l, "driver pool device")
	keep[resourcev1.ResourceClaimTemplate](l, "spec")
	keep[resourcev1.ResourceClaimTemplateSpec](l, "spec")
	keep[resourcev1.ResourceClaim](l, "spec status")
	keep[resourcev1.ResourceClaimSpec](l, "devices")
	keep[resourcev1.DeviceClaim](l, "requests constraints")
	keep[resourcev1.DeviceRequest](l, "name exactly firstAvailable")
	keep[resourcev1.ExactDeviceRequest](l, "deviceClassName selectors allocationMode count adminAccess tolerations capacity")
	keep[resourcev1.DeviceSubRequest](l, "name deviceClassName selectors allocationMode count tolerations capacity")
	keep[resourcev1.CapacityRequirements](l, "requests")
	keep[resourcev1.DeviceToleration](l, "key operator value effect")
	keep[resourcev1.DeviceConstraint](l, "requests matchAttribute distinctAttribute")
	keep[resourcev1.ResourceClaimStatus](l, "allocation reservedFor devices")
	keep[resourcev1.ResourceClaimConsumerReference](l, "apiGroup resource name uid")
	keep[resourcev1.AllocationResult](l, "devices nodeSelector allocationTimestamp")
	keep[resourcev1.DeviceAllocationResult](l, "results")
	keep[resourcev1.DeviceRequestAllocationResult](l, "request driver pool device adminAccess tolerations bindingConditions",
		"bindingFailureConditions shareID consumedCapacity")
	keep[resourcev1.AllocatedDeviceStatus](l, "driver pool device shareID conditions")
}

func gangFields(l fieldList) {
	keep[schedulingv1beta1.PodGroup](l, "spec")
	keep[schedulingv1beta1.PodGroupSpec](l, "schedulingPolicy schedulingConstraints disruptionMode preemptionPolicy",
		"parentCompositePodGroupName resourceClaims")
	keep[schedulingv1beta1.PodGroupSchedulingPolicy](l, "basic gang")
	keep[schedulingv1beta1.GangSchedulingPolicy](l, "minCount")
	keep[schedulingv1beta1.PodGroupSchedulingConstraints](l, "topology")
	keep[schedulingv1beta1.TopologyConstraint](l, "key")
	keep[schedulingv1beta1.DisruptionMode](l, "single all")
	keep[gang.CoschedulingPodGroup](l, "spec")
	keep[gang.VolcanoPodGroup](l, "spec")
	keep[gang.CustomSpec](l, "minMember minTaskMember networkTopology subGroupPolicy")
	keep[gang.NetworkTopology](l, "mode")
}

func metricsFields(l fieldList) {
	keep[metricsv1.NodeMetrics](l, "timestamp window usage")
	keep[metricsv1.PodMetrics](l, "timestamp window containers")
	keep[metricsv1.ContainerMetrics](l, "name usage")
}
