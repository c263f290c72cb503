global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ringlet
    authorization:
      credentials_file: /run/secrets/api-key
    static_configs:
      - targets: ["ringlet:8000"]
