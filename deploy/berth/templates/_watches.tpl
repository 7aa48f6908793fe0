{{/* Written by "make generate", from the kinds that the built-in rules watch. */}}
{{- define "berth.defaultWatches" }}
- {apiGroups: [""], resources: [nodes, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes, pods], verbs: [list, watch]}
- {apiGroups: ["apps"], resources: [replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: ["resource.k8s.io"], resources: [resourceclaims, resourceslices, deviceclasses, devicetaintrules], verbs: [list, watch]}
- {apiGroups: ["scheduling.k8s.io"], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: ["scheduling.volcano.sh"], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: ["scheduling.x-k8s.io"], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: ["storage.k8s.io"], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
{{- end }}

{{- define "berth.planningWatches" }}
- {apiGroups: [""], resources: [nodes, namespaces, services, replicationcontrollers, resourcequotas, limitranges, persistentvolumeclaims, persistentvolumes, pods], verbs: [list, watch]}
- {apiGroups: ["apps"], resources: [replicasets, statefulsets, deployments, daemonsets], verbs: [list, watch]}
- {apiGroups: ["autoscaling"], resources: [horizontalpodautoscalers], verbs: [list, watch]}
- {apiGroups: ["batch"], resources: [jobs, cronjobs], verbs: [list, watch]}
- {apiGroups: ["metrics.k8s.io"], resources: [pods, nodes], verbs: [list]}
- {apiGroups: ["node.k8s.io"], resources: [runtimeclasses], verbs: [list, watch]}
- {apiGroups: ["policy"], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: ["resource.k8s.io"], resources: [resourceclaims, resourceclaimtemplates, resourceslices, deviceclasses, devicetaintrules], verbs: [list, watch]}
- {apiGroups: ["scheduling.k8s.io"], resources: [priorityclasses, podgroups], verbs: [list, watch]}
- {apiGroups: ["scheduling.volcano.sh"], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: ["scheduling.x-k8s.io"], resources: [podgroups], verbs: [list, watch]}
- {apiGroups: ["storage.k8s.io"], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
{{- end }}

{{- define "berth.policyWatches" }}
{{- if regexMatch "DaemonSetHeadroom" (include "berth.policy" .) }}
- {apiGroups: ["apps"], resources: [daemonsets], verbs: [list, watch]}
{{- end }}
{{- if regexMatch "NodeUsageBelow|usageBelow|[.]usage *[(]" (include "berth.policy" .) }}
- {apiGroups: ["metrics.k8s.io"], resources: [pods, nodes], verbs: [list]}
{{- end }}
{{- if regexMatch "LeastUsedPriority|[.]usage *[(]" (include "berth.policy" .) }}
- {apiGroups: ["metrics.k8s.io"], resources: [pods, nodes], verbs: [list]}
{{- end }}
{{- end }}
