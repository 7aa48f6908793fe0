apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
data:
  {{- dict "policy.cfg" (include "berth.policy" .) | toYaml | nindent 2 }}
  {{- if eq .Values.mode "extender" }}
  kube-scheduler.yaml: |
    {{- include "berth.kubeSchedulerConfig" . | nindent 4 }}
  {{- end }}
