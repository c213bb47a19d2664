# Two replicas of one agent, with PostgreSQL and an OPA server. docs/fleet.md says how to run it.

x-agent: &agent
  image: ${AGENT_IMAGE:-kraal-fleet-agent}
  build: {context: ../.., dockerfile: examples/fleet/Dockerfile}
  entrypoint: [python, agent.py, 0.0.0.0, "8000"]
  working_dir: /app
  volumes: ["./:/app:ro"]
  environment:
    KRAAL_STATE: postgresql://kraal@postgres/postgres
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    KRAAL_OPA_TOKEN: ${KRAAL_OPA_TOKEN:?choose a token}
    OPA: http://opa:8181
    BUNDLE: bundle.tar.gz
  networks: [default, back]
  restart: on-failure
  depends_on:
    migrate: {condition: service_completed_successfully}
    opa: {condition: service_started}

services:
  agent-1:
    <<: *agent
    ports: ["127.0.0.1:${PORT_1:-8001}:8000"]

  agent-2:
    <<: *agent
    ports: ["127.0.0.1:${PORT_2:-8002}:8000"]

  migrate:
    <<: *agent
    entrypoint: [python, migrate.py]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  opa:
    image: ${OPA_IMAGE:-openpolicyagent/opa:1.17.0}
    entrypoint:
      - /opa
      - run
      - --server
      - --skip-version-check
      - --addr=0.0.0.0:8181
      - --authentication=token
      - --authorization=basic
      - --bundle
      - /authz
      - /bundle.tar.gz
    environment:
      KRAAL_OPA_TOKEN: ${KRAAL_OPA_TOKEN:?choose a token}
    volumes:
      - ./authz:/authz:ro
      - {type: bind, source: ./bundle.tar.gz, target: /bundle.tar.gz, read_only: true}
    networks: [back]

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    user: postgres
    entrypoint:
      - bash
      - -ec
      - |
        if [ ! -e "$$PGDATA/PG_VERSION" ]; then
          initdb -U kraal -E UTF8 -A scram-sha-256 --pwfile=<(echo "$$POSTGRES_PASSWORD")
          echo "host all all samenet scram-sha-256" >>"$$PGDATA/pg_hba.conf"
        fi
        exec postgres -h '*' -k /tmp
    environment:
      PGDATA: /var/lib/postgresql/data
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, kraal], interval: 1s, retries: 120}
    networks: [back]

networks:
  back: {internal: true}

volumes:
  data:
