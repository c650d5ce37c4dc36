#include "lib/flow/shared.h"

FLOW_SUITE(combinator);

typedef struct plan {
    uint64_t delay_ns;
    int status;
    bool stubborn; /* Succeeds even though it was cancelled. */
    bool returned;
} plan;

static void follow_plan(void *arg)
{
    plan *self = arg;
    int slept = gyre_fiber_sleep(self->delay_ns);
    if (slept < 0)
        gyre_await_with(NULL, gyre_sleep, loop, GYRE_MILLISECOND);
    gyre_result result = owned(self->delay_ns);
    result.status = slept < 0 && !self->stubborn ? slept : self->status;
    gyre_fiber_set_result(result);
    self->returned = true;
}

static gyre_promise *members[3];

static gyre_promise *const *start(plan plans[3])
{
    for (int i = 0; i < 3; i++)
        members[i] = gyre_async(loop, gyre_fiber_spawn, loop, follow_plan, &plans[i]);
    return members;
}

/* Whatever the outcome, the members have all returned, and only the result that was passed on is left. */
static gyre_result finish(gyre_promise *combined, const plan plans[3])
{
    gyre_result result = RUN(gyre_promise_wait, combined);
    IS(plans[0].returned && plans[1].returned && plans[2].returned, true);
    gyre_result_release(&result);
    IS(owned_count, 0);
    return result;
}

Test(combinator, all_gives_the_results_in_the_order_of_its_members)
{
    plan plans[3] = {{.delay_ns = 3000000}, {.delay_ns = 1}, {.delay_ns = 2000000}};
    gyre_result all = RUN(gyre_promise_wait, gyre_promise_all(loop, start(plans), 3));
    gyre_result *results = all.data;
    for (int i = 0; i < 3; i++)
        IS(results[i].count, plans[i].delay_ns);
    gyre_result kept = results[1];
    results[1].release = NULL;
    IS(consume(all), 3);
    IS(owned_count, 1);
    IS(consume(kept), 1);
}

Test(combinator, all_fails_with_the_first_failure_once_the_others_have_ended)
{
    plan plans[3] = {{.delay_ns = 0}, {.delay_ns = 1000000, .status = -EIO}, {.delay_ns = FOREVER_NS}};
    IS(finish(gyre_promise_all(loop, start(plans), 3), plans).status, -EIO);
}

Test(combinator, any_passes_over_failures)
{
    size_t winner = 9;
    plan plans[3] = {{.status = -EIO}, {.delay_ns = FOREVER_NS, .stubborn = true}, {.delay_ns = 1000000}};
    gyre_result result = finish(gyre_promise_any(loop, start(plans), 3, &winner), plans);
    OK(result.status);
    IS(result.count, 1000000);
    IS(winner, 2);
}

Test(combinator, any_gives_the_first_failure_when_all_fail)
{
    plan plans[3] = {{.status = -EIO}, {.delay_ns = 1000, .status = -EPIPE}, {.delay_ns = 2000, .status = -ENOENT}};
    IS(finish(gyre_promise_any(loop, start(plans), 3, NULL), plans).status, -EIO);
}

Test(combinator, race_takes_the_first_of_either_kind)
{
    for (int status = 0; status >= -1; status--) {
        size_t winner = 9;
        plan plans[3] = {{.delay_ns = FOREVER_NS}, {.status = status}, {.delay_ns = FOREVER_NS, .stubborn = true}};
        IS(finish(gyre_promise_race(loop, start(plans), 3, &winner), plans).status, status);
        IS(winner, 1);
    }
}

Test(combinator, a_deadline_reaches_the_members)
{
    plan plans[3] = {{.delay_ns = 0}, {.delay_ns = FOREVER_NS}, {.delay_ns = FOREVER_NS}};
    gyre_promise *all = gyre_promise_all(loop, start(plans), 3);
    OK(gyre_cancel_after(gyre_promise_token(all), GYRE_MILLISECOND));
    IS(finish(all, plans).status, -ETIMEDOUT);
}

