/*
 * Operations that wait in the queue of a semaphore or channel, from where any thread may complete them.
 *
 * The locks are not in those objects, but in a static table that is indexed by their addresses. So a waiter whose token
 * fires can always take its lock, even if another thread has just completed it and freed the object.
 */
#ifndef GYRE_FLOW_WAITER_H
#define GYRE_FLOW_WAITER_H

#include "loop/op.h"

#include <pthread.h>

typedef struct gyre__waiter {
    gyre__link link; /* In the object's queue, under `lock`. */
    pthread_mutex_t *lock;
    union {
        uint64_t fiber_id; /* Of the fiber that awaits a mutex. */
        gyre_op *select;   /* In a channel's receiver: its select, or NULL if it is an operation of its own. */
    };
    gyre__task delivery;
} gyre__waiter;

/** @return The lock of an object that threads share. Its holder never waits or calls user code. */
__attribute__((returns_nonnull)) pthread_mutex_t *gyre__lock_of(const void *object);

/* An object of one loop has NULL for a lock. */
static inline void gyre__lock(pthread_mutex_t *lock)
{
    if (lock)
        pthread_mutex_lock(lock);
}

static inline void gyre__unlock(pthread_mutex_t *lock)
{
    if (lock)
        pthread_mutex_unlock(lock);
}

/**
 * Creates an operation whose state is a waiter, given a resolved token. The operation's `result` holds a sender's item
 * until that is taken.
 */
static inline int gyre__waiter_create(gyre_loop *loop, const gyre_cancel *cancel, gyre_cb *cb, void *arg,
                                      gyre__waiter **waiter)
{
    gyre_op *op = NULL;
    int status = gyre__op_create(loop, sizeof(gyre__waiter), cancel, cb, arg, &op);
    if (status == 0)
        *waiter = (gyre__waiter *)op->state;
    return status;
}

static inline gyre_result *gyre__waiter_result(gyre__waiter *waiter)
{
    return &gyre__op_of(waiter)->result;
}

/** Completes a waiter that has never been in a queue. */
static inline void gyre__waiter_deliver(gyre__waiter *waiter, const gyre_result *result)
{
    *gyre__waiter_result(waiter) = *result;
    gyre__op_deliver(gyre__op_of(waiter));
}

gyre_op_cancel_fn gyre__waiter_on_cancel;
void gyre__waiter_send_home(gyre__waiter *waiter);

/* The calls below need the lock. A queue that is all zeros is empty. */

static inline void gyre__waiter_link(gyre__list *queue, gyre__waiter *waiter)
{
    if (!queue->next)
        gyre__list_init(queue);
    gyre__list_push(queue, &waiter->link);
}

/** Puts a waiter in a queue, from which its token takes it out. */
static inline void gyre__waiter_push(gyre__list *queue, gyre__waiter *waiter, pthread_mutex_t *lock,
                                     gyre_cancel *cancel)
{
    gyre__waiter_link(queue, waiter);
    waiter->lock = lock;
    gyre__op_watch(gyre__op_of(waiter), cancel, gyre__waiter_on_cancel);
}

static inline gyre__waiter *gyre__waiter_first(const gyre__list *queue)
{
    return !queue->next || gyre__list_empty(queue) ? NULL : GYRE__OWNER(queue->next, gyre__waiter, link);
}

/** Takes a waiter of this thread's loop out of its queue, and completes it. */
__attribute__((always_inline)) static inline void gyre__waiter_complete_here(gyre__waiter *waiter,
                                                                             const gyre_result *result)
{
    gyre_op *op = gyre__op_of(waiter);
    op->result = *result;
    gyre__unlink(&waiter->link);
    gyre__op_unwatch(op);
    gyre__op_deliver(op);
}

/** Takes a waiter out of its queue, and completes it on its own loop. */
__attribute__((always_inline)) static inline void gyre__waiter_complete(gyre__waiter *waiter, const gyre_result *result)
{
    if (gyre__loop_check(gyre__op_of(waiter)->loop) == 0) {
        gyre__waiter_complete_here(waiter, result);
        return;
    }
    *gyre__waiter_result(waiter) = *result;
    gyre__unlink(&waiter->link);
    gyre__waiter_send_home(waiter);
}

void gyre__waiters_fail(gyre__list *queue, int status);

#endif
