/* The pool as loops see it: starting it, and submitting and cancelling jobs. */
#include "pool/pool.h"

#include "base/explain.h"
#include "os/arenas.h"

#include <ctype.h>
#include <pthread.h>
#include <sys/mman.h>

enum {
    DEFAULT_THREADS = 4
};

/* Taken to start the pool and to add a job. Workers never take it, so a loop never waits for one. */
static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static _Atomic(gyre__pool *) the_pool;

/* The child of a fork has none of the threads, and the jobs are its parent's. */
static void forget_pool(void)
{
    if (the_pool)
        munmap(the_pool, sizeof *the_pool);
    the_pool = NULL;
    lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_pool);
}

static int size_from_environment(void)
{
    const char *text = getenv("GYRE_POOL_SIZE");
    if (!text || !*text)
        return DEFAULT_THREADS;
    char *rest = NULL;
    long size = strtol(text, &rest, 10);
    while (isspace((unsigned char)*rest))
        rest++;
    return *rest == '\0' && size >= 1 && size <= GYRE_POOL_THREAD_LIMIT ? (int)size : -ERANGE;
}

static int create_pool(unsigned threads)
{
    int size = threads ? (int)threads : size_from_environment();
    if (size < 0)
        return size;
    gyre__pool *pool =
        mmap(NULL, sizeof *pool, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pool == MAP_FAILED)
        return -ENOMEM;
    gyre__arenas_fit_limit();
    madvise(pool, sizeof *pool, MADV_NOHUGEPAGE);
    pool->size = (unsigned)size;
    sem_init(&pool->wake_up, 0, 0);
    sem_init(&pool->monitor_wake_up, 0, 0);
    the_pool = pool;
    return 0;
}

static int start(unsigned threads)
{
    int status = the_pool ? 0 : create_pool(threads);
    gyre__pool *pool = the_pool;
    if (status == 0 && threads && threads != pool->size)
        return -EALREADY;
    while (status == 0 && pool->threads < pool->size)
        status = gyre__worker_start(pool);
    if (status == 0 && !pool->has_monitor) {
        status = gyre__monitor_start(pool);
        pool->has_monitor = status == 0;
    }
    return status;
}

int gyre_pool_start(unsigned threads)
{
    if (threads > GYRE_POOL_THREAD_LIMIT)
        return -EINVAL;
    pthread_mutex_lock(&lock);
    int status = start(threads);
    pthread_mutex_unlock(&lock);
    return status;
}

/* The state of a job's operation. The storage is large enough to hold the job at a cache line's boundary. */
typedef struct submission {
    gyre__slot *slot;
    char job_storage[2 * GYRE__JOB_BYTES - sizeof(gyre__slot *)];
} submission;

/* The state is aligned to 16 bytes, so at least 8 bytes of the storage come before the job. */
static gyre__job *job_in(submission *self)
{
    return (void *)(self->job_storage + -(uintptr_t)self->job_storage % GYRE__JOB_BYTES);
}

static int submit(submission *self)
{
    pthread_mutex_lock(&lock);
    int status = start(0);
    gyre__pool *pool = the_pool;
    if (status == 0 && !gyre__jobs_add(&pool->queue, job_in(self), &self->slot))
        status = -ENOBUFS;
    if (status == 0)
        gyre__count_up(&pool->submitted, 1);
    pthread_mutex_unlock(&lock);
    if (status == 0)
        gyre__workers_alert(pool);
    return status;
}

static void on_cancel(gyre_op *op, int status)
{
    submission *self = gyre_op_state(op);
    if (!gyre__jobs_withdraw(self->slot, job_in(self)))
        return;
    the_pool->cancelled++;
    gyre_op_complete(op, (gyre_result){.status = status});
}

int gyre_pool_run(gyre_loop *loop, gyre_job_fn *fn, void *data, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = fn ? gyre__op_begin(loop, sizeof(submission), on_cancel, cancel, cb, arg, &op) : -EINVAL;
    if (status < 0)
        return status;
    gyre__op_hold_clock(op);
    submission *self = gyre_op_state(op);
    *gyre__job_op(job_in(self)) = op;
    *job_in(self) = (gyre__job){.mailbox = loop->mailbox, .fn = fn, .data = data, .queued_ns = gyre__coarse_now_ns()};
    status = submit(self);
    if (status < 0)
        gyre_op_abandon(op);
    return status;
}

const char *gyre_pool_explain(int status)
{
    switch (status) {
    case -ERANGE:
        return "GYRE_POOL_SIZE must be a whole number from 1 to 1024; correct it, or unset it for 4 threads";
    case -EALREADY:
        return "the pool has already started with another number of threads; size it before its first job";
    case -EAGAIN:
        return "the system refused the pool a thread; raise the limit on threads (ulimit -u, pids.max) or on address "
               "space (ulimit -v), or lower GYRE_POOL_SIZE";
    case -ENOBUFS:
        return "the pool's queue is full; let jobs end before starting more";
    default:
        return gyre__explain(status);
    }
}

/* Jobs advance while this reads. It reads the later stages first, so that no difference is negative. */
int gyre_pool_read_stats(gyre_pool_stats *stats)
{
    if (!stats)
        return -EINVAL;
    const gyre__pool *pool = the_pool;
    *stats = (gyre_pool_stats){0};
    if (!pool)
        return 0;
    stats->threads = pool->threads;
    for (unsigned i = 0; i < stats->threads; i++) {
        const gyre__worker *worker = &pool->workers[i];
        uint64_t done = worker->done;
        bool running = worker->started > done;
        stats->done += done;
        stats->running += running;
        stats->waited_ns += worker->waited_ns;
    }
    stats->cancelled = pool->cancelled;
    uint64_t left_queue = stats->done + stats->running + stats->cancelled;
    stats->queued = gyre__max(pool->submitted, left_queue) - left_queue;
    return 0;
}