Test(combinator, a_loser_that_others_hold_goes_on)
{
    gyre_promise *shared = gyre_promise_create(loop, NULL);
    gyre_promise *pair[] = {gyre_promise_retain(shared), gyre_async(loop, gyre_sleep, loop, 1)};
    OK(RUN(gyre_promise_wait, gyre_promise_race(loop, pair, 2, NULL)).status);
    IS(gyre_promise_status(shared), GYRE_PROMISE_PENDING);
    OK(gyre_promise_release(shared));
}

Test(combinator, a_member_that_is_no_promise_fails_it_and_the_others_are_waited_for)
{
    plan plans[3] = {{.delay_ns = FOREVER_NS}, {.delay_ns = FOREVER_NS}, {.delay_ns = FOREVER_NS}};
    start(plans);
    gyre_promise *four[] = {members[0], NULL, members[1], members[2]};
    IS(finish(gyre_promise_any(loop, four, 4, NULL), plans).status, -EINVAL);
}

Test(combinator, takes_no_members_or_very_many)
{
    enum {
        COUNT = 100000
    };
    IS(consume(RUN(gyre_promise_wait, gyre_promise_all(loop, NULL, 0))), 0);
    IS(RUN(gyre_promise_wait, gyre_promise_any(loop, NULL, 0, NULL)).status, -EINVAL);
    IS(RUN(gyre_promise_wait, gyre_promise_race(loop, NULL, 0, NULL)).status, -EINVAL);
    static gyre_promise *many[COUNT];
    for (int i = 0; i < COUNT; i++)
        many[i] = gyre_async(loop, gyre_sleep, loop, 1);
    IS(consume(RUN(gyre_promise_wait, gyre_promise_all(loop, many, COUNT))), COUNT);
}

static gyre_promise *random_tree(uint64_t *seed, int depth);

static gyre_promise *grow(void *seed, gyre_result *result)
{
    gyre_result_release(result);
    return random_tree(seed, 1);
}

static gyre_promise *random_tree(uint64_t *seed, int depth)
{
    uint64_t kind = random_below(seed, depth > 0 ? 9 : 4);
    if (kind < 2)
        return gyre_promise_of(loop, kind ? owned(1) : (gyre_result){.status = -EIO});
    if (kind < 4)
        return gyre_async(loop, gyre_sleep, loop, kind == 2 ? 1 : FOREVER_NS);
    gyre_promise *first = random_tree(seed, depth - 1);
    if (kind == 4)
        return gyre_promise_always(first, grow, seed);
    gyre_promise *pair[] = {first, kind == 5 ? gyre_promise_retain(first) : random_tree(seed, depth - 1)};
    if (kind == 6)
        return gyre_promise_all(loop, pair, 2);
    return (kind == 7 ? gyre_promise_any : gyre_promise_race)(loop, pair, 2, NULL);
}

Test(combinator, random_trees_cancelled_at_any_turn_leave_nothing_running)
{
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        outcome ended = {0};
        gyre_cancel *token = new_token();
        OK(gyre_promise_wait(random_tree(&seed, 5), token, record, &ended));
        for (uint64_t turns = random_below(&seed, 4); turns > 0; turns--)
            gyre_loop_run_once(loop, 0);
        OK(gyre_cancel_fire(token));
        OK(gyre_cancel_destroy(token));
        gyre_result result = wait_for(&ended);
        IS(stats().operations, 0);
        gyre_result_release(&result);
        IS(owned_count, 0);
    }
}

enum {
    NESTING_DEPTH = 100000
};

static void fold_and_release(void *arg)
{
    (void)arg;
    gyre_promise *sum = gyre_promise_of(loop, owned(0));
    for (int i = 0; i < NESTING_DEPTH; i++) {
        gyre_promise *next = gyre_promise_of(loop, owned(1));
        sum = gyre_promise_all(loop, i % 2 ? (gyre_promise *[]){sum, next} : (gyre_promise *[]){next, sum}, 2);
    }
    IS(consume(gyre_await(gyre_promise_wait, sum)), 2);
    IS(owned_count, 0);
}

Test(combinator, results_nested_to_any_depth_are_released_on_a_fibers_stack)
{
    OK(run_fiber(fold_and_release, NULL).status);
}
