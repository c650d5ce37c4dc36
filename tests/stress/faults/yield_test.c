/* When a loop gives its CPU to the kernel's workers. The requests here read an empty pipe, so none ends by itself. */
#include "loop/loop.h"
#include "stress/faults/inject.h"
#include "support/fixture.h"

SUITE(yield);

enum {
    BATCH = 3
};

static int yields, completions;

static void count_yield(void)
{
    yields++;
}

static void lose_a_time_slice(void)
{
    yields++;
    usleep(30000);
}

static void count_completion(gyre__request *request, int result, unsigned flags)
{
    (void)request, (void)flags;
    IS(result, 1);
    completions++;
}

/* @return How often the loop yielded while it waited for `count` requests. */
static int yields_for(int count, uint64_t timeout_ns)
{
    int ends[2];
    char bytes[BATCH] = {0};
    gyre__request requests[BATCH] = {0};
    OK(pipe(ends));
    OK(gyre__ring_reserve(loop->ring, BATCH));
    OK(gyre__ring_enter(loop->ring, 0));
    for (int i = 0; i < count; i++) {
        gyre__sqe entry = {
            .opcode = IORING_OP_READ, .flags = IOSQE_ASYNC, .fd = ends[0], .addr = (uintptr_t)&bytes[i], .len = 1};
        gyre__ring_start(loop->ring, &requests[i], &entry, count_completion);
    }
    yields = completions = 0;
    OK(gyre__ring_enter(loop->ring, timeout_ns));
    IS(write(ends[1], "abc", count), count);
    while (completions < count) {
        OK(gyre__ring_enter(loop->ring, UINT64_MAX));
        gyre__ring_reap(loop->ring);
    }
    gyre__ring_unreserve(loop->ring, BATCH);
    OK(close(ends[0]));
    OK(close(ends[1]));
    return yields;
}

Test(yield, only_a_batch_that_the_loop_has_time_to_wait_for_gets_one)
{
    inject.yield = count_yield;
    IS(yields_for(1, GYRE_MILLISECOND), 0);
    IS(yields_for(BATCH, 0), 0);
    IS(yields_for(BATCH, GYRE_MILLISECOND / 10), 0);
    IS(yields_for(BATCH, GYRE_MILLISECOND), 1);
}

Test(yield, a_slow_one_is_not_repeated)
{
    inject.yield = lose_a_time_slice;
    IS(yields_for(BATCH, GYRE_MILLISECOND), 1);
    IS(yields_for(BATCH, GYRE_MILLISECOND), 0);
}
