/*
 * Promises: a result to come, as a value that can be chained and combined. Reactions run from the promise queue, in the
 * order that JavaScript gives them.
 *
 * References. A call that returns a promise gives you one reference to it, and a call that "takes" a promise consumes
 * that reference, even if it fails. So a chain needs no clean-up. To use a promise twice, retain it.
 *
 * Results. The first callback or reaction that receives a promise's result owns it, and later ones get copies that own
 * nothing. If none receives the result, it is released with the promise.
 *
 * Cancelling. When a wait, chain or combinator is cancelled, it cancels the promises that nothing else refers to. It
 * then waits for them, because their operations may be using the caller's memory. A promise that has other references
 * is left running.
 *
 * Errors. No call returns NULL. If a call cannot make a promise (-EINVAL, -EPERM, -ENOMEM), it returns a placeholder
 * that runs no reaction and makes each later call fail with the same error. So only the end of a chain needs a check.
 * If a failing call has promises to cancel, it waits for them and then reports its error as a result.
 */
#ifndef GYRE_PROMISE_H
#define GYRE_PROMISE_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

#define GYRE_PROMISE_PENDING 1
#define GYRE_PROMISE_MEMBER_LIMIT (1 << 24)

typedef struct gyre_promise gyre_promise;

/**
 * Starts any operation and gives a promise of its result. Leave out the last three arguments:
 * `gyre_async(loop, gyre_write, stream, data, size)`. A call that is refused settles the promise with its error.
 */
#define gyre_async(loop, operation, ...) gyre_async_with(loop, NULL, operation, __VA_ARGS__)

/** As gyre_async(), and `cancel` also cancels the operation. */
#define gyre_async_with(loop, cancel, operation, ...) \
    GYRE__ASYNC(GYRE__NAME(__COUNTER__), loop, cancel, GYRE__WITH_TOKEN, operation, __VA_ARGS__)

/** As gyre_async(), for a call that takes no token: `gyre_async_close(loop, gyre_stream_close, stream)`. */
#define gyre_async_close(loop, operation, ...) \
    GYRE__ASYNC(GYRE__NAME(__COUNTER__), loop, NULL, GYRE__WITHOUT_TOKEN, operation, __VA_ARGS__)

/**
 * Creates a promise for gyre_promise_settle(). Keep one reference for that call, and retain the promise for anyone
 * else. If `cancel` (which may be NULL) or the end of the loop cancels it first, it settles with that status. It does
 * not keep the loop running.
 */
GYRE_MUST_USE gyre_promise *gyre_promise_create(gyre_loop *loop, gyre_cancel *cancel);

/**
 * Settles a promise from gyre_promise_create(). On success the promise owns `result`.
 *
 * @return 0, -EALREADY if it has settled, or -EINVAL for a promise that settles by itself.
 */
int gyre_promise_settle(gyre_promise *promise, gyre_result result);

/** Gives a promise that has settled with `result`. */
GYRE_MUST_USE gyre_promise *gyre_promise_of(gyre_loop *loop, gyre_result result);

/** @return `promise`, with one more reference. */
gyre_promise *gyre_promise_retain(gyre_promise *promise);

/** Drops a reference to a promise. Its operation is not cancelled. */
int gyre_promise_release(gyre_promise *promise);

/** @return GYRE_PROMISE_PENDING, or the status that the promise settled with. */
int gyre_promise_status(const gyre_promise *promise);

/** @return The promise's own token, to fire or to give a deadline. It is valid while you hold the promise. */
gyre_cancel *gyre_promise_token(const gyre_promise *promise);

/** Fires that token. */
int gyre_promise_cancel(gyre_promise *promise);

/**
 * A reaction, which owns `*result`. If it returns NULL, whatever it leaves in `*result` is passed on. If it returns a
 * promise, the chain takes that promise and passes on its result instead. A loop in which each reaction returns
 * the promise of the next round runs in constant memory.
 */
typedef gyre_promise *gyre_then_fn(void *arg, gyre_result *result);

