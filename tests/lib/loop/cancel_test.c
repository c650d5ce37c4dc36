#include "support/fixture.h"

#include <pthread.h>

SUITE(cancel);

static gyre_cancel *child_of(gyre_cancel *parent)
{
    gyre_cancel *child = NULL;
    OK(gyre_cancel_create(loop, parent, &child));
    return child;
}

Test(cancel, a_token_is_sticky_and_refuses_later_operations)
{
    gyre_cancel *token = new_token();
    outcome slept = {0};
    OK(gyre_sleep(loop, UINT64_MAX, token, record, &slept));
    OK(gyre_cancel_fire(token));
    IS(slept.calls, 0);
    IS(wait_for(&slept).status, -ECANCELED);
    IS(gyre_sleep(loop, 0, token, record, &slept), -ECANCELED);
    IS(gyre_cancel_after(token, 0), -ECANCELED);
    OK(gyre_loop_run(loop));
    IS(slept.calls, 0);
}

Test(cancel, firing_goes_down_the_tree_and_not_up)
{
    gyre_cancel *top = new_token();
    gyre_cancel *middle = child_of(top);
    gyre_cancel *bottom = child_of(middle);
    OK(gyre_cancel_after(middle, GYRE_MILLISECOND));
    IS(RUN_WITH(bottom, gyre_sleep, loop, UINT64_MAX).status, -ETIMEDOUT);
    OK(gyre_cancel_status(top));
    OK(gyre_cancel_fire(top));
    IS(gyre_cancel_status(bottom), -ETIMEDOUT);
    IS(gyre_cancel_status(child_of(middle)), -ETIMEDOUT);
}

Test(cancel, a_deadline_can_be_moved_and_removed_and_holds_no_loop)
{
    gyre_cancel *token = deadline_in(0);
    OK(gyre_cancel_after(token, 3600 * GYRE_SECOND));
    OK(RUN_WITH(token, gyre_sleep, loop, 2 * GYRE_MILLISECOND).status);
    IS(gyre_loop_run_once(loop, UINT64_MAX), 0);
    OK(gyre_cancel_at(token, 0));
    OK(gyre_cancel_at(token, UINT64_MAX));
    OK(RUN_WITH(token, gyre_sleep, loop, 2 * GYRE_MILLISECOND).status);
}

Test(cancel, a_destroyed_token_still_serves_its_operations)
{
    gyre_cancel *parent = deadline_in(GYRE_MILLISECOND);
    gyre_cancel *child = child_of(parent);
    outcome slept = {0};
    OK(gyre_sleep(loop, UINT64_MAX, child, record, &slept));
    OK(gyre_cancel_destroy(parent));
    OK(gyre_cancel_destroy(child));
    IS(wait_for(&slept).status, -ETIMEDOUT);
}

Test(cancel, a_chain_of_a_million_tokens_fires_and_frees)
{
    gyre_cancel *top = new_token();
    gyre_cancel *last = child_of(top);
    for (int i = 0; i < 1000000; i++) {
        gyre_cancel *next = child_of(last);
        OK(gyre_cancel_destroy(last));
        last = next;
    }
    OK(gyre_cancel_fire(top));
    IS(gyre_cancel_status(last), -ECANCELED);
    OK(gyre_cancel_destroy(last));
}

static gyre_subscription *subscriptions[2];

static void end_both(void *heard, int status)
{
    *(int *)heard += status;
    OK(gyre_subscription_destroy(subscriptions[0]));
    OK(gyre_subscription_destroy(subscriptions[1]));
}

Test(cancel, a_subscriber_can_end_any_subscription)
{
    gyre_cancel *token = new_token();
    int heard = 0;
    for (int i = 0; i < 2; i++)
        OK(gyre_subscription_create(token, end_both, &heard, &subscriptions[i]));
    OK(gyre_cancel_fire(token));
    IS(heard, -ECANCELED);
    IS(gyre_subscription_create(token, end_both, &heard, &subscriptions[0]), -ECANCELED);
}

Test(cancel, a_token_of_another_loop_is_refused)
{
    gyre_loop *other = NULL;
    OK(gyre_loop_create(NULL, &other));
    IS(gyre_sleep(other, 0, new_token(), NULL, NULL), -EINVAL);
    IS(gyre_cancel_create(other, new_token(), &(gyre_cancel *){NULL}), -EINVAL);
    OK(gyre_loop_destroy(other));
}

