#include "loop/loop.h"

#include <gyre/stats.h>

int gyre_loop_stats(const gyre_loop *loop, gyre_stats *stats)
{
    int status = stats ? gyre__loop_check(loop) : -EINVAL;
    if (status < 0)
        return status;
    const gyre__ring_counters *ring = gyre__ring_count(loop->ring);
    *stats = (gyre_stats){
        .turns = loop->turns,
        .system_calls = ring->system_calls,
        .submissions = ring->submissions,
        .completions = ring->completions,
        .spins = loop->spin.spins,
        .requests = ring->requests - 1, /* The mailbox always listens for its bell. */
        .operations = loop->operations,
        .handles = loop->handles,
        .buffer_bytes = loop->buffers.used_bytes,
    };
    return 0;
}
