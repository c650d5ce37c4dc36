/* The turn. */
#include "base/probe.h"
#include "loop/mailbox.h"
#include "time/clock.h"

enum {
    /* The most callbacks in one I/O phase, so that operations that complete at once cannot starve the other phases. */
    IO_BUDGET = 1024,
    BYTES_LIKE_A_CALLBACK = 1024,
};

static bool run_first(gyre_loop *loop, gyre__list *queue)
{
    gyre__link *link = gyre__list_pop(queue);
    if (!link)
        return false;
    gyre__task *task = GYRE__OWNER(link, gyre__task, link);
    task->run(loop, task);
    return true;
}

static void run_all(gyre_loop *loop, gyre__list *queue)
{
    while (run_first(loop, queue))
        continue;
}

static void run_ticks(gyre_loop *loop)
{
    while (gyre__has_ticks(loop)) {
        run_all(loop, &loop->ticks);
        run_all(loop, &loop->microtasks);
    }
}

static void begin_callback(gyre_loop *loop)
{
    if (loop->observer)
        loop->observer->before(loop->observer);
}

static inline void end_callback(gyre_loop *loop)
{
    if (gyre__has_ticks(loop))
        run_ticks(loop);
    if (!loop->observer)
        return;
    loop->observer->after(loop->observer);
    run_ticks(loop);
}

/* Runs what is queued now. Anything that those tasks queue waits for the next turn. */
static void run_phase(gyre_loop *loop, gyre__list *queue)
{
    gyre__list due;
    gyre__list_init(&due);
    gyre__list_append(&due, queue);
    while (!gyre__list_empty(&due)) {
        loop->callbacks++;
        begin_callback(loop);
        run_first(loop, &due);
        end_callback(loop);
    }
}

static void run_ready(gyre_loop *loop)
{
    for (loop->io_budget = IO_BUDGET; loop->io_budget > 0 && !gyre__list_empty(&loop->ready);) {
        gyre__task *task = gyre__take_ready(loop);
        begin_callback(loop);
        task->run(loop, task);
        end_callback(loop);
    }
    loop->io_budget = 0;
}

static void run_timers(gyre_loop *loop)
{
    if (gyre__wheel_empty(&loop->wheel))
        return;
    uint64_t now_ns = gyre_now_ns();
    for (gyre__timer *timer; (timer = gyre__wheel_expire(&loop->wheel, now_ns));) {
        loop->callbacks++;
        begin_callback(loop);
        gyre__timer_fire(loop, timer);
        end_callback(loop);
    }
}

/* Hooks run in every turn, so they do not count as callbacks: a turn may still wait after them. */
static void gather_requests(gyre_loop *loop)
{
    gyre__list due;
    gyre__list_init(&due);
    gyre__hooks_queue(loop, &due);
    while (!gyre__list_empty(&due)) {
        begin_callback(loop);
        run_first(loop, &due);
        end_callback(loop);
    }
    loop->bulk_bytes = 0;
    gyre__list_append(&due, &loop->postponed_flushes);
    run_all(loop, &due);
    run_all(loop, &loop->flushes);
    /* A stream's driver may have queued a tick, and there may be no later callback after which it would run. */
    if (gyre__has_ticks(loop)) {
        begin_callback(loop);
        end_callback(loop);
        run_all(loop, &loop->flushes);
    }
    gyre__trim_consider(loop);
}

static bool has_work(const gyre_loop *loop)
{
    return gyre__has_ticks(loop) || !gyre__list_empty(&loop->ready) || !gyre__list_empty(&loop->immediates) ||
           !gyre__list_empty(&loop->closes) || !gyre__list_empty(&loop->flushes) ||
           !gyre__list_empty(&loop->postponed_flushes) || gyre__mailbox_has_mail(loop->mailbox);
}

static bool is_alive(const gyre_loop *loop)
{
    return loop->pending > 0 || (loop->references > 0 && !loop->ending) || has_work(loop);
}

