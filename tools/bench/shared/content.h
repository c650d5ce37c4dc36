/* What messages and files hold: an endless pattern in which any loss, repeat or swap shows. */
#ifndef GYRE_BENCH_CONTENT_H
#define GYRE_BENCH_CONTENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PATTERN_SPAN_BYTES = 256 << 10,
    PATTERN_STRIDE = 4099, /* File or connection N starts N strides into the pattern. */
    FILE_PATH_BYTES = 32
};

/** @return The next PATTERN_SPAN_BYTES of the pattern. */
const char *pattern_at(uint64_t offset);
bool pattern_matches(const void *data, size_t size, uint64_t offset);

/** Spreads consecutive numbers evenly. */
uint64_t scramble(uint64_t number);

/** Files are site/0.bin and so on. Each has shape.size bytes or, if that is 0, from 200 B to 100 KiB. */
char *file_path(uint64_t index, char path[FILE_PATH_BYTES]);
uint64_t file_size(uint64_t index);

#endif
