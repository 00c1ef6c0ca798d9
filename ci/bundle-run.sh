#!/usr/bin/env bash
# Runs the GPU tests, the demo or the benchmarks that are in this folder.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
scratch=$(mktemp -d)
log=$scratch/log
trap 'rm -rf "$scratch"' EXIT
failed=()

# Runs one program with a time limit, and notes a failure.
attempt() {
    echo "== ${*//"$here/"/}"
    timeout 600 "$@" 2>&1 | tee -a "$log" || failed+=("${*//"$here/"/}")
}

install_wheel() {
    if [[ -d $scratch/site ]]; then return; fi
    python3 -m pip install --quiet --no-index --target "$scratch/site" "$here"/wheel/*.whl
    export PYTHONPATH="$scratch/site${PYTHONPATH:+:$PYTHONPATH}"
    export CUDA_EVENT_COMMAND="$scratch/site/bin/cuda-event"
    # Where packages come with no bytecode, each of hundreds of processes would compile PyTorch.
    export PYTHONPYCACHEPREFIX="$scratch/bytecode" PYTHONUNBUFFERED=1
    unset PYTHONDONTWRITEBYTECODE
}

summarise() {
    local passed
    passed=$(awk '/^test result:/ { sum += $4 } /^[0-9]+ passed.* in / { sum += $1 }
        END { print sum + 0 }' "$log")
    echo "$passed tests passed; programs that failed: ${failed[*]:-none}"
    [[ $passed -gt 0 && ${#failed[@]} -eq 0 ]]
}

command=${1:-}
shift || true
case $command in
test)
    "$here/examples/device"
    # One at a time, since tests measure time, and a GPU shares its time between processes.
    for suite in "$here"/tests/*; do
        attempt "$suite" --include-ignored --test-threads=1 --show-output "$@"
    done
    for suite in python:cuda-event-py command:cuda-event-run; do
        if [[ $# -eq 0 || " $* " == *" ${suite%:*} "* ]]; then
            install_wheel
            attempt python3 -m pytest -q -p no:cacheprovider "$here/${suite#*:}/tests"
        fi
    done
    if [[ $# -eq 0 ]]; then
        for example in "$here"/examples/*; do attempt "$example"; done
    fi
    summarise
    ;;
sanitize)
    "$here/examples/device"
    skipped=(
        # The sanitizer starts the driver early.
        hidden_devices
        # It waits for a stream that is destroyed.
        dropping_what_is_pending one_handle_for_two_streams a_scope_that_began_while_off_is_covered
        a_new_stream_under_the_same_name
        # This passes under it, but only after a minute, for a reason that is not known.
        a_context_that_another_thread_keeps_busy
        # It reports the faults and exits that these make on purpose.
        endings:: stalls::a_fault a_fault_ends_the_counter
        # Other streams' work has ended by the time that the benchmark looks for it.
        a_kernel_on_another_stream work_left_on_another_stream work_on_any_of_many_streams
        # It adds about 14 µs to each kernel, and as much noise.
        benchmark::comparing:: gaps_between_launches a_figure_is_cold no_work_is_warned_of
        setup_comes_before an_empty_scope_reads
    )
    attempt compute-sanitizer --report-api-errors no --error-exitcode 1 \
        "$here/tests/cuda-linked" --test-threads=1 "${skipped[@]/#/--skip=}" "$@"
    summarise
    ;;
demo) "$here/demo" ;;
bench)
    install_wheel
    "$here/bench/bench" "$@"
    ;;
*)
    echo "usage: $0 test [FILTER...] | sanitize [FILTER...] | demo | bench [SECTION...]" >&2
    exit 2
    ;;
esac
