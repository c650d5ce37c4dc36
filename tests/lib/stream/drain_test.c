#include "support/net.h"

SUITE(drain);

enum {
    WRITES = 200000,
    WRITE_BYTES = 16,
};

typedef struct waiting {
    uint64_t end;
    int status;
} waiting;

static waiting calls[2 * WRITES];
static const waiting *last_success;
static size_t started, finished, out_of_order;
static gyre_stream *a, *b;

static void on_finished(void *arg, const gyre_result *result)
{
    waiting *self = arg;
    self->status = result->status;
    finished++;
    if (result->status < 0)
        return;
    if (last_success)
        out_of_order += self->end != last_success->end ? self->end < last_success->end : self < last_success;
    last_success = self;
}

static waiting *next_call(uint64_t end)
{
    calls[started] = (waiting){.end = end, .status = 1};
    return &calls[started++];
}

/* Each write is followed by a drain that keeps a random share of the bytes. A token covers every third drain. */
static void queue_writes_and_drains(gyre_cancel *some_drains, gyre_cancel *second_half)
{
    static char data[WRITES * WRITE_BYTES];
    fill_pattern(data, sizeof data, 0);
    stream_pair(&a, &b);
    uint64_t seed = 1;
    int status = 0;
    for (size_t i = 0; i < WRITES; i++) {
        uint64_t queued = (i + 1) * WRITE_BYTES, keep_bytes = random_below(&seed, queued / 4) * 4;
        status |= gyre_write(a, data + i * WRITE_BYTES, WRITE_BYTES, i == WRITES / 2 ? second_half : NULL, on_finished,
                             next_call(queued));
        status |= gyre_drain(a, keep_bytes, i % 3 ? NULL : some_drains, on_finished, next_call(queued - keep_bytes));
    }
    OK(status);
}

Test(drain, drains_of_any_sizes_complete_in_the_order_of_their_ends_and_then_of_their_calls)
{
    gyre_cancel *token = new_token();
    queue_writes_and_drains(token, NULL);
    OK(gyre_cancel_fire(token));
    expect_pattern_from(b, WRITES * WRITE_BYTES, 0);
    RUN_UNTIL(finished == started);
    size_t wrong = 0;
    for (size_t i = 0; i < started; i++)
        wrong += calls[i].status != (i % 6 == 1 ? -ECANCELED : 0);
    IS(wrong, 0);
    IS(out_of_order, 0);
    OK(gyre_stream_close(b, NULL, NULL));
    OK(close_stream(a));
}

Test(drain, a_cancelled_write_fails_exactly_the_drains_that_wait_for_its_bytes_or_later_ones)
{
    const uint64_t kept_bytes = WRITES / 2 * WRITE_BYTES;
    gyre_cancel *token = new_token();
    queue_writes_and_drains(NULL, token);
    OK(gyre_cancel_fire(token));
    expect_pattern_from(b, kept_bytes, 0);
    RUN_UNTIL(finished == started);
    size_t wrong = 0;
    for (size_t i = 0; i < started; i++)
        wrong += calls[i].status != (calls[i].end > kept_bytes ? -ECANCELED : 0);
    IS(wrong, 0);
    IS(out_of_order, 0);
    OK(gyre_stream_close(b, NULL, NULL));
    IS(close_stream(a), -ECANCELED);
}
