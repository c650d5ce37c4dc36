/*
 * Sharing a loop between the costly steps of handshakes and its other work. The steps wait in a queue, and run in every
 * second turn, so that the replies to what arrived during a step are sent before the next. Each time they get as long
 * as the other work has taken since the last time, and at least one of them runs.
 *
 * They do not go to the pool. OpenSSL has global locks, and a loop that wants one from a worker of lower priority on
 * the same CPU spins in pthread_rwlock_wrlock() for up to 100 ms.
 */
#include "base/list.h"
#include "base/util.h"
#include "tls/tls.h"

#include <gyre/memory.h>
#include <gyre/op.h>

#include <time.h>

enum {
    LONGEST_BATCH_NS = 4000000
};

typedef struct step {
    gyre__link link;
    gyre_op *op;
    gyre_job_fn *fn;
    void *data;
} step;

/* It exists only while its loop has steps to run. */
typedef struct queue {
    struct queue *next;
    gyre_loop *loop;
    gyre__list steps;
    uint64_t last_batch_ns;
    bool skips_turn;
} queue;

/* A thread may have several loops. */
static _Thread_local queue *queues;

/* The time for which the thread was preempted is not work. */
static uint64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * GYRE_SECOND + (uint64_t)used.tv_nsec;
}

static queue **place_of(const gyre_loop *loop)
{
    queue **place = &queues;
    while (*place && (*place)->loop != loop)
        place = &(*place)->next;
    return place;
}

static void end_step(gyre_op *op, int status)
{
    step *self = gyre_op_state(op);
    gyre__unlink(&self->link);
    gyre_op_complete(op, (gyre_result){.status = status});
}

/* Reading the clock is a system call. A new queue has no time to make up for, and an empty one is about to end. */
static void run_batch(queue *self)
{
    uint64_t now_ns = self->last_batch_ns ? thread_cpu_ns() : 0;
    uint64_t until_ns = now_ns + gyre__min(now_ns - self->last_batch_ns, LONGEST_BATCH_NS);
    do {
        step *next = GYRE__OWNER(gyre__list_pop(&self->steps), step, link);
        gyre_op_complete(next->op, next->fn(next->data));
    } while (!gyre__list_empty(&self->steps) && (self->last_batch_ns = thread_cpu_ns()) < until_ns);
}

static void on_turn(void *arg, const gyre_result *result)
{
    queue *self = arg;
    int status = result->status;
    if (status == 0 && !self->skips_turn && !gyre__list_empty(&self->steps))
        run_batch(self);
    self->skips_turn = !self->skips_turn;
    if (status == 0 && !gyre__list_empty(&self->steps)) {
        status = gyre_sleep(self->loop, 0, NULL, on_turn, self);
        if (status == 0)
            return;
    }
    while (!gyre__list_empty(&self->steps))
        end_step(GYRE__OWNER(gyre__list_first(&self->steps), step, link)->op, status);
    *place_of(self->loop) = self->next;
    gyre_memory_free(self->loop, self);
}

static int open_queue(gyre_loop *loop, queue **place)
{
    queue *self = gyre_memory_alloc(loop, sizeof *self);
    int status = self ? gyre_sleep(loop, 0, NULL, on_turn, self) : -ENOMEM;
    if (status != 0) {
        gyre_memory_free(loop, self);
        return status;
    }
    *self = (queue){.loop = loop};
    gyre__list_init(&self->steps);
    *place = self;
    return 0;
}

int gyre__tls_pace(gyre_loop *loop, gyre_job_fn *fn, void *data, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    queue **place = place_of(loop);
    int status = *place ? 0 : open_queue(loop, place);
    if (status == 0)
        status = gyre_op_begin(loop, sizeof(step), end_step, cancel, cb, arg, &op);
    if (status != 0)
        return status;
    step *self = gyre_op_state(op);
    *self = (step){.op = op, .fn = fn, .data = data};
    gyre__list_push(&(*place)->steps, &self->link);
    return 0;
}
