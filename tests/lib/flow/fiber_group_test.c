#include "lib/flow/shared.h"

FLOW_SUITE(fiber_group);

static gyre_fiber_group *group;
static int returned;

static void nap(void *delay_ns)
{
    gyre_fiber_sleep((uintptr_t)delay_ns);
    gyre_await_with(NULL, gyre_sleep, loop, GYRE_MILLISECOND);
    returned++;
}

static void fail_with(void *status)
{
    gyre_result result = owned(0);
    result.status = (int)(intptr_t)status;
    result.cause = result.status == -EIO ? "the disk has failed" : "the peer has left";
    gyre_fiber_set_result(result);
}

static void spawn_more(void *left)
{
    returned++;
    if (left)
        OK(gyre_fiber_group_spawn(group, spawn_more, (char *)left - 1));
}

static void start_naps(int count, uint64_t delay_ns)
{
    OK(gyre_fiber_group_create(loop, NULL, &group));
    for (int i = 0; i < count; i++)
        OK(gyre_fiber_group_spawn(group, nap, (void *)(uintptr_t)delay_ns));
}

Test(fiber_group, join_waits_for_every_member_and_those_they_add)
{
    start_naps(10, GYRE_MILLISECOND);
    OK(gyre_fiber_group_spawn(group, spawn_more, (void *)4));
    IS(consume(RUN(gyre_fiber_group_join, group)), 15);
    IS(returned, 15);
    IS(consume(RUN(gyre_fiber_group_join, group)), 0);
    OK(gyre_fiber_group_close(group, NULL, NULL));
}

Test(fiber_group, join_covers_a_member_added_before_its_callback)
{
    start_naps(0, 0);
    outcome joined = {0};
    OK(gyre_fiber_group_join(group, NULL, record, &joined));
    IS(gyre_fiber_group_join(group, NULL, record, &joined), -EBUSY);
    OK(gyre_fiber_group_spawn(group, nap, NULL));
    IS(consume(wait_for(&joined)), 1);
    OK(gyre_fiber_group_close(group, NULL, NULL));
}

Test(fiber_group, join_reports_the_first_failure_and_the_others_go_on)
{
    start_naps(3, GYRE_MILLISECOND);
    OK(gyre_fiber_group_spawn(group, fail_with, (void *)-EIO));
    OK(gyre_fiber_group_spawn(group, fail_with, (void *)-EPIPE));
    gyre_result joined = RUN(gyre_fiber_group_join, group);
    IS(joined.status, -EIO);
    cr_assert_str_eq(gyre_result_explain(&joined), "the disk has failed");
    IS(returned, 3);
    OK(gyre_fiber_group_close(group, NULL, NULL));
}

Test(fiber_group, a_cancelled_join_still_waits_for_the_members)
{
    for (int early = 0; early < 2; early++) {
        returned = 0;
        start_naps(5, FOREVER_NS);
        gyre_cancel *deadline = deadline_in(GYRE_MILLISECOND);
        RUN_UNTIL(!early || gyre_cancel_status(deadline) < 0);
        IS(RUN_WITH(deadline, gyre_fiber_group_join, group).status, -ETIMEDOUT);
        IS(returned, 5);
        OK(gyre_cancel_destroy(deadline));
        OK(gyre_fiber_group_close(group, NULL, NULL));
    }
}

Test(fiber_group, cancelling_ends_the_members_and_refuses_new_ones)
{
    start_naps(5, FOREVER_NS);
    OK(gyre_fiber_group_cancel(group));
    IS(gyre_fiber_group_spawn(group, nap, NULL), -ECANCELED);
    IS(RUN(gyre_fiber_group_join, group).status, -ECANCELED);
    IS(returned, 5);
    OK(gyre_fiber_group_close(group, NULL, NULL));
}

Test(fiber_group, close_comes_after_the_members_and_the_join)
{
    start_naps(5, FOREVER_NS);
    outcome joined = {0}, closed = {0};
    OK(gyre_fiber_group_join(group, NULL, record, &joined));
    OK(gyre_fiber_group_close(group, record, &closed));
    IS(gyre_fiber_group_spawn(group, nap, NULL), -EBADF);
    OK(wait_for(&closed).status);
    IS(returned, 5);
    IS(joined.calls, 1);
}

Test(fiber_group, destroying_the_loop_ends_it)
{
    start_naps(5, FOREVER_NS);
    outcome joined = {0};
    OK(gyre_fiber_group_join(group, NULL, record, &joined));
    run_a_little();
    destroy_loop();
    IS(returned, 5);
    IS(joined.result.status, -ECANCELED);
}

static void fail_and_cancel(void *status)
{
    fail_with(status);
    OK(gyre_fiber_group_cancel(group));
}

Test(fiber_group, a_member_that_fails_and_cancels_the_others_gives_the_join_its_error)
{
    start_naps(3, FOREVER_NS);
    OK(gyre_fiber_group_spawn(group, fail_and_cancel, (void *)-EIO));
    IS(RUN(gyre_fiber_group_join, group).status, -EIO);
    IS(returned, 3);
    OK(gyre_fiber_group_close(group, NULL, NULL));
}

Test(fiber_group, all_of_several_fibers_cancels_and_joins_the_others_when_one_fails)
{
    gyre_promise *parts[] = {gyre_async(loop, gyre_fiber_spawn, loop, nap, (void *)FOREVER_NS),
                             gyre_async(loop, gyre_fiber_spawn, loop, fail_with, (void *)-EIO)};
    gyre_result all = RUN(gyre_promise_wait, gyre_promise_all(loop, parts, 2));
    IS(all.status, -EIO);
    IS(returned, 1);
    gyre_result_release(&all);
}
