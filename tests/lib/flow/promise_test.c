#include "loop/cancel.h"

#include "lib/flow/shared.h"

FLOW_SUITE(promise);

static gyre_promise *failed(int status)
{
    return gyre_promise_of(loop, (gyre_result){.status = status});
}

static gyre_promise *add_one(void *calls, gyre_result *result)
{
    ++*(int *)calls;
    result->count++;
    return NULL;
}

static gyre_promise *recover(void *arg, gyre_result *result)
{
    (void)arg;
    *result = (gyre_result){.count = (size_t)-result->status};
    return NULL;
}

static gyre_promise *follow(void *promise, gyre_result *result)
{
    gyre_result_release(result);
    return promise;
}

static gyre_promise *greet(void *stream, gyre_result *connected)
{
    *(gyre_stream **)stream = connected->stream;
    return gyre_async(loop, gyre_write, connected->stream, "hello", 5);
}

static gyre_promise *hang_up(void *stream, gyre_result *written)
{
    IS(written->count, 5);
    return gyre_async_close(loop, gyre_stream_close, *(gyre_stream **)stream);
}

Test(promise, chains_operations)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    gyre_stream *client = NULL;
    gyre_promise *chain = gyre_promise_then(gyre_async(loop, gyre_connect, loop, &address), greet, &client);
    chain = gyre_promise_always(chain, hang_up, &client);
    gyre_stream *server = RUN(gyre_promise_wait, gyre_async(loop, gyre_accept, listener)).stream;
    expect_text(server, "hello");
    expect_end(server);
    OK(close_stream(server));
    OK(RUN(gyre_promise_wait, chain).status);
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(promise, a_failure_skips_then_and_a_success_skips_catch)
{
    int calls = 0;
    gyre_promise *chain = gyre_promise_then(failed(-EIO), add_one, &calls);
    chain = gyre_promise_catch(gyre_promise_catch(chain, recover, NULL), add_one, &calls);
    chain = gyre_promise_always(gyre_promise_then(chain, add_one, &calls), add_one, &calls);
    IS(calls, 0);
    IS(consume(RUN(gyre_promise_wait, chain)), EIO + 2);
    IS(calls, 2);
}

Test(promise, settling_twice_is_an_error)
{
    gyre_promise *promise = gyre_promise_create(loop, NULL);
    IS(gyre_promise_status(promise), GYRE_PROMISE_PENDING);
    OK(gyre_promise_settle(promise, owned(7)));
    IS(gyre_promise_settle(promise, (gyre_result){.status = -EIO}), -EALREADY);
    OK(gyre_promise_status(promise));
    IS(consume(RUN(gyre_promise_wait, promise)), 7);
}

Test(promise, one_of_an_operation_cannot_be_settled_by_hand)
{
    gyre_promise *promise = gyre_async(loop, gyre_sleep, loop, 1);
    IS(gyre_promise_settle(promise, (gyre_result){0}), -EINVAL);
    OK(gyre_promise_release(promise));
}

Test(promise, only_the_first_of_several_waiters_owns_the_result)
{
    outcome first = {0}, second = {0};
    gyre_promise *promise = gyre_promise_create(loop, NULL);
    OK(gyre_promise_wait(gyre_promise_retain(promise), NULL, record, &first));
    OK(gyre_promise_wait(gyre_promise_retain(promise), NULL, record, &second));
    OK(gyre_promise_settle(promise, owned(7)));
    IS(first.calls, 0);
    OK(gyre_promise_release(promise));
    IS(consume(wait_for(&second)), 7);
    IS(owned_count, 1);
    IS(consume(wait_for(&first)), 7);
}

Test(promise, a_result_that_nobody_takes_is_released)
{
    int calls = 0;
    OK(gyre_promise_release(gyre_promise_of(loop, owned(1))));
    OK(gyre_promise_release(gyre_promise_then(gyre_promise_of(loop, owned(2)), add_one, &calls)));
    OK(gyre_promise_wait(gyre_promise_of(loop, owned(3)), NULL, NULL, NULL));
    OK(gyre_promise_release(gyre_promise_create(loop, NULL)));
    OK(gyre_loop_run(loop));
    IS(calls, 1);
    IS(owned_count, 0);
}

