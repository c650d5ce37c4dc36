/*
 * Finding the moment when every core of a stopping group has finished.
 *
 * A post can give an idle core new work, so the cores report in rounds. Each reports once it has nothing pending, and
 * says whether it has worked since its last report. The next round's message follows every post sent before those
 * reports. So after a round in which no core has worked, no post is on its way either.
 */
#include "cores/group.h"
#include "loop/mailbox.h"

static void on_next_round(gyre_loop *loop, gyre__task *task)
{
    (void)task;
    loop->references--;
}

static bool all_have_reported(const gyre_group *group)
{
    for (unsigned i = 0; i < group->size; i++)
        if (!group->cores[i].reported && !group->cores[i].gone)
            return false;
    return true;
}

static void end_round(gyre_group *group)
{
    group->all_finished = !group->worked_in_round;
    group->worked_in_round = false;
    for (unsigned i = 0; i < group->size; i++) {
        gyre__core *core = &group->cores[i];
        core->reported = false;
        if (!core->gone)
            gyre__mailbox_send(core->mailbox, &core->next_round, on_next_round);
    }
}

/* A core that is out of time, or whose ring has failed, is `gone`, and no later round waits for it. */
static void report(gyre__core *core, bool worked, bool gone)
{
    gyre_group *group = core->public.group;
    pthread_mutex_lock(&group->reports_lock);
    core->reported = true;
    core->gone = gone;
    group->worked_in_round |= worked;
    if (!group->all_finished && all_have_reported(group))
        end_round(group);
    pthread_mutex_unlock(&group->reports_lock);
}

static void on_timers_done(gyre_loop *loop, gyre__task *task)
{
    GYRE__OWNER(task, gyre__core, after_timers)->callbacks_before_io = loop->callbacks;
}

/*
 * Timers do not count as work, because an unreferenced one could fire in every round. The post that starts a referenced
 * one counts already.
 *
 * @return Whether the loop has run any other callback than the round's message.
 */
static bool run_round(gyre__core *core)
{
    gyre_loop *loop = core->public.loop;
    uint64_t callbacks = 0;
    for (bool alive = true; alive;) {
        gyre__queue(&loop->flushes, &core->after_timers, on_timers_done);
        alive = gyre__core_run_turn(core);
        callbacks += loop->callbacks - core->callbacks_before_io;
    }
    return callbacks > 1;
}

void gyre__core_await_others(gyre__core *core)
{
    bool worked = true;
    while (!core->out_of_time && !core->failed && !core->public.group->all_finished) {
        core->public.loop->references++;
        report(core, worked, false);
        worked = run_round(core);
    }
    report(core, true, true);
}
