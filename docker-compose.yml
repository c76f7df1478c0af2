# The whole loop on one machine, in front of an example model. See docs/deployment.md.
name: ringfence

x-ringfence: &ringfence
  build: { context: ., dockerfile: infra/Dockerfile, target: ringfence }
  restart: unless-stopped
  stop_grace_period: 45s
  environment:
    RINGFENCE_KAFKA: kafka:9092
    RINGFENCE_CLICKHOUSE: clickhouse://ringfence@clickhouse:9000/ringfence
    RINGFENCE_CLICKHOUSE_PASSWORD: &password ${CLICKHOUSE_PASSWORD:-ringfence}
    RINGFENCE_ADMIN_HOST: 0.0.0.0
    RINGFENCE_ADMIN_PORT: 8001
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/healthz')"]
    start_period: 60s

services:
  sidecar:
    <<: *ringfence
    command:
      - serve
      - --upstream=http://model:8080
      - --model=digits
      - --reference=/reference/digits.npy
      - --output=predict=label
      - --output=predict_proba=probabilities
      - --host=0.0.0.0
      - --trusted-proxy=172.30.80.0/24 # the edge network, through which published ports arrive
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]
    networks: [edge, model, backend]
    volumes: ["sidecar:/data", "reference:/reference:ro"]
    depends_on:
      model: { condition: service_healthy }
      worker: { condition: service_started }

  worker:
    <<: *ringfence
    command: [worker]
    networks: [backend]
    volumes: ["worker:/data"]
    depends_on:
      kafka: { condition: service_healthy }
      clickhouse: { condition: service_healthy }

  model:
    build: { context: ., dockerfile: infra/Dockerfile, target: example-model }
    restart: unless-stopped
    networks: [model]
    volumes: ["reference:/reference"] # filled from the image
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:8080/v2/models/digits/ready')
      interval: 5s
      start_period: 60s

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    networks: [backend]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 15s
      start_period: 60s

  clickhouse:
    image: clickhouse/clickhouse-server:25.8
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: ringfence
      CLICKHOUSE_PASSWORD: *password
    ulimits: { nofile: 262144 }
    networks: [backend]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 5s
      start_period: 60s

networks:
  edge:
    ipam: { config: [{ subnet: 172.30.80.0/24 }] }
  model: { internal: true } # only the sidecar can reach the model
  backend: { internal: true }

volumes:
  sidecar:
  worker:
  reference:
  kafka:
  clickhouse:
