{{/* Written by "make generate", from the kinds that the built-in rules watch. */}}
{{- define "berth.defaultWatches" }}
- {apiGroups: [""], resources: [nodes, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes, pods], verbs: [list, watch]}
- {apiGroups: ["apps"], resources: [replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: ["resource.k8s.io"], resources: [resourceclaims, resourceslices, deviceclasses, devicetaintrules], verbs: [list, watch]}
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
