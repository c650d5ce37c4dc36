/*
 * Finding the moment when every core of a stopping group has finished.
 *
 * A post can give an idle core new work, so the cores report in rounds. Each reports once it has nothing pending, and
 * says whether it has posted since its last report. The next round's message follows every post sent before those
 * reports. So after a round in which no core has posted, no work is on its way.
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
    group->all_finished = !group->posted_in_round;
    group->posted_in_round = false;
    for (unsigned i = 0; i < group->size; i++) {
        gyre__core *core = &group->cores[i];
        core->reported = false;
        if (!core->gone)
            gyre__mailbox_send(core->mailbox, &core->next_round, on_next_round);
    }
}

/* A core that is out of time, or whose ring has failed, is `gone`, and no later round waits for it. */
static void report(gyre__core *core, bool posted, bool gone)
{
    gyre_group *group = core->public.group;
    pthread_mutex_lock(&group->reports_lock);
    core->reported = true;
    core->gone = gone;
    group->posted_in_round |= posted;
    if (!group->all_finished && all_have_reported(group))
        end_round(group);
    pthread_mutex_unlock(&group->reports_lock);
}

void gyre__core_await_others(gyre__core *core)
{
    bool posted = true;
    while (!core->out_of_time && !core->failed && !core->public.group->all_finished) {
        core->public.loop->references++;
        report(core, posted, false);
        uint64_t sent_before = gyre__mailbox_sent_by_this_thread();
        while (gyre__core_run_turn(core))
            continue;
        posted = gyre__mailbox_sent_by_this_thread() != sent_before;
    }
    report(core, true, true);
}
