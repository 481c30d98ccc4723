# Two nodes on one PostgreSQL. Set HOLDFAST_TOKEN, POSTGRES_PASSWORD (letters and
# digits) and your provider's key, then: docker compose -f deploy/compose.yaml up
x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  # Running steps get 10 s to end.
  stop_grace_period: 20s
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    HOLDFAST_DATABASE: postgres://holdfast:${POSTGRES_PASSWORD:?}@postgres/holdfast?sslmode=disable
    HOLDFAST_TOKEN: ${HOLDFAST_TOKEN:?}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    OPENROUTER_API_KEY: ${OPENROUTER_API_KEY:-}
    DEEPSEEK_API_KEY: ${DEEPSEEK_API_KEY:-}
    GEMINI_API_KEY: ${GEMINI_API_KEY:-}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: holdfast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, holdfast]
      interval: 2s

  node-a:
    <<: *node
    ports: ["127.0.0.1:7878:7878"]
    volumes: [node-a:/data, worktrees-a:/data-worktrees, workspaces:/workspaces]

  node-b:
    <<: *node
    ports: ["127.0.0.1:7879:7878"]
    volumes: [node-b:/data, worktrees-b:/data-worktrees, workspaces:/workspaces]

volumes:
  database:
  node-a:
  node-b:
  worktrees-a:
  worktrees-b:
  workspaces:
