#include "lib/flow/shared.h"

enum {
    CHANNELS = 3,
    ITEMS = 1000
};

FLOW_SUITE(select);

static gyre_channel *channels[CHANNELS];
static size_t which;

static void open_all(size_t capacity)
{
    for (int i = 0; i < CHANNELS; i++)
        OK(gyre_channel_create(loop, capacity, &channels[i]));
}

static void close_all(void)
{
    for (int i = 0; i < CHANNELS; i++)
        if (channels[i])
            OK(gyre_channel_close(channels[i], NULL, NULL));
}

static void send_now(size_t index, size_t count)
{
    OK(gyre_channel_send(channels[index], owned(count), NULL, NULL, NULL));
}

static void produce(void *channel)
{
    for (size_t i = 0; i < ITEMS; i++)
        OK(gyre_await(gyre_channel_send, channel, owned(i)).status);
    OK(gyre_channel_shutdown(channel));
}

static void receive_everything(void *unused)
{
    (void)unused;
    gyre_channel *sources[CHANNELS];
    size_t received[CHANNELS] = {0};
    memcpy(sources, channels, sizeof sources);
    for (int open = CHANNELS; open > 0;) {
        gyre_result item = gyre_await(gyre_channel_select, sources, CHANNELS, &which);
        if (item.status == 0) {
            IS(consume(item), received[which]++);
            continue;
        }
        IS(item.status, -EPIPE);
        IS(received[which], ITEMS);
        sources[which] = NULL;
        open--;
    }
}

Test(select, every_item_of_busy_channels_arrives_in_order)
{
    for (size_t capacity = 0; capacity <= 8; capacity += 4) {
        open_all(capacity);
        for (int i = 0; i < CHANNELS; i++)
            OK(gyre_fiber_spawn(loop, produce, channels[i], NULL, NULL, NULL));
        OK(run_fiber(receive_everything, NULL).status);
        close_all();
    }
}

Test(select, channels_that_stay_ready_take_turns)
{
    open_all(10);
    for (size_t i = 0; i < 10; i++) {
        send_now(0, i);
        send_now(2, i);
    }
    for (size_t i = 0; i < 20; i++) {
        IS(consume(RUN(gyre_channel_select, channels, CHANNELS, &which)), i / 2);
        IS(which, i % 2 * 2);
    }
    close_all();
}

Test(select, one_that_waits_takes_only_the_first_item)
{
    open_all(1);
    outcome selected = {0};
    gyre_channel *repeated[] = {channels[0], NULL, channels[1], channels[1]};
    OK(gyre_channel_select(repeated, 4, &which, NULL, record, &selected));
    memset(repeated, 0, sizeof repeated);
    send_now(1, 1);
    send_now(1, 2);
    send_now(0, 3);
    IS(consume(wait_for(&selected)), 1);
    IS(which, 2);
    IS(gyre_channel_count(channels[0]), 1);
    IS(gyre_channel_count(channels[1]), 1);
    close_all();
}

Test(select, it_waits_in_order_with_plain_receives)
{
    open_all(0);
    outcome waits[3] = {0};
    OK(gyre_channel_receive(channels[1], NULL, record, &waits[0]));
    OK(gyre_channel_select(channels, CHANNELS, NULL, NULL, record, &waits[1]));
    OK(gyre_channel_receive(channels[1], NULL, record, &waits[2]));
    for (size_t i = 0; i < 3; i++)
        send_now(1, i);
    for (size_t i = 0; i < 3; i++)
        IS(consume(wait_for(&waits[i])), i);
    close_all();
}

Test(select, a_cancel_loses_no_item)
{
    open_all(1);
    gyre_cancel *deadline = NULL, *token = NULL;
    OK(gyre_cancel_create(loop, NULL, &deadline));
    OK(gyre_cancel_create(loop, NULL, &token));
    OK(gyre_cancel_after(deadline, 1));
    IS(RUN_WITH(deadline, gyre_channel_select, channels, CHANNELS, &which).status, -ETIMEDOUT);
    IS(which, CHANNELS);
    outcome selected = {0};
    OK(gyre_channel_select(channels, CHANNELS, &which, token, record, &selected));
    send_now(2, 1);
    OK(gyre_cancel_fire(token));
    IS(consume(wait_for(&selected)), 1);
    send_now(2, 2);
    IS(gyre_channel_select(channels, CHANNELS, &which, token, record, &selected), -ECANCELED);
    IS(which, CHANNELS);
    IS(gyre_channel_count(channels[2]), 1);
    gyre_cancel_destroy(deadline);
    gyre_cancel_destroy(token);
    close_all();
}

Test(select, a_channel_that_ends_wakes_it_and_is_named)
{
    open_all(0);
    outcome selected = {0};
    OK(gyre_channel_select(channels, CHANNELS, &which, NULL, record, &selected));
    OK(gyre_channel_close(channels[2], NULL, NULL));
    IS(gyre_channel_select(channels, CHANNELS, NULL, NULL, NULL, NULL), -EBADF);
    IS(wait_for(&selected).status, -ECANCELED);
    IS(which, 2);
    OK(gyre_loop_run(loop));
    IS(gyre_channel_select(channels, CHANNELS, NULL, NULL, NULL, NULL), -EBADF);
    channels[2] = NULL;
    OK(gyre_channel_select(channels, CHANNELS, &which, NULL, record, &selected));
    OK(gyre_channel_shutdown(channels[1]));
    IS(wait_for(&selected).status, -EPIPE);
    IS(which, 1);
    close_all();
}

Test(select, destroying_the_loop_cancels_it)
{
    open_all(0);
    outcome selected = {0};
    OK(gyre_channel_select(channels, CHANNELS, &which, NULL, record, &selected));
    destroy_loop();
    IS(selected.calls, 1);
    IS(selected.result.status, -ECANCELED);
}

Test(select, misuse_is_refused)
{
    static gyre_channel *many[GYRE_SELECT_LIMIT + 1];
    open_all(1);
    IS(gyre_channel_select(NULL, 1, NULL, NULL, NULL, NULL), -EINVAL);
    IS(gyre_channel_select(channels, 0, NULL, NULL, NULL, NULL), -EINVAL);
    IS(gyre_channel_select(many, 2, NULL, NULL, NULL, NULL), -EINVAL);
    IS(gyre_channel_select(channels, CHANNELS, &which, NULL, NULL, NULL), -EINVAL);
    many[GYRE_SELECT_LIMIT - 1] = channels[0];
    IS(gyre_channel_select(many, GYRE_SELECT_LIMIT + 1, NULL, NULL, NULL, NULL), -ENOBUFS);
    send_now(0, 1);
    IS(consume(RUN(gyre_channel_select, many, GYRE_SELECT_LIMIT, &which)), 1);
    IS(which, GYRE_SELECT_LIMIT - 1);

    gyre_loop *other = NULL;
    OK(gyre_loop_create(NULL, &other));
    OK(gyre_channel_create(other, 0, &many[0]));
    IS(gyre_channel_select(many, GYRE_SELECT_LIMIT, NULL, NULL, NULL, NULL), -EINVAL);
    OK(gyre_loop_destroy(other));
    close_all();
}
