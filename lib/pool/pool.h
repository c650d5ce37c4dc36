/* The pool's shared state. Loops submit jobs in pool.c, workers run them in worker.c, and priority.c ranks the workers.
 */
#ifndef GYRE_POOL_POOL_H
#define GYRE_POOL_POOL_H

#include "base/clock.h"
#include "loop/op.h"
#include "pool/queue.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    GYRE__JOB_BYTES = 64
};

/** The part of an operation that a worker touches. It fills one cache line, so only that line moves between cores. */
typedef struct gyre__job {
    alignas(GYRE__JOB_BYTES) gyre__task completion;
    union {
        struct {
            gyre_mailbox *mailbox;
            gyre_job_fn *fn;
            void *data;
            uint64_t queued_ns; /* By the coarse clock, whose errors cancel out in a sum. */
        };
        gyre_result result; /* Once it has run. */
    };
} gyre__job;

_Static_assert(sizeof(gyre__job) == GYRE__JOB_BYTES, "a job fills one cache line");

/** Only the loop needs a job's operation, so its address is kept just before the job's cache line. */
static inline gyre_op **gyre__job_op(gyre__job *job)
{
    return (gyre_op **)(void *)job - 1;
}

/** Each worker has counters of its own, so counting costs no traffic between cores. */
typedef struct gyre__worker {
    alignas(GYRE__APART_BYTES) _Atomic uint64_t started, done, waited_ns;
    uint64_t known_tail;
    gyre__link *recent[GYRE__PREFETCH_JOBS]; /* The last completions that it sent. They are never dereferenced. */
    struct gyre__pool *pool;

    /* The thread sets these when it starts, `thread_id` last. */
    pthread_t thread;
    _Atomic clockid_t cpu_clock;
    _Atomic pid_t thread_id;

    atomic_bool retiring; /* The thread will end after its job, and has not been replaced yet. */

    /* Only the monitor uses these. */
    bool low_priority;
    uint64_t counted_cpu_ns;
} gyre__worker;

typedef struct gyre__pool {
    unsigned size;
    atomic_uint threads;
    bool has_monitor;
    atomic_bool monitor_sleeps;
    sem_t wake_up, monitor_wake_up;
    alignas(GYRE__APART_BYTES) _Atomic uint64_t submitted, cancelled;
    alignas(GYRE__APART_BYTES) atomic_uint idle; /* Counts the workers that sleep, and those that search. */
    alignas(GYRE__APART_BYTES) atomic_bool spin_taken;
    gyre__spin spin;
    gyre__worker workers[GYRE_POOL_THREAD_LIMIT];
    gyre__job_queue queue;
} gyre__pool;

/** Adds to a counter that has one writer at a time, without a locked instruction. */
static inline void gyre__count_up(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount, memory_order_release);
}

/** Starts one more thread. */
int gyre__worker_start(gyre__pool *pool);

/** Starts a replacement thread. It takes over once the worker's current thread has finished its job or been woken. */
int gyre__worker_replace(gyre__worker *self);

/** Makes sure that a worker will look at the queue, unless all are running jobs. */
void gyre__workers_alert(gyre__pool *pool);
void gyre__workers_wake_all(gyre__pool *pool);

/** @return How many workers are running a job, searching for one, or waiting for a CPU to do either. */
unsigned gyre__workers_awake(const gyre__pool *pool);

/** What happened in one period of the monitor. All fields but the first are sums over CPUs or threads. */
typedef struct gyre__usage {
    uint64_t elapsed_ns, capacity_ns;
    uint64_t awake_ns, workers_cpu_ns, process_cpu_ns;
} gyre__usage;

/** The priority that the workers should have. Zeroed, it is the normal one, and the monitor may sleep. */
typedef struct gyre__priority {
    bool low;
    unsigned periods_left;
} gyre__priority;

void gyre__priority_update(gyre__priority *self, const gyre__usage *used);

/** Starts the thread that adjusts the workers' priority. It sleeps until gyre__monitor_wake(). */
int gyre__monitor_start(gyre__pool *pool);
void gyre__monitor_wake(gyre__pool *pool);

#endif
