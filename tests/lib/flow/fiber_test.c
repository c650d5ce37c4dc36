#include "lib/flow/shared.h"

#include <stdio.h>

FLOW_SUITE(fiber);

static void echo(void *client)
{
    for (;;) {
        gyre_result in = gyre_await(gyre_read, client);
        if (in.status < 0 || in.count == 0)
            break;
        if (gyre_await(gyre_write, client, in.data, in.count).status < 0)
            break;
    }
    gyre_await_close(gyre_stream_close, client);
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void sleep_forever(void *status)
{
    *(int *)status = gyre_fiber_sleep(FOREVER_NS);
}

Test(fiber, echoes_in_straight_line_code)
{
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    outcome ended = {0};
    OK(gyre_fiber_spawn(loop, echo, a, NULL, record, &ended));
    for (int i = 0; i < 100; i++) {
        OK(gyre_write(b, "hello", 5, NULL, NULL, NULL));
        expect_text(b, "hello");
    }
    OK(gyre_shutdown(b, NULL, NULL, NULL));
    expect_end(b);
    OK(close_stream(b));
    OK(wait_for(&ended).status);
}

Test(fiber, does_not_start_inside_the_spawn)
{
    bool ran = false;
    OK(gyre_fiber_spawn(loop, set_flag, &ran, NULL, NULL, NULL));
    IS(ran, false);
    OK(gyre_loop_run(loop));
    IS(ran, true);
}

static void await_in_a_callback(void *status)
{
    *(int *)status = gyre_fiber_sleep(1);
}

static void run_a_second_loop(void *arg)
{
    (void)arg;
    gyre_loop *inner = NULL;
    int in_callback = 1, in_fiber = 1;
    OK(gyre_loop_create(NULL, &inner));
    OK(gyre_fiber_spawn(inner, await_in_a_callback, &in_fiber, NULL, NULL, NULL));
    OK(gyre_immediate(inner, await_in_a_callback, &in_callback));
    OK(gyre_loop_run(inner));
    OK(gyre_loop_destroy(inner));
    IS(in_callback, -EPERM);
    OK(in_fiber);
    OK(gyre_fiber_sleep(1));
}

Test(fiber, the_callbacks_of_a_loop_that_it_runs_are_outside_it)
{
    OK(run_fiber(run_a_second_loop, NULL).status);
}

static void destroy_lent_tokens(void *arg)
{
    (void)arg;
    gyre_promise *slept = gyre_async(loop, gyre_sleep, loop, FOREVER_NS);
    IS(gyre_cancel_destroy(gyre_promise_token(slept)), -EBADF);
    IS(gyre_cancel_destroy(gyre_fiber_token()), -EBADF);
    OK(gyre_cancel_after(gyre_fiber_token(), 1));
    IS(gyre_await(gyre_promise_wait, slept).status, -ETIMEDOUT);
}

Test(fiber, its_token_and_a_promises_cannot_be_destroyed_by_the_user)
{
    IS(run_fiber(destroy_lent_tokens, NULL).status, -ETIMEDOUT);
}

Test(fiber, awaiting_outside_one_is_an_error_and_starts_nothing)
{
    gyre_result refused = gyre_await(gyre_sleep, loop, FOREVER_NS);
    IS(refused.status, -EPERM);
    cr_assert_str_eq(gyre_result_explain(&refused), "gyre_await was used outside a fiber");
    IS(stats().operations, 0);
    IS(gyre_fiber_sleep(1), -EPERM);
    IS(gyre_fiber_yield(), -EPERM);
    IS(gyre_fiber_set_result((gyre_result){0}), -EPERM);
    cr_assert(!gyre_fiber_self() && !gyre_fiber_loop() && !gyre_fiber_token());
}

static int spawn_one(void *flag)
{
    return gyre_fiber_spawn(loop, set_flag, flag, NULL, NULL, NULL);
}

static void misuse_the_loop(void *arg)
{
    (void)arg;
    IS(gyre_loop_run(loop), -EBUSY);
    IS(gyre_loop_destroy(loop), -EBUSY);
    IS(gyre_fiber_set_stack_size(loop, 1 << 20), -EBUSY);
    IS(gyre_await(gyre_read, NULL).status, -EINVAL);
}

Test(fiber, misuse_is_refused)
{
    bool ran = false;
    IS(gyre_fiber_spawn(loop, NULL, NULL, NULL, NULL, NULL), -EINVAL);
    IS(gyre_fiber_spawn(NULL, set_flag, &ran, NULL, NULL, NULL), -EINVAL);
    IS(gyre_fiber_set_stack_size(loop, 100), -EINVAL);
    IS(on_another_thread(spawn_one, &ran), -EPERM);
    OK(run_fiber(misuse_the_loop, NULL).status);
    IS(ran, false);
}

static void give_results(void *arg)
{
    (void)arg;
    OK(gyre_fiber_set_result(owned(1)));
    OK(gyre_fiber_sleep(1));
    OK(gyre_fiber_set_result(owned(2)));
}

static void join_two_ways(void *arg)
{
    gyre_promise *later = gyre_async(loop, gyre_fiber_spawn, loop, give_results, arg);
    IS(consume(gyre_await(gyre_fiber_spawn, loop, give_results, arg)), 2);
    OK(gyre_fiber_set_result(gyre_await(gyre_promise_wait, later)));
}

Test(fiber, joining_gives_the_last_result_set)
{
    IS(consume(run_fiber(join_two_ways, NULL)), 2);
    OK(gyre_fiber_spawn(loop, give_results, NULL, NULL, NULL, NULL));
}

Test(fiber, one_cancelled_before_it_starts_still_runs)
{
    int slept = 0;
    gyre_promise *fiber = gyre_async(loop, gyre_fiber_spawn, loop, sleep_forever, &slept);
    OK(gyre_promise_cancel(fiber));
    IS(RUN(gyre_promise_wait, fiber).status, -ECANCELED);
    IS(slept, -ECANCELED);
}

static void time_out_and_clean_up(void *arg)
{
    (void)arg;
    OK(gyre_cancel_after(gyre_fiber_token(), GYRE_MILLISECOND));
    IS(gyre_fiber_sleep(FOREVER_NS), -ETIMEDOUT);
    IS(gyre_fiber_sleep(1), -ETIMEDOUT);
    IS(gyre_fiber_yield(), -ETIMEDOUT);
    OK(gyre_await_with(NULL, gyre_sleep, loop, 1).status);
}

Test(fiber, its_deadline_is_sticky_is_its_own_and_can_be_shielded_from)
{
    gyre_cancel *parent = new_token();
    IS(RUN_WITH(parent, gyre_fiber_spawn, loop, time_out_and_clean_up, NULL).status, -ETIMEDOUT);
    OK(gyre_cancel_status(parent));
    OK(gyre_cancel_destroy(parent));
}

static char trace[16];

static void take_turns(void *letter)
{
    for (int i = 0; i < 3; i++) {
        trace[strlen(trace)] = *(char *)letter;
        OK(gyre_fiber_yield());
    }
}

static void yield_until(void *flag)
{
    while (!*(bool *)flag)
        OK(gyre_fiber_yield());
}

Test(fiber, yielding_lets_other_fibers_and_timers_run)
{
    bool fired = false;
    gyre_timer *timer = NULL;
    OK(gyre_timer_create(loop, set_flag, &fired, &timer));
    OK(gyre_timer_start(timer, GYRE_MILLISECOND, 0));
    OK(gyre_fiber_spawn(loop, take_turns, "a", NULL, NULL, NULL));
    OK(gyre_fiber_spawn(loop, take_turns, "b", NULL, NULL, NULL));
    OK(gyre_fiber_spawn(loop, yield_until, &fired, NULL, NULL, NULL));
    OK(gyre_loop_run(loop));
    cr_assert_str_eq(trace, "ababab");
}

static uint64_t churn(uint64_t seed, bool yielding)
{
    uint64_t a = seed, b = a * 3, c = a * 5, d = a * 7, e = a * 11, f = a * 13;
    double x = (double)seed;
    for (int i = 0; i < 50; i++) {
        if (yielding)
            gyre_fiber_yield();
        a += f, b ^= a << 3, c += b, d ^= c >> 5, e += d, f ^= e * 9, x = x / 3 + i;
    }
    /* printf's use of vector registers needs a stack that is aligned as the ABI says. */
    char text[64];
    return a + b + c + d + e + f + (uint64_t)x + (uint64_t)snprintf(text, sizeof text, "%f", x);
}

static void churn_in_fiber(void *seed)
{
    IS(churn((uintptr_t)seed, true), churn((uintptr_t)seed, false));
}

Test(fiber, keeps_its_variables_across_switches)
{
    for (uintptr_t seed = 1; seed <= 40; seed++)
        OK(gyre_fiber_spawn(loop, churn_in_fiber, (void *)seed, NULL, NULL, NULL));
    OK(gyre_loop_run(loop));
}

Test(fiber, keeps_the_loop_running_only_as_far_as_what_it_awaits)
{
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    OK(gyre_stream_unref(a));
    outcome ended = {0};
    OK(gyre_fiber_spawn(loop, echo, a, NULL, record, &ended));
    OK(gyre_loop_run(loop));
    IS(ended.calls, 0);
    destroy_loop();
    IS(ended.calls, 1);
}

static void wait_on_a_promise(void *status)
{
    *(int *)status = gyre_await(gyre_promise_wait, gyre_promise_create(loop, NULL)).status;
}

static void yield_forever(void *status)
{
    while (*(int *)status == 0)
        *(int *)status = gyre_fiber_yield();
}

static void wait_shielded(void *status)
{
    *(int *)status = gyre_await_with(NULL, gyre_fiber_spawn, loop, sleep_forever, status).status;
}

Test(fiber, destroying_the_loop_unwinds_every_one)
{
    gyre_fn *bodies[] = {sleep_forever, wait_on_a_promise, yield_forever, wait_shielded, sleep_forever};
    int statuses[5] = {0};
    for (int i = 0; i < 5; i++) {
        run_a_little();
        OK(gyre_fiber_spawn(loop, bodies[i], &statuses[i], NULL, NULL, NULL));
    }
    destroy_loop();
    for (int i = 0; i < 5; i++)
        IS(statuses[i], -ECANCELED);
}

static void set_flag_when_done(void *flag, const gyre_result *result)
{
    OK(result->status);
    set_flag(flag);
}

static void retry_until_a_timer_fires(void *arg)
{
    (void)arg;
    bool fired = false;
    OK(gyre_sleep(loop, 0, NULL, set_flag_when_done, &fired));
    OK(gyre_cancel_fire(gyre_fiber_token()));
    for (int i = 0; i < 3 * GYRE_FIBER_REFUSAL_LIMIT; i++)
        IS(gyre_await(gyre_read, NULL).status, -EINVAL);
    IS(fired, true);
}

Test(fiber, one_whose_awaits_are_all_refused_lets_the_loop_run_and_gets_each_error)
{
    IS(run_fiber(retry_until_a_timer_fires, NULL).status, -ECANCELED);
}

static void use_up_the_refusals_of_each_turn(void *arg)
{
    (void)arg;
    for (int turn = 0; turn < 3; turn++) {
        bool ticked = false;
        OK(gyre_next_tick(loop, set_flag, &ticked));
        for (int i = 0; i < GYRE_FIBER_REFUSAL_LIMIT; i++)
            IS(gyre_await(gyre_read, NULL).status, -EINVAL);
        IS(ticked, false);
        OK(gyre_fiber_sleep(GYRE_MILLISECOND));
    }
}

Test(fiber, refusals_within_the_limit_of_a_turn_do_not_yield)
{
    OK(run_fiber(use_up_the_refusals_of_each_turn, NULL).status);
}
