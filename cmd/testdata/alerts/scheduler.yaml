rule_files: [scheduler.yaml]
tests:
  # All is well, after an error and a dropped line long ago.
  - interval: 1m
    input_series:
      - {series: 'up{job="berth", namespace="berth-system"}', values: 1+0x60}
      - {series: 'berth_policy_up_to_date{job="berth", namespace="berth-system"}', values: 1+0x60}
      - {series: 'berth_webhook_reachable{job="berth", namespace="berth-system", instance="leader"}', values: 1+0x60}
      - {series: 'berth_webhook_reachable{job="berth", namespace="berth-system", instance="standby"}', values: 0+0x60}
      - {series: 'scheduler_pending_pods{job="berth", namespace="berth-system", queue="active"}', values: 5+0x60}
      - {series: 'scheduler_schedule_attempts_total{job="berth", namespace="berth-system", result="scheduled"}', values: 0+9x60}
      - {series: 'scheduler_schedule_attempts_total{job="berth", namespace="berth-system", result="error"}', values: 0 1+0x59}
      - {series: 'berth_decision_log_dropped_total{job="berth", namespace="berth-system"}', values: 0 1+0x59}
      - {series: 'berth_nodes_without_usage{job="berth", namespace="berth-system"}', values: 0+0x60}
    promql_expr_test:
      - eval_time: 50m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
  # No replica is up.
  - interval: 1m
    input_series:
      - {series: 'up{job="berth", namespace="berth-system"}', values: 0+0x60}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="BerthDown"}', value: 1}]
  # Pods are queued, and there has never been an attempt.
  - interval: 1m
    input_series:
      - {series: 'up{job="berth", namespace="berth-system"}', values: 1+0x60}
      - {series: 'scheduler_pending_pods{job="berth", namespace="berth-system", queue="active"}', values: 5+0x60}
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="BerthNotScheduling"}', value: 1}]
  # Everything else goes wrong.
  - interval: 1m
    input_series:
      - {series: 'up{job="berth", namespace="berth-system"}', values: 1+0x60}
      - {series: 'berth_policy_up_to_date{job="berth", namespace="berth-system"}', values: 0+0x60}
      - {series: 'berth_rule_errors_total{job="berth", namespace="berth-system", rule="Mine"}', values: 0+1x60}
      - {series: 'berth_nodes_without_usage{job="berth", namespace="berth-system"}', values: 3+0x60}
      - {series: 'berth_decision_log_dropped_total{job="berth", namespace="berth-system"}', values: 0+1x60}
      - {series: 'scheduler_schedule_attempts_total{job="berth", namespace="berth-system", result="error"}', values: 0+1x60}
      - {series: 'berth_webhook_reachable{job="berth", namespace="berth-system"}', values: 0+0x60}
    promql_expr_test:
      - eval_time: 40m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="BerthPolicyRefused"}', value: 1}, {labels: '{alertname="BerthRuleErrors"}', value: 1}, {labels: '{alertname="BerthUsageMissing"}', value: 1}, {labels: '{alertname="BerthDecisionsDropped"}', value: 1}, {labels: '{alertname="BerthSchedulingErrors"}', value: 1}, {labels: '{alertname="BerthWebhookUnreachable"}', value: 1}]
