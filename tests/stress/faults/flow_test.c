#include "loop/loop.h" /* First, since its parameters have the name of the fixture's `loop`. */

#include "stress/faults/sweep.h"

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

static int under_way;

static void on_slow_end(void *op, const gyre_result *result)
{
    (void)result;
    under_way--;
    gyre_op_complete(op, (gyre_result){0});
}

/* An operation that, like a disk, takes a turn to end whatever its token says. */
static int go_slowly(gyre_loop *home, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL, *inner = NULL;
    int status = gyre_op_begin(home, 0, NULL, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    status = gyre_op_begin(home, 0, NULL, NULL, on_slow_end, op, &inner);
    if (status < 0) {
        gyre_op_abandon(op);
        return status;
    }
    under_way++;
    gyre_op_complete(inner, (gyre_result){0});
    return 0;
}

static gyre_promise *slow(void)
{
    return gyre_async(loop, go_slowly, loop);
}

static gyre_promise *pass(void *arg, gyre_result *result)
{
    (void)arg, (void)result;
    return NULL;
}

static size_t allocations_left;
static bool stays_out, ran_out;

static bool run_out(void)
{
    bool fails = allocations_left-- == 0 || (ran_out && stays_out);
    ran_out |= fails;
    return fails;
}

#ifndef GYRE__ASAN
/* Takes the chunk that the last loop may have left, which a slab would get without allocating. */
static void take_spare_chunk(void)
{
    static gyre__slab hoard;
    gyre__slab_init(&hoard);
    cr_assert_not_null(gyre__slab_take_small(&hoard, 16));
}

/* Leaves the slab with no page to start, and with a share of `spare_bytes` for each small size. */
static void leave_in_slab(size_t spare_bytes)
{
    gyre__slab *slab = &loop->slab;
    for (size_t i = 0; i < GYRE__SLAB_CLASSES; i++) {
        if (i < GYRE__SLAB_FINE_CLASSES)
            cr_assert_not_null(gyre__take(loop, gyre__slab_class_bytes(i)));
        slab->unsorted[i] = NULL;
        slab->classes[i].uncut_count =
            gyre__min(slab->classes[i].uncut_count, spare_bytes / 2 / gyre__slab_class_bytes(i));
    }
    slab->unsorted_bytes = 0;
    take_spare_chunk();
    gyre__list_append(&slab->full_chunks, &slab->open_chunks);
}
#endif

/* Leaves the loop's pools a little more each time, so that every call in turn is the one to find them empty. */
static void await_short_of_memory(void *spare_bytes)
{
    gyre_promise *pair[] = {slow(), slow()}, *trio[] = {slow(), slow(), slow()}, *last = slow();
#ifndef GYRE__ASAN
    leave_in_slab((size_t)spare_bytes);
#else
    allocations_left = (size_t)spare_bytes / 64;
#endif
    inject.allocation = run_out;
    gyre_promise *members[] = {
        gyre_promise_race(loop, pair, 2, NULL),
        gyre_promise_then(gyre_promise_any(loop, trio, 3, NULL), pass, NULL),
        gyre_promise_catch(last, pass, NULL),
    };
    gyre_result all = gyre_await(gyre_promise_wait, gyre_promise_all(loop, members, 3));
    inject.allocation = NULL;
    IS(under_way, 0);
    IS(all.status == 0 || (ran_out && all.status == -ENOMEM), true);
    gyre_result_release(&all);
}

Test(flow, an_await_outlasts_its_operations_whichever_call_runs_out_of_memory)
{
    size_t failures = 0;
    for (size_t i = 0; i < 512; i++) {
        use_loop((gyre_loop_options){0});
        allocations_left = 0;
        stays_out = i % 2;
        ran_out = false;
        OK(RUN(gyre_fiber_spawn, loop, await_short_of_memory, (void *)(i / 2 * 16)).status);
        failures += ran_out;
    }
    cr_assert(failures > 20 && failures < 512, "%zu runs were short of memory", failures);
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
    EXPECT(AWAIT(gyre_channel_select, &channel, 1, NULL).count == 1);
    EXPECT(AWAIT(gyre_fiber_spawn_on, loop, gyre_loop_mailbox(loop), return_seven, NULL).count == 7);
    return 0;
}

Test(flow, fibers_channels_and_batches_survive_each_fault)
{
    sweep(gather_from_fibers, NULL, NULL);
}
