apiVersion: 1
providers:
  - name: matmuld
    type: file
    options:
      path: /etc/grafana/dashboards
