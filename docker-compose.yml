# Put SLAR_SECRET_KEY and POSTGRES_PASSWORD in a file named .env first; see docs/deployment.md.
name: slarconsole

x-slarconsole: &slarconsole
  build: .
  restart: unless-stopped
  init: true
  env_file:  # Also carries the providers' keys and any other SLAR_ setting.
    - path: .env
      required: false
  environment:
    SLAR_SECRET_KEY: ${SLAR_SECRET_KEY:?set it in .env to a long random string}
    DATABASE_URL: postgres://slar:${POSTGRES_PASSWORD:?set it in .env to random letters and digits}@postgres:5432/slar
    REDIS_URL: redis://redis:6379/0
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-often: &often
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 30s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: slar
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env to random letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, slar]

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]  # It holds nothing that must survive.
    healthcheck:
      <<: *often
      test: [CMD, redis-cli, ping]

  migrate:
    <<: *slarconsole
    command: [slarconsole, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *slarconsole
    command: [slarconsole, web, --host, 0.0.0.0, --port, "8000", --workers, "${SLAR_WEB_WORKERS:-2}"]
    ports:
      - ${SLAR_LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - spool:/data  # Records wait here while the database is away.
    stop_grace_period: 40s
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *slarconsole
    command: [slarconsole, worker]
    stop_grace_period: 40s
    healthcheck:
      <<: *often
      interval: 60s
      test: [CMD, slarconsole, check_jobs]

  beat:
    <<: *slarconsole
    command: [slarconsole, beat]
    healthcheck:
      <<: *often
      interval: 60s
      test: [CMD, slarconsole, check_jobs]

volumes:
  postgres:
  spool:
