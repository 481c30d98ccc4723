# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /holdfast ./cmd/holdfast

# Agents run their commands in this image, so add your projects' toolchains to it.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 1000 holdfast \
 && install -d -o holdfast -g holdfast /data /data-worktrees /workspaces
COPY --from=build /holdfast /usr/local/bin/holdfast
USER holdfast
WORKDIR /workspaces
ENV HOLDFAST_DATA=/data HOLDFAST_LISTEN=0.0.0.0:7878
EXPOSE 7878
HEALTHCHECK --interval=5s CMD curl -fsS http://127.0.0.1:7878/health || exit 1
# No command outlives its container. SIGINT gives them 10 s to end, and then frees their turns for other nodes.
STOPSIGNAL SIGINT
ENTRYPOINT ["holdfast"]
CMD ["serve"]