static void give_up(gyre_op *op, int status)
{
    gyre_op_complete(op, (gyre_result){.status = status, .count = *(size_t *)gyre_op_state(op)});
}

Test(cancel, a_users_own_operation_hears_its_token)
{
    gyre_op *op = NULL;
    outcome own = {0};
    OK(gyre_op_begin(loop, sizeof(size_t), give_up, deadline_in(GYRE_MILLISECOND), record, &own, &op));
    IS(*(size_t *)gyre_op_state(op), 0);
    *(size_t *)gyre_op_state(op) = 42;
    IS(wait_for(&own).status, -ETIMEDOUT);
    IS(own.result.count, 42);

    OK(gyre_op_begin(loop, 100000, give_up, NULL, record, &own, &op));
    gyre_op_abandon(op);
    OK(gyre_loop_run(loop));
    IS(own.calls, 0);
}

Test(cancel, an_operation_with_no_token_cannot_cancel_its_whole_loop)
{
    gyre_op *op = NULL;
    OK(gyre_op_begin(loop, 0, NULL, NULL, NULL, NULL, &op));
    IS(gyre_cancel_after(gyre_op_token(op), 1), -EINVAL);
    IS(gyre_cancel_fire(gyre_op_token(op)), -EINVAL);
    gyre_cancel *child = child_of(gyre_op_token(op));
    IS(gyre_cancel_join(gyre_op_token(op), child), -EINVAL);
    OK(gyre_cancel_fire(child));
    OK(gyre_cancel_destroy(child));
    gyre_op_abandon(op);
    OK(RUN(gyre_sleep, loop, GYRE_MILLISECOND).status);
}

static void *complete_with_42(void *op)
{
    usleep(20000); /* The loop is most likely asleep by then. */
    gyre_op_complete_next(op, (gyre_result){.count = 42});
    return NULL;
}

static void start_thread(gyre_op *op, int status)
{
    IS(status, -ECANCELED);
    OK(pthread_create(*(pthread_t **)gyre_op_state(op), NULL, complete_with_42, op));
}

Test(cancel, another_thread_can_complete_an_operation_even_while_its_loop_is_destroyed)
{
    gyre_op *op = NULL;
    outcome own = {0};
    pthread_t thread;
    OK(gyre_op_begin(loop, 0, NULL, NULL, record, &own, &op));
    OK(pthread_create(&thread, NULL, complete_with_42, op));
    OK(gyre_loop_run(loop));
    IS(wait_for(&own).count, 42);
    OK(pthread_join(thread, NULL));

    gyre_loop *ending = NULL;
    outcome last = {0};
    OK(gyre_loop_create(NULL, &ending));
    OK(gyre_op_begin(ending, sizeof(pthread_t *), start_thread, NULL, record, &last, &op));
    *(pthread_t **)gyre_op_state(op) = &thread;
    OK(gyre_loop_destroy(ending));
    IS(last.calls, 1);
    IS(last.result.count, 42);
    OK(pthread_join(thread, NULL));
}

static void count_release(const gyre_result *result)
{
    ++*(int *)result->data;
}

Test(cancel, a_result_that_nobody_takes_is_released)
{
    int releases = 0;
    gyre_op *op = NULL;
    OK(gyre_op_begin(loop, 0, NULL, NULL, NULL, NULL, &op));
    gyre_op_complete(op, (gyre_result){.data = &releases, .release = count_release});
    OK(gyre_loop_run(loop));
    IS(releases, 1);
}

Test(cancel, a_joined_token_fires_with_either_parent_and_not_the_other)
{
    for (int i = 0; i < 2; i++) {
        gyre_cancel *parents[] = {new_token(), new_token()};
        gyre_cancel *token = child_of(parents[0]);
        OK(gyre_cancel_join(token, parents[1]));
        OK(gyre_cancel_after(parents[i], 1));
        IS(RUN_WITH(child_of(token), gyre_sleep, loop, UINT64_MAX).status, -ETIMEDOUT);
        OK(gyre_cancel_status(parents[!i]));
        OK(gyre_cancel_fire(parents[!i]));
        IS(gyre_cancel_status(token), -ETIMEDOUT);
    }
}

Test(cancel, joining_a_parent_that_has_fired_fires_the_token)
{
    gyre_cancel *token = new_token(), *fired = new_token();
    OK(gyre_cancel_fire(fired));
    OK(gyre_cancel_join(token, fired));
    IS(gyre_cancel_status(token), -ECANCELED);
}

