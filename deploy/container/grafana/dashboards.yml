apiVersion: 1
providers:
  - name: ringlet
    type: file
    options:
      path: /etc/grafana/dashboards
