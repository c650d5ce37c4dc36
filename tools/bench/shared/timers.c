#include "bench/shared/timers.h"

#include "bench/shared/workload.h"

#include <unistd.h>

enum {
    BATCH = 10000,
    SCATTER = 611953, /* A prime, so that stepping by it visits every timer. */
    SOON_MS = 8,
    HOUR_MS = 3600 * 1000
};

static timer_calls calls;
static uint64_t batch[BATCH], fired;

static void start_batch(uint64_t least_ms, uint64_t range_ms)
{
    static uint64_t starts;
    for (int i = 0; i < BATCH; i++)
        calls.start(batch[i], least_ms + scramble(starts++) % range_ms);
}

/* New timers lie side by side in memory. Those that restart or fire lie anywhere. */
static void choose_batch(uint64_t step)
{
    static uint64_t next;
    for (int i = 0; i < BATCH; i++)
        batch[i] = next = (next + step) % shape.count;
}

void timers_set_up(timer_calls library)
{
    calls = library;
    CHECK(shape.count >= BATCH);
    for (uint64_t index = 0; index < shape.count; index++)
        calls.start(index, HOUR_MS + scramble(index) % HOUR_MS);
}

void timers_count_firing(void)
{
    fired++;
}

static void time_starts(bool stop_first)
{
    choose_batch(stop_first ? 1 : SCATTER);
    for (int i = 0; stop_first && i < BATCH; i++)
        calls.stop(batch[i]);
    clocks_resume();
    start_batch(HOUR_MS, HOUR_MS);
    clocks_pause();
}

static void time_firings(void)
{
    choose_batch(SCATTER);
    fired = 0;
    calls.run_once(); /* Brings a cached clock up to date. */
    start_batch(1, SOON_MS);
    usleep((SOON_MS + 1) * 1000);
    clocks_resume();
    while (fired < BATCH)
        calls.run_once();
    clocks_pause();
    CHECK(fired == BATCH);
    start_batch(HOUR_MS, HOUR_MS);
}

void timers_run_slice(void)
{
    clocks_pause();
    do {
        if (variant_is("fire"))
            time_firings();
        else
            time_starts(variant_is("start"));
        slice.operations += BATCH;
    } while (now_ns() < slice.deadline_ns);
    clocks_resume();
}
