# SKILLGATE_TOKEN=$(openssl rand -hex 32) docker compose up
# The other variables are in docs/deployment.md.
name: skillgate

x-environment: &environment
  SKILLGATE_CONFIG: /etc/skillgate/skillgate.yaml
  SKILLGATE_HOSTNAME: 0.0.0.0
  SKILLGATE_METRICS_PORT: "9464"
  SKILLGATE_REDIS: redis://redis:6379
  # Unless they are given, the internal secrets follow from the token.
  SKILLGATE_REDIS_PASSWORD: &redis-password ${SKILLGATE_REDIS_PASSWORD:-redis-${SKILLGATE_TOKEN:-}}
  SKILLGATE_SERVICE_TOKEN: ${SKILLGATE_SERVICE_TOKEN:-service-${SKILLGATE_TOKEN:-}}
  SKILLGATE_LOG_FORMAT:
  # Jaeger takes traces only; Prometheus fetches the metrics.
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: ${OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:-${COMPOSE_PROFILES:+http://jaeger:4317}}

x-logged: &logged
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-confined: &confined
  <<: *logged
  pids_limit: 1024
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 30s

x-skillgate: &skillgate
  <<: *confined
  build:
    context: .
    dockerfile: deploy/Dockerfile
  user: ${SKILLGATE_USER:-65532:65532}
  # A service drains for up to 25 seconds.
  stop_grace_period: 30s
  volumes:
    # The folder, since a mounted file would not follow an editor's save.
    - &config ./deploy/compose/config:/etc/skillgate:ro

services:
  gateway:
    <<: *skillgate
    build:
      context: .
      dockerfile: deploy/Dockerfile
      target: ${SKILLGATE_TARGET:-minimal}
    command: [serve, gateway]
    environment:
      <<: *environment
      SKILLGATE_TOKEN: ${SKILLGATE_TOKEN:?set it to the admin's token, such as the output of openssl rand -hex 32}
      SKILLGATE_POLICY_URL: http://policy:4171
      SKILLGATE_SKILLS_URL: http://skills:4172
      SKILLGATE_WORKSPACE: /workspace
      SKILLGATE_VOLUMES: /volumes
      SKILLGATE_AGENT:
      SKILLGATE_ENABLE_SESSION_SHELL:
      SKILLGATE_SANDBOX:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      OPENAI_MODEL:
    ports: ["127.0.0.1:${SKILLGATE_PORT:-4170}:4170"]
    volumes:
      - *config
      - ${SKILLGATE_WORKSPACE:-workspace}:/workspace
      - volumes:/volumes
    tmpfs: ["/tmp:exec,mode=1777", "/home/nonroot:exec,mode=1777"]
    # The sandbox does not limit what agents use. The memory includes the two folders above.
    mem_limit: ${SKILLGATE_GATEWAY_MEMORY:-8g}
    pids_limit: 8192
    healthcheck:
      <<: *health
      test: [CMD, skillgate, health, gateway]
    depends_on:
      redis: { condition: service_healthy }
      policy: { condition: service_healthy }
      skills: { condition: service_healthy }

  policy:
    <<: *skillgate
    command: [serve, policy]
    mem_limit: 1g
    environment:
      <<: *environment
      SKILLGATE_ARCHIVE: ${SKILLGATE_ARCHIVE:-${SKILLGATE_ARCHIVE_PASSWORD:+postgres://skillgate:${SKILLGATE_ARCHIVE_PASSWORD:-}@postgres/skillgate}}
    healthcheck:
      <<: *health
      test: [CMD, skillgate, health, policy]
    depends_on:
      redis: { condition: service_healthy }

  skills:
    <<: *skillgate
    command: [serve, skills]
    mem_limit: 512m
    environment:
      <<: *environment
      SKILLGATE_POLICY_URL: http://policy:4171
    healthcheck:
      <<: *health
      test: [CMD, skillgate, health, skills]
    depends_on:
      redis: { condition: service_healthy }
      policy: { condition: service_healthy }

  redis:
    <<: *confined
    image: redis:7.4-alpine
    user: redis
    # With `maxmemory` Redis refuses writes before the kernel kills it. Rewriting its file needs the other half.
    command:
      [redis-server, --bind, 0.0.0.0, --dir, /data, --appendonly, "yes", --maxmemory, "${SKILLGATE_REDIS_MAXMEMORY:-512mb}",
       --maxmemory-policy, noeviction, --requirepass, *redis-password]
    mem_limit: ${SKILLGATE_REDIS_MEMORY:-1g}
    environment:
      REDISCLI_AUTH: *redis-password
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, ping]

  postgres:
    <<: *confined
    profiles: [archive]
    image: postgres:17-alpine
    user: postgres
    environment:
      POSTGRES_USER: skillgate
      POSTGRES_PASSWORD: ${SKILLGATE_ARCHIVE_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    # Parallel queries need more than the default.
    shm_size: 256m
    mem_limit: 2g
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --username, skillgate]

  jaeger:
    <<: *logged
    mem_limit: 1g
    profiles: [telemetry]
    image: jaegertracing/jaeger:2.10.0
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    <<: *logged
    mem_limit: 1g
    profiles: [telemetry]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]

volumes:
  workspace:
  volumes:
  redis:
  postgres:
