# These expect the scrape job `skillgate`, with a `service` label of gateway, policy or skills.
groups:
  - name: skillgate
    rules:
      - alert: SkillgateServiceDown
        # Discovery drops a stopped replica, so a service may have no series at all.
        expr: |
          max by (service) (up{job="skillgate"}) == 0
          or max by (service) (
            absent(up{job="skillgate", service="gateway"})
            or absent(up{job="skillgate", service="policy"})
            or absent(up{job="skillgate", service="skills"})
          )
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica of the {{ $labels.service }} service answers.

      - alert: SkillgateStoreErrors
        expr: sum by (service) (rate(skillgate_store_errors_total[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.service }} service cannot use Redis.

      - alert: SkillgateStoreFilling
        # Events are dropped from 80%, and the records of checks from 90%.
        expr: max(skillgate_store_filled) > 0.7
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Redis uses {{ $value | humanizePercentage }} of its memory.

      - alert: SkillgateRulesLost
        expr: max(skillgate_tenants_with_lost_rules) > 0
        labels: { severity: critical }
        annotations:
          summary: Redis has lost the rules of {{ $value }} tenants. Restore it, or run `skillgate accept-loss`.

      - alert: SkillgateArchiveBehind
        # Any one replica that keeps up is enough.
        expr: min(skillgate_archive_lag_seconds) > 120
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The archive is {{ $value | humanizeDuration }} behind. Redis drops the oldest of the backlog once that outgrows its share.

      - alert: SkillgateWebhookFailing
        expr: sum(increase(skillgate_webhook_failures_total[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: Requests for approval do not reach the webhook.

      - alert: SkillgateRequestsFailing
        expr: sum(rate(skillgate_requests_total{status=~"5.."}[5m])) / sum(rate(skillgate_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The gateway fails {{ $value | humanizePercentage }} of its requests.

      - alert: SkillgateChecksSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(skillgate_check_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One check in a hundred takes over 100 ms.

      - alert: SkillgateConfigurationRefused
        expr: max by (service) (increase(skillgate_config_reloads_total{result="failed"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.service }} service refused an edit of its configuration, and cannot restart with it.

      - alert: SkillgateApprovalsPilingUp
        expr: sum(skillgate_open_approvals) > 20
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} requests are waiting for a person."
