# Run it with `promtool test rules alerts.test.yaml`.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: mcpool_store_up{instance="a"}
        values: 1 1 0 0 0
    alert_rule_test:
      - {eval_time: 1m, alertname: McpoolStoreDown, exp_alerts: []}
      - eval_time: 4m
        alertname: McpoolStoreDown
        exp_alerts:
          - exp_labels: {instance: a, severity: page}
            exp_annotations: {summary: "a cannot reach its store, and refuses calls after 30 seconds."}
