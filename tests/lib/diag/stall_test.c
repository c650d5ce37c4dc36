#include "support/fixture.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

SUITE(stall);

#define THRESHOLD_NS (5 * GYRE_MILLISECOND)
#define OWN_FRAME __attribute__((noinline))

static char frames[4096];
static atomic_int reports;
static sem_t reported;
static volatile int returns; /* Counting after a call keeps it from becoming a jump, which leaves no frame. */

static void note_frames(void *arg, const gyre_stall *stall)
{
    (void)arg;
    char name[64];
    for (size_t i = 0, used = 0; i < stall->frame_count; i++)
        used +=
            snprintf(frames + used, sizeof frames - used, " %s", gyre_code_name(stall->frames[i], name, sizeof name));
    reports += stall->duration_ns > THRESHOLD_NS;
    sem_post(&reported);
}

static void run_as_callback(gyre_fn *fn)
{
    OK(gyre_immediate(loop, fn, NULL));
    OK(gyre_loop_run(loop));
}

static void ignore_stall(void *arg, const gyre_stall *stall)
{
    (void)arg, (void)stall;
}

static void sleep_half_a_second(void *arg)
{
    (void)arg;
    uint64_t start_ns = gyre_now_ns();
    OK(usleep(500000));
    cr_assert_geq(gyre_now_ns() - start_ns, 500 * GYRE_MILLISECOND);
}

Test(stall, a_sleep_is_reported_and_lasts_its_whole_time)
{
    OK(gyre_loop_watch_stalls(loop, THRESHOLD_NS, note_frames, NULL));
    run_as_callback(sleep_half_a_second);
    cr_assert_geq(reports, 1);
    cr_assert(strstr(frames, " sleep_half_a_second "), "%s", frames);
}

static void compute_between_short_waits(void *arg)
{
    (void)arg;
    for (int i = 0; i < 40; i++) {
        for (uint64_t end_ns = gyre_now_ns() + 50000; gyre_now_ns() < end_ns;)
            continue;
        OK(usleep(20));
        OK(poll(NULL, 0, 0));
    }
}

Test(stall, no_system_call_is_interrupted_in_a_callback_that_both_computes_and_sleeps)
{
    OK(gyre_loop_watch_stalls(loop, GYRE_MILLISECOND, ignore_stall, NULL));
    for (int i = 0; i < 50; i++)
        run_as_callback(compute_between_short_waits);
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static void *hold_until_reported(void *locked)
{
    pthread_mutex_lock(&held);
    sem_post(locked);
    sem_wait(&reported);
    pthread_mutex_unlock(&held);
    return NULL;
}

/* It leaves return addresses on the stack, where the next function has its array. */
OWN_FRAME static void recurse(int depth)
{
    if (depth > 0)
        recurse(depth - 1);
    returns++;
}

OWN_FRAME static void lock_with_an_unused_array(void)
{
    char unused[2000];
    __asm__ volatile("" : : "r"(unused) : "memory");
    pthread_mutex_lock(&held);
    pthread_mutex_unlock(&held);
    returns++;
}

static void deadlock(void *arg)
{
    (void)arg;
    recurse(100);
    lock_with_an_unused_array();
    returns++;
}

static void deadlock_in_a_fiber(void *arg)
{
    OK(gyre_fiber_spawn(loop, deadlock, arg, NULL, NULL, NULL));
}

Test(stall, a_deadlock_is_reported_while_it_lasts_in_a_callback_and_in_a_fiber)
{
    gyre_fn *ways[] = {deadlock, deadlock_in_a_fiber};
    sem_t locked;
    sem_init(&locked, 0, 0);
    for (size_t i = 0; i < 2; i++) {
        pthread_t holder;
        sem_init(&reported, 0, 0);
        OK(pthread_create(&holder, NULL, hold_until_reported, &locked));
        sem_wait(&locked);
        OK(gyre_loop_watch_hangs(loop, 200 * GYRE_MILLISECOND, note_frames, NULL));
        run_as_callback(ways[i]);
        OK(gyre_loop_watch_hangs(loop, 0, NULL, NULL));
        OK(pthread_join(holder, NULL));
        IS(reports, i + 1);
        cr_assert(strstr(frames, " lock_with_an_unused_array deadlock "), "%s", frames);
    }
}

static void spin_until_reported(void *arg)
{
    (void)arg;
    while (reports == 0)
        continue;
}

static void count_stall(void *count, const gyre_stall *stall)
{
    *(int *)count += stall->frame_count > 0;
}

Test(stall, an_endless_computation_is_reported_while_it_lasts_and_again_when_it_ends)
{
    int stalls = 0;
    IS(gyre_loop_watch_hangs(loop, 1, note_frames, NULL), -EINVAL);
    OK(gyre_loop_watch_stalls(loop, THRESHOLD_NS, count_stall, &stalls));
    OK(gyre_loop_watch_hangs(loop, 200 * GYRE_MILLISECOND, note_frames, NULL));
    run_as_callback(spin_until_reported);
    cr_assert(strstr(frames, " spin_until_reported "), "%s", frames);
    IS(stalls, 1);
}

Test(stall, a_computation_has_frames_although_the_program_blocked_every_signal)
{
    sigset_t all;
    sigfillset(&all);
    OK(pthread_sigmask(SIG_BLOCK, &all, NULL));
    OK(gyre_loop_watch_hangs(loop, 200 * GYRE_MILLISECOND, note_frames, NULL));
    run_as_callback(spin_until_reported);
    cr_assert(strstr(frames, " spin_until_reported "), "%s", frames);
}
