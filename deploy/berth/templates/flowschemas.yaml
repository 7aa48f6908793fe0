{{- if include "berth.hasFlowSchemas" . }}
{{- $version := "v1beta1" }}
{{- range $since, $newer := dict "1.23" "v1beta2" "1.26" "v1beta3" "1.29" "v1" }}
{{- if semverCompare (printf ">=%s.0-0" $since) $.Capabilities.KubeVersion.Version }}{{ $version = $newer }}{{ end }}
{{- end }}
{{- $subject := printf "{kind: ServiceAccount, serviceAccount: {name: %s, namespace: %q}}" (include "berth.name" .) .Release.Namespace -}}
# These match the cluster's own system-leader-election and kube-scheduler.
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
metadata:
  name: {{ include "berth.clusterName" . }}.leader-election
  labels:
    {{- include "berth.selector" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 100
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {{ $subject }}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: [{{ quote .Release.Namespace }}]}
---
apiVersion: flowcontrol.apiserver.k8s.io/{{ $version }}
kind: FlowSchema
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - {{ $subject }}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
    nonResourceRules:
    - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
