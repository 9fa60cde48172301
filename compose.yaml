# Three nodes on one PostgreSQL, at 127.0.0.1:7373, :7374 and :7375, with the doorward.yaml beside this file.
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16)
#   docker compose up --detach
#   docker compose exec node-1 doorward key create --user you@example.com --admin

x-node: &node
  build: .
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
  environment:
    # This network is the containers' own. For a database elsewhere, leave sslmode out.
    DOORWARD_DATABASE: postgres://doorward:${POSTGRES_PASSWORD:?}@postgres/doorward?sslmode=disable
    DOORWARD_SIGNING_KEY: /var/lib/doorward-key/signing.key
    DOORWARD_PUBLIC_URL: http://127.0.0.1:7373
  configs:
    - {source: policy, target: /etc/doorward/doorward.yaml}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: doorward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, doorward]
      interval: 2s
      retries: 30

  node-1:
    <<: *node
    ports: ["127.0.0.1:7373:7373"]
    volumes: ["signing-key:/var/lib/doorward-key", "node-1:/var/lib/doorward"]
  node-2:
    <<: *node
    ports: ["127.0.0.1:7374:7373"]
    volumes: ["signing-key:/var/lib/doorward-key", "node-2:/var/lib/doorward"]
  node-3:
    <<: *node
    ports: ["127.0.0.1:7375:7373"]
    volumes: ["signing-key:/var/lib/doorward-key", "node-3:/var/lib/doorward"]

configs:
  policy: {file: ./doorward.yaml}

volumes:
  postgres:
  signing-key:
  node-1:
  node-2:
  node-3:
