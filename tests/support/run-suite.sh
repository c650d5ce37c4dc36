#!/bin/sh
# run-suite.sh TITLE COMMAND...: runs one suite, and prints its output in one piece, since others run beside it.
set -u

title=$1
shift
output=$(mktemp)
trap 'rm -f "$output"' EXIT

# Criterion exits with 0 after a leak unless the sanitizer aborts.
echo "== $title" >"$output"
ASAN_OPTIONS=abort_on_error=1 "$@" >>"$output" 2>&1
status=$?
[ $status = 0 ] || echo "== $title: FAILED" >>"$output"
cat "$output"
[ $status = 0 ]
