#include "bench/shared/histogram.h"

/* A bucket is a value's top bits, and how far they were shifted down. */
void histogram_add(histogram *self, uint64_t value)
{
    unsigned bits = 64 - (unsigned)__builtin_clzll(value | 1);
    unsigned shift = bits > HISTOGRAM_STEP_BITS ? bits - HISTOGRAM_STEP_BITS : 0;
    self->counts[shift << HISTOGRAM_STEP_BITS | value >> shift]++;
    self->total++;
}

uint64_t histogram_percentile(const histogram *self, unsigned percent)
{
    uint64_t rank = (self->total * percent + 99) / 100;
    uint64_t bucket = 0;
    for (uint64_t seen = self->counts[0]; seen < rank;)
        seen += self->counts[++bucket];
    uint64_t width = UINT64_C(1) << (bucket >> HISTOGRAM_STEP_BITS);
    return bucket % (1 << HISTOGRAM_STEP_BITS) * width + width / 2;
}
