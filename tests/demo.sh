#!/usr/bin/env bash
# Starts a coordinator and two nodes in a temporary folder, counts the words of the docs on them, and ends them.
#
#   tests/demo.sh TARGET   the folder that `make build` filled
set -euo pipefail

target=$(realpath "$1")
cd "$(dirname "$0")/.."
# Settings meant for the user's own grid would lead these daemons to its database and disks.
unset "${!WASMILL_@}"
PATH=$target/release:$PATH
nodes=2
folder=$(mktemp -d)
daemons=()

# The nodes go first, or they would report the loss of their coordinator.
finish() {
  trap '' INT TERM HUP
  for pid in "${daemons[@]}"; do
    kill "$pid" 2>/dev/null || true
    wait "$pid" || true
  done
  rm -rf "$folder"
}
trap finish EXIT
trap 'exit 130' INT TERM HUP

# start NAME ARGUMENTS…
start() {
  wasmill "${@:2}" --dir "$folder/$1" --listen 127.0.0.1:0 --log error >"$folder/$1.out" &
  daemons=("$!" "${daemons[@]}")
}

# await COMMAND…: until it succeeds, for half a minute, or until a daemon has ended.
await() {
  local deadline=$((SECONDS + 30)) pid
  until "$@"; do
    for pid in "${daemons[@]}"; do
      kill -0 "$pid" 2>/dev/null || deadline=0
    done
    ((SECONDS < deadline)) || {
      echo "error: the grid did not start" >&2
      exit 1
    }
    sleep 0.05
  done
}

nodes_are_up() {
  [ "$(wasmill admin node ls | grep -cw up)" = "$nodes" ]
}

show() {
  echo "\$ $*"
  "$@"
}

start coordinator coordinator
await grep -qs http:// "$folder/coordinator.out"
WASMILL_URL=$(grep -om1 'http://.*' "$folder/coordinator.out")
WASMILL_TOKEN=$(<"$folder/coordinator/admin.token")
export WASMILL_URL WASMILL_TOKEN
for node in $(seq "$nodes"); do
  WASMILL_JOIN=$(wasmill admin join-token) start "node-$node" node
done
await nodes_are_up
echo "A coordinator and $nodes nodes are up at $WASMILL_URL"

for path in LICENSE README.md docs; do
  show wasmill fs put "$path" "text/$path"
done
show wasmill submit "$target/guests/wordcount.wasm" --input text --output counts
echo "The commonest words:"
wasmill fs cat 'counts/part-*' | sort -k2,2nr | sed -n 1,10p
