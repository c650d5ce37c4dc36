/* The coarse clock. */
#ifndef GYRE_BASE_CLOCK_H
#define GYRE_BASE_CLOCK_H

#include <gyre/timer.h>

#include <time.h>

enum {
    GYRE__LONGEST_TICK_NS = 10000000
};

/** gyre_now_ns() as of the kernel's last tick, which is several times cheaper to read. */
static inline uint64_t gyre__coarse_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * GYRE_SECOND + (uint64_t)now.tv_nsec;
}

#endif
