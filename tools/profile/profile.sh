#!/bin/sh
# profile.sh GYRE_BENCH FOLDER ROW CONTESTANT SECONDS: runs a benchmark row, attaches perf, and reports into FOLDER.
set -eu

bench=$1 folder=$2 row=$3 contestant=$4 seconds=$5
export LC_ALL=C

fail() {
    echo "profile: $*" >&2
    exit 1
}

find_tools() {
    flamegraph=$(command -v flamegraph.pl || echo /usr/share/perl5/Devel/NYTProf/flamegraph.pl)
    if ! command -v perf >/dev/null || [ ! -f "$flamegraph" ]; then
        fail "perf or flamegraph.pl is missing: run make deps profile"
    fi
}

check_arguments() {
    case $row in
    *[*?,[]*) fail "WORKLOAD names one row, not '$row'; see $bench --list" ;;
    esac
    case $seconds in
    [1-9] | [1-9][0-9] | [1-4][0-9][0-9]) ;;
    *) fail "DURATION is a whole number of seconds from 1 to 499, not '$seconds'" ;;
    esac
}

stop_workload() {
    kill "$harness" 2>/dev/null || true
    wait "$harness" || true
    rm -f "$folder/pid"
}

# The wrapper notes its process ID and then becomes the contestant. Its start-up is left out of the profile.
start_workload() {
    # shellcheck disable=SC2016 # The wrapper's shell expands these.
    PID_FILE=$(realpath "$folder")/pid "$bench" "$row" --only "$contestant" --seconds $((seconds + 100)) \
        --wrap 'sh -c '\''echo $$ >"$PID_FILE"; exec "$@"'\'' sh' >"$folder/bench.log" 2>&1 &
    harness=$!
    trap stop_workload EXIT
    trap 'exit 1' INT TERM
    while [ ! -s "$folder/pid" ] && kill -0 "$harness" 2>/dev/null; do sleep 0.1; done
    [ ! -s "$folder/pid" ] || sleep 1
    if ! pid=$(cat "$folder/pid" 2>/dev/null) || ! kill -0 "$pid" 2>/dev/null; then
        fail "the workload did not start: $(tail -n 5 "$folder/bench.log")"
    fi
}

# cpu-clock needs no hardware counters. Tracepoints cost time, so they are counted afterwards.
measure() {
    perf record --quiet --no-buildid-cache -e cpu-clock -F 1999 -g -p "$pid" -o "$folder/perf.data" -- sleep "$seconds" ||
        fail "perf may not attach to the workload: run as root, or see gyre-probe"
    if perf stat -x ' ' -e 'io_uring:*' -p "$pid" -o "$folder/counts" -- sleep 1 2>/dev/null; then
        awk '$2 ~ /^io_uring:/ { printf "%10d  %s\n", $1, $2 }' "$folder/counts" | sort -rn
    else
        echo "    not counted: that needs root and tracefs; see gyre-probe"
    fi >"$folder/tracepoints.txt"
    rm -f "$folder/counts"
}

# One line for each distinct stack: "thread;outermost;...;innermost COUNT". Kernel functions end in _[k].
fold_stacks() {
    perf script -i "$folder/perf.data" -F comm,ip,sym --no-inline | awk '
        /^[^\t]/ { thread = $1; stack = "" }
        /^\t/ { stack = ";" $2 (length($1) == 16 && $1 ~ /^ffff/ ? "_[k]" : "") stack }
        /^$/ && stack != "" { samples[thread stack]++; stack = "" }
        END { for (stack in samples) print stack, samples[stack] }' | sort
}

# Every box is drawn in a red. Swapping red and blue sets the kernel's apart.
draw() {
    perl "$flamegraph" --title "$row ($contestant)" --width 1600 --colors red --hash "$folder/stacks.txt" |
        sed -E '/_\[k\] \(/ s/rgb\(([0-9]+),([0-9]+),([0-9]+)\)/rgb(\3,170,\1)/; s/_\[k\]//'
}

summarise() {
    echo "$row ($contestant), sampled for $seconds s"
    awk '{ all += $2; kernel += $1 ~ /_\[k\]$/ ? $2 : 0 } END {
        printf "%d samples: %.1f%% user, %.1f%% kernel\n", all, 100 - 100 * kernel / all, 100 * kernel / all
        if (!kernel) print "The kernel may be hidden from this user; see gyre-probe" }' "$folder/stacks.txt"
    printf '\nTop symbols, by time in the function itself ([k] is the kernel)\n'
    awk '{ sub(/.*;/, "", $1); own[$1] += $2; all += $2 }
        END { for (name in own) printf "%9.1f%%  %s\n", 100 * own[name] / all, name }' "$folder/stacks.txt" |
        sort -rn | sed -n 's/_\[k\]$/ [k]/; 1,25p'
    printf '\nio_uring tracepoints in one second\n'
    cat "$folder/tracepoints.txt"
}

check_arguments
find_tools
mkdir -p "$folder"
(cd "$folder" && rm -f pid perf.data stacks.txt flame.svg summary.txt)
start_workload
measure
stop_workload
trap - EXIT

fold_stacks >"$folder/stacks.txt"
[ -s "$folder/stacks.txt" ] || fail "perf took no samples: the workload was idle"
draw >"$folder/flame.svg"
summarise >"$folder/summary.txt"
rm "$folder/tracepoints.txt"
cat "$folder/summary.txt"
printf '\nFlame graph: %s\nTo explore:  perf report -i %s\n' "$folder/flame.svg" "$folder/perf.data"
