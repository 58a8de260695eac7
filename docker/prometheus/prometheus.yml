global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: stream-detector # one job for each detector
    dns_sd_configs: # finds every copy
      - names: [detector]
        type: A
        port: 9464
        refresh_interval: 10s
