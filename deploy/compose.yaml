# Three nodes on one machine, from the image that the Dockerfile beside this file builds.
# Programs on the machine use localhost:9092, and other containers kasen-1:19092.
# Nothing here asks for a login, so the ports are published on loopback only.
name: kasen

x-node: &node
  image: ${KASEN_IMAGE:-kasen}
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://localhost:8080/ready"]
    interval: 5s
    start_period: 1m

x-settings: &settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kasen-1:9093,2@kasen-2:9093,3@kasen-3:9093
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2

services:
  kasen-1:
    <<: *node
    hostname: kasen-1
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:8080:8080"]
    volumes: ["data-1:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kasen-1:19092,HOST://localhost:9092
  kasen-2:
    <<: *node
    hostname: kasen-2
    ports: ["127.0.0.1:9192:9092", "127.0.0.1:8180:8080"]
    volumes: ["data-2:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kasen-2:19092,HOST://localhost:9192
  kasen-3:
    <<: *node
    hostname: kasen-3
    ports: ["127.0.0.1:9292:9092", "127.0.0.1:8280:8080"]
    volumes: ["data-3:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kasen-3:19092,HOST://localhost:9292

volumes:
  data-1:
  data-2:
  data-3:
