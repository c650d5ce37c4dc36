#include "support/fixture.h"

#include <sys/socket.h>

SUITE(poller);

static gyre_poller *poller;
static int ends[2], calls, last_events;

static void count_call(void *arg, int events)
{
    (void)arg;
    calls++;
    last_events = events;
}

static void create(gyre_poller_fn *fn)
{
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(gyre_poller_create(loop, ends[0], fn, NULL, &poller));
}

static void finish(void)
{
    OK(gyre_poller_destroy(poller));
    IS(gyre_poller_set(poller, GYRE_POLL_READABLE), -EBADF);
    OK(close(ends[0]));
    OK(close(ends[1]));
}

Test(poller, reports_in_every_turn_until_the_input_is_taken)
{
    create(count_call);
    OK(gyre_poller_set(poller, GYRE_POLL_READABLE));
    IS(write(ends[1], "x", 1), 1);
    RUN_UNTIL(calls >= 3);
    IS(last_events, GYRE_POLL_READABLE);
    OK(gyre_poller_set(poller, 0));
    calls = 0;
    OK(gyre_loop_run(loop));
    IS(calls, 0);
    finish();
}

Test(poller, reports_only_the_events_that_were_set_last)
{
    create(count_call);
    OK(gyre_poller_set(poller, GYRE_POLL_WRITABLE));
    OK(gyre_poller_set(poller, GYRE_POLL_READABLE));
    for (int i = 0; i < 5; i++)
        IS(gyre_loop_run_once(loop, 0), 1);
    IS(calls, 0);
    IS(write(ends[1], "x", 1), 1);
    RUN_UNTIL(calls > 0);
    IS(last_events, GYRE_POLL_READABLE);
    finish();
}

static void finish_in_callback(void *arg, int events)
{
    count_call(arg, events);
    finish();
}

Test(poller, its_callback_may_destroy_it_and_close_the_descriptor)
{
    create(finish_in_callback);
    OK(gyre_poller_set(poller, GYRE_POLL_WRITABLE));
    OK(gyre_loop_run(loop));
    IS(calls, 1);
}

Test(poller, an_unreferenced_one_lets_the_loop_return_and_end_with_no_callback)
{
    create(count_call);
    OK(gyre_poller_set(poller, GYRE_POLL_READABLE | GYRE_POLL_UNREF));
    OK(gyre_loop_run(loop));
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    IS(calls, 0);
    OK(close(ends[0]));
    OK(close(ends[1]));
}

Test(poller, a_closed_descriptor_is_reported_once)
{
    OK(gyre_poller_create(loop, 999, count_call, NULL, &poller));
    OK(gyre_poller_set(poller, GYRE_POLL_READABLE));
    OK(gyre_loop_run(loop));
    IS(calls, 1);
    IS(last_events, -EBADF);
    OK(gyre_poller_destroy(poller));
}

static void change_events(void *arg)
{
    (void)arg;
    OK(gyre_poller_set(poller, GYRE_POLL_READABLE | GYRE_POLL_PRIORITY));
}

Test(poller, reports_input_although_its_events_change_in_every_turn)
{
    create(count_call);
    IS(write(ends[1], "x", 1), 1);
    for (int turn = 0; turn < 100; turn++) {
        OK(gyre_poller_set(poller, GYRE_POLL_READABLE));
        OK(gyre_immediate(loop, change_events, NULL));
        IS(gyre_loop_run_once(loop, 0), 1);
    }
    cr_assert_geq(calls, 90);
    IS(last_events, GYRE_POLL_READABLE);
    finish();
}

static void note_holder(void *found, const gyre_holder *holder)
{
    *(gyre_holder *)found = *holder;
}

Test(poller, is_listed_among_the_holders_with_its_own_callback)
{
    gyre_holder holder = {0};
    create(count_call);
    OK(gyre_poller_set(poller, GYRE_POLL_READABLE));
    OK(gyre_loop_holders(loop, note_holder, &holder));
    cr_assert_str_eq(holder.kind, "poller");
    cr_assert(holder.callback == (const void *)count_call && !holder.arg);
    finish();
}
