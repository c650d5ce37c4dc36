/* One contract, kept by every subject in every style. */
#include "lib/flow/shared.h"

FLOW_SUITE(contract);

/* An operation that stays pending until the test decides how it ends. A success has a count of 1. */
typedef struct subject {
    const char *name;
    void (*open)(void);
    int (*start)(void *unused, gyre_cancel *cancel, gyre_cb *cb, void *arg);
    void (*succeed)(void);
    void (*fail)(void);
    int error;
    void (*close)(void);
} subject;

static gyre_stream *stream;
static int peer = -1;

static void open_stream(void)
{
    stream = stream_with_peer(&peer);
}

static int start_read(void *unused, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)unused;
    return gyre_read(stream, cancel, cb, arg);
}

static void send_byte(void)
{
    IS(write(peer, "x", 1), 1);
}

static void reset_peer(void)
{
    OK(setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger)));
    close(peer);
    peer = -1;
}

/* The read has to end because of the close, so the peer hangs up only after it. */
static void close_socket(void)
{
    OK(gyre_stream_close(stream, NULL, NULL));
    run_a_little();
    close(peer);
    peer = -1;
}

static gyre_channel *channel;

static void open_channel(void)
{
    OK(gyre_channel_create(loop, 0, &channel));
}

static int start_receive(void *unused, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)unused;
    return gyre_channel_receive(channel, cancel, cb, arg);
}

static int start_select(void *unused, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)unused;
    return gyre_channel_select(&channel, 1, NULL, cancel, cb, arg);
}

static void send_item(void)
{
    OK(gyre_channel_send(channel, owned(1), NULL, NULL, NULL));
}

static void shut_channel_down(void)
{
    OK(gyre_channel_shutdown(channel));
}

static void close_channel(void)
{
    OK(gyre_channel_close(channel, NULL, NULL));
}

static void relay_item(void *unused)
{
    gyre_fiber_set_result(gyre_await(start_receive, unused));
}

static int start_fiber(void *unused, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return gyre_fiber_spawn(loop, relay_item, unused, cancel, cb, arg);
}

/* A user's operation: one inner step, which gets its token. */
static void on_inner_step(void *op, const gyre_result *result)
{
    gyre_op_complete(op, *result);
}

static int start_own(void *unused, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre_op_begin(loop, 0, NULL, cancel, cb, arg, &op);
    if (status == 0)
        OK(start_read(unused, gyre_op_token(op), on_inner_step, op));
    return status;
}

static gyre_batcher *batcher;

static void answer_from_channel(void *batch, const gyre_result *item)
{
    if (item->status == 0)
        OK(gyre_batch_answer(batch, 0, "x", consume(*item)));
    OK(gyre_batch_finish(batch, item->status));
}

static void on_batch(void *unused, gyre_batch *batch)
{
    OK(start_receive(unused, gyre_batch_token(batch), answer_from_channel, batch));
}

static void open_batcher(void)
{
    open_channel();
    OK(gyre_batcher_create(loop, 0, on_batch, NULL, &batcher));
}

static int start_load(void *unused, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    (void)unused;
    return gyre_batcher_load(batcher, "key", 3, cancel, cb, arg);
}

static void close_batcher(void)
{
    OK(gyre_batcher_close(batcher, NULL, NULL));
    close_channel();
}

static const subject subjects[] = {
    {"read", open_stream, start_read, send_byte, reset_peer, -ECONNRESET, close_socket},
    {"a user's own", open_stream, start_own, send_byte, reset_peer, -ECONNRESET, close_socket},
    {"receive", open_channel, start_receive, send_item, shut_channel_down, -EPIPE, close_channel},
    {"select", open_channel, start_select, send_item, shut_channel_down, -EPIPE, close_channel},
    {"spawn", open_channel, start_fiber, send_item, shut_channel_down, -EPIPE, close_channel},
    {"load", open_batcher, start_load, send_item, shut_channel_down, -EPIPE, close_batcher},
};

/* A style starts the subject with `token`, and puts its result or refusal in `ended`. */
static const subject *current;
static gyre_cancel *token;
static outcome ended;

