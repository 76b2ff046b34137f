# Example alerts for Prometheus. Load this file under `rule_files`, and change the thresholds to suit.
groups:
  - name: mcpool
    rules:
      - alert: McpoolStoreDown
        expr: mcpool_store_up == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store, and refuses calls after 30 seconds."
      - alert: McpoolServerDown
        expr: mcpool_upstreams_down > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "The server {{ $labels.server }} is down. `mcpool status` says why."
      - alert: McpoolConfigRefused
        expr: mcpool_config_refused == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} still runs an earlier config. `mcpool config check` says why."
      - alert: McpoolManyRefusedCredentials
        expr: rate(mcpool_credentials_refused_total[5m]) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Many requests are refused. `mcpool audit --event auth` says whose."
      - alert: McpoolApprovalsWait
        # Every node reports the count of the whole cluster.
        expr: max(mcpool_approvals_waiting) > 0
        for: 3m
        labels: {severity: ticket}
        annotations:
          summary: "Calls have waited for an approver for three minutes."
      - alert: McpoolToolsWithheld
        expr: mcpool_tools_withheld > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Tools of {{ $labels.server }} have changed. Review them with `mcpool pins`."
      - alert: McpoolAuditBacklog
        expr: mcpool_audit_backlog_bytes > 8 * 1024 * 1024 or increase(mcpool_audit_lost_total[5m]) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The store does not keep up with the audit trail of {{ $labels.instance }}."
      - alert: McpoolAuditSinkFails
        expr: increase(mcpool_audit_sink_failures_total[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "An audit sink does not take records. They wait in the store."
