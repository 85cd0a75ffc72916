name: shareq-example

x-environment: &environment
  SHAREQ_BROKERS: kafka:9092
  HTTP_ADDRESS: ":8080"
  SHAREQ_QUEUES: mail:priority=1, reports:max_slots=4
  SHAREQ_CONCURRENCY: "50"

x-app: &app
  build: {context: ../.., dockerfile: examples/service/Dockerfile}
  environment: *environment
  restart: on-failure
  depends_on:
    setup: {condition: service_completed_successfully}

services:
  kafka:
    image: apache/kafka:4.3.2
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      # Without these two, the workers of a single broker are given nothing.
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      retries: 12

  setup:
    <<: *app
    command: [shareq, setup]
    restart: "no"
    depends_on:
      kafka: {condition: service_healthy}

  service:
    <<: *app
    deploy: {replicas: 2}
    stop_grace_period: 35s # the shutdown timeout of 25 s, five more, and a margin
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/readyz"]

  load:
    <<: *app
    command: [service, load]

  # These two keep the backlog known while no worker runs.
  mail-stats:
    <<: *app
    command: [shareq, stats, mail, --listen, ":9464"]

  reports-stats:
    <<: *app
    command: [shareq, stats, reports, --listen, ":9464"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../docs/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/shareq.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/shareq.yml:ro
      - ../../docs/grafana-dashboard.json:/etc/grafana/dashboards/shareq.json:ro
