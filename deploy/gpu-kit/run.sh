#!/usr/bin/env bash
set -uo pipefail

usage() {
  cat <<'TEXT'
Checks and measures Ringlet on this machine's GPU. It needs only NVIDIA's driver.

  run.sh [--out FOLDER] [--limit SECONDS] [--small] [STAGE...]

  tests      Every kernel, the ring and small models, against the reference and PyTorch
  memcheck   The kernels under compute-sanitizer, if that is installed
  racecheck  Likewise, for races in shared memory
  qualify    `ringlet qualify`: kernels, models and collectives
  exact      The same bits on 1 to 8 workers
  slice      DeepSeek-V4.1's layers against the CPU: one worker, and three over the ring and NCCL
  timings    The kernels' speed
  shard      The choice of kernels for one of three ranks of V4.1, and its steps against the roofline

Each stage is ended within the limit, 480 s, and the next runs whatever became of it. Logs, receipts
and the table go to FOLDER, by default ./ringlet-results. --small is as for `ringlet qualify`.
TEXT
}

refuse() {
  echo "run.sh: $1 See run.sh --help." >&2
  exit 2
}

readonly all_stages=(tests memcheck racecheck qualify exact slice timings shard)
readonly skipped=200 # A stage's exit status.
kit=$(dirname "$(readlink -f "$0")")
bin=$kit/bin
out=ringlet-results
limit=480
small=()
stages=()
while (($# > 0)); do
  case $1 in
    -h | --help) usage && exit 0 ;;
    --out) out=${2:-} && shift ;;
    --limit) limit=${2:-} && shift ;;
    --small) small=(--small) ;;
    *)
      [[ $1 =~ ^[a-z]+$ && " ${all_stages[*]} " == *" $1 "* ]] || refuse "There is no stage '$1'."
      stages+=("$1")
      ;;
  esac
  shift
done
[[ $limit =~ ^[1-9][0-9]{0,5}$ && $limit != 1 ]] || refuse "--limit takes seconds, from 2 up."
out=$(mkdir -p -- "$out" && readlink -f -- "$out") || refuse "Cannot make the folder '$out'."
((${#stages[@]} > 0)) || stages=("${all_stages[@]}")
PATH=$PATH:/usr/local/cuda/bin
# A test that finds no GPU skips, which is a failure here.
export RINGLET_EXPECTED_SKIPS=/dev/null
# These run no kernel, and need a published config that the kit does not carry.
export GTEST_FILTER='-DecodeOfV41.*'

# `timeout` leads a process group. Signalled just as it starts its command, it exits and leaves that
# running, so the group is killed too.
# shellcheck disable=SC2317  # The trap calls it.
end_stage() {
  local stage
  for stage in $(jobs -p); do
    kill "$stage"
    wait "$stage"
    kill -KILL -- "-$stage"
  done
}

# A stage that is killed cannot remove its models.
TMPDIR=$(mktemp -d) && TMPDIR=$(readlink -f -- "$TMPDIR") || exit 1
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
trap 'end_stage 2>/dev/null; exit 130' INT TERM
cd "$kit" || exit 1 # gpu_test reads tests/data.

# NCCL is not part of the driver, but PyTorch brings one.
borrow_nccl() {
  if /sbin/ldconfig -p 2>/dev/null | grep 'libnccl\.so\.2 ' >/dev/null; then return; fi
  local folder
  folder=$(timeout 20 python3 -c 'import nvidia.nccl as n; print(n.__path__[0])' 2>/dev/null) &&
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder/lib
}

# In the background, since bash runs no trap while it waits for a command in the foreground.
within_limit() {
  local grace=$((limit > 20 ? 10 : 1))
  timeout --kill-after "$grace" $((limit - grace)) "$@" </dev/null &
  wait $!
}

# The sanitizer runs one kernel at a time, so these are tests in which none waits for another.
sanitize() {
  if ! command -v compute-sanitizer >/dev/null; then
    echo "compute-sanitizer is not installed."
    return "$skipped"
  fi
  within_limit compute-sanitizer --tool "$1" --target-processes all --error-exitcode 1 \
    "$bin/gpu_test" --gtest_filter="$2"
}

qualify() {
  within_limit "$bin/ringlet" qualify --device cuda --only "$2" --receipt "$out/$1.json" "${small[@]}"
}

run_stage() {
  case $1 in
    tests) within_limit "$bin/gpu_test" ;;
    memcheck) sanitize memcheck 'BackendTest.*:GpuTest.*Passes:*Tuned*' ;;
    racecheck) sanitize racecheck 'BackendTest.PassesTheChecksOfStartUp:*Tuned*' ;;
    qualify) qualify qualify kernels,models,collectives ;;
    exact | slice | shard) qualify "$1" "$1" ;;
    timings) qualify timings speed ;;
  esac
}

# The counts of a log's results, and its first failure; or else its last line.
summarize() {
  awk '
    /^\[       OK \]|^passed / { count["passed"]++ }
    /^\[  FAILED  \].* ms\)$|^failed / { count["failed"]++; if (first == "") first = $0 }
    /^\[  SKIPPED \].* ms\)$|^skipped / { count["skipped"]++ }
    /^measured / { count["measured"]++ }
    /^There is no GPU|^ringlet: |^=+ .*SUMMARY/ { if (first == "") first = $0 }
    NF { last = $0 }
    END {
      split("passed failed skipped measured", kinds)
      for (i = 1; i <= 4; i++)
        if (count[kinds[i]]) text = text (text ? ", " : "") count[kinds[i]] " " kinds[i]
      sub(/^(\[  FAILED  \]|failed|=+) */, "", first)
      print substr(text ? text (first ? ": " first : "") : first ? first : last, 1, 130)
    }' "$1"
}

row() { printf '%-10s %-10s %7s  %s\n' "$@" >>"$out/table.txt"; }

borrow_nccl
{
  "$bin/ringlet" --version
  timeout 20 nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv,noheader 2>/dev/null
} >"$out/table.txt"
row Stage Result Seconds Detail
status=0
for stage in "${stages[@]}"; do
  echo "Running $stage. Its log is $out/$stage.log."
  rm -f "$out/$stage.json"
  SECONDS=0
  run_stage "$stage" >"$out/$stage.log" 2>&1
  case $? in
    0) result=passed ;;
    "$skipped") result=skipped ;;
    124 | 137) result=KILLED status=1 ;;
    *) result=FAILED status=1 ;;
  esac
  row "$stage" "$result" "$SECONDS" "$(summarize "$out/$stage.log")"
done
echo
cat "$out/table.txt"
exit "$status"
