{{- if (.Values.alerts).enabled -}}
{{- if not .Values.serviceMonitor.enabled }}
{{- fail "the alerts read what the ServiceMonitor scrapes; add --set serviceMonitor.enabled=true" }}
{{- end }}
{{- $job := printf "job=%q, namespace=%q" (include "berth.name" .) .Release.Namespace -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
  - name: berth
    rules:
    - alert: BerthDown
      expr: absent(up{ {{- $job -}} } == 1)
      for: 5m
      labels: {severity: critical}
      annotations: {summary: "No replica of berth is running, so its pods are not being placed."}
    - alert: BerthPolicyRefused
      expr: min(berth_policy_up_to_date{ {{- $job -}} }) == 0
      for: 5m
      labels: {severity: warning}
      annotations: {summary: "berth refused the last edit of its Policy, and is using an older one. The ConfigMap's events say why."}
    - alert: BerthRuleErrors
      expr: sum by (rule) (rate(berth_rule_errors_total{ {{- $job -}} }[10m])) > 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: "The rule {{ `{{ $labels.rule }}` }} keeps meeting errors. berth policy check --live lists them."}
    - alert: BerthUsageMissing
      expr: max(berth_nodes_without_usage{ {{- $job -}} }) > 0
      for: 15m
      labels: {severity: warning}
      annotations: {summary: "Some nodes have no current metrics, so berth goes by their requests. Check metrics-server."}
    - alert: BerthDecisionsDropped
      expr: sum(rate(berth_decision_log_dropped_total{ {{- $job -}} }[10m])) > 0
      for: 15m
      labels: {severity: info}
      annotations: {summary: "The decision log is being read too slowly, and lines are being dropped."}
    {{- if eq .Values.mode "scheduler" }}
    - alert: BerthNotScheduling
      expr: min(scheduler_pending_pods{ {{- $job -}} , queue="active"}) > 0 unless sum(rate(scheduler_schedule_attempts_total{ {{- $job -}} }[5m])) > 0
      for: 10m
      labels: {severity: critical}
      annotations: {summary: "Pods are queued, and no replica of berth is trying to place them. Check which holds the Lease."}
    - alert: BerthSchedulingErrors
      expr: sum(rate(scheduler_schedule_attempts_total{ {{- $job -}} , result="error"}[10m])) > 0
      for: 30m
      labels: {severity: warning}
      annotations: {summary: "Attempts to place pods keep ending in errors. The pods' events say which."}
    {{- if include "berth.hasWebhook" . }}
    - alert: BerthWebhookUnreachable
      expr: max(berth_webhook_reachable{ {{- $job -}} }) == 0
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "The API server cannot call berth's webhook, so two schedulers could overfill a node."}
    {{- end }}
    {{- else }}
    - alert: BerthExtenderFailing
      expr: sum(rate(berth_extender_requests_total{ {{- $job -}} , result!="answered"}[10m])) > 0
      for: 30m
      labels: {severity: warning}
      annotations: {summary: "berth keeps failing to answer kube-scheduler. Its log says why."}
    {{- end }}
{{- end }}
