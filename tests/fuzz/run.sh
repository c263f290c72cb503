#!/usr/bin/env bash
# Runs fuzzers one after another, each until its time is up or it finds something.
# `make fuzz` calls it.
#
#   tests/fuzz/run.sh BUILD SECONDS [TARGET...]
set -euo pipefail
cd "$(dirname "$0")/../.."

build=$1 seconds=$2
shift 2
if (($# == 0)); then
  set -- safetensors csf config tokenizer jinja chat tool_calls link_frames http_fields messages \
    web_access expansion answer_stream kernel_choice constraints vllm_flags tiktoken sharing terminal
fi

# A fuzzer that crashes leaves its files behind. In memory, they are also quicker to write.
TMPDIR=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR UBSAN_OPTIONS=print_stacktrace=1
export ASAN_SYMBOLIZER_PATH=${ASAN_SYMBOLIZER_PATH:-/usr/bin/llvm-symbolizer-19}

# The dictionary is the short string literals of the parser's sources, escaped to ASCII.
words() {
  local sources
  case $1 in
    safetensors) sources=(model/checkpoint/safetensors*.cc model/checkpoint/formats/*.cc) ;;
    csf) sources=(model/checkpoint/layout.cc) ;;
    config) sources=(model/{config,description,generation_defaults}.cc model/families/*.cc
      model/checkpoint/formats/*.cc) ;;
    tokenizer) sources=(text/tokenizer/definition.cc) ;;
    sharing) sources=(model/shard_cache/skeleton.cc tests/fuzz/sharing.cc) ;;
    tiktoken) sources=(text/tokenizer/tiktoken.cc tests/fuzz/tiktoken.cc) ;;
    jinja) sources=(text/jinja/*.cc) ;;
    chat) sources=(text/chat/checked_*.cc text/chat/template_fit.cc tests/fuzz/chat.cc) ;;
    tool_calls) sources=(text/chat/calls/*.cc text/chat/reply_tags.h) ;;
    http_fields) sources=(model/hub/http_fields.cc) ;;
    web_access) sources=(coordinator/server/web_access.cc) ;;
    expansion) sources=(cli/expansion.cc) ;;
    answer_stream) sources=(cli/replay/answer_reader.cc) ;;
    kernel_choice) sources=(kernels/ops/candidates.cc worker/tuning/verdict_file.cc) ;;
    constraints) sources=(text/grammar/*.cc) ;;
    vllm_flags) sources=(cli/vllm_flags.cc cli/vllm_table.cc) ;;
    terminal) sources=(cli/terminal/paste.h tests/fuzz/terminal.cc) ;;
    messages) sources=(proto/codec.cc) ;;
    *) sources=(transport/tcp_link.cc) ;;
  esac
  grep -hv '^#include' "${sources[@]}" | grep -oE '"([^"\\]|\\.)*"' |
    grep -E '^"[^ \\]{1,40}"$' | sort -u | perl -pe 's/[\x80-\xff]/sprintf("\\x%02x", ord $&)/ge'
}

status=0
for target in "$@"; do
  fuzzer=$build/tests/fuzz/fuzz_$target work=$build/fuzz/$target
  mkdir -p "$work/corpus" "$work/findings"
  "$fuzzer" "--seeds=$work/corpus"
  if [[ -d tests/data/fuzz/$target ]]; then
    find "tests/data/fuzz/$target" -type f ! -name '*.refusal' -exec cp -t "$work/corpus" {} +
  fi
  words "$target" >"$work/words"
  if "$fuzzer" "-max_total_time=$seconds" -max_len=8192 -timeout=20 -rss_limit_mb=2048 \
    -entropic_scale_per_exec_time=1 -print_funcs=0 "-dict=$work/words" \
    "-artifact_prefix=$work/findings/" "$work/corpus" >"$work/log" 2>&1; then
    echo "$target: $(grep -E '^#[0-9]+\s+DONE' "$work/log")"
  else
    echo "$target failed. See $work/log, and the input in $work/findings." >&2
    status=1
  fi
done
exit $status