static void by_callback(void)
{
    int status = current->start(NULL, token, record, &ended);
    IS(ended.calls, 0);
    if (status < 0)
        record(&ended, &(gyre_result){.status = status});
}

static void by_promise(void)
{
    OK(gyre_promise_wait(gyre_async_with(loop, token, current->start, NULL), NULL, record, &ended));
    IS(ended.calls, 0);
}

static void await_subject(void *unused)
{
    gyre_result result = gyre_await_with(token, current->start, unused);
    record(&ended, &result);
}

static void by_fiber(void)
{
    OK(gyre_fiber_spawn(loop, await_subject, NULL, NULL, NULL, NULL));
}

static void expect_end_with(int status)
{
    gyre_result result = wait_for(&ended);
    cr_assert_eq(result.status, status, "%s ended with %d, not %d", current->name, result.status, status);
    if (status == 0)
        IS(consume(result), 1);
}

typedef void style(void);

static void start_and_leave_pending(style *start)
{
    start();
    for (int i = 0; i < 3; i++)
        run_a_little();
    IS(ended.calls, 0);
}

static void success(style *start)
{
    start_and_leave_pending(start);
    current->succeed();
    expect_end_with(0);
    current->close();
}

static void error(style *start)
{
    start_and_leave_pending(start);
    current->fail();
    expect_end_with(current->error);
    current->close();
}

static void renew_token(void)
{
    OK(gyre_cancel_destroy(token));
    token = new_token();
}

static void cancel_before(style *start)
{
    OK(gyre_cancel_fire(token));
    start();
    expect_end_with(-ECANCELED);
    renew_token();
    success(start);
}

static void cancel_during(style *start)
{
    start_and_leave_pending(start);
    OK(gyre_cancel_fire(token));
    IS(ended.calls, 0);
    expect_end_with(-ECANCELED);
    renew_token();
    success(start);
}

static void cancel_after(style *start)
{
    start_and_leave_pending(start);
    current->succeed();
    RUN_UNTIL(ended.calls > 0);
    OK(gyre_cancel_fire(token));
    run_a_little();
    expect_end_with(0);
    current->close();
}

static void deadline(style *start)
{
    start_and_leave_pending(start);
    uint64_t deadline_ns = gyre_now_ns() + 2 * GYRE_MILLISECOND;
    OK(gyre_cancel_at(token, deadline_ns));
    expect_end_with(-ETIMEDOUT);
    cr_assert_geq(gyre_now_ns(), deadline_ns);
    current->close();
}

static void close_in_flight(style *start)
{
    start_and_leave_pending(start);
    current->close();
    expect_end_with(-ECANCELED);
}

static void loop_destroyed_in_flight(style *start)
{
    start_and_leave_pending(start);
    destroy_loop();
    expect_end_with(-ECANCELED);
    close(peer);
    peer = -1;
    use_loop((gyre_loop_options){0});
    token = new_token();
}

static void run_subjects(void (*scenario)(style *start), style *start)
{
    for (current = subjects; current < subjects + sizeof subjects / sizeof subjects[0]; current++) {
        token = new_token();
        current->open();
        scenario(start);
        OK(gyre_cancel_destroy(token));
        OK(gyre_loop_run(loop));
        IS(ended.calls, 0);
    }
}

#define IN_STYLE(scenario, start)      \
    Test(contract, scenario##_##start) \
    {                                  \
        run_subjects(scenario, start); \
    }
#define IN_EVERY_STYLE(scenario) \
    IN_STYLE(scenario, by_callback) IN_STYLE(scenario, by_promise) IN_STYLE(scenario, by_fiber)

IN_EVERY_STYLE(success)
IN_EVERY_STYLE(error)
IN_EVERY_STYLE(cancel_before)
IN_EVERY_STYLE(cancel_during)
IN_EVERY_STYLE(cancel_after)
IN_EVERY_STYLE(deadline)
IN_EVERY_STYLE(close_in_flight)
IN_EVERY_STYLE(loop_destroyed_in_flight)
