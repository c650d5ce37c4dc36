/* One core of a group, on its own thread. */
#include "cores/group.h"
#include "loop/debug.h"

#include "loop/handle.h"
#include "loop/mailbox.h"
#include "os/cpus.h"

static _Thread_local gyre_core *current;

/* The thread is pinned first, so that the loop's memory comes from its own NUMA node. */
void gyre__core_create(gyre__core *core)
{
    gyre_core *self = &core->public;
    int status = self->cpu >= 0 ? gyre__cpu_pin(self->cpu) : 0;
    if (status == 0)
        status = gyre_loop_create(&self->group->options.loop, &self->loop);
    if (status == 0)
        status = gyre__cancel_create(self->loop, NULL, &self->stopping);
    self->stopping = gyre__pointer_to(self->stopping);
    gyre__debug_untrack(self->loop, self->stopping); /* It lasts as long as the loop. */
    core->mailbox = gyre_mailbox_retain(gyre_loop_mailbox(self->loop));
    gyre__group_note(self->group, status);
}

gyre_core *gyre_core_self(void)
{
    return current;
}

static void open_ports(gyre_group *group)
{
    int status = gyre__ports_check_descriptors(group);
    if (status < 0)
        gyre__group_fail(group, status);
    else
        gyre__cores_order(group, GYRE__ORDER_OPEN);
}

void gyre_core_ready(void *public, const gyre_result *result)
{
    gyre__core *core = GYRE__OWNER(public, gyre__core, public);
    gyre_group *group = core->public.group;
    gyre_result_release(result);
    if (result->status < 0) {
        gyre__group_fail(group, result->status);
    } else if (!core->ready) {
        core->ready = true;
        core->handles_at_start = core->public.loop->handles;
        if (--group->cores_unready == 0)
            open_ports(group);
    }
}

void gyre__core_start(gyre__core *core)
{
    gyre_group *group = core->public.group;
    current = &core->public;
    int status = group->status;
    if (status == 0 && group->start)
        status = group->start(group->arg, &core->public);
    core->started = status >= 0;
    if (!core->started)
        gyre__group_note(group, status);
    if (status != GYRE_CORE_PENDING)
        gyre_core_ready(&core->public, &(gyre_result){.status = core->started ? 0 : status});
}

static void on_open(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre__core *core = GYRE__OWNER(task, gyre__core, orders[GYRE__ORDER_OPEN]);
    int status = gyre__ports_start(core);
    if (status < 0)
        gyre__group_fail(core->public.group, status);
}

static uint64_t notice_ns(const gyre_group *group)
{
    return group->status == 0 && !group->skips_notice ? group->options.notice_ns : 0;
}

static void on_notice_over(gyre_loop *loop, gyre__timer *timer)
{
    gyre_cancel_fire(GYRE__OWNER(timer, gyre__core, notice)->public.stopping);
    loop->references--;
}

static void on_drain(gyre_loop *loop, gyre__task *task)
{
    gyre__core *core = GYRE__OWNER(task, gyre__core, orders[GYRE__ORDER_DRAIN]);
    const gyre_group *group = core->public.group;
    gyre__timer_start(loop, &core->notice, gyre__deadline_after(notice_ns(group)), on_notice_over);
}

static void on_grace_over(gyre_loop *loop, gyre__timer *timer)
{
    (void)loop;
    GYRE__OWNER(timer, gyre__core, grace)->out_of_time = true;
}

static void on_stop(gyre_loop *loop, gyre__task *task)
{
    gyre__core *core = GYRE__OWNER(task, gyre__core, orders[GYRE__ORDER_STOP]);
    const gyre_group *group = core->public.group;
    uint64_t delay_ns = gyre_cancel_status(core->public.stopping) < 0 ? 0 : notice_ns(group);
    delay_ns += gyre__min(group->options.grace_ns, UINT64_MAX - delay_ns);
    gyre__timer_start(loop, &core->grace, gyre__deadline_after(delay_ns), on_grace_over);
}

static void on_hurry(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    GYRE__OWNER(task, gyre__core, orders[GYRE__ORDER_HURRY])->out_of_time = true;
}

void gyre__cores_order(gyre_group *group, gyre__order order)
{
    static gyre__task_fn *const obey[GYRE__ORDER_COUNT] = {on_open, on_drain, on_stop, on_hurry};
    if (atomic_exchange(&group->ordered[order], true))
        return;
    /* The first core gets the order last, because the group may be freed once that core has left. */
    for (unsigned i = group->size; i-- > 0;)
        gyre__mailbox_send(group->cores[i].mailbox, &group->cores[i].orders[order], obey[order]);
}

bool gyre__core_run_turn(gyre__core *core)
{
    int alive = gyre_loop_run_once(core->public.loop, UINT64_MAX);
    if (alive < 0) {
        core->failed = true;
        gyre__group_note(core->public.group, alive);
        gyre_group_stop(core->public.group);
    }
    return alive > 0 && !core->out_of_time;
}

void gyre__core_run(gyre__core *core)
{
    gyre_group *group = core->public.group;
    gyre_loop *loop = core->public.loop;
    loop->references++; /* Until `stopping` fires. */
    while (gyre__core_run_turn(core))
        continue;
    gyre__core_await_others(core);

    if (core->out_of_time)
        gyre__handles_abort(&loop->closing_handles);
    gyre__loop_end(loop);
    if (core->started && group->finish)
        group->finish(group->arg, &core->public);
    current = NULL;
}

void gyre__core_destroy(gyre__core *core)
{
    if (core->public.loop)
        gyre__group_note(core->public.group, gyre_loop_destroy(core->public.loop));
    core->public.loop = NULL;
}
