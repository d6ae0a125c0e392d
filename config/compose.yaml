# Two routers that share one PostgreSQL database, at 127.0.0.1:8080 and 127.0.0.1:8081.
#
#   export ROUTER_ADMIN_KEY=$(openssl rand -hex 24) POSTGRES_PASSWORD=$(openssl rand -hex 24)
#   docker compose -f config/compose.yaml up --build
name: decision-router

x-router: &router
  build: ..
  environment:
    ROUTER_ADMIN_KEY: ${ROUTER_ADMIN_KEY:?choose a key}
    ROUTER_STORE: postgres://router@postgres/router
    # Passed separately, because inside the URL it would have to be percent-encoded.
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
  depends_on:
    postgres:
      condition: service_healthy
  # Agents on this machine are at http://host.docker.internal:PORT.
  extra_hosts:
    - host.docker.internal:host-gateway
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  # Longer than server.shutdown_timeout_ms, so that requests in flight can finish.
  stop_grace_period: 135s

services:
  router-1:
    <<: *router
    ports: ["127.0.0.1:8080:8080"]

  router-2:
    <<: *router
    ports: ["127.0.0.1:8081:8080"]

  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: router
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Checks over TCP, because the port opens only after the initial set-up has finished.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=router]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
