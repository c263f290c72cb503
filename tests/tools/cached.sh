#!/usr/bin/env bash
# Runs a test command, unless it has passed before with the same inputs.
#
#   tests/tools/cached.sh INPUT... -- COMMAND...
#
# An input is a file or a folder. A folder's C++ sources are left out: name the program instead.
# The command, the installed packages, the processor, the user and the variables that steer tests
# count too. Passes are kept in the folder RINGLET_PASSES. Without that, the command always runs.
# A command that had to leave tests out says so in the file RINGLET_INCOMPLETE, and is run again.
set -euo pipefail

inputs=()
while [[ ${1:?Usage: cached.sh INPUT... -- COMMAND...} != -- ]]; do
  inputs+=("$1")
  shift
done
shift
[[ -n ${RINGLET_PASSES:-} ]] || exec "$@"

digest() {
  {
    printf '%s\0' "format 1" "$EUID" "$@"
    env -0 | grep -zE '^(CI=|(CUDA|GTEST|HF|PYTEST|RC|RINGLET|[AT]SAN|UBSAN)_)' | sort -z || true
    grep -m2 -E '^(model name|flags|Features|CPU part)' /proc/cpuinfo || true
    cat /var/lib/dpkg/status /proc/driver/nvidia/version 2>/dev/null || true
    find -L "${inputs[@]}" -maxdepth 0 -type f -exec b2sum {} + 2>/dev/null || true
    find -L "${inputs[@]}" -mindepth 1 -name __pycache__ -prune -o -type f \
      -regextype posix-extended ! -regex '.*\.(cc|h|cu|cuh)' -print0 2>/dev/null |
      sort -z | xargs -0r b2sum || true
  } | b2sum --length 160 | cut -d' ' -f1
}

key=$(digest "$@")
if [[ -e $RINGLET_PASSES/$key ]]; then
  echo "Passed before with the same inputs, so not run: $*"
  exit
fi
incomplete=$(mktemp)
trap 'rm -f "$incomplete"' EXIT
RINGLET_INCOMPLETE=$incomplete "$@"
if [[ ! -s $incomplete && $(digest "$@") == "$key" ]]; then # Nothing was edited in the meantime.
  mkdir -p "$RINGLET_PASSES"
  touch "$RINGLET_PASSES/$key"
fi