Test(cancel, a_second_parent_keeps_its_deadline_after_it_is_destroyed)
{
    gyre_cancel *token = new_token(), *parent = child_of(NULL);
    OK(gyre_cancel_after(parent, 1));
    OK(gyre_cancel_join(token, parent));
    OK(gyre_cancel_destroy(parent));
    IS(RUN_WITH(token, gyre_sleep, loop, UINT64_MAX).status, -ETIMEDOUT);
}

Test(cancel, a_cycle_or_a_third_parent_is_refused)
{
    gyre_cancel *top = new_token(), *other = new_token();
    IS(gyre_cancel_join(top, top), -ELOOP);
    OK(gyre_cancel_join(other, child_of(top)));
    for (int i = 0; i < 2; i++)
        IS(gyre_cancel_join(top, child_of(other)), -ELOOP);
    IS(gyre_cancel_join(other, new_token()), -EALREADY);
    IS(gyre_cancel_join(top, NULL), -EINVAL);
    OK(gyre_cancel_join(top, new_token()));
}

Test(cancel, a_chain_of_second_parents_of_any_length_fires_and_is_freed)
{
    gyre_cancel *top = new_token(), *last = child_of(top);
    for (int i = 0; i < 200000; i++) {
        gyre_cancel *next = child_of(NULL);
        OK(gyre_cancel_join(next, last));
        OK(gyre_cancel_destroy(last));
        last = next;
    }
    OK(gyre_cancel_fire(top));
    IS(gyre_cancel_status(last), -ECANCELED);
    OK(gyre_cancel_destroy(last));
}

Test(cancel, a_long_chain_of_tokens_with_children_can_be_joined_from_either_end)
{
    enum {
        COUNT = 100000
    };
    static gyre_cancel *tokens[COUNT], *children[COUNT];
    for (int i = 0; i < COUNT; i++)
        children[i] = child_of(tokens[i] = child_of(NULL));
    int status = 0;
    for (int i = 1; i < COUNT / 2; i++)
        status |= gyre_cancel_join(tokens[i], children[i - 1]);
    for (int i = COUNT - 1; i >= COUNT / 2; i--)
        status |= gyre_cancel_join(tokens[i], children[i - 1]);
    OK(status);
    IS(gyre_cancel_join(tokens[0], children[COUNT - 1]), -ELOOP);
    OK(gyre_cancel_fire(tokens[0]));
    IS(gyre_cancel_status(children[COUNT - 1]), -ECANCELED);
    for (int i = 0; i < COUNT; i++)
        status |= gyre_cancel_destroy(tokens[i]) | gyre_cancel_destroy(children[i]);
    OK(status);
}

enum {
    GRAPH_TOKENS = 200
};

static void add_edge(bool below[][GRAPH_TOKENS], size_t child, size_t parent)
{
    for (size_t lower = 0; lower < GRAPH_TOKENS; lower++)
        for (size_t upper = 0; upper < GRAPH_TOKENS && below[lower][child]; upper++)
            below[lower][upper] |= below[parent][upper];
}

Test(cancel, a_join_is_refused_exactly_when_it_would_close_a_cycle)
{
    size_t refusals = 0;
    for (uint64_t round = 1; round <= 20; round++) {
        uint64_t seed = round;
        gyre_cancel *tokens[GRAPH_TOKENS];
        bool below[GRAPH_TOKENS][GRAPH_TOKENS] = {0}, joined[GRAPH_TOKENS] = {0};
        for (size_t i = 0; i < GRAPH_TOKENS; i++) {
            size_t parent = i - random_below(&seed, round % 5 + 2);
            tokens[i] = child_of(parent < i ? tokens[parent] : NULL);
            below[i][i] = true;
            if (parent < i)
                add_edge(below, i, parent);
        }
        for (int i = 0; i < 2 * GRAPH_TOKENS; i++) {
            size_t child = random_below(&seed, GRAPH_TOKENS), parent = random_below(&seed, GRAPH_TOKENS);
            int expected = joined[child] ? -EALREADY : below[parent][child] ? -ELOOP : 0;
            IS(gyre_cancel_join(tokens[child], tokens[parent]), expected);
            refusals += expected == -ELOOP;
            joined[child] |= expected == 0;
            if (expected == 0)
                add_edge(below, child, parent);
        }
        for (size_t i = 0; i < GRAPH_TOKENS; i++)
            OK(gyre_cancel_destroy(tokens[i]));
    }
    cr_assert_gt(refusals, 100);
}
