/*
 * Operations of your own. One built on these calls keeps the library's contract, and so works with callbacks, promises
 * and fibers alike. Most of the library's operations are built on them too. Stream reads and UDP receives keep their
 * state in their handles instead, to save memory and time.
 */
#ifndef GYRE_OP_H
#define GYRE_OP_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

typedef struct gyre_op gyre_op;

/** Called when the operation's token fires. It should stop the work, so that gyre_op_complete() follows soon. */
typedef void gyre_op_cancel_fn(gyre_op *op, int status);

/**
 * Begins an operation, which keeps the loop running until it completes.
 *
 * It comes with `state_bytes` of zeroed memory, which is valid until its callback has returned.
 * `on_cancel` may be NULL where the operation only passes gyre_op_token() on to others. Destroying the loop cancels
 * the operation, with or without a token, and waits for it.
 *
 * @return 0, or an error to return to your caller.
 */
GYRE_MUST_USE int gyre_op_begin(gyre_loop *loop, size_t state_bytes, gyre_op_cancel_fn *on_cancel, gyre_cancel *cancel,
                                gyre_cb *cb, void *arg, gyre_op **op);

/**
 * Ends an operation. Its callback gets `result` in an I/O phase, never inside this call.
 *
 * Any thread may call this, even while the loop is being destroyed, if nothing else can end the operation meanwhile.
 * That thread must not touch the operation or its state afterwards, and it blocks while the loop's mailbox is full.
 */
void gyre_op_complete(gyre_op *op, gyre_result result);

/**
 * As gyre_op_complete(), but the callback runs ahead of the others that wait. This lets a connection process all its
 * buffered input in one turn, and send its replies together. Limit how many times in a row you use it, since it delays
 * every other callback.
 */
void gyre_op_complete_next(gyre_op *op, gyre_result result);

/**
 * Calls `fn` where gyre_op_complete_next() would call back. A call that has its result at once can check its token and
 * use this, at a fraction of the cost of an operation.
 *
 * @return 0, -ENOMEM, or -ECANCELED once the loop is ending.
 */
GYRE_MUST_USE int gyre_call_next(gyre_loop *loop, gyre_fn *fn, void *arg);

/**
 * Calls `fn` where gyre_immediate() would, so that a pending operation can let the loop run before it goes on. Unlike
 * that call it also works while the loop is ending, since the loop waits for the operation anyway.
 */
GYRE_MUST_USE int gyre_op_yield(gyre_op *op, gyre_fn *fn, void *arg);

/** Undoes gyre_op_begin() with no callback, for a call that is about to return an error after all. */
void gyre_op_abandon(gyre_op *op);

/** Keeps virtual time still until the operation completes, for work that a thread of your own does. */
int gyre_op_hold_clock(gyre_op *op);

void *gyre_op_state(gyre_op *op);
gyre_loop *gyre_op_loop(const gyre_op *op);

/**
 * The token is the caller's, so to cancel the operation's steps yourself or give them a deadline, create a child of it.
 * If the caller gave none it is the loop's own, and a call that would make it fire gives -EINVAL.
 *
 * @return The token to give to the operation's inner steps. It is valid until the operation completes.
 */
gyre_cancel *gyre_op_token(const gyre_op *op);

GYRE_END_DECLS

#endif