static uint64_t time_until_next_work(const gyre_loop *loop, uint64_t now_ns)
{
    if (has_work(loop))
        return 0;
    return gyre__wheel_empty(&loop->wheel) ? UINT64_MAX : gyre__max(gyre__wheel_next_ns(&loop->wheel), now_ns) - now_ns;
}

static bool has_events(const gyre_loop *loop)
{
    return gyre__ring_has_news(loop->ring) || gyre__mailbox_has_mail(loop->mailbox);
}

/* @return How much of `timeout_ns` is left to sleep. */
static uint64_t spin(gyre_loop *loop, uint64_t timeout_ns)
{
    gyre__ring_enter(loop->ring, 0);
    if (has_events(loop))
        return 0;
    uint64_t start_ns = gyre_now_ns();
    uint64_t spun_ns = 0;
    for (; !has_events(loop) && spun_ns < gyre__min(timeout_ns, GYRE__SPIN_LIMIT_NS);
         spun_ns = gyre_now_ns() - start_ns)
        gyre__relax();
    gyre__counter_add(&loop->counters->spins, 1);
    gyre__counter_add(&loop->counters->spin_ns, gyre__min(spun_ns, GYRE__SPIN_LIMIT_NS));
    if (has_events(loop))
        return 0;
    loop->spin.misses++;
    return timeout_ns == UINT64_MAX ? timeout_ns : timeout_ns - gyre__min(spun_ns, timeout_ns);
}

/* Spinning splits a stream into more and smaller reads, so counting only callbacks would overstate its gain. */
static uint64_t work_done(const gyre_loop *loop)
{
    return loop->callbacks + loop->moved_bytes / BYTES_LIKE_A_CALLBACK;
}

static int submit_and_wait(gyre_loop *loop, uint64_t timeout_ns)
{
    if (timeout_ns > 0 && gyre__spin_decide(&loop->spin, work_done(loop)))
        timeout_ns = spin(loop, timeout_ns);
    if (timeout_ns == 0 || !gyre__mailbox_sleep(loop->mailbox))
        return gyre__ring_enter(loop->ring, 0);
    return gyre__ring_enter(loop->ring, timeout_ns);
}

/*
 * Waits in virtual time. Bytes that the loop sends to itself arrive during their submission, or at the latest in the
 * next entry into the ring.
 */
static int submit_and_advance_clock(gyre_loop *loop, uint64_t now_ns, uint64_t timeout_ns, uint64_t callers_timeout_ns)
{
    /* The wheel puts a timer that is due at once a nanosecond after the last expiry. */
    if (!gyre__wheel_empty(&loop->wheel) && gyre__wheel_next_ns(&loop->wheel) == now_ns + 1) {
        gyre__clock_advance(1);
        return gyre__ring_enter(loop->ring, 0);
    }
    if (loop->clock_holds > 0)
        return submit_and_wait(loop, timeout_ns > 0 ? callers_timeout_ns : 0);
    if (timeout_ns >= UINT64_MAX - now_ns)
        return submit_and_wait(loop, UINT64_MAX);
    int status = gyre__ring_enter(loop->ring, 0);
    if (!has_events(loop))
        gyre__clock_advance(timeout_ns);
    return status;
}

static int poll_for_io(gyre_loop *loop, uint64_t callers_timeout_ns)
{
    uint64_t now_ns = gyre_now_ns();
    gyre__counters_note_lag(loop->counters, now_ns - loop->looked_ns);
    gyre__counters_publish(loop);
    bool may_wait = is_alive(loop) && !loop->stop_asked;
    uint64_t timeout_ns = may_wait ? gyre__min(callers_timeout_ns, time_until_next_work(loop, now_ns)) : 0;
    int status = loop->virtual_time ? submit_and_advance_clock(loop, now_ns, timeout_ns, callers_timeout_ns)
                                    : submit_and_wait(loop, timeout_ns);
    loop->looked_ns = timeout_ns > 0 ? gyre_now_ns() : now_ns;
    return status;
}

