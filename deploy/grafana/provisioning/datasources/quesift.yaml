apiVersion: 1
datasources:
  - name: Prometheus for quesift
    uid: quesift-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      # The scrape interval, from which Grafana works out $__rate_interval.
      timeInterval: 5s
