# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy deployment, with one replica down and a short outage of Redis
    interval: 1m
    input_series:
      - { series: 'up{job="skillgate", service="gateway"}', values: 1x40 }
      - { series: 'up{job="skillgate", service="skills"}', values: 1x40 }
      - { series: 'up{job="skillgate", service="policy", instance="a"}', values: 1x40 }
      - { series: 'up{job="skillgate", service="policy", instance="b"}', values: 0x40 }
      - { series: 'skillgate_store_errors_total{service="policy"}', values: 0x17 9x22 }
      - { series: 'skillgate_requests_total{status="200"}', values: 0+100x40 }
      - { series: 'skillgate_requests_total{status="403"}', values: 0+100x40 }
      - { series: 'skillgate_requests_total{status="503"}', values: 0+1x40 }
      - { series: 'skillgate_check_duration_seconds_bucket{le="0.001"}', values: 0+100x40 }
      - { series: 'skillgate_check_duration_seconds_bucket{le="+Inf"}', values: 0+100x40 }
      - { series: 'skillgate_config_reloads_total{service="policy", result="ok"}', values: 0+1x40 }
      - { series: 'skillgate_config_reloads_total{service="policy", result="failed"}', values: 0x40 }
      - { series: skillgate_open_approvals, values: 3x40 }
      - { series: skillgate_store_filled, values: 0.5x40 }
      - { series: skillgate_tenants_with_lost_rules, values: 0x40 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: [] }

  - name: one service does not answer, and another is gone
    interval: 1m
    input_series:
      - { series: 'up{job="skillgate", service="gateway"}', values: 1x10 }
      - { series: 'up{job="skillgate", service="policy"}', values: 0x10 }
    alert_rule_test:
      - alertname: SkillgateServiceDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, service: policy }
            exp_annotations: { summary: No replica of the policy service answers. }
          - exp_labels: { severity: critical, service: skills }
            exp_annotations: { summary: No replica of the skills service answers. }

  - name: Redis is away
    interval: 1m
    input_series:
      - { series: 'skillgate_store_errors_total{service="policy"}', values: 0+10x20 }
      - { series: 'skillgate_requests_total{status="200"}', values: 0+30x20 }
      - { series: 'skillgate_requests_total{status="503"}', values: 0+10x20 }
    alert_rule_test:
      - alertname: SkillgateStoreErrors
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, service: policy }
            exp_annotations: { summary: The policy service cannot use Redis. }
      - alertname: SkillgateRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: The gateway fails 25% of its requests. }

  - name: slow checks and many open requests
    interval: 1m
    input_series:
      - { series: 'skillgate_check_duration_seconds_bucket{le="0.1"}', values: 0+90x20 }
      - { series: 'skillgate_check_duration_seconds_bucket{le="1"}', values: 0+100x20 }
      - { series: 'skillgate_check_duration_seconds_bucket{le="+Inf"}', values: 0+100x20 }
      - { series: 'skillgate_open_approvals{instance="a"}', values: 15x20 }
      - { series: 'skillgate_open_approvals{instance="b"}', values: 10x20 }
    alert_rule_test:
      - alertname: SkillgateChecksSlow
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: One check in a hundred takes over 100 ms. }
      - alertname: SkillgateApprovalsPilingUp
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: 25 requests are waiting for a person. }

  - name: a bad edit
    interval: 1m
    input_series:
      - { series: 'skillgate_config_reloads_total{service="policy", result="failed"}', values: 0x4 1x60 }
    alert_rule_test:
      - alertname: SkillgateConfigurationRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, service: policy }
            exp_annotations:
              summary: The policy service refused an edit of its configuration, and cannot restart with it.
      - { alertname: SkillgateConfigurationRefused, eval_time: 40m, exp_alerts: [] }

  - name: Redis fills up, and loses rules
    interval: 1m
    input_series:
      - { series: 'skillgate_store_filled{service="policy"}', values: 0.75x5 }
      - { series: 'skillgate_tenants_with_lost_rules{service="policy"}', values: 2x5 }
    alert_rule_test:
      - alertname: SkillgateStoreFilling
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Redis uses 75% of its memory. }
      - alertname: SkillgateRulesLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Redis has lost the rules of 2 tenants. Restore it, or run `skillgate accept-loss`.

  - name: the archive and the webhook are away
    interval: 1m
    input_series:
      - { series: 'skillgate_archive_lag_seconds{service="policy"}', values: 0+60x10 }
      - { series: 'skillgate_webhook_failures_total{service="gateway"}', values: 0+2x10 }
    alert_rule_test:
      - { alertname: SkillgateArchiveBehind, eval_time: 2m, exp_alerts: [] }
      - alertname: SkillgateArchiveBehind
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: The archive is 5m 0s behind. Redis drops the oldest of the backlog once that outgrows its share.
      - alertname: SkillgateWebhookFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: Requests for approval do not reach the webhook. }
