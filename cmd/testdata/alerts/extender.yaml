rule_files: [extender.yaml]
tests:
  # Every request is answered.
  - interval: 1m
    input_series:
      - {series: 'up{job="berth", namespace="berth-system"}', values: 1+0x60}
      - {series: 'berth_extender_requests_total{job="berth", namespace="berth-system", result="answered"}', values: 0+9x60}
      - {series: 'berth_extender_requests_total{job="berth", namespace="berth-system", result="failed"}', values: 0+0x60}
    promql_expr_test:
      - eval_time: 50m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
  # Some fail.
  - interval: 1m
    input_series:
      - {series: 'up{job="berth", namespace="berth-system"}', values: 1+0x60}
      - {series: 'berth_extender_requests_total{job="berth", namespace="berth-system", result="failed"}', values: 0+1x60}
    promql_expr_test:
      - eval_time: 40m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="BerthExtenderFailing"}', value: 1}]
