# Watches a quesift on this machine.
global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [../helm/alerts.yaml]
scrape_configs:
  - job_name: quesift
    static_configs:
      - targets: ["127.0.0.1:9108"]
