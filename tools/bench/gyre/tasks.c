/* Timers, pool jobs, child processes and fibers. */
#include "bench/gyre/workloads.h"

#include "bench/shared/timers.h"

static gyre_timer **timers;
static uint64_t turn_ns;

static void on_timer(void *arg)
{
    (void)arg;
    timers_count_firing();
}

static void start_timer(uint64_t index, uint64_t delay_ms)
{
    MUST(gyre_timer_start(timers[index], delay_ms * GYRE_MILLISECOND, 0));
}

/* As libuv does, this counts from the time of the turn, and so reads no clock. */
static void start_timer_from_turn(uint64_t index, uint64_t delay_ms)
{
    MUST(gyre_timer_start_at(timers[index], turn_ns + delay_ms * GYRE_MILLISECOND, 0));
}

static void stop_timer(uint64_t index)
{
    MUST(gyre_timer_stop(timers[index]));
}

static void run_once(void)
{
    MUST(gyre_loop_run_once(loop, 0));
    turn_ns = gyre_now_ns();
}

static void set_up_timers_with(void (*start)(uint64_t index, uint64_t delay_ms))
{
    start_loop();
    turn_ns = gyre_now_ns();
    timers = allocate(shape.count, sizeof(gyre_timer *));
    for (uint64_t i = 0; i < shape.count; i++)
        MUST(gyre_timer_create(loop, on_timer, NULL, &timers[i]));
    timers_set_up((timer_calls){start, stop_timer, run_once});
}

void set_up_timers(void)
{
    set_up_timers_with(start_timer);
}

void set_up_timers_from_turn(void)
{
    set_up_timers_with(start_timer_from_turn);
}

static gyre_result add_one(void *arg)
{
    job *self = arg;
    return (gyre_result){.count = self->offset + 1};
}

static int start_job(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return gyre_pool_run(loop, add_one, self, cancel, cb, arg);
}

static void finish_job(job *self, const gyre_result *result)
{
    self->offset++;
    CHECK(result->count == self->offset);
}

void run_pool(void)
{
    run_jobs((operation){start_job, finish_job});
}

static int start_process(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_process *process;
    MUST(gyre_process_spawn(loop, (const char *const[]){"/bin/true", NULL}, NULL, &process));
    self->data = process;
    return gyre_process_wait(process, cancel, cb, arg);
}

static void finish_process(job *self, const gyre_result *result)
{
    CHECK(result->count == 0);
    MUST(gyre_process_close(self->data, NULL, NULL));
}

void run_spawn(void)
{
    run_jobs((operation){start_process, finish_process});
}

static void park(void *parked)
{
    ++*(uint64_t *)parked;
    gyre_fiber_sleep(3600 * GYRE_SECOND);
}

void run_park(void)
{
    static uint64_t spawned, parked;
    for (; spawned < shape.count; spawned++)
        MUST(gyre_fiber_spawn(loop, park, &parked, NULL, NULL, NULL));
    while (parked < spawned)
        run_once();
    slice.operations = parked;
}
