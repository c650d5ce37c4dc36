/* Channels and the batcher. */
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
