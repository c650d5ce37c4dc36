/* The floor for starting a timer: read the clock, and move a node to a list. Nothing ever fires. */
#include "bench/bare/ring.h"

#include "bench/shared/timers.h"

#include <search.h>

enum {
    LISTS = 64
};

typedef struct timer {
    _Alignas(64) struct timer *next;
    struct timer *previous;
    uint64_t deadline_ns;
} timer;

static timer lists[LISTS];
static timer **timers; /* Handles, as a library would hand them out. */

static void start_timer(uint64_t index, uint64_t delay_ms)
{
    timer *self = timers[index];
    __builtin_prefetch(self);
    self->deadline_ns = now_ns() + delay_ms * 1000000;
    if (self->previous)
        remque(self);
    insque(self, &lists[delay_ms % LISTS]);
}

static void stop_timer(uint64_t index)
{
    remque(timers[index]);
    timers[index]->previous = NULL;
}

void set_up_timers(void)
{
    pin_thread(shape.server_cpu);
    timer *all = map_pages(shape.count * sizeof *all);
    timers = allocate(shape.count, sizeof(timer *));
    for (uint64_t i = 0; i < shape.count; i++)
        timers[i] = &all[i];
    timers_set_up((timer_calls){.start = start_timer, .stop = stop_timer});
}
