apiVersion: 1
providers:
  - name: shareq
    type: file
    options: {path: /etc/grafana/dashboards}
