{{- $selectors := dict }}
{{- with .Values.route.namespaces }}
{{- $_ := set $selectors "named" (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" .))) }}
{{- end }}
{{- with .Values.route.namespaceSelector }}
{{- $_ := set $selectors "labelled" . }}
{{- end }}
{{- if and .Values.route.enabled $selectors }}
{{- $release := .Capabilities.KubeVersion.Version }}
{{- if semverCompare "<1.34.0-0" $release }}
{{- fail (printf "route needs Kubernetes 1.34 or later, and this is %s; set schedulerName in the workloads instead" $release) }}
{{- end }}
{{- $version := ternary "v1beta1" "v1" (semverCompare "<1.36.0-0" $release) -}}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Ignore # the pod then goes to the default scheduler
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    # berth's pods, and the network that they need, must never wait for berth.
    objectSelector:
      matchExpressions:
      - {key: app.kubernetes.io/name, operator: NotIn, values: [berth]}
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  matchConditions:
  - name: left-to-the-default-scheduler
    expression: object.spec.schedulerName == 'default-scheduler' && !has(object.spec.nodeName)
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{op: 'replace', path: '/spec/schedulerName', value: '{{ .Values.schedulerName }}'}]"
{{- range $how, $selector := $selectors }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "berth.clusterName" $ }}.{{ $how }}
  labels:
    {{- include "berth.selector" $ | nindent 4 }}
spec:
  policyName: {{ include "berth.clusterName" $ }}
  matchResources:
    namespaceSelector:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
