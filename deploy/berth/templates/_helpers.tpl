{{- define "berth.name" -}}
{{ ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) }}
{{- end }}

{{- /* Objects outside any namespace must not clash with those of a namesake release in another. */}}
{{- define "berth.clusterName" -}}
{{ include "berth.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.metadata" -}}
name: {{ include "berth.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "berth.selector" . | nindent 2 }}
{{- end }}

{{- define "berth.clusterMetadata" -}}
name: {{ include "berth.clusterName" . }}
labels:
  {{- include "berth.selector" . | nindent 2 }}
{{- end }}

{{- define "berth.subjects" -}}
subjects:
- {kind: ServiceAccount, name: {{ include "berth.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{- /* Only false turns these off: after helm upgrade --reuse-values, a setting that is new to the chart has no value. */}}
{{- define "berth.hasWebhook" -}}
{{ if and (eq .Values.mode "scheduler") (ne (toString .Values.bindingWebhook) "false") }}true{{ end }}
{{- end }}
{{- define "berth.hasFlowSchemas" -}}
{{ if ne (toString .Values.flowSchemas) "false" }}true{{ end }}
{{- end }}

{{- define "berth.policy" -}}
{{- if not .Values.policy }}
{{- if eq .Values.mode "extender" }}{{ fail "the extender runs only the rules that its Policy lists; add --set-file policy=FILE" }}{{ end -}}
extends: DefaultProvider
{{- else if kindIs "string" .Values.policy }}{{ .Values.policy }}
{{- else }}{{ toYaml .Values.policy }}
{{- end }}
{{- end }}

{{- define "berth.podSettings" -}}
nodeSelector:
  {{- merge (dict) (.Values.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "berth.image" -}}
image: "{{ required "berth has no public image; push one with make push, and add --set image.repository=REPOSITORY" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "berth.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "berth.kubeSchedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: {{ .Values.schedulerName | quote }}
  {{- if not .Values.preemption }}
  plugins:
    postFilter:
      disabled: [{name: DefaultPreemption}]
  {{- end }}
leaderElection:
  resourceName: {{ include "berth.name" . }}
  resourceNamespace: {{ .Release.Namespace | quote }}
percentageOfNodesToScore: 100 # the Policy could refuse all of a sample
extenders:
- urlPrefix: http://127.0.0.1:8888
  filterVerb: filter
  prioritizeVerb: prioritize
  preemptVerb: preempt
  weight: {{ .Values.kubeScheduler.extenderWeight }}
  nodeCacheCapable: true
  ignorable: false
{{- end }}
