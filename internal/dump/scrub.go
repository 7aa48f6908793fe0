package dump

import (
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/berth-scheduler/berth/internal/kinds"
)

// scrub removes what scheduling does not read, and may be secret.
func scrub(obj kinds.Object) {
	obj.SetManagedFields(nil)
	dropManifests(obj.GetAnnotations())
	if template := kinds.TemplateOf(obj); template != nil {
		dropManifests(template.Annotations)
		scrubSpec(&template.Spec)
	}
	switch obj := obj.(type) {
	case *v1.Pod:
		scrubSpec(&obj.Spec)
		obj.Status.EphemeralContainerStatuses = nil
		for _, statuses := range [...][]v1.ContainerStatus{obj.Status.InitContainerStatuses, obj.Status.ContainerStatuses} {
			for i := range statuses {
				scrubStatus(&statuses[i])
			}
		}
	case *batchv1.CronJob:
		dropManifests(obj.Spec.JobTemplate.Annotations)
	case *storagev1.StorageClass:
		obj.Parameters, obj.MountOptions = nil, nil
	case *v1.PersistentVolume:
		if obj.Spec.MountOptions = nil; obj.Spec.CSI != nil {
			obj.Spec.CSI.VolumeAttributes = nil
		} else if obj.Spec.FlexVolume != nil {
			obj.Spec.FlexVolume.Options = nil
		}
	}
}

// dropManifests removes the annotations in which tools keep a command, or a copy of what they applied or will run.
func dropManifests(annotations map[string]string) {
	maps.DeleteFunc(annotations, func(key, value string) bool {
		isDocument := strings.Contains(value, `":`) || strings.Contains(strings.TrimSpace(value), "\n")
		return key != v1.PreferAvoidPodsAnnotationKey && isDocument ||
			slices.ContainsFunc([]string{"last-applied", "/applied", "/original", "change-cause"}, func(part string) bool { return strings.Contains(key, part) })
	})
}

func scrubSpec(spec *v1.PodSpec) {
	spec.EphemeralContainers = nil
	for _, vol := range spec.Volumes {
		if vol.CSI != nil {
			vol.CSI.VolumeAttributes = nil
		} else if vol.FlexVolume != nil {
			vol.FlexVolume.Options = nil
		}
	}
	for _, containers := range [...][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Env, c.EnvFrom, c.Command, c.Args, c.Lifecycle = nil, nil, nil, nil, nil
			for _, probe := range [...]*v1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
				if probe != nil {
					probe.ProbeHandler = v1.ProbeHandler{}
				}
			}
		}
	}
}

// scrubStatus removes messages, which can quote a command or a log.
func scrubStatus(status *v1.ContainerStatus) {
	status.LastTerminationState = v1.ContainerState{}
	if state := status.State.Terminated; state != nil {
		state.Message = ""
	}
	if state := status.State.Waiting; state != nil {
		state.Message = ""
	}
}
