#!/bin/sh
# fio as a contestant: random reads of the row's file through io_uring, "cold" or "direct". It checks no bytes.
set -eu

fio --version
while read -r milliseconds; do
    # Terse fields: 6 is KiB read, 9 milliseconds, 18 the first percentile, 88 and 89 user and system CPU in percent.
    taskset -c "$SERVER_CPU" fio --name=read --filename=site/0.bin --readonly --rw=randread --bs="${BLOCK:-4096}" \
        --ioengine=io_uring --iodepth="$COUNT" --iodepth_batch_submit=0 --iodepth_batch_complete_max="$COUNT" \
        --iodepth_low="$COUNT" --direct="$([ "$1" = direct ] && echo 1 || echo 0)" --randrepeat=0 \
        --runtime="${milliseconds}ms" --percentile_list=99 --output-format=terse |
        awk -F';' -v block="${BLOCK:-4096}" '{
            sub(/.*=/, "", $18)
            printf "%.0f %.0f %.0f %.0f\n", $6 * 1024 / block, $9 * 1e6, ($88 + $89) * $9 * 1e4, $18 * 1000
        }'
done
