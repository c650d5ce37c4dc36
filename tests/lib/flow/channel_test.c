#include "lib/flow/shared.h"

FLOW_SUITE(channel);

static gyre_channel *channel;

static int try_send(size_t count)
{
    gyre_result item = owned(count);
    int status = gyre_channel_send(channel, item, NULL, NULL, NULL);
    if (status < 0)
        gyre_result_release(&item);
    return status;
}

static size_t receive(void)
{
    return consume(RUN(gyre_channel_receive, channel));
}

Test(channel, a_full_one_makes_senders_wait_in_order)
{
    OK(gyre_channel_create(loop, 2, &channel));
    OK(try_send(1));
    OK(try_send(2));
    IS(try_send(9), -ENOBUFS);
    outcome third = {0}, fourth = {0};
    OK(gyre_channel_send(channel, owned(3), NULL, record, &third));
    OK(gyre_channel_send(channel, owned(4), NULL, record, &fourth));
    run_a_little();
    IS(third.calls, 0);
    IS(receive(), 1);
    OK(wait_for(&third).status);
    IS(fourth.calls, 0);
    IS(gyre_channel_count(channel), 2);
    for (int i = 2; i <= 4; i++)
        IS(receive(), i);
    OK(gyre_channel_close(channel, NULL, NULL));
}

Test(channel, with_no_capacity_a_send_meets_a_receive)
{
    OK(gyre_channel_create(loop, 0, &channel));
    IS(try_send(9), -ENOBUFS);
    outcome sent = {0}, received = {0};
    OK(gyre_channel_send(channel, owned(1), NULL, record, &sent));
    run_a_little();
    IS(sent.calls, 0);
    IS(receive(), 1);
    OK(wait_for(&sent).status);
    OK(gyre_channel_receive(channel, NULL, record, &received));
    OK(try_send(2));
    IS(consume(wait_for(&received)), 2);
    OK(gyre_channel_close(channel, NULL, NULL));
}

Test(channel, shutdown_delivers_what_was_sent_and_then_the_end)
{
    OK(gyre_channel_create(loop, 1, &channel));
    outcome waiting = {0};
    OK(try_send(1));
    OK(gyre_channel_send(channel, owned(2), NULL, record, &waiting));
    OK(gyre_channel_shutdown(channel));
    IS(try_send(9), -EPIPE);
    IS(receive(), 1);
    IS(receive(), 2);
    IS(RUN(gyre_channel_receive, channel).status, -EPIPE);
    OK(wait_for(&waiting).status);
    OK(gyre_channel_close(channel, NULL, NULL));
}

Test(channel, close_releases_held_items_and_leaves_waiting_ones_to_their_senders)
{
    OK(gyre_channel_create(loop, 1, &channel));
    outcome waiting = {0};
    gyre_result mine = owned(2);
    OK(try_send(1));
    OK(gyre_channel_send(channel, mine, NULL, record, &waiting));
    OK(gyre_channel_close(channel, NULL, NULL));
    IS(try_send(9), -EBADF);
    IS(wait_for(&waiting).status, -ECANCELED);
    IS(owned_count, 1);
    IS(consume(mine), 2);
}

Test(channel, destroying_the_loop_releases_items_that_are_newer_handles)
{
    OK(gyre_channel_create(loop, 2, &channel));
    gyre_address address;
    listen_on_loopback(&address);
    OK(gyre_channel_send(channel, RUN(gyre_connect, loop, &address), NULL, NULL, NULL));
    OK(try_send(1));
    destroy_loop();
}

static int shut_down(void *arg)
{
    return gyre_channel_shutdown(arg);
}

Test(channel, misuse_is_refused)
{
    IS(gyre_channel_create(loop, GYRE_CHANNEL_LIMIT + 1, &channel), -EINVAL);
    IS(gyre_channel_receive(NULL, NULL, NULL, NULL), -EINVAL);
    OK(gyre_channel_create(loop, 1, &channel));
    IS(on_another_thread(shut_down, channel), -EPERM);
    OK(gyre_channel_close(channel, NULL, NULL));
}

enum {
    WORKERS = 4,
    ITEMS = 1000
};

static uint64_t seed = 1;
static size_t received_from[WORKERS];

static gyre_cancel *hasty_token(void)
{
    return deadline_in(random_below(&seed, 20000));
}

static void produce(void *worker)
{
    for (size_t i = 0; i < ITEMS; i++) {
        gyre_result item = owned(i * WORKERS + (uintptr_t)worker);
        for (int status = -1; status < 0;) {
            gyre_cancel *token = hasty_token();
            status = gyre_await_with(token, gyre_channel_send, channel, item).status;
            OK(gyre_cancel_destroy(token));
        }
        if (random_below(&seed, 4) == 0)
            gyre_fiber_sleep(10000);
    }
}

static void gather(void *arg)
{
    (void)arg;
    for (gyre_result item = {0}; item.status != -EPIPE;) {
        gyre_cancel *token = hasty_token();
        item = gyre_await_with(token, gyre_channel_receive, channel);
        OK(gyre_cancel_destroy(token));
        if (item.status == 0)
            IS(consume(item) / WORKERS, received_from[item.count % WORKERS]++);
        if (random_below(&seed, 4) == 0)
            gyre_fiber_sleep(10000);
    }
}

Test(channel, timeouts_on_both_sides_lose_repeat_and_reorder_nothing)
{
    for (size_t capacity = 0; capacity < 4; capacity++) {
        gyre_fiber_group *producers = NULL;
        OK(gyre_fiber_group_create(loop, NULL, &producers));
        OK(gyre_channel_create(loop, capacity, &channel));
        for (uintptr_t worker = 0; worker < WORKERS; worker++) {
            received_from[worker] = 0;
            OK(gyre_fiber_group_spawn(producers, produce, (void *)worker));
            OK(gyre_fiber_spawn(loop, gather, NULL, NULL, NULL, NULL));
        }
        OK(RUN(gyre_fiber_group_join, producers).status);
        OK(gyre_channel_shutdown(channel));
        OK(gyre_loop_run(loop));
        for (int worker = 0; worker < WORKERS; worker++)
            IS(received_from[worker], ITEMS);
        OK(gyre_channel_close(channel, NULL, NULL));
        OK(gyre_fiber_group_close(producers, NULL, NULL));
    }
}

static void talk_to_itself(void *arg)
{
    (void)arg;
    while (gyre_await(gyre_channel_send, channel, (gyre_result){.count = 1, .fd = 2}).status == 0)
        gyre_await(gyre_channel_receive, channel);
}

Test(channel, one_that_is_always_ready_does_not_starve_timers)
{
    OK(gyre_channel_create(loop, 1, &channel));
    gyre_cancel *deadline = deadline_in(GYRE_MILLISECOND);
    IS(RUN_WITH(deadline, gyre_fiber_spawn, loop, talk_to_itself, NULL).status, -ETIMEDOUT);
    OK(gyre_cancel_destroy(deadline));
    OK(gyre_channel_close(channel, NULL, NULL));
}

static char trace[32];

static void note(void *letter)
{
    trace[strlen(trace)] = *(char *)letter;
}

static void note_result(void *letter, const gyre_result *result)
{
    OK(result->status);
    note(letter);
}

static void receive_four(void *arg)
{
    (void)arg;
    for (int i = 0; i < 4; i++) {
        IS(gyre_await(gyre_channel_receive, channel).count, i);
        note("r");
        if (i == 1)
            OK(gyre_next_tick(loop, note, "t"));
    }
}

static void send_four(void *arg)
{
    (void)arg;
    for (size_t i = 0; i < 4; i++) {
        if (i == 3)
            OK(gyre_channel_send(channel, (gyre_result){.count = i}, NULL, note_result, "c"));
        else
            OK(gyre_await(gyre_channel_send, channel, (gyre_result){.count = i}).status);
        note("s");
    }
}

Test(channel, ticks_and_callbacks_keep_their_places_between_fibers)
{
    OK(gyre_channel_create(loop, 0, &channel));
    OK(gyre_fiber_spawn(loop, receive_four, NULL, NULL, NULL, NULL));
    OK(gyre_fiber_spawn(loop, send_four, NULL, NULL, NULL, NULL));
    OK(gyre_loop_run(loop));
    cr_assert_str_eq(trace, "rsrtsrssrc");
    OK(gyre_channel_close(channel, NULL, NULL));
}

static void exchange_until_closed(void *sends)
{
    while (
        (sends ? gyre_await(gyre_channel_send, channel, (gyre_result){0}) : gyre_await(gyre_channel_receive, channel))
            .status == 0)
        continue;
}

Test(channel, two_fibers_that_are_always_ready_do_not_starve_timers)
{
    OK(gyre_channel_create(loop, 0, &channel));
    OK(gyre_fiber_spawn(loop, exchange_until_closed, NULL, NULL, NULL, NULL));
    OK(gyre_fiber_spawn(loop, exchange_until_closed, "sends", NULL, NULL, NULL));
    OK(RUN(gyre_sleep, loop, GYRE_MILLISECOND).status);
    cr_assert_gt(stats().operations, 2);
    OK(gyre_channel_close(channel, NULL, NULL));
}
