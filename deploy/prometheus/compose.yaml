# Watches the Compose file's quesift service.
global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [../helm/alerts.yaml]
scrape_configs:
  - job_name: quesift
    static_configs:
      - targets: ["quesift:9108"]
