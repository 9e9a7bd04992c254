# A whole stack to try out, with Grafana on http://127.0.0.1:3000:
#   docker compose -f deploy/compose/compose.yaml up --build
name: quesift

x-quesift: &quesift
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  depends_on:
    topic:
      condition: service_completed_successfully
  restart: on-failure
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: &kafka apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_RETENTION_HOURS: 6
      KAFKA_LOG_SEGMENT_BYTES: 104857600

  # The tool waits for the broker by itself, for a minute at a time.
  topic:
    image: *kafka
    depends_on: [kafka]
    restart: on-failure:3
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: [--bootstrap-server=kafka:19092, --create, --if-not-exists, --topic=features, --partitions=2]

  traffic:
    <<: *quesift
    init: true
    entrypoint: [python, /example/traffic.py]
    command: [kafka:19092, features]
    volumes: ["./traffic.py:/example/traffic.py:ro"]

  quesift:
    <<: *quesift
    command: [run, --config, /etc/quesift/config.yaml]
    volumes: ["./quesift.yaml:/etc/quesift/config.yaml:ro"]
    ports: ["127.0.0.1:9108:9108"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9108/healthz')"]
      interval: 15s

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/quesift/prometheus/compose.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ../prometheus:/etc/quesift/prometheus:ro
      - ../helm/alerts.yaml:/etc/quesift/helm/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      # Visitors may look. Every way to log in is off, so no default password works.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/quesift/scores.json
    volumes:
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../helm/dashboards:/etc/grafana/quesift:ro
    ports: ["127.0.0.1:3000:3000"]