Test(promise, cancelling_a_wait_reaches_the_operation_that_a_reaction_returned)
{
    gyre_promise *sleep = gyre_async(loop, gyre_sleep, loop, FOREVER_NS);
    gyre_cancel *deadline = deadline_in(GYRE_MILLISECOND);
    IS(RUN_WITH(deadline, gyre_promise_wait, gyre_promise_then(failed(0), follow, sleep)).status, -ETIMEDOUT);
    IS(stats().operations, 0);
    IS(RUN_WITH(deadline, gyre_promise_wait, gyre_async(loop, gyre_sleep, loop, FOREVER_NS)).status, -ETIMEDOUT);
    IS(stats().operations, 0);
    OK(gyre_cancel_destroy(deadline));
}

Test(promise, cancelling_a_wait_spares_a_promise_that_others_hold)
{
    gyre_promise *shared = gyre_promise_create(loop, NULL);
    gyre_cancel *token = new_token();
    outcome impatient = {0};
    OK(gyre_promise_wait(gyre_promise_retain(shared), token, record, &impatient));
    OK(gyre_cancel_fire(token));
    IS(wait_for(&impatient).status, -ECANCELED);
    OK(gyre_promise_settle(shared, owned(7)));
    IS(consume(RUN(gyre_promise_wait, shared)), 7);
    OK(gyre_cancel_destroy(token));
}

Test(promise, a_long_chain_settles_and_cancels_without_recursion)
{
    for (int cancelled = 0; cancelled < 2; cancelled++) {
        int calls = 0;
        gyre_promise *chain = gyre_async(loop, gyre_sleep, loop, cancelled ? FOREVER_NS : 0);
        for (int i = 0; i < 200000; i++)
            chain = gyre_promise_then(chain, add_one, &calls);
        if (cancelled)
            OK(gyre_promise_cancel(chain));
        IS(RUN(gyre_promise_wait, chain).status, cancelled ? -ECANCELED : 0);
        IS(calls, cancelled ? 0 : 200000);
    }
}

/* A loop of reactions, whose last round returns `last`. */
typedef struct rounds {
    int left;
    gyre_promise *last;
    void (*on_round)(struct rounds *self, gyre_promise *round);
    size_t most_tokens;
} rounds;

static gyre_promise *next_round(void *arg, gyre_result *result)
{
    (void)result;
    rounds *self = arg;
    self->most_tokens = gyre__max(self->most_tokens, loop->root->references);
    if (self->left-- == 0)
        return self->last;
    gyre_promise *source = self->left % 3 ? failed(0) : gyre_async(loop, gyre_sleep, loop, 0);
    gyre_promise *round = gyre_promise_then(source, next_round, self);
    if (self->on_round)
        self->on_round(self, round);
    return round;
}

/* Every promise has a token, which is a child of the loop's. */
Test(promise, a_loop_of_reactions_keeps_only_a_few_promises)
{
    rounds many = {.left = 30000, .last = gyre_promise_of(loop, owned(7))};
    IS(consume(RUN(gyre_promise_wait, next_round(&many, NULL))), 7);
    cr_assert_lt(many.most_tokens, 10);
}

Test(promise, cancelling_a_loop_of_reactions_reaches_its_operation_from_any_round)
{
    for (int turns = 0; turns < 12; turns++) {
        rounds some = {.left = 20, .last = gyre_async(loop, gyre_sleep, loop, FOREVER_NS)};
        gyre_promise *whole = next_round(&some, NULL);
        for (int i = 0; i < turns; i++)
            cr_assert_geq(gyre_loop_run_once(loop, 0), 0);
        OK(gyre_promise_cancel(whole));
        IS(RUN(gyre_promise_wait, whole).status, -ECANCELED);
        if (some.left >= 0) {
            OK(gyre_promise_cancel(some.last));
            IS(RUN(gyre_promise_wait, some.last).status, -ECANCELED);
        }
        IS(stats().operations, 0);
    }
}

static gyre_promise *kept;
static gyre_cancel *outside;

static void keep_one(rounds *self, gyre_promise *round)
{
    if (self->left == 10)
        kept = gyre_promise_retain(round);
}

static void time_one(rounds *self, gyre_promise *round)
{
    if (self->left == 10)
        OK(gyre_cancel_after(gyre_promise_token(round), GYRE_SECOND));
}

static void join_one(rounds *self, gyre_promise *round)
{
    if (self->left == 10)
        OK(gyre_cancel_join(gyre_promise_token(round), outside));
}

