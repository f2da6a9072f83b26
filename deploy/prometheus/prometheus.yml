# For the compose file's `telemetry` profile.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: skillgate
    # A service's name has an address for each replica.
    dns_sd_configs:
      - { names: [gateway, policy, skills], type: A, port: 9464 }
    relabel_configs:
      - { source_labels: [__meta_dns_name], target_label: service }
