#!/bin/sh
# Usage: run.sh [SCENARIO...]
# Installs the peers, builds holdfast, and runs the scenarios on each product in a
# network namespace that has only loopback. It prints one JSON line for each run,
# and then the comparison. README.md has the settings.
set -eu
cd "$(dirname "$0")/../.."

export ARENA_PEERS="${ARENA_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/holdfast-arena}"
products="${ARENA_PRODUCTS:-holdfast codex opencode1 opencode2}"
[ $# -gt 0 ] || set -- start sequential throughput stream100 long disk coding fleet

mkdir -p "$ARENA_PEERS"
if [ "$products" != holdfast ]; then
	npm install --prefix "$ARENA_PEERS" --ignore-scripts --no-audit --no-fund --prefer-offline \
		@openai/codex@0.177.3 opencode-linux-x64@1.19.5 @opencode/cli-linux-x64@2.2.5 >&2
fi
CGO_ENABLED=0 go build -o "$ARENA_PEERS/holdfast" ./cmd/holdfast
go build -o "$ARENA_PEERS/arena" ./bench/arena

isolated="unshare --net"
[ "$(id -u)" = 0 ] || isolated="$isolated --map-root-user"
results="$ARENA_PEERS/results.jsonl"
: >"$results"
for _ in $(seq "${ARENA_RUNS:-1}"); do
	for scenario in "$@"; do
		for product in $products; do
			$isolated "$ARENA_PEERS/arena" "$scenario" "$product" | tee -a "$results"
		done
	done
done
echo
"$ARENA_PEERS/arena" compare <"$results"
[ -s "$results" ] && ! grep -q '"error":' "$results"