Test(promise, a_round_that_is_held_or_has_a_deadline_or_a_second_parent_still_ends_the_loop)
{
    use_loop((gyre_loop_options){.virtual_time = true});
    outside = new_token();
    void (*const ways[])(rounds *, gyre_promise *) = {keep_one, time_one, join_one};
    for (int i = 0; i < 3; i++) {
        rounds some = {.left = 20, .last = gyre_async(loop, gyre_sleep, loop, FOREVER_NS), .on_round = ways[i]};
        gyre_promise *whole = next_round(&some, NULL);
        while (some.left >= 0)
            cr_assert_geq(gyre_loop_run_once(loop, GYRE_MILLISECOND), 0);
        if (ways[i] != time_one)
            OK(gyre_cancel_fire(ways[i] == keep_one ? gyre_promise_token(kept) : outside));
        IS(RUN(gyre_promise_wait, whole).status, ways[i] == time_one ? -ETIMEDOUT : -ECANCELED);
    }
    IS(RUN(gyre_promise_wait, kept).status, -ECANCELED);
    OK(gyre_cancel_destroy(outside));
}

static int microtasks;

static void count_microtasks(void *promise)
{
    microtasks++;
    if (gyre_promise_status(promise) == GYRE_PROMISE_PENDING)
        OK(gyre_microtask(loop, count_microtasks, promise));
}

/* JavaScript takes one microtask for each promise that follows another. */
Test(promise, the_result_of_a_loop_of_reactions_takes_a_microtask_for_each_round)
{
    for (int count = 1; count < 10; count++) {
        gyre_promise *end = gyre_promise_create(loop, NULL);
        rounds some = {.left = count, .last = gyre_promise_retain(end)};
        gyre_promise *whole = next_round(&some, NULL);
        OK(gyre_loop_run(loop));
        OK(gyre_promise_settle(end, owned(7)));
        microtasks = 0;
        OK(gyre_microtask(loop, count_microtasks, whole));
        OK(gyre_loop_run(loop));
        IS(microtasks, count);
        IS(consume(RUN(gyre_promise_wait, whole)), 7);
        OK(gyre_promise_release(end));
    }
}

static gyre_promise *return_itself(void *promise, gyre_result *result)
{
    (void)result;
    return gyre_promise_retain(*(gyre_promise **)promise);
}

Test(promise, one_that_follows_itself_fails)
{
    gyre_promise *chain = gyre_promise_then(failed(0), return_itself, &chain);
    IS(RUN(gyre_promise_wait, chain).status, -EDEADLK);
}

static int chain_and_wait(void *promise)
{
    return gyre_promise_wait(gyre_promise_then(promise, recover, NULL), NULL, NULL, NULL);
}

Test(promise, misuse_comes_out_at_the_end_of_the_chain)
{
    IS(chain_and_wait(NULL), -EINVAL);
    IS(chain_and_wait(gyre_async(NULL, gyre_sleep, loop, FOREVER_NS)), -EINVAL);
    IS(chain_and_wait(gyre_promise_then(failed(0), NULL, NULL)), -EINVAL);
    gyre_promise *sleeping = gyre_async(loop, gyre_sleep, loop, FOREVER_NS);
    IS(RUN(gyre_promise_wait, gyre_promise_then(sleeping, NULL, NULL)).status, -EINVAL);
    IS(RUN(gyre_promise_wait, gyre_async(loop, gyre_read, NULL)).status, -EINVAL);
    gyre_promise *promise = failed(0);
    IS(on_another_thread(chain_and_wait, promise), -EPERM);
    OK(gyre_promise_release(promise));

    gyre_loop *another = NULL;
    OK(gyre_loop_create(NULL, &another));
    promise = gyre_promise_then(failed(0), follow, gyre_promise_of(another, owned(1)));
    IS(RUN(gyre_promise_wait, promise).status, -EINVAL);
    OK(gyre_loop_destroy(another));
}

Test(promise, destroying_the_loop_ends_every_chain_and_releases_every_result)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    gyre_promise *streams[] = {gyre_async(loop, gyre_connect, loop, &address), gyre_async(loop, gyre_accept, listener)};
    gyre_promise *forgotten = gyre_promise_all(loop, streams, 2);
    RUN_UNTIL(gyre_promise_status(forgotten) == 0);
    IS(gyre_promise_status(gyre_promise_of(loop, owned(1))), 0);
    outcome ended = {0}, delivered = {0};
    OK(gyre_promise_wait(gyre_promise_retain(gyre_promise_create(loop, NULL)), NULL, record, &ended));
    OK(gyre_promise_wait(gyre_promise_of(loop, owned(2)), NULL, record, &delivered));
    destroy_loop();
    IS(ended.result.status, -ECANCELED);
    IS(consume(delivered.result), 2);
}
