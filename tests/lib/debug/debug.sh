#!/bin/sh
# Checks what the debug libraries in the build directory $1 say of each mistake.
set -eu
libraries=$1/debug/lib
# shellcheck source=tests/platform/install/check.sh
. "$(dirname "$0")/../../platform/install/check.sh"

build() {
    cc -g -Iinclude tests/lib/debug/mistakes.c -L"$libraries" -Wl,-rpath,"$libraries" -lgyre-debug "$@"
}

# stops PROGRAM MISTAKE PATTERN
stops() {
    status=0
    "$scratch/$1" "$2" >"$scratch/said" 2>&1 || status=$?
    cat "$scratch/said"
    [ $status != 0 ]
    grep -q "$3" "$scratch/said"
}

a_correct_program_runs_in_silence() {
    build -o "$scratch/plain"
    "$scratch/plain" none >"$scratch/said" 2>&1
    expect_silence <"$scratch/said"
}

a_misuse_stops_the_program_and_names_the_call_and_its_caller() {
    stops plain write_after_close '^gyre: gyre_write[^ _]* was given a handle that has ended'
    grep '^    write_after_close' "$scratch/said"
    stops plain second_close '^gyre: gyre_stream_close.* closed already'
    stops plain ended_token '^gyre: gyre_sleep.* has ended'
    stops plain write_loan '^gyre: gyre_write.* loan has ended'
    stops plain await_outside '^gyre: gyre_await was used outside a fiber'
}

the_end_of_a_loop_lists_what_was_never_released() {
    "$scratch/plain" leak 2>"$scratch/said"
    cat "$scratch/said"
    [ "$(grep -c 'never released' "$scratch/said")" = 3 ]
    grep -A 2 'never released: timer' "$scratch/said" | grep '^    leak'
    grep -A 1 'never released: stream' "$scratch/said" | grep gyre_pipe_pair
    grep 'never released: 1024 bytes of buffers' "$scratch/said"
}

a_handle_that_is_left_for_the_loop_to_close_is_no_misuse() {
    cc -g -Iinclude tests/lib/debug/left_open.c -L"$libraries" -Wl,-rpath-link,"$libraries" -lgyre-http-client-debug \
        -lgyre-http-debug -lgyre-dns-debug -lgyre-crypto-debug -lgyre-debug -o "$scratch/left_open"
    LD_LIBRARY_PATH=$libraries "$scratch/left_open" 2>"$scratch/said"
    grep 'never released: HTTP client' "$scratch/said"
}

releasing_a_result_whose_handle_was_closed_is_no_misuse() {
    cc -g -Iinclude tests/lib/debug/release.c -L"$libraries" -Wl,-rpath-link,"$libraries" -lgyre-websocket-debug \
        -lgyre-debug -o "$scratch/release"
    LD_LIBRARY_PATH=$libraries "$scratch/release" 2>"$scratch/said"
    expect_silence <"$scratch/said"
}

# serve_once [VARIABLE=VALUE]: starts the web server, makes a request and stops it.
serve_once() {
    rm -f "$scratch/ready"
    mkfifo "$scratch/ready"
    env LD_LIBRARY_PATH="$libraries" "$@" timeout --foreground 60 "$scratch/web" --port 0 --threads 2 \
        --log "$scratch/log" >"$scratch/ready" 2>"$scratch/said" &
    read -r line <"$scratch/ready"
    answer=$(curl -s --noproxy '*' "${line##* }/") || true
    kill $!
    wait $!
    [ "$answer" = hi ]
}

a_web_server_lists_only_what_its_program_left() {
    cc -g -Iinclude tests/lib/debug/web.c -L"$libraries" -Wl,-rpath-link,"$libraries" -lgyre-web-debug \
        -lgyre-http-debug -lgyre-debug -o "$scratch/web"
    serve_once
    expect_silence <"$scratch/said"
    serve_once LEAK=1
    cat "$scratch/said"
    [ "$(grep -c 'never released' "$scratch/said")" = 2 ]
    [ "$(grep -c 'never released: timer' "$scratch/said")" = 2 ]
}

a_programs_own_sanitizer_sees_through_the_pools() {
    build -fsanitize=address -o "$scratch/sanitized"
    "$scratch/sanitized" none
    stops sanitized read_loan 'AddressSanitizer: use-after-poison'
    stops sanitized read_op_state 'AddressSanitizer: heap-use-after-free'
    stops sanitized write_after_close '^gyre: gyre_write[^ _]* was given'
}

run_checks a_correct_program_runs_in_silence \
    a_misuse_stops_the_program_and_names_the_call_and_its_caller \
    the_end_of_a_loop_lists_what_was_never_released \
    a_handle_that_is_left_for_the_loop_to_close_is_no_misuse \
    releasing_a_result_whose_handle_was_closed_is_no_misuse \
    a_web_server_lists_only_what_its_program_left \
    a_programs_own_sanitizer_sees_through_the_pools
