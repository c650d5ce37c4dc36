/* Latencies, each kept to within 2%. */
#ifndef GYRE_BENCH_HISTOGRAM_H
#define GYRE_BENCH_HISTOGRAM_H

#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 6
};

typedef struct histogram {
    uint64_t total;
    uint32_t counts[64 << HISTOGRAM_STEP_BITS];
} histogram;

void histogram_add(histogram *self, uint64_t value);

/** @return The least value that `percent` of them do not exceed, or 0 if there are none. */
uint64_t histogram_percentile(const histogram *self, unsigned percent);

#endif
