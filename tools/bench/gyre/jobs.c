#include "bench/gyre/jobs.h"

gyre_loop *loop;

static operation chosen;

/* A group does the pinning, so that gyre knows which CPUs its pool may have. Slices then drive a loop directly. */
void start_loop(void)
{
    gyre_group *group;
    MUST(gyre_group_create(&(gyre_group_options){.threads = 1, .always_pin = true}, &group));
    MUST(gyre_loop_create(NULL, &loop));
}

static bool goes_on(job *self, const gyre_result *result)
{
    MUST(result->status);
    if (chosen.finish)
        chosen.finish(self, result);
    return lane_next(&self->lane);
}

static void on_done(void *self, const gyre_result *result)
{
    if (goes_on(self, result))
        MUST(chosen.start(self, NULL, on_done, self));
}

static void start_callback(job *self)
{
    MUST(chosen.start(self, NULL, on_done, self));
}

static void start_promise(job *self);

static gyre_promise *on_settled(void *self, gyre_result *result)
{
    if (goes_on(self, result))
        start_promise(self);
    *result = (gyre_result){0};
    return NULL;
}

static void start_promise(job *self)
{
    MUST(gyre_promise_release(gyre_promise_always(gyre_async(loop, chosen.start, self), on_settled, self)));
}

static void repeat_in_fiber(void *self)
{
    gyre_result result;
    do
        result = gyre_await(chosen.start, self);
    while (goes_on(self, &result));
}

static void start_fiber(job *self)
{
    MUST(gyre_fiber_spawn(loop, repeat_in_fiber, self, NULL, NULL, NULL));
}

void run_jobs(operation repeated)
{
    static job *jobs;
    if (!jobs)
        jobs = allocate(shape.count, sizeof *jobs);
    chosen = repeated;
    void (*start)(job *) = variant_is("fiber") ? start_fiber : variant_is("promise") ? start_promise : start_callback;
    for (job *self = jobs; self < jobs + shape.count && lane_next(&self->lane); self++)
        start(self);
    MUST(gyre_loop_run(loop));
}
