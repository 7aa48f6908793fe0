{{- if and (hasPrefix "system-" (.Values.priorityClassName | default "")) (ne .Release.Namespace "kube-system") -}}
# Some clusters, GKE's among them, admit pods of this priority outside kube-system only under a quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  hard: {pods: 1G} # no limit, since it counts other pods of the class too
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
