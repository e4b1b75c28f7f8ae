#!/usr/bin/env bash
# Tests and times libtrainer on this machine's GPU, in under 8 minutes. It runs from inside a bundle, as gpu-check.
# usage: gpu-check [REPORT]
#
# PYTHON names the interpreter that has PyTorch, JAX or NVIDIA's libraries, and TRAINER_DEVICE another GPU than the
# first. The exit status is 0 if nothing failed, 77 if there is no GPU, and otherwise 1.
set -uo pipefail

report=$(realpath --canonicalize-missing -- "${1:-gpu-report.txt}")
: >"$report" || exit 1
python=$(command -v "${PYTHON:-python3}") && python=$(realpath --no-symlinks -- "$python")
# The tests look for their fixtures from here.
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")" || exit 1
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
log=$scratch/log
export TRAINER_DEVICE=${TRAINER_DEVICE:-cuda}

# The second by which each stage must end. Time that one leaves over goes to the next.
tests_end=170
sanitizer_end=270
benchmarks_end=465
deadline=$tests_end
timed_out=124
skipped=77
summary=()
failed=0

heading() { printf '\n== %s\n' "$*"; }

# record NAME VERDICT
record() {
  summary+=("$1: $2")
  echo "$1: $2 (at $SECONDS s)"
  if [[ $2 == FAILED* ]]; then failed=1; fi
}

# limited SECONDS COMMAND ...: runs it with its output in $log, for that long or until the stage ends.
limited() {
  local seconds=$((deadline - SECONDS < $1 ? deadline - SECONDS : $1))
  : >"$log"
  ((seconds > 0)) || return $timed_out
  { timeout --kill-after=3 "$seconds" "${@:2}" </dev/null; } >"$log" 2>&1
}

# record_status NAME STATUS VERDICT_IF_OUT_OF_TIME
record_status() {
  if (($2 == 0)); then
    record "$1" passed
  elif (($2 == timed_out)); then
    record "$1" "$3"
  else
    record "$1" "FAILED with status $2"
  fi
}

