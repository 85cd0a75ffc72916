global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: service
    dns_sd_configs: # one address for each replica
      - {names: [service], type: A, port: 8080, refresh_interval: 5s}
  - job_name: shareq-stats
    static_configs:
      - targets: ["mail-stats:9464", "reports-stats:9464"]
