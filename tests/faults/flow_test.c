#include "faults/sweep.h"

SUITE(flow);

static gyre_result measure(void *text)
{
    return (gyre_result){.count = strlen(text)};
}

static gyre_promise *sleep_next(void *arg, gyre_result *result)
{
    (void)arg, (void)result;
    return gyre_async(loop, gyre_sleep, loop, 1);
}

static int combine_promises(void)
{
    gyre_promise *racers[] = {
        gyre_async(loop, gyre_sleep, loop, UINT64_MAX),
        gyre_async(loop, gyre_path_read, loop, NULL, "source", 0),
    };
    gyre_promise *members[] = {
        gyre_promise_race(loop, racers, 2, NULL),
        gyre_async(loop, gyre_pool_run, loop, measure, "four"),
        gyre_promise_then(gyre_promise_of(loop, (gyre_result){0}), sleep_next, NULL),
    };
    const gyre_result *all = AWAIT(gyre_promise_wait, gyre_promise_all(loop, members, 3)).data;
    EXPECT(strcmp(all[0].data, "text") == 0 && all[1].count == 4);
    return 0;
}

Test(flow, promises_and_jobs_survive_each_fault)
{
    write_text_file("source", "text");
    sweep(combine_promises, NULL, NULL);
}

static gyre_batcher *batcher;
static gyre_channel *channel;

static void answer_with_the_keys(void *arg, gyre_batch *batch)
{
    (void)arg;
    int status = 0;
    for (size_t i = 0; i < gyre_batch_count(batch) && status == 0; i++)
        status = gyre_batch_answer(batch, i, gyre_batch_key(batch, i, NULL), 1);
    gyre_batch_finish(batch, status);
}

static void load_and_send(void *key)
{
    gyre_result loaded = gyre_await(gyre_batcher_load, batcher, key, 1);
    EXPECT(loaded.status < 0 || strcmp(loaded.data, key) == 0);
    int status = loaded.status < 0 ? loaded.status : gyre_await(gyre_channel_send, channel, loaded).status;
    if (status < 0)
        gyre_result_release(&loaded);
    gyre_fiber_set_result((gyre_result){.status = status});
}

static void return_seven(void *arg)
{
    (void)arg;
    gyre_fiber_set_result((gyre_result){.count = 7});
}

static int gather_from_fibers(void)
{
    gyre_fiber_group *members = NULL;
    TRY(gyre_batcher_create(loop, 0, answer_with_the_keys, NULL, &batcher));
    CLOSE_LATER(gyre_batcher_close, batcher);
    TRY(gyre_channel_create(loop, 3, &channel));
    CLOSE_LATER(gyre_channel_close, channel);
    TRY(gyre_fiber_group_create(loop, NULL, &members));
    CLOSE_LATER(gyre_fiber_group_close, members);
    TRY(gyre_fiber_group_spawn(members, load_and_send, "a"));
    TRY(gyre_fiber_group_spawn(members, load_and_send, "b"));
    TRY(gyre_fiber_group_spawn(members, load_and_send, "a"));
    EXPECT(AWAIT(gyre_fiber_group_join, members).count == 3);
    EXPECT(gyre_channel_count(channel) == 3 && AWAIT(gyre_channel_receive, channel).count == 1);
    EXPECT(AWAIT(gyre_fiber_spawn_on, loop, gyre_loop_mailbox(loop), return_seven, NULL).count == 7);
    return 0;
}

Test(flow, fibers_channels_and_batches_survive_each_fault)
{
    sweep(gather_from_fibers, NULL, NULL);
}
