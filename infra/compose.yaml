# A Prefect server on PostgreSQL, a worker that serves the flows, and an S3 store for DVC.
# docs/operating.md says how to start it. Every secret comes from the environment.
name: fusion

x-platform: &platform
  build: {context: .., dockerfile: infra/Dockerfile, target: "${FUSION_TARGET:-cpu}"}
  restart: unless-stopped
  init: true

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set S3_ACCESS_KEY}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set S3_SECRET_KEY}

services:
  database:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to letters and digits}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 30

  prefect:
    <<: *platform
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_API_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@database/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_AUTH:?set PREFECT_AUTH to user:password}
      PREFECT_API_URL: http://127.0.0.1:4200/api
      PREFECT_UI_STATIC_DIRECTORY: /home/fusion/ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 10s
      retries: 30

  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway checks keys, so the other parts listen inside the container alone.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -master.telemetry=false, -s3, -s3.ip.bind=0.0.0.0]
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: [store:/data]

  worker:
    <<: *platform
    command: [fusion, schedule]
    environment:
      <<: *keys
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_AUTH}
    volumes: ["${WORKSPACE:?set WORKSPACE to a workspace that user 1000 owns}:/workspace"]
    depends_on:
      prefect: {condition: service_healthy}
      store: {condition: service_started}

volumes:
  database:
  store:
