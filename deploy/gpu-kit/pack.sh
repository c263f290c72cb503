#!/usr/bin/env bash
# Packs the GPU kit.
#
#   deploy/gpu-kit/pack.sh PROGRAM GPU_TEST ARCHIVE
set -euo pipefail
here=$(dirname "$0")
# shellcheck source=deploy/archive.sh
source "$here/../archive.sh"

add_program ringlet-gpu-kit ringlet "$1"
add_program ringlet-gpu-kit gpu_test "$2"
cp "$here/run.sh" "$staging/ringlet-gpu-kit"
mkdir -p "$staging/ringlet-gpu-kit/tests/data"
cp -r "$here/../../tests/data/ops" "$staging/ringlet-gpu-kit/tests/data"
pack ringlet-gpu-kit "$3" 45 run.sh