/**
 * Each of these takes a promise, and returns a promise of what `fn` passes on. "Then" calls `fn` after a success,
 * "catch" after a failure, and "always" after either. If `fn` is not called, the result is passed on unchanged.
 */
GYRE_MUST_USE gyre_promise *gyre_promise_then(gyre_promise *promise, gyre_then_fn *fn, void *arg);
GYRE_MUST_USE gyre_promise *gyre_promise_catch(gyre_promise *promise, gyre_then_fn *fn, void *arg);
GYRE_MUST_USE gyre_promise *gyre_promise_always(gyre_promise *promise, gyre_then_fn *fn, void *arg);

/**
 * Takes a promise, and calls back with its result from the promise queue. This ends a chain, and is how a fiber awaits
 * one: `gyre_await(gyre_promise_wait, promise)`. If the token has already fired, the call is accepted and then
 * cancelled.
 */
GYRE_MUST_USE int gyre_promise_wait(gyre_promise *promise, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/*
 * The combinators take `count` promises, at most GYRE_PROMISE_MEMBER_LIMIT. Once its result is decided, each cancels
 * the remaining members and waits for them. A result that it does not pass on is put back if it was the next input of a
 * stream, request, channel, socket, listener or signal, so that the next call gets it. Other results are released.
 */

/**
 * Succeeds if all members do, and otherwise fails with the first failure. A success owns `count` results at `data`, in
 * the order of `members`, and must be released before its loop is destroyed. To keep one of them, copy it and set the
 * original's `release` to NULL.
 */
GYRE_MUST_USE gyre_promise *gyre_promise_all(gyre_loop *loop, gyre_promise *const *members, size_t count);

/** Gives the first success, or the first failure if all fail. Unless it is NULL, `*winner` gets that member's index. */
GYRE_MUST_USE gyre_promise *gyre_promise_any(gyre_loop *loop, gyre_promise *const *members, size_t count,
                                             size_t *winner);

/** Gives the first result of either kind. With no members, this and gyre_promise_any() settle with -EINVAL. */
GYRE_MUST_USE gyre_promise *gyre_promise_race(gyre_loop *loop, gyre_promise *const *members, size_t count,
                                              size_t *winner);

/**
 * The three steps of gyre_async(): creating the promise, the callback that settles it, and recording what the
 * operation's call returned.
 */
GYRE_MUST_USE gyre_promise *gyre_promise_begin(gyre_loop *loop, gyre_cancel *cancel);
void gyre_promise_complete(void *promise, const gyre_result *result);
gyre_promise *gyre_promise_started(gyre_promise *promise, int started);

/** Returns an unused result to `handle`, which may be closing. @return false if it must be released instead. */
typedef bool gyre_put_back_fn(void *handle, uint64_t ticket, const gyre_result *result);

/**
 * For an operation that takes its result out of a handle. If its callback is gyre_promise_complete(), it passes the
 * callback's argument to this call. Then `fn` gets the result if a combinator or a cancelled chain has no use for it,
 * unless a callback or reaction has seen it or the handle has ended. Later operations may have run by then, and their
 * results may come back first, so `fn` also gets `ticket`, which tells the handle whose result it is.
 */
void gyre_promise_set_source(void *promise, gyre_put_back_fn *fn, void *handle, uint64_t ticket);

#define GYRE__NAME(number) GYRE__PASTE(gyre__promise_, number)
#define GYRE__PASTE(a, b) a##b
#define GYRE__WITH_TOKEN(promise) gyre_promise_token(promise), GYRE__WITHOUT_TOKEN(promise)
#define GYRE__WITHOUT_TOKEN(promise) gyre_promise_complete, promise
#define GYRE__ASYNC(promise, loop, cancel, ending, operation, ...)                                             \
    __extension__({                                                                                            \
        gyre_promise *const promise = gyre_promise_begin(loop, cancel);                                        \
        gyre_promise_token(promise) ? gyre_promise_started(promise, (operation)(__VA_ARGS__, ending(promise))) \
                                    : (promise);                                                               \
    })

GYRE_END_DECLS

#endif
