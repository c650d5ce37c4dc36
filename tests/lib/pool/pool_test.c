#include "base/util.h"
#include "os/cpus.h"
#include "support/net.h"

#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

SUITE(pool);

static sem_t gate;
static atomic_size_t runs;

static gyre_pool_stats pool(void)
{
    gyre_pool_stats now;
    OK(gyre_pool_read_stats(&now));
    return now;
}

static gyre_result count_run(void *data)
{
    return (gyre_result){.count = ++runs, .data = data};
}

static gyre_result wait_at_gate(void *data)
{
    sem_wait(&gate);
    return count_run(data);
}

static void occupy(unsigned threads)
{
    OK(sem_init(&gate, 0, 0));
    OK(gyre_pool_start(threads));
    for (unsigned i = 0; i < threads; i++)
        OK(gyre_pool_run(loop, wait_at_gate, NULL, NULL, NULL, NULL));
    RUN_UNTIL(pool().running == threads);
}

static void open_gate(void)
{
    for (unsigned i = 0; i < pool().threads; i++)
        OK(sem_post(&gate));
}

Test(pool, starts_four_threads_at_its_first_job_and_hands_back_the_result)
{
    OK(unsetenv("GYRE_POOL_SIZE"));
    OK(pool().threads);
    gyre_result result = RUN(gyre_pool_run, loop, count_run, &gate);
    IS(result.count, 1);
    IS(result.data, &gate);
    IS(pool().threads, 4);
    IS(gyre_pool_start(3), -EALREADY);
    OK(gyre_pool_start(4));
}

Test(pool, a_bad_size_is_an_error_that_names_the_variable)
{
    static const char *const bad[] = {"0", "-1", "four", "4x", "2.5", "1025", "4294967300", "1 2"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        OK(setenv("GYRE_POOL_SIZE", bad[i], 1));
        IS(gyre_pool_run(loop, count_run, NULL, NULL, NULL, NULL), -ERANGE);
    }
    cr_assert_not_null(strstr(gyre_pool_explain(-ERANGE), "GYRE_POOL_SIZE"));
    IS(gyre_pool_start(GYRE_POOL_THREAD_LIMIT + 1), -EINVAL);
    OK(setenv("GYRE_POOL_SIZE", " 7\r\n", 1));
    OK(gyre_pool_start(0));
    IS(pool().threads, 7);
}

static void expect_turn(void *arg, const gyre_result *result)
{
    IS(result->count, (uintptr_t)arg);
}

Test(pool, jobs_start_in_order)
{
    OK(gyre_pool_start(1));
    for (uintptr_t i = 1; i <= 20000; i++) {
        OK(gyre_pool_run(loop, count_run, NULL, NULL, expect_turn, (void *)i));
        if (i % 1536 == 0)
            OK(gyre_loop_run(loop));
    }
    OK(gyre_loop_run(loop));
    IS(runs, 20000);
}

/* The worker prefetches jobs that have been cancelled, and the loop prefetches ones that it has freed. */
Test(pool, a_backlog_with_gaps_runs_and_completes_in_order)
{
    occupy(1);
    gyre_cancel *token = new_token();
    for (uintptr_t turn = 2; turn <= 3000; turn++) {
        OK(gyre_pool_run(loop, count_run, NULL, NULL, expect_turn, (void *)turn));
        for (uintptr_t gap = 0; gap < turn % 11; gap++)
            OK(gyre_pool_run(loop, count_run, NULL, token, NULL, NULL));
    }
    OK(gyre_cancel_fire(token));
    open_gate();
    OK(gyre_loop_run(loop));
    IS(runs, 3000);
}

Test(pool, a_burst_reaches_every_sleeping_thread)
{
    for (int round = 0; round < 20; round++) {
        occupy(8);
        open_gate();
        OK(gyre_loop_run(loop));
    }
    IS(runs, 160);
}

Test(pool, a_queued_job_is_cancelled_at_once_and_never_runs)
{
    occupy(2);
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_pool_run, loop, count_run, NULL).status, -ETIMEDOUT);
    open_gate();
    OK(RUN(gyre_pool_run, loop, count_run, NULL).status);
    OK(gyre_loop_run(loop));
    IS(runs, 3);
    IS(pool().cancelled, 1);
}

Test(pool, a_running_job_outlasts_its_token)
{
    outcome job = {0};
    gyre_cancel *token = new_token();
    OK(sem_init(&gate, 0, 0));
    OK(gyre_pool_run(loop, wait_at_gate, NULL, token, record, &job));
    RUN_UNTIL(pool().running == 1);
    OK(gyre_cancel_fire(token));
    run_a_little();
    OK(job.calls);
    open_gate();
    IS(wait_for(&job).count, 1);
    IS(gyre_pool_run(loop, count_run, NULL, token, NULL, NULL), -ECANCELED);
}

