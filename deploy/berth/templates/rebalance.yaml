{{- if (.Values.rebalance | default dict).enabled }}
{{- $name := printf "%s-rebalance" (include "berth.name" . | trunc 42 | trimSuffix "-") }}
{{- $clusterName := printf "%s.rebalance" (include "berth.clusterName" .) }}
{{- $namespace := .Release.Namespace | quote }}
{{- /* These labels differ from the scheduler's, so that its Services and its budget do not select the Job's pods. */}}
{{- $labels := printf "{app.kubernetes.io/name: berth-rebalance, app.kubernetes.io/instance: %q}" .Release.Name }}
{{- $subjects := printf "[{kind: ServiceAccount, name: %s, namespace: %s}]" $name $namespace -}}
apiVersion: batch/v1
kind: CronJob
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  schedule: {{ .Values.rebalance.schedule | default "0 3 * * *" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # after a replacement has failed, another run would evict more
      template:
        metadata: {labels: {{ $labels }}}
        spec:
          restartPolicy: Never
          serviceAccountName: {{ $name }}
          {{- include "berth.podSettings" . | nindent 10 }}
          containers:
          - name: berth
            {{- include "berth.image" . | nindent 12 }}
            args: {{ concat (list "rebalance" "--execute" "--yes") (.Values.rebalance.args | default list) | toJson }}
            resources: {{ .Values.rebalance.resources | default dict | toJson }}
            {{- include "berth.restricted" . | nindent 12 }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {{ $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $clusterName }}, labels: {{ $labels }}}
rules:
{{- include "berth.planningWatches" . }}
- {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $clusterName }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {{ $labels }}}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "berth.name" . }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $clusterName }}, namespace: kube-system, labels: {{ $labels }}}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]} # which no name can narrow
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth-rebalance], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $clusterName }}, namespace: kube-system, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $clusterName }}}
subjects: {{ $subjects }}
{{- end }}
