# Prometheus and Grafana alone, watching a quesift that runs on this machine:
#   docker compose -f deploy/compose/watch.yaml up
# They share the host's network, since quesift serves its metrics on loopback.
name: quesift-watch

services:
  prometheus:
    extends: {file: compose.yaml, service: prometheus}
    network_mode: host
    ports: !reset []
    command:
      - --config.file=/etc/quesift/prometheus/local.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090

  grafana:
    extends: {file: compose.yaml, service: grafana}
    network_mode: host
    ports: !reset []
    environment:
      PROMETHEUS_URL: http://127.0.0.1:9090
      GF_SERVER_HTTP_ADDR: 127.0.0.1
