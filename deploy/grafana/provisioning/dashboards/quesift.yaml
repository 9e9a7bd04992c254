apiVersion: 1
providers:
  - name: quesift
    folder: quesift
    type: file
    options:
      # Holds the files of deploy/helm/dashboards.
      path: /etc/grafana/quesift
