/* Operations. Unlike those of users, the library's own can submit requests to the ring. */
#ifndef GYRE_LOOP_OP_H
#define GYRE_LOOP_OP_H

#include "loop/cancel.h"

#include <gyre/op.h>

enum {
    GYRE__MAX_STATE_BYTES = 1 << 30, /* For an operation or a handle. */
    GYRE__MAX_OPERATIONS = 1 << 25,
};

/** Receives the kernel's result, or the token's status if the token cancelled the request. */
typedef void gyre__step_fn(gyre_op *op, int result);

struct gyre_op {
    gyre__stamp stamp; /* Zero in the library's own operations. */
    gyre__watch watch; /* On the token until the operation completes, then in the ready queue. */
    gyre__link link;   /* Among the loop's operations, until it completes. */
    gyre_loop *loop;
    gyre_cb *cb;
    void *arg;
    gyre_op_cancel_fn *on_cancel;
    gyre__step_fn *step;
    gyre_result result;
    uint32_t size;
    gyre__request request;
    bool referenced, holds_clock;
    bool reserved; /* Whether it has a place in the request table. */
    max_align_t state[];
};

/** As gyre_op_begin(), but it gives the operation's address. */
int gyre__op_begin(gyre_loop *loop, size_t state_bytes, gyre_op_cancel_fn *on_cancel, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg, gyre_op **op);

/*
 * An operation that needs no request, and may have its result at once, can begin in steps. After gyre__op_create() it
 * goes to gyre__op_deliver() or gyre__op_free(), or else to gyre__op_watch(), which makes it like any other.
 */

/** Checks the loop and a resolved token, and makes an operation whose state is not zeroed. */
static inline int gyre__op_create(gyre_loop *loop, size_t state_bytes, const gyre_cancel *cancel, gyre_cb *cb,
                                  void *arg, gyre_op **out)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    if (state_bytes > GYRE__MAX_STATE_BYTES || loop->operations >= GYRE__MAX_OPERATIONS)
        return -ENOBUFS;
    status = gyre__cancel_check(loop, cancel);
    if (status < 0)
        return status;
    gyre_op *op = gyre__take(loop, sizeof *op + state_bytes);
    if (!op)
        return -ENOMEM;
    op->stamp = 0;
    op->watch.token = NULL;
    op->loop = loop;
    op->cb = cb;
    op->arg = arg;
    op->size = (uint32_t)(sizeof *op + state_bytes);
    loop->operations++;
    *out = op;
    return 0;
}

gyre__task_fn gyre__op_on_token, gyre__op_call_back;

/** Makes a created operation pending: it keeps the loop running, and its token can cancel it. */
static inline void gyre__op_watch(gyre_op *op, gyre_cancel *cancel, gyre_op_cancel_fn *on_cancel)
{
    gyre_loop *loop = op->loop;
    op->on_cancel = on_cancel;
    op->request = (gyre__request){0};
    op->referenced = true;
    op->holds_clock = op->reserved = false;
    op->watch.task.link.next = NULL;
    gyre__watch_start(&op->watch, cancel ? cancel : loop->root, gyre__op_on_token);
    gyre__list_push(&loop->ops, &op->link);
    loop->pending++;
}

/** Undoes gyre__op_watch(). */
static inline void gyre__op_unwatch(gyre_op *op)
{
    gyre_loop *loop = op->loop;
    assert(op->watch.token && !gyre__request_busy(&op->request));
    gyre__unlink(&op->link);
    loop->pending -= op->referenced;
    op->referenced = false;
    if (op->holds_clock)
        loop->clock_holds--;
    if (op->reserved)
        gyre__ring_unreserve(loop->ring, 1);
    gyre__watch_stop(&op->watch);
}

/** Queues the callback of an operation that is not pending, with the `result` that it holds. */
static inline void gyre__op_deliver(gyre_op *op)
{
    op->watch.task.run = gyre__op_call_back;
    gyre__list_push(&op->loop->ready, &op->watch.task.link);
}

/** Ends an operation that is not pending, with no callback. */
static inline void gyre__op_free(gyre_op *op)
{
    op->loop->operations--;
    gyre__give_stamped(op->loop, op, op->size);
}

/** @return The operation that the turn would call back as soon as the running callback returned, or NULL. */
static inline gyre_op *gyre__op_next_call(const gyre_loop *loop)
{
    gyre__task *task = gyre__next_ready(loop);
    return task && task->run == gyre__op_call_back ? GYRE__OWNER(task, gyre_op, watch.task) : NULL;
}

/**
 * Ends the callback of the loop's `calling` operation without returning from it, and begins that of the operation that
 * gyre__op_next_call() gave. The caller does that callback's work.
 */
static inline void gyre__op_begin_next_call(gyre_loop *loop)
{
    gyre_op *last = loop->calling;
    loop->calling = GYRE__OWNER(gyre__take_ready(loop), gyre_op, watch.task);
    loop->operations--;
    gyre__give_stamped(loop, last, last->size);
}

static inline gyre_op *gyre__op_of(void *state)
{
    return GYRE__OWNER(state, gyre_op, state);
}

/** @return 0, or the status of the operation's token if it has fired. */
static inline int gyre__op_cancelled(const gyre_op *op)
{
    return op->watch.token->status;
}

/** Keeps virtual time from advancing until the operation completes. */
static inline void gyre__op_hold_clock(gyre_op *op)
{
    op->holds_clock = true;
    op->loop->clock_holds++;
}

/** Starts the operation's next request, which its token cancels. An operation has one in flight at most. */
void gyre__op_submit(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step);

/** The usual last step: an error becomes the status, anything else the count. */
void gyre__op_finish(gyre_op *op, int result);

/** Completes an operation and calls back at once. Only for a task or timer that does nothing afterwards. */
void gyre__op_complete_now(gyre_op *op, gyre_result result);

/** Chooses whether a pending operation keeps the loop running. `op` may be NULL. */
void gyre__op_set_referenced(gyre_op *op, bool referenced);

/** Hands a result to `cb`, or releases it if there is none. */
void gyre__call_back(gyre_cb *cb, void *arg, const gyre_result *result);

#endif