Test(pool, the_queue_is_bounded_and_recovers)
{
    occupy(1);
    for (int i = 0; i < GYRE_POOL_QUEUE_LIMIT; i++)
        OK(gyre_pool_run(loop, count_run, NULL, NULL, NULL, NULL));
    IS(gyre_pool_run(loop, count_run, NULL, NULL, NULL, NULL), -ENOBUFS);
    open_gate();
    OK(gyre_loop_run(loop));
    IS(RUN(gyre_pool_run, loop, count_run, NULL).count, GYRE_POOL_QUEUE_LIMIT + 2);
}

Test(pool, statistics_follow_the_jobs)
{
    occupy(1);
    for (int i = 0; i < 10; i++)
        OK(gyre_pool_run(loop, count_run, NULL, NULL, NULL, NULL));
    run_for(50 * GYRE_MILLISECOND);
    IS(pool().queued, 10);
    OK(pool().done);
    open_gate();
    OK(gyre_loop_run(loop));
    IS(pool().done, 11);
    OK(pool().queued + pool().running);
    cr_assert_geq(pool().waited_ns, 10 * 25 * GYRE_MILLISECOND);
}

static void on_cancelled_open_gate(void *arg, const gyre_result *result)
{
    record(arg, result);
    open_gate();
}

Test(pool, destroying_a_loop_cancels_queued_jobs_and_waits_for_running_ones)
{
    outcome queued = {0};
    occupy(2);
    OK(gyre_pool_run(loop, count_run, NULL, NULL, on_cancelled_open_gate, &queued));
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    IS(queued.result.status, -ECANCELED);
    IS(runs, 2);
}

typedef struct errand {
    pthread_t thread;
    int runs, calls;
} errand;

static gyre_result run_errand(void *data)
{
    ((errand *)data)->runs++;
    return (gyre_result){0};
}

static void on_errand(void *arg, const gyre_result *result)
{
    errand *self = arg;
    IS(pthread_equal(self->thread, pthread_self()), true);
    IS(self->runs, result->status == 0);
    self->calls++;
}

static void *submit_and_cancel(void *arg)
{
    uint64_t seed = (uintptr_t)arg;
    gyre_loop *own = NULL;
    OK(gyre_loop_create(NULL, &own));
    IS(gyre_pool_run(loop, count_run, NULL, NULL, NULL, NULL), -EPERM);
    for (int round = 0; round < 300; round++) {
        errand errands[200];
        size_t count = 1 + random_below(&seed, 200);
        gyre_cancel *token = NULL;
        OK(gyre_cancel_create(own, NULL, &token));
        for (size_t i = 0; i < count; i++) {
            errands[i] = (errand){.thread = pthread_self()};
            OK(gyre_pool_run(own, run_errand, &errands[i], random_below(&seed, 2) ? token : NULL, on_errand,
                             &errands[i]));
        }
        OK(gyre_cancel_fire(token));
        OK(gyre_loop_run(own));
        for (size_t i = 0; i < count; i++)
            IS(errands[i].calls, 1);
    }
    OK(gyre_loop_destroy(own));
    return NULL;
}

Test(pool, each_job_of_many_loops_runs_or_is_cancelled_and_ends_on_its_own_loop)
{
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++)
        OK(pthread_create(&threads[i], NULL, submit_and_cancel, (void *)i));
    for (int i = 0; i < 3; i++)
        OK(pthread_join(threads[i], NULL));
    OK(pool().queued + pool().running);
}

typedef struct traits {
    cpu_set_t cpus;
    sigset_t blocked;
    char name[16];
} traits;

static gyre_result note_traits(void *data)
{
    traits *self = data;
    sched_getaffinity(0, sizeof self->cpus, &self->cpus);
    pthread_sigmask(SIG_BLOCK, NULL, &self->blocked);
    pthread_getname_np(pthread_self(), self->name, sizeof self->name);
    return (gyre_result){0};
}

Test(pool, threads_are_unpinned_and_named_and_block_signals)
{
    traits own, worker;
    note_traits(&own);
    OK(gyre__cpu_pin(sched_getcpu()));
    OK(RUN(gyre_pool_run, loop, note_traits, &worker).status);
    cr_assert(CPU_EQUAL(&worker.cpus, &own.cpus));
    cr_assert(sigismember(&worker.blocked, SIGTERM) && sigismember(&worker.blocked, SIGCHLD));
    cr_assert_not(sigismember(&worker.blocked, SIGSEGV));
    OK(strncmp(worker.name, "gyre-pool-", 10));
}

