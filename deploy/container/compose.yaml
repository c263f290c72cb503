# One machine, on its CPU. Add `-f compose.gpu.yaml` for its GPUs.
# The variables may be kept in a file .env, beside this one.
name: ringlet

services:
  ringlet:
    image: ringlet:cpu
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    command:
      - serve
      - ${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
      - --workers=${WORKERS:-1}
      - --host=0.0.0.0
    environment:
      RINGLET_API_KEY: ${RINGLET_API_KEY:?Choose a key, as with `openssl rand -hex 32`}
      HF_TOKEN:
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:50051:50051"]
    volumes: ["models:/var/lib/ringlet"]
    ulimits: {memlock: -1}
    cap_drop: [ALL]
    init: true
    restart: unless-stopped
    stop_grace_period: 60s # Longer than --drain-timeout.
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8000/health"]
      interval: 10s
      start_period: 1h

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [api-key]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Choose a password for Grafana's admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ringlet.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/ringlet.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/ringlet.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/ringlet.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

secrets:
  api-key: {environment: RINGLET_API_KEY}

volumes:
  models:
  prometheus:
  grafana:
