#include "support/fixture.h"

#include "time/wheel.h"

#include <stdlib.h>

#include <pthread.h>

SUITE(timer);

typedef struct probe {
    gyre_timer *timer;
    uint64_t earliest_ns;
    int fired;
} probe;

static int fired_so_far;

static void on_probe(void *arg)
{
    probe *self = arg;
    IS(gyre_now_ns() >= self->earliest_ns, true);
    self->fired = ++fired_so_far;
}

static void start_probe(probe *self, uint64_t delay_ns, uint64_t period_ns)
{
    OK(gyre_timer_create(loop, on_probe, self, &self->timer));
    self->earliest_ns = gyre_now_ns() + delay_ns;
    OK(gyre_timer_start(self->timer, delay_ns, period_ns));
}

static void start_after_dawdling(void *arg)
{
    static uint64_t seed = 1;
    usleep(random_below(&seed, 900));
    start_probe(arg, GYRE_MILLISECOND, 0);
}

Test(timer, is_never_early_even_after_a_slow_callback)
{
    probe probes[100] = {0};
    for (int i = 0; i < 100; i++) {
        OK(gyre_immediate(loop, start_after_dawdling, &probes[i]));
        gyre_loop_run_once(loop, 0);
    }
    OK(gyre_loop_run(loop));
    IS(fired_so_far, 100);
}

Test(timer, equal_deadlines_fire_first_in_first_out)
{
    probe probes[50] = {0};
    uint64_t deadline_ns = gyre_now_ns() + 5 * GYRE_MILLISECOND;
    for (int i = 0; i < 50; i++) {
        OK(gyre_timer_create(loop, on_probe, &probes[i], &probes[i].timer));
        OK(gyre_timer_start_at(probes[i].timer, deadline_ns, 0));
    }
    OK(gyre_timer_start_at(probes[0].timer, deadline_ns, 0));
    OK(gyre_loop_run(loop));
    for (int i = 0; i < 50; i++)
        IS(probes[i].fired, i ? i : 50);
}

Test(timer, repeats_until_stopped_and_skips_missed_beats)
{
    probe beat = {0};
    start_probe(&beat, 0, 20 * GYRE_MILLISECOND);
    usleep(110000);
    gyre_loop_run_once(loop, 0);
    RUN_UNTIL(fired_so_far == 3);
    cr_assert_geq(gyre_now_ns(), beat.earliest_ns + 140 * GYRE_MILLISECOND);
    OK(gyre_timer_stop(beat.timer));
    OK(gyre_loop_run(loop));
    IS(fired_so_far, 3);
}

Test(timer, unreferenced_fires_but_does_not_keep_the_loop_running)
{
    probe distant = {0}, soon = {0};
    start_probe(&distant, 3600 * GYRE_SECOND, 0);
    start_probe(&soon, GYRE_MILLISECOND, 0);
    OK(gyre_timer_unref(distant.timer));
    OK(gyre_timer_unref(soon.timer));
    OK(RUN(gyre_sleep, loop, 2 * GYRE_MILLISECOND).status);
    OK(gyre_loop_run(loop));
    IS(soon.fired, 1);
    OK(gyre_timer_ref(distant.timer));
    IS(gyre_loop_run_once(loop, 0), 1);
    OK(gyre_timer_destroy(distant.timer));
}

static void destroy_both(void *arg)
{
    gyre_timer **timers = arg;
    fired_so_far++;
    OK(gyre_timer_destroy(timers[0]));
    OK(gyre_timer_destroy(timers[1]));
}

Test(timer, its_callback_can_destroy_it_and_another_that_is_due)
{
    gyre_timer *timers[2];
    for (int i = 0; i < 2; i++) {
        OK(gyre_timer_create(loop, destroy_both, timers, &timers[i]));
        OK(gyre_timer_start(timers[i], 0, 1));
    }
    OK(gyre_loop_run(loop));
    IS(fired_so_far, 1);
}

enum {
    MODEL_TIMERS = 200
};

typedef struct modelled {
    gyre__timer timer;
    uint64_t deadline_ns, order; /* An order of 0 is stopped. */
} modelled;

static modelled *earliest(modelled *all)
{
    modelled *best = NULL;
    for (modelled *one = all; one < all + MODEL_TIMERS; one++)
        if (one->order && (!best || one->deadline_ns < best->deadline_ns ||
                           (one->deadline_ns == best->deadline_ns && one->order < best->order)))
            best = one;
    return best;
}

static void expire_as_the_model_does(gyre__wheel *wheel, modelled *all, uint64_t now_ns)
{
    for (modelled *next; (next = earliest(all)) && next->deadline_ns <= now_ns; next->order = 0)
        IS(gyre__wheel_expire(wheel, now_ns) == &next->timer, true);
    IS(gyre__wheel_expire(wheel, now_ns) == NULL, true);
    IS(gyre__wheel_empty(wheel), earliest(all) == NULL);
    if (earliest(all))
        IS(gyre__wheel_next_ns(wheel) > now_ns && gyre__wheel_next_ns(wheel) <= earliest(all)->deadline_ns, true);
}

Test(timer, the_wheel_agrees_with_a_sorted_list)
{
    static gyre__wheel wheel;
    static modelled all[MODEL_TIMERS];
    gyre__wheel_init(&wheel);
    uint64_t seed = 7, now_ns = 0;
    for (uint64_t step = 1; step < 100000; step++) {
        modelled *one = &all[random_below(&seed, MODEL_TIMERS)];
        uint64_t span_ns = 1 + (random_below(&seed, 4) << random_below(&seed, 44));
        uint64_t choice = random_below(&seed, 10);
        if (choice < 7) {
            uint64_t twin_ns = all[random_below(&seed, MODEL_TIMERS)].deadline_ns;
            one->deadline_ns = choice == 0 && twin_ns > now_ns ? twin_ns : now_ns + span_ns;
            one->order = step;
            gyre__wheel_insert(&wheel, &one->timer, one->deadline_ns);
        } else if (choice == 7) {
            one->order = 0;
            gyre__wheel_remove(&wheel, &one->timer);
        } else {
            expire_as_the_model_does(&wheel, all, now_ns += span_ns / 64);
        }
    }
}

static void fire(void *token)
{
    OK(gyre_cancel_fire(token));
}

static void *fire_a_little_later(void *token)
{
    usleep(20000);
    gyre_mailbox_post(gyre_loop_mailbox(loop), fire, token);
    return NULL;
}

Test(timer, a_wait_of_centuries_sleeps_and_does_not_spin)
{
    for (uint64_t delay_ns = UINT64_MAX; delay_ns > UINT64_MAX / 8; delay_ns /= 2) {
        gyre_cancel *token = new_token();
        OK(gyre_sleep(loop, delay_ns, token, NULL, NULL));
        pthread_t thread;
        uint64_t turns = stats().turns;
        OK(pthread_create(&thread, NULL, fire_a_little_later, token));
        OK(gyre_loop_run(loop));
        OK(pthread_join(thread, NULL));
        cr_assert_lt(stats().turns - turns, 10);
    }
}

static void note_remaining(void *timer)
{
    uint64_t remaining_ns = gyre_timer_remaining_ns(*(gyre_timer **)timer);
    cr_assert(remaining_ns > 900 * GYRE_SECOND && remaining_ns <= 1000 * GYRE_SECOND);
    OK(gyre_timer_stop(*(gyre_timer **)timer));
}

Test(timer, tells_the_time_until_it_next_fires)
{
    gyre_timer *timer = NULL;
    OK(gyre_timer_create(loop, note_remaining, &timer, &timer));
    IS(gyre_timer_remaining_ns(timer), UINT64_MAX);
    OK(gyre_timer_start(timer, 1000 * GYRE_SECOND, 0));
    note_remaining(&timer);
    OK(gyre_timer_start(timer, 0, 1000 * GYRE_SECOND));
    IS(gyre_timer_remaining_ns(timer), 0);
    OK(gyre_loop_run(loop));
    IS(gyre_timer_remaining_ns(timer), UINT64_MAX);
    OK(gyre_timer_destroy(timer));
}
