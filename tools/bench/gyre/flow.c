/* Channels, the batcher and combinators. */
#include "bench/gyre/workloads.h"

#include <string.h>

static gyre_channel *channel;
static gyre_batcher *batcher;
static uint64_t asked;

void set_up_channel(void)
{
    start_loop();
    MUST(gyre_channel_create(loop, shape.count, &channel));
}

static int start_item(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    self->offset = asked++;
    MUST(gyre_channel_send(channel, (gyre_result){.count = self->offset}, NULL, NULL, NULL));
    return gyre_channel_receive(channel, cancel, cb, arg);
}

static void finish_item(job *self, const gyre_result *result)
{
    CHECK(result->count == self->offset);
}

void run_channel(void)
{
    run_jobs((operation){start_item, finish_item});
}

static void answer_with_keys(void *arg, gyre_batch *batch)
{
    (void)arg;
    for (size_t i = 0; i < gyre_batch_count(batch); i++)
        MUST(gyre_batch_answer(batch, i, gyre_batch_key(batch, i, NULL), sizeof(uint64_t)));
    MUST(gyre_batch_finish(batch, 0));
}

void set_up_batcher(void)
{
    start_loop();
    MUST(gyre_batcher_create(loop, 0, answer_with_keys, NULL, &batcher));
}

/* Each key is asked for twice. */
static int start_load(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    self->offset = asked++ / 2;
    return gyre_batcher_load(batcher, &self->offset, sizeof self->offset, cancel, cb, arg);
}

static void finish_load(job *self, const gyre_result *result)
{
    CHECK(result->count == sizeof self->offset && memcmp(result->data, &self->offset, result->count) == 0);
    gyre_result_release(result);
}

void run_batcher(void)
{
    run_jobs((operation){start_load, finish_load});
}

enum {
    MAX_MEMBERS = 64
};

static int start_all(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)self;
    gyre_promise *members[MAX_MEMBERS];
    for (uint64_t i = 0; i < shape.depth; i++)
        members[i] = gyre_promise_of(loop, (gyre_result){.count = i});
    return gyre_promise_wait(gyre_promise_all(loop, members, shape.depth), cancel, cb, arg);
}

static void finish_all(job *self, const gyre_result *result)
{
    (void)self;
    CHECK(result->count == shape.depth && ((gyre_result *)result->data)[shape.depth - 1].count == shape.depth - 1);
    gyre_result_release(result);
}

void run_all(void)
{
    CHECK(shape.depth <= MAX_MEMBERS);
    run_jobs((operation){start_all, finish_all});
}

static int start_race(job *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_promise *members[MAX_MEMBERS] = {gyre_promise_of(loop, (gyre_result){.count = ++self->offset})};
    for (uint64_t i = 1; i < shape.depth; i++)
        members[i] = gyre_async(loop, gyre_sleep, loop, 60 * GYRE_SECOND);
    return gyre_promise_wait(gyre_promise_race(loop, members, shape.depth, NULL), cancel, cb, arg);
}

static void finish_race(job *self, const gyre_result *result)
{
    CHECK(result->count == self->offset);
}

void run_race(void)
{
    CHECK(shape.depth <= MAX_MEMBERS);
    run_jobs((operation){start_race, finish_race});
}
