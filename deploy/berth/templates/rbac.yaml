{{- $name := include "berth.name" . }}
{{- $scheduler := eq .Values.mode "scheduler" }}
{{- $policyWatches := include "berth.policyWatches" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]} # which no name can narrow
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
{{- if include "berth.hasWebhook" . }}
- {apiGroups: [""], resources: [pods], verbs: [patch]} # the leader labels its own, and no other replica's
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "berth.subjects" . }}
{{- if or $scheduler $policyWatches }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
rules:
{{- $policyWatches }}
{{- if $scheduler }}
{{- include "berth.defaultWatches" . }}
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- if .Values.preemption }}
# Preemption
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
{{- end }}
{{- if include "berth.hasWebhook" . }}
# The leader has the API server trust its certificate.
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [{{ include "berth.clusterName" . }}], verbs: [get, watch, patch]}
{{- end }}
# Gangs. Volcano's PodGroup may have no status subresource.
- {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups/status], verbs: [patch]}
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
# Volumes
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, patch]}
# Devices
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, create, update, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [update]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "berth.clusterName" . }}}
{{ include "berth.subjects" . }}
{{- end }}
{{- if not $scheduler }}
{{- /* The cluster keeps these in step with its kube-scheduler, and they cover the extender. */}}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "berth.clusterName" $ }}.{{ . }}
  labels:
    {{- include "berth.selector" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
{{ include "berth.subjects" $ }}
{{- end }}
{{- end }}