# A failure may repeat itself hundreds of times.
show_log() { cut -c1-400 | awk 'NR <= 150 { print; next } { last[NR % 10] = $0 }
  END { if (NR > 160) print "..."; for (i = (NR > 160 ? NR - 9 : 151); i <= NR; ++i) print last[i % 10] }'; }

has_module() { limited 5 "$python" -c "import importlib.util as u, sys; sys.exit(u.find_spec('$1') is None)"; }

# For our programs alone, because the peers find their own.
use_pip_libraries() {
  local folder part path=${LD_LIBRARY_PATH:-}
  if limited 5 "$python" -c 'import nvidia; print(*nvidia.__path__, sep="\n")'; then
    while read -r folder; do
      for part in "$folder"/{cu13,cublas,cudnn,cuda_nvrtc,nccl}/lib; do
        if [[ -d $part ]]; then path=${path:+$path:}$part; fi
      done
    done <"$log"
  fi
  ours=(env "LD_LIBRARY_PATH=$path")
}

show_versions() {
  heading Versions
  cat versions.txt
  echo "here: $(getconf GNU_LIBC_VERSION), $(uname -srm), $(nproc) cores, $(date -u '+%F %R UTC')"
  limited 10 nvidia-smi --query-gpu=name,compute_cap,driver_version,memory.total,memory.used,display_active --format=csv
  if (($? == 127)); then echo "nvidia-smi is not installed"; else cat "$log"; fi
  limited 5 "$python" -c '
import importlib.metadata as m, re
for name, version in sorted((str(d.metadata["Name"]), d.version) for d in m.distributions()):
    if re.match(r"(torch|jax|keras)$|nvidia.(cublas|cudnn|nccl)", name):
        print(name, version)' && cat "$log"
  heading ldd
  "${ours[@]}" ldd bin/ops_tests bin/trainer_bench lib/libtrainer_cuda.so
}

# Returns the status of a program that starts the GPU and runs no test.
start_gpu() {
  local status
  heading Start-up and self-test
  limited 60 "${ours[@]}" LD_DEBUG=libs "LD_DEBUG_OUTPUT=$scratch/loader" bin/cuda_tests --gtest_list_tests
  status=$?
  sed -n 's/.*calling init: \(.*\/lib\(cu\|nccl\).*\)/loaded \1/p' "$scratch"/loader.* 2>/dev/null
  if ((status != 0)); then show_log <"$log"; fi
  return $status
}

# A crash, a hang or a lost GPU ends only the test that it struck: a new process takes the tests after it.
run_tests() {
  local program=bin/$1 names status culprit verdict=passed
  heading "$1"
  # The test of includes reads the sources, and NCCL has a stage of its own.
  names=$(TRAINER_DEVICE=cpu "$program" --gtest_list_tests '--gtest_filter=-Includes.*:Nccl.*' |
    awk '/^[^ ]/ { suite = $1 } /^  / { print suite $1 }')
  [[ -n $names ]] || verdict="FAILED to list its tests"
  while [[ -n $names ]]; do
    limited 60 "${ours[@]}" "$program" "--gtest_filter=${names//$'\n'/:}"
    status=$?
    awk '/^\[ RUN / { name = $0; next } /^\[(-+| +OK )\]|^Note: Google Test filter|^$/ { name = ""; next }
      { if (name != "") print name; name = ""; print } /The GPU is lost/ { exit }' "$log" | show_log
    ((status == 0)) || verdict=FAILED
    culprit=$(awk -v died=$((status > 1)) '/^\[ RUN / { name = $NF } /The GPU is lost/ { died = 1; exit }
      END { if (died) print name }' "$log")
    if [[ -z $culprit ]]; then
      if ((status > 1)); then verdict="FAILED with status $status, and $(wc -l <<<"$names") tests did not run"; fi
      break
    fi
    echo "$culprit crashed, ran out of time or lost the GPU (status $status). Going on after it."
    names=$(awk -v culprit="$culprit" 'after; $0 == culprit { after = 1 }' <<<"$names")
  done
  record "$1" "$verdict"
}

# The real communicator on every GPU that the machine has. With one, NCCL sends from that GPU to itself.
run_nccl() {
  local status
  heading NCCL
  limited 50 "${ours[@]}" NCCL_DEBUG=WARN bin/cuda_tests '--gtest_filter=Nccl.*'
  status=$?
  show_log <"$log"
  record_status NCCL $status "FAILED to finish in time"
}

run_examples() {
  local example status
  for example in lstm_embedding gru_stack telescope_cnn; do
    heading "$example"
    limited 20 "${ours[@]}" "bin/$example" --epochs 2
    status=$?
    tail -n 4 "$log"
    record_status "example $example" $status "FAILED to finish in time"
  done
}

# sanitize TOOL SECONDS FILTER
sanitize() {
  local status
  heading "compute-sanitizer $1"
  limited "$2" "${ours[@]}" "$sanitizer" --tool "$1" --error-exitcode 9 bin/ops_tests --gtest_brief=1 "--gtest_filter=$3"
  status=$?
  show_log <"$log"
  # It sets its status only at the end.
  if ((status == timed_out)) && grep -qiE '^=+ .*(invalid|error|race)' "$log"; then status=9; fi
  record_status "compute-sanitizer $1" $status "unfinished, with no error so far"
}

run_sanitizer() {
  deadline=$sanitizer_end
  if ! sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer); then
    record compute-sanitizer "not installed"
    return
  fi
  sanitize memcheck 90 '*MatchesItsReference*'
  sanitize racecheck 45 '*MatchesItsReference/*_units_*:*MatchesItsReference/*softmax*:*MatchesItsReference/*_norm*'
  sanitize synccheck 30 '*MatchesItsReference*'
}

declare -A milliseconds

# time_peer PEER MODULE ...
time_peer() {
  local module workload time status
  for module in "${@:2}"; do
    has_module "$module" && continue
    if (($? == timed_out)); then record "$1" "out of time"; else record "$1" "$module is not installed"; fi
    return
  done
  limited 90 env NVIDIA_TF32_OVERRIDE=0 JAX_DEFAULT_MATMUL_PRECISION=highest JAX_PLATFORMS=cuda \
    XLA_PYTHON_CLIENT_PREALLOCATE=false "$python" -B bench/peers/peer.py "$1" "${workloads[@]}" --device cuda --seconds 1
  status=$?
  while read -r workload time; do milliseconds[$1 $workload]=$time; done \
    < <(sed -n 's/.*"workload": "\(.*\)", "ms_per_step": \(.*\)}/\1 \2/p' "$log")
  if ((status == 0)); then
    record "$1" timed
  else
    tail -n 8 "$log"
    record "$1" "did not finish (status $status)"
  fi
}

run_benchmarks() {
  local workload time column status columns=(libtrainer torch-graph jax torch torch-compile)
  deadline=$benchmarks_end
  heading Benchmarks
  mapfile -t workloads < <(bin/trainer_bench --benchmark_list_tests | awk -F/ '$1 == "fit" { print $2 }')
  limited 45 "${ours[@]}" bin/trainer_bench --benchmark_filter=^fit/ --benchmark_repetitions=5 \
    --benchmark_report_aggregates_only --benchmark_format=json
  status=$?
  while read -r workload time; do milliseconds[libtrainer $workload]=$time; done < <(
    awk -F'[/:]' '/"name"/ { name = /_median/ ? $3 : "" } /"ms_per_step"/ && name { printf "%s %.4f\n", name, $2 }' "$log")
  if ((status != 0)); then tail -n 8 "$log" && echo; fi
  record_status benchmarks $status "FAILED to finish in time"
  # The likeliest to be fastest first, and the slowest to start last.
  time_peer torch-graph torch
  time_peer jax jax keras
  time_peer torch torch
  time_peer torch-compile torch

  heading "Milliseconds per training step, all without TF32"
  printf '%-16s' workload
  printf '%15s' "${columns[@]}"
  for workload in "${workloads[@]}"; do
    printf '\n%-16s' "$workload"
    for column in "${columns[@]}"; do printf '%15s' "${milliseconds[$column $workload]:--}"; done
  done
  echo
}

main() {
  local status program
  use_pip_libraries
  show_versions
  start_gpu
  status=$?
  ((status != skipped)) || return $skipped
  record_status start-up $status "FAILED to finish in time"
  run_nccl
  for program in ops cuda core models replicas; do run_tests "${program}_tests"; done
  run_examples
  run_sanitizer
  run_benchmarks
  heading "Summary, after $SECONDS s"
  printf '%s\n' "${summary[@]}"
  return $failed
}

main 2>&1 | tee "$report"
status=${PIPESTATUS[0]}
echo "The report is in $report"
exit "$status"
