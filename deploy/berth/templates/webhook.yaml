{{- if include "berth.hasWebhook" . }}
{{- $name := include "berth.name" . }}
{{- $service := printf "%s-webhook" ($name | trunc 55 | trimSuffix "-") }}
{{- $namespace := .Release.Namespace }}
{{- $release := .Capabilities.KubeVersion.Version }}
{{- $hasConditions := semverCompare ">=1.28.0-0" $release }}
{{- $isOther := printf "request.userInfo.username != 'system:serviceaccount:%s:%s'" $namespace $name -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "berth.selector" . | nindent 4 }}
spec:
  publishNotReadyAddresses: true # a leader that is not ready still schedules
  selector:
    {{- include "berth.selector" . | nindent 4 }}
    berth-leader: {{ quote $service }}
  ports:
  - {name: webhook, port: 443, targetPort: 10250}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
webhooks:
{{- range $what := ternary (list "bindings" "devices") (list "bindings") (semverCompare ">=1.34.0-0" $release) }}
- name: {{ $what }}.{{ $service }}.{{ $namespace }}.svc
  admissionReviewVersions: [v1]
  clientConfig: # the leader sets caBundle and the path
    service: {name: {{ $service }}, namespace: {{ quote $namespace }}}
  failurePolicy: Ignore
  timeoutSeconds: 1
  sideEffects: NoneOnDryRun
  # The pods of kube-system, and berth's own, must never wait for berth.
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system{{ if not $hasConditions }}, {{ quote $namespace }}{{ end }}]}
  {{- if eq $what "devices" }}
  rules:
  - {apiGroups: [resource.k8s.io], apiVersions: [v1], resources: [resourceclaims/status], operations: [UPDATE]}
  matchConditions:
  - name: by-another-scheduler
    expression: {{ $isOther }}
  - name: allocates
    expression: has(object.status.allocation) && !(has(oldObject.status) && has(oldObject.status.allocation))
  {{- else }}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
  {{- if $hasConditions }}
  matchConditions:
  - name: by-another-scheduler-or-a-probe
    expression: {{ $isOther }} || request.dryRun
  - name: not-one-of-berths-pods
    expression: request.namespace != '{{ $namespace }}' || !object.metadata.name.startsWith('{{ $name }}-')
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
