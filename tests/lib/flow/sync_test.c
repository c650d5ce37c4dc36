#include "lib/flow/shared.h"

#include <pthread.h>
#include <stdatomic.h>

FLOW_SUITE(sync);

enum {
    CORES = 3,
    FIBERS = 8,
    ROUNDS = 300
};

static gyre_mutex mutex;
static gyre_semaphore semaphore = {.permits = 3};
static char order[16];
static int inside, most_inside;

static void lock_twice_in_turn(void *name)
{
    for (int i = 0; i < 2; i++) {
        OK(gyre_await(gyre_mutex_lock, loop, &mutex).status);
        order[strlen(order)] = *(char *)name;
        OK(gyre_fiber_yield());
        OK(gyre_mutex_unlock(&mutex));
    }
}

Test(sync, a_mutex_goes_to_the_longest_waiter_and_not_back_to_its_last_holder)
{
    for (char *name = "abc"; *name; name++)
        OK(gyre_fiber_spawn(loop, lock_twice_in_turn, name, NULL, NULL, NULL));
    OK(gyre_loop_run(loop));
    cr_assert_str_eq(order, "abcabc");
    IS(gyre_mutex_unlock(&mutex), -EPERM);
}

Test(sync, releasing_a_lock_again_does_not_take_it_from_the_next_holder)
{
    outcome second = {0};
    gyre_result first = RUN(gyre_mutex_lock, loop, &mutex);
    OK(gyre_mutex_lock(loop, &mutex, NULL, record, &second));
    OK(gyre_mutex_unlock(&mutex));
    gyre_result_release(&first);
    IS(gyre_mutex_try_lock(&mutex), -EBUSY);
    gyre_result held = wait_for(&second);
    gyre_result_release(&held);
    OK(gyre_mutex_try_lock(&mutex));
    gyre_result_release(&held);
    OK(gyre_mutex_unlock(&mutex));
}

static void lock_again(void *arg)
{
    (void)arg;
    gyre_result held = gyre_await(gyre_mutex_lock, loop, &mutex);
    OK(held.status);
    IS(gyre_await(gyre_mutex_lock, loop, &mutex).status, -EDEADLK);
    IS(gyre_mutex_try_lock(&mutex), -EBUSY);
    gyre_result_release(&held);
    OK(gyre_mutex_try_lock(&mutex));
}

Test(sync, a_fiber_that_locks_its_own_mutex_again_is_told)
{
    OK(run_fiber(lock_again, NULL).status);
}

Test(sync, a_cancelled_wait_gives_up_its_place)
{
    outcome first = {0}, second = {0};
    OK(gyre_mutex_try_lock(&mutex));
    gyre_cancel *deadline = deadline_in(1);
    OK(gyre_mutex_lock(loop, &mutex, deadline, record, &first));
    OK(gyre_mutex_lock(loop, &mutex, NULL, record, &second));
    IS(wait_for(&first).status, -ETIMEDOUT);
    OK(gyre_cancel_destroy(deadline));
    IS(second.calls, 0);
    OK(gyre_mutex_unlock(&mutex));
    OK(wait_for(&second).status);
    IS(gyre_mutex_try_lock(&mutex), -EBUSY);
}

Test(sync, a_lock_that_loses_a_race_is_given_back)
{
    gyre_promise *both[] = {gyre_promise_of(loop, (gyre_result){.count = 7}),
                            gyre_async(loop, gyre_mutex_lock, loop, &mutex)};
    IS(RUN(gyre_promise_wait, gyre_promise_race(loop, both, 2, NULL)).count, 7);
    OK(gyre_mutex_try_lock(&mutex));
}

static void hold_a_permit(void *arg)
{
    (void)arg;
    OK(gyre_await(gyre_semaphore_acquire, loop, &semaphore).status);
    most_inside = ++inside > most_inside ? inside : most_inside;
    OK(gyre_fiber_yield());
    inside--;
    OK(gyre_semaphore_release(&semaphore));
}

Test(sync, a_semaphore_lets_in_as_many_as_it_has_permits)
{
    for (int i = 0; i < 20; i++)
        OK(gyre_fiber_spawn(loop, hold_a_permit, NULL, NULL, NULL, NULL));
    OK(gyre_loop_run(loop));
    IS(most_inside, 3);
    IS(gyre_semaphore_release(&semaphore), -EPERM);
}

Test(sync, the_end_of_a_loop_cancels_its_waits)
{
    outcome locking = {0}, receiving = {0};
    gyre_shared_channel channel = {0};
    OK(gyre_mutex_try_lock(&mutex));
    OK(gyre_mutex_lock(loop, &mutex, NULL, record, &locking));
    OK(gyre_shared_channel_receive(loop, &channel, NULL, record, &receiving));
    destroy_loop();
    IS(locking.result.status, -ECANCELED);
    IS(receiving.result.status, -ECANCELED);
    OK(gyre_mutex_unlock(&mutex));
    IS(gyre_shared_channel_send(NULL, &channel, (gyre_result){0}, NULL, NULL, NULL), -ENOBUFS);
}

static gyre_shared_channel numbers = {.capacity = 4};
static atomic_int senders_left = CORES * FIBERS, next_sender;
static size_t guarded_count;

static void count_and_send(void *arg)
{
    (void)arg;
    gyre_loop *own = gyre_fiber_loop();
    int sender = next_sender++;
    for (size_t i = 0; i < ROUNDS; i++) {
        OK(gyre_await(gyre_mutex_lock, own, &mutex).status);
        size_t before = guarded_count;
        OK(gyre_fiber_yield());
        guarded_count = before + 1;
        OK(gyre_mutex_unlock(&mutex));
        OK(gyre_await(gyre_shared_channel_send, own, &numbers, (gyre_result){.fd = sender, .count = i}).status);
    }
    if (--senders_left == 0)
        OK(gyre_shared_channel_shutdown(&numbers));
}

static void *run_senders(void *arg)
{
    gyre_loop *own;
    OK(gyre_loop_create(NULL, &own));
    for (int i = 0; i < FIBERS; i++)
        OK(gyre_fiber_spawn(own, count_and_send, NULL, NULL, NULL, NULL));
    OK(gyre_loop_run(own));
    OK(gyre_loop_destroy(own));
    return arg;
}

Test(sync, loops_share_a_mutex_and_a_channel_that_keeps_each_senders_order)
{
    pthread_t threads[CORES];
    for (int i = 0; i < CORES; i++)
        OK(pthread_create(&threads[i], NULL, run_senders, NULL));
    size_t received[CORES * FIBERS] = {0};
    gyre_result item;
    while ((item = RUN(gyre_shared_channel_receive, loop, &numbers)).status == 0)
        IS(item.count, received[item.fd]++);
    IS(item.status, -EPIPE);
    for (int i = 0; i < CORES; i++)
        OK(pthread_join(threads[i], NULL));
    for (int i = 0; i < CORES * FIBERS; i++)
        IS(received[i], ROUNDS);
    IS(guarded_count, CORES * FIBERS * ROUNDS);
    OK(gyre_shared_channel_destroy(&numbers));
}

Test(sync, destroying_a_shared_channel_releases_its_items_and_cancels_its_senders)
{
    gyre_shared_channel channel = {.capacity = 40};
    outcome sending = {0};
    for (size_t i = 0; i < 40; i++)
        OK(gyre_shared_channel_send(NULL, &channel, owned(i), NULL, NULL, NULL));
    OK(gyre_shared_channel_send(loop, &channel, (gyre_result){0}, NULL, record, &sending));
    IS(gyre_shared_channel_count(&channel), 40);
    OK(gyre_shared_channel_destroy(&channel));
    IS(owned_count, 0);
    IS(wait_for(&sending).status, -ECANCELED);
    IS(gyre_shared_channel_send(NULL, &channel, (gyre_result){0}, NULL, NULL, NULL), -EPIPE);
}
