# One scrape of the coordinator gives the whole cluster. Workers have no port to scrape.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ringlet
    # If the coordinator has an API key, name a copy that Prometheus may read:
    # authorization: {credentials_file: /etc/prometheus/ringlet-api-key}
    static_configs:
      - targets: ["127.0.0.1:8000"] # The coordinator's --host and --port.
