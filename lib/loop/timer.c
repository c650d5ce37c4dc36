/* Users' timers, and sleeping. */
#include "loop/op.h"

/*
 * It fills exactly one cache line, because the user's function takes the place of `fire`. No code has an address with
 * the top bit set, so inverting the function's address tells the two apart.
 */
struct gyre_timer {
    gyre__stamp stamp;
    gyre__timer timer;
    gyre_loop *loop;
    uint64_t period_ns : 62;
    bool referenced : 1;
    bool holds_loop : 1;
    void *arg;
};

#define MAX_PERIOD_NS ((UINT64_C(1) << 62) - 1)

static int check(const gyre_timer *timer)
{
    return timer ? gyre__loop_check(timer->loop) : -EINVAL;
}

static gyre_fn *function_of(const gyre_timer *timer)
{
    return (gyre_fn *)~timer->timer.inverted_fn; /* NOLINT(performance-no-int-to-ptr) */
}

static void set_hold(gyre_timer *timer, bool started)
{
    bool holds = started && timer->referenced;
    timer->loop->references += (size_t)holds - timer->holds_loop;
    timer->holds_loop = holds;
}

static void update_hold(gyre_timer *timer)
{
    set_hold(timer, gyre__linked(&timer->timer.link));
}

static uint64_t next_firing_ns(const gyre_timer *timer)
{
    uint64_t late_ns = gyre_now_ns() - timer->timer.deadline_ns;
    return timer->timer.deadline_ns + (late_ns / timer->period_ns + 1) * timer->period_ns;
}

void gyre__timer_fire(gyre_loop *loop, gyre__timer *expired)
{
    if (expired->inverted_fn >= 0) {
        expired->fire(loop, expired);
        return;
    }
    gyre_timer *timer = GYRE__OWNER(expired, gyre_timer, timer);
    if (timer->period_ns && !loop->ending)
        gyre__wheel_insert(&loop->wheel, expired, next_firing_ns(timer));
    update_hold(timer);
    if (!loop->ending)
        function_of(timer)(timer->arg);
}

int gyre_timer_create(gyre_loop *loop, gyre_fn *fn, void *arg, gyre_timer **out)
{
    int status = fn && out ? gyre__loop_check(loop) : -EINVAL;
    if (status < 0)
        return status;
    gyre_timer *timer = gyre__take_stamped(loop, sizeof *timer, "timer");
    if (!timer)
        return -ENOMEM;
    *timer = (gyre_timer){.stamp = timer->stamp, .loop = loop, .arg = arg, .referenced = true};
    timer->timer.inverted_fn = ~(intptr_t)fn;
    *out = gyre__pointer_to(timer);
    return 0;
}

int gyre_timer_destroy(gyre_timer *timer)
{
    GYRE__RESOLVE(timer);
    int status = gyre_timer_stop(timer);
    if (status == 0)
        gyre__give_stamped(timer->loop, timer, sizeof *timer);
    return status;
}

int gyre_timer_start_at(gyre_timer *timer, uint64_t deadline_ns, uint64_t period_ns)
{
    GYRE__RESOLVE(timer);
    int status = check(timer);
    if (status < 0)
        return status;
    timer->period_ns = gyre__min(period_ns, MAX_PERIOD_NS) & MAX_PERIOD_NS;
    set_hold(timer, true);
    gyre__wheel_insert(&timer->loop->wheel, &timer->timer, deadline_ns);
    return 0;
}

int gyre_timer_start(gyre_timer *timer, uint64_t delay_ns, uint64_t period_ns)
{
    /* Reading the clock waits for earlier loads, so prefetching lets a cache miss on the timer overlap with it. */
    __builtin_prefetch(gyre__pointer_address(timer));
    return gyre_timer_start_at(timer, gyre__deadline_after(delay_ns), period_ns);
}

int gyre_timer_stop(gyre_timer *timer)
{
    GYRE__RESOLVE(timer);
    int status = check(timer);
    if (status < 0)
        return status;
    gyre__timer_stop(timer->loop, &timer->timer);
    update_hold(timer);
    return 0;
}

uint64_t gyre_timer_remaining_ns(const gyre_timer *timer)
{
    GYRE__RESOLVE_OR(timer, UINT64_MAX);
    if (check(timer) < 0 || !gyre__linked(&timer->timer.link))
        return UINT64_MAX;
    uint64_t now_ns = gyre_now_ns();
    return gyre__max(timer->timer.deadline_ns, now_ns) - now_ns;
}

static int set_referenced(gyre_timer *timer, bool referenced)
{
    GYRE__RESOLVE(timer);
    int status = check(timer);
    if (status < 0)
        return status;
    timer->referenced = referenced;
    update_hold(timer);
    return 0;
}

int gyre_timer_ref(gyre_timer *timer)
{
    return set_referenced(timer, true);
}

int gyre_timer_unref(gyre_timer *timer)
{
    return set_referenced(timer, false);
}

void gyre__timers_report(gyre_loop *loop, gyre__holder_fn *fn, void *arg)
{
    for (size_t i = 0; i < GYRE__COUNT(loop->wheel.slots); i++)
        GYRE__EACH (link, &loop->wheel.slots[i].timers) {
            const gyre_timer *timer = GYRE__OWNER(link, gyre_timer, timer.link);
            if (timer->timer.inverted_fn < 0 && timer->holds_loop)
                fn(arg, &(gyre_holder){"timer", (const void *)function_of(timer), timer->arg});
        }
}

static void on_slept(gyre_loop *loop, gyre__timer *timer)
{
    (void)loop;
    gyre__op_complete_now(gyre__op_of(timer), (gyre_result){0});
}

static void on_sleep_cancelled(gyre_op *op, int status)
{
    gyre__timer_stop(op->loop, gyre_op_state(op));
    gyre_op_complete(op, (gyre_result){.status = status});
}

int gyre_sleep(gyre_loop *loop, uint64_t delay_ns, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__op_begin(loop, sizeof(gyre__timer), on_sleep_cancelled, cancel, cb, arg, &op);
    if (status == 0)
        gyre__timer_start(loop, gyre_op_state(op), gyre__deadline_after(delay_ns), on_slept);
    return status;
}