static int run_io(gyre_loop *loop, uint64_t timeout_ns)
{
    gather_requests(loop);
    int status = poll_for_io(loop, timeout_ns);
    gyre__ring_reap(loop->ring);
    gyre__mailbox_collect(loop->mailbox, &loop->ready);
    loop->batches++;
    run_ready(loop);
    return status;
}

/* A turn that has run a timer does not wait for more, so a caller of gyre_loop_run_once() sees what it did. */
static int run_turn(gyre_loop *loop, uint64_t timeout_ns)
{
    uint64_t callbacks = loop->callbacks;
    loop->turns++;
    GYRE__PROBE(turn, loop, loop->turns);
    run_timers(loop);
    int status = run_io(loop, loop->callbacks == callbacks ? timeout_ns : 0);
    run_phase(loop, &loop->immediates);
    run_phase(loop, &loop->closes);
    return status;
}

_Thread_local struct gyre_fiber *gyre__fiber;
static _Thread_local gyre_loop *innermost __attribute__((tls_model("initial-exec")));

gyre_loop *gyre__running_loop(void)
{
    return gyre__loop_check(innermost) == 0 ? innermost : NULL;
}

static void leave_loop(gyre_loop *loop)
{
    loop->running = false;
    innermost = loop->outer;
    gyre__fiber = loop->outer_fiber;
}

static int enter_loop(gyre_loop *loop)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    if (loop->running)
        return -EBUSY;
    loop->running = true;
    loop->outer = innermost;
    innermost = loop;
    loop->outer_fiber = gyre__fiber;
    gyre__fiber = NULL;
    if (loop->looked_ns == 0)
        loop->looked_ns = gyre_now_ns();
    if (gyre__has_ticks(loop)) {
        begin_callback(loop);
        end_callback(loop);
    }
    return 0;
}

int gyre_loop_run(gyre_loop *loop)
{
    int status = enter_loop(loop);
    if (status < 0)
        return status;
    while (status == 0 && is_alive(loop)) {
        status = run_turn(loop, UINT64_MAX);
        if (loop->stop_asked)
            break;
    }
    leave_loop(loop);
    loop->stop_asked = false;
    loop->looked_ns = 0;
    return status;
}

int gyre_loop_run_once(gyre_loop *loop, uint64_t timeout_ns)
{
    bool ticks_first = gyre__loop_check(loop) == 0 && gyre__has_ticks(loop);
    int status = enter_loop(loop);
    if (status < 0)
        return status;
    status = run_turn(loop, ticks_first ? 0 : timeout_ns);
    leave_loop(loop);
    loop->stop_asked = false;
    return status < 0 ? status : is_alive(loop);
}

int gyre_loop_prepare(gyre_loop *loop, uint64_t *timeout_ns)
{
    int status = timeout_ns ? gyre_loop_fd(loop) : -EINVAL;
    if (status >= 0)
        status = enter_loop(loop);
    if (status < 0)
        return status;
    gather_requests(loop);
    status = gyre__ring_enter(loop->ring, 0);
    bool may_sleep = !gyre__ring_has_news(loop->ring) && gyre__mailbox_sleep(loop->mailbox);
    uint64_t now_ns = gyre_now_ns();
    *timeout_ns = may_sleep ? time_until_next_work(loop, now_ns) : 0;
    gyre__counters_note_lag(loop->counters, now_ns - loop->looked_ns);
    loop->looked_ns = 0;
    leave_loop(loop);
    return status;
}

int gyre_loop_fd(const gyre_loop *loop)
{
    int status = gyre__loop_check(loop);
    return status < 0 ? status : gyre__ring_pollable_fd(loop->ring);
}

int gyre__loop_settle(gyre_loop *loop)
{
    int status = 0;
    while (status == 0 && is_alive(loop))
        status = gyre_loop_run(loop);
    return status;
}

int gyre_loop_stop(gyre_loop *loop)
{
    int status = gyre__loop_check(loop);
    if (status == 0)
        loop->stop_asked = true;
    return status;
}