static atomic_bool enough;

static gyre_result burn(void *data)
{
    while (!enough)
        continue;
    return count_run(data);
}

static void use_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    OK(sched_setaffinity(0, sizeof one, &one));
}

Test(pool, a_loop_stays_responsive_while_the_pool_is_saturated)
{
    use_one_cpu();
    OK(gyre_pool_start(4));
    for (int i = 0; i < 100; i++)
        OK(gyre_pool_run(loop, burn, NULL, NULL, NULL, NULL));
    RUN_UNTIL(pool().running == 4);
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    for (int i = 0; i < 200; i++) {
        OK(gyre_write(a, "ping", 4, NULL, NULL, NULL));
        expect_text(b, "ping");
    }
    OK(RUN(gyre_sleep, loop, GYRE_MILLISECOND).status);
    write_text_file("file", "text");
    OK(gyre_file_close(RUN(gyre_file_open, loop, NULL, "file", NULL).file, NULL, NULL));
    IS(pool().queued, 96);
    enough = true;
    OK(gyre_stream_close(a, NULL, NULL));
    OK(gyre_stream_close(b, NULL, NULL));
}

static gyre_result compute_for_a_while(void *data)
{
    for (struct timespec used = {0}; used.tv_nsec < 20000000;)
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return count_run(data);
}

Test(pool, jobs_make_progress_on_the_core_of_a_loop_that_never_sleeps)
{
    use_one_cpu();
    outcome job = {0};
    OK(gyre_pool_run(loop, compute_for_a_while, NULL, NULL, record, &job));
    while (job.calls == 0)
        gyre_loop_run_once(loop, 0);
    IS(job.result.count, 1);
}

static gyre_result tell_clock(void *clock)
{
    return (gyre_result){.status = -pthread_getcpuclockid(pthread_self(), clock)};
}

Test(pool, an_idle_pool_stops_using_the_cpu)
{
    clockid_t clock;
    OK(gyre_pool_start(1));
    for (int i = 0; i < 1000; i++)
        OK(RUN(gyre_pool_run, loop, tell_clock, &clock).status);
    struct timespec before, after;
    int tries = 0;
    do {
        cr_assert_lt(tries++, 50);
        OK(clock_gettime(clock, &before));
        run_for(100 * GYRE_MILLISECOND);
        OK(clock_gettime(clock, &after));
    } while (before.tv_sec != after.tv_sec || before.tv_nsec != after.tv_nsec);
}

static bool runs_only_its_own_job(void)
{
    gyre_loop *own = NULL;
    return gyre_pool_run(loop, count_run, NULL, NULL, NULL, NULL) == -EPERM && gyre_loop_create(NULL, &own) == 0 &&
           gyre_pool_run(own, count_run, NULL, NULL, NULL, NULL) == 0 && gyre_loop_run(own) == 0 && runs == 1;
}

Test(pool, the_child_of_a_fork_gets_a_pool_of_its_own)
{
    occupy(2);
    OK(gyre_pool_run(loop, count_run, NULL, NULL, NULL, NULL));
    pid_t child = fork();
    if (child == 0)
        _exit(!runs_only_its_own_job());
    int status = -1;
    IS(waitpid(child, &status, 0), child);
    OK(status);
    open_gate();
    OK(gyre_loop_run(loop));
    IS(runs, 3);
}

static gyre_result measure_smallest_block(void *data)
{
    (void)data;
    void *block = malloc(1);
    gyre_result result = {.count = malloc_usable_size(block)};
    free(block);
    return result;
}

Test(pool, with_no_room_for_an_arena_a_job_does_not_map_a_page_for_each_block)
{
#if defined(GYRE__ASAN) || defined(__SANITIZE_THREAD__)
    cr_skip_test("a sanitizer has its own malloc");
#endif
    char pages[64];
    FILE *file = fopen("/proc/self/statm", "re");
    cr_assert_not_null(fgets(pages, sizeof pages, file));
    OK(fclose(file));
    struct rlimit before;
    OK(getrlimit(RLIMIT_AS, &before));
    rlim_t used = strtoul(pages, NULL, 10) * (rlim_t)getpagesize();
    OK(setrlimit(RLIMIT_AS, &(struct rlimit){used + (60 << 20), before.rlim_max}));
    int started = gyre_pool_start(1);
    gyre_result block = RUN(gyre_pool_run, loop, measure_smallest_block, NULL);
    OK(setrlimit(RLIMIT_AS, &before));
    OK(started);
    OK(block.status);
    cr_assert(block.count > 0 && block.count < 1024, "%zu bytes", block.count);
}
