/*
 * The pool's threads. A worker runs jobs, searches for one, or sleeps.
 *
 * While any worker searches, new jobs wake nobody. The last searcher to find a job wakes the next if more are waiting,
 * so a burst costs its loop one system call at most.
 */
#include "loop/mailbox.h"
#include "os/cpus.h"
#include "pool/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SLEEPER = 1,
    SEARCHER = 1 << 16,
    GATHER_STEP_NS = 150,
    GATHER_LIMIT_NS = 4000,
};

void gyre__workers_alert(gyre__pool *pool)
{
    for (unsigned idle = atomic_load(&pool->idle); idle > 0 && idle < SEARCHER;) {
        if (atomic_compare_exchange_weak(&pool->idle, &idle, idle - SLEEPER + SEARCHER)) {
            sem_post(&pool->wake_up);
            return;
        }
    }
}

void gyre__workers_wake_all(gyre__pool *pool)
{
    unsigned idle = atomic_load(&pool->idle);
    while (!atomic_compare_exchange_weak(&pool->idle, &idle, idle + idle % SEARCHER * (SEARCHER - SLEEPER)))
        continue;
    for (unsigned sleepers = idle % SEARCHER; sleepers > 0; sleepers--)
        sem_post(&pool->wake_up);
}

unsigned gyre__workers_awake(const gyre__pool *pool)
{
    unsigned sleepers = atomic_load(&pool->idle) % SEARCHER;
    return (unsigned)gyre__max(pool->threads, sleepers) - sleepers;
}

static void alert_if_jobs_wait(gyre__pool *pool)
{
    if (gyre__jobs_wait(&pool->queue))
        gyre__workers_alert(pool);
}

static uint64_t jobs_done(const gyre__pool *pool)
{
    uint64_t done = 0;
    for (unsigned i = 0, threads = atomic_load(&pool->threads); i < threads; i++)
        done += atomic_load_explicit(&pool->workers[i].done, memory_order_relaxed);
    return done;
}

/*
 * A worker that takes each job as soon as it is added pulls the queue's cache lines away from the loop every time. So
 * the worker first lets a few jobs gather. `streak` counts the jobs that it has just taken without having to search,
 * and a longer streak makes it wait longer.
 */
static bool spin_for_job(gyre__pool *pool, uint64_t streak)
{
    uint64_t start_ns = gyre_now_ns();
    for (uint64_t spun_ns = 0; spun_ns < GYRE__SPIN_LIMIT_NS; gyre__relax(), spun_ns = gyre_now_ns() - start_ns)
        if (spun_ns >= gyre__min(streak * GATHER_STEP_NS, GATHER_LIMIT_NS) && gyre__jobs_wait(&pool->queue))
            return true;
    pool->spin.misses++;
    return false;
}

/* At most one worker spins, and only while spinning gets more jobs done. @return Whether a job came. */
static bool spin_if_useful(gyre__pool *pool, uint64_t streak)
{
    if (atomic_exchange_explicit(&pool->spin_taken, true, memory_order_acquire))
        return false;
    bool came = gyre__spin_decide(&pool->spin, jobs_done(pool)) && spin_for_job(pool, streak);
    atomic_store_explicit(&pool->spin_taken, false, memory_order_release);
    return came;
}

/*
 * A job that came while this worker still counted as searching has woken nobody, so the worker checks the queue again.
 */
static void sleep_until_alerted(gyre__pool *pool)
{
    atomic_fetch_sub(&pool->idle, SEARCHER - SLEEPER);
    alert_if_jobs_wait(pool);
    while (sem_wait(&pool->wake_up) < 0)
        continue;
}

/* @return A job, or NULL if the thread is to end. Its successor then looks at the queue. */
static gyre__job *search(gyre__worker *self, uint64_t streak)
{
    gyre__pool *pool = self->pool;
    gyre__job *job = NULL;
    atomic_fetch_add(&pool->idle, SEARCHER);
    while (!job && !self->retiring) {
        if (!spin_if_useful(pool, streak))
            sleep_until_alerted(pool);
        if (!self->retiring)
            job = gyre__jobs_take(&pool->queue, &self->known_tail);
    }
    atomic_fetch_sub(&pool->idle, SEARCHER);
    alert_if_jobs_wait(pool);
    gyre__monitor_wake(pool);
    return job;
}

static void complete_on_loop(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre__job *job = GYRE__OWNER(task, gyre__job, completion);
    gyre__op_complete_now(*gyre__job_op(job), job->result);
}

/* The loop reads its mail from the newest to the oldest, so each completion points to an earlier one to prefetch. */
static void set_prefetch_hint(gyre__worker *self, gyre__link *completion)
{
    gyre__link **earlier = &self->recent[atomic_load_explicit(&self->done, memory_order_relaxed) % GYRE__PREFETCH_JOBS];
    completion->prev = *earlier;
    *earlier = completion;
}

static void run(gyre__worker *self, gyre__job *job)
{
    gyre__count_up(&self->waited_ns, gyre__coarse_now_ns() - job->queued_ns);
    gyre__count_up(&self->started, 1);
    gyre_mailbox *mailbox = job->mailbox;
    job->result = job->fn(job->data);
    set_prefetch_hint(self, &job->completion.link);
    gyre__count_up(&self->done, 1);
    gyre__mailbox_send(mailbox, &job->completion, complete_on_loop);
}

/* A fault in a job still reaches the program's handler for it. */
static void unblock_faults(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < GYRE__COUNT(faults); i++)
        sigaddset(&signals, faults[i]);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static void *work(void *arg)
{
    gyre__worker *self = arg;
    char name[32];
    snprintf(name, sizeof name, "gyre-pool-%td", self - self->pool->workers);
    pthread_setname_np(pthread_self(), name);
    unblock_faults();
    clockid_t cpu_clock;
    pthread_getcpuclockid(pthread_self(), &cpu_clock);
    self->cpu_clock = cpu_clock;
    self->thread = pthread_self();
    self->thread_id = gettid();
    self->retiring = false;
    gyre__monitor_wake(self->pool);
    for (uint64_t streak = 0; !self->retiring;) {
        gyre__job *job = gyre__jobs_take(&self->pool->queue, &self->known_tail);
        uint64_t next_streak = job ? streak + 1 : 0;
        if (!job)
            job = search(self, streak);
        streak = next_streak;
        if (job)
            run(self, job);
    }
    return NULL;
}

int gyre__worker_start(gyre__pool *pool)
{
    gyre__worker *self = &pool->workers[pool->threads];
    self->pool = pool;
    pthread_t thread;
    int status = gyre__thread_start_unpinned(&thread, work, self);
    pool->threads += status == 0;
    return status;
}

static void *take_over(void *arg)
{
    gyre__worker *self = arg;
    pthread_join(self->thread, NULL);
    return work(self);
}

int gyre__worker_replace(gyre__worker *self)
{
    pthread_t thread;
    int status = gyre__thread_start_unpinned(&thread, take_over, self);
    if (status == 0)
        self->retiring = true;
    return status;
}
