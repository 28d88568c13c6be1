# docker compose up                         Kafka, two workers, and the dashboard at http://127.0.0.1:8050
# docker compose --profile replay up        and a simulated fleet
# docker compose exec dashboard cat token   the dashboard's password, for any user name
name: boundfor

x-boundfor: &boundfor
  build: .
  init: true
  environment:
    BOUNDFOR_BROKERS: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      retries: 5
      start_period: 30s

  worker:
    <<: *boundfor
    command: [worker, --http-host, 0.0.0.0, --http-port, "9464"]  # for a Prometheus on this network; not published
    restart: unless-stopped
    stop_grace_period: 30s
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz', timeout=3)"]
      interval: 10s
      timeout: 5s
      start_period: 30s

  dashboard:
    <<: *boundfor
    command: [dashboard, --host, 0.0.0.0, --token-file, token]
    restart: unless-stopped
    ports:
      - 127.0.0.1:8050:8050

  replay:
    <<: *boundfor
    profiles: [replay]
    command: [replay, --simulate, "200", --quiet]

volumes:
  kafka:
