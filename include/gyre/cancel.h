/*
 * Cancel tokens: the one way to cancel an operation or give it a deadline.
 *
 * A token fires once and stays fired. Operations that hold it end with -ECANCELED, or -ETIMEDOUT when a deadline fired
 * it, and later ones are refused with the same status. An operation that had already succeeded reports its success.
 */
#ifndef GYRE_CANCEL_H
#define GYRE_CANCEL_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

/** Creates a token. It also fires, with the same status, when `parent` does; `parent` may be NULL. */
int gyre_cancel_create(gyre_loop *loop, gyre_cancel *parent, gyre_cancel **cancel);

/**
 * Gives a token a second parent, so that it fires when either parent does, such as a request's token and a server's. If
 * `parent` has fired already, the token fires now.
 *
 * @return 0, -EALREADY if the token has a second parent, or -ELOOP if `parent` is the token or one of its descendants.
 */
GYRE_MUST_USE int gyre_cancel_join(gyre_cancel *cancel, gyre_cancel *parent);

/**
 * Releases a token that you created. The token and its deadline keep working for the operations and children that still
 * use it. The token of a fiber, promise, batch or core is the library's, and gives -EBADF.
 */
int gyre_cancel_destroy(gyre_cancel *cancel);

/** Fires the token with -ECANCELED, unless it has fired. No operation's callback runs inside this call. */
int gyre_cancel_fire(gyre_cancel *cancel);

/** @return 0 until the token fires, then -ECANCELED or -ETIMEDOUT. A NULL token gives 0. */
GYRE_MUST_USE int gyre_cancel_status(const gyre_cancel *cancel);

/**
 * Sets or moves the token's deadline, in constant time. UINT64_MAX removes it. A deadline does not keep the loop
 * running.
 *
 * @return 0, or the token's status if it has fired.
 */
int gyre_cancel_after(gyre_cancel *cancel, uint64_t timeout_ns);
int gyre_cancel_at(gyre_cancel *cancel, uint64_t deadline_ns);

typedef struct gyre_subscription gyre_subscription;

/**
 * Calls `fn` when the token fires, from inside the call that fires it. `fn` should only stop what you had started.
 *
 * @return 0, or the token's status if it has fired.
 */
GYRE_MUST_USE int gyre_subscription_create(gyre_cancel *cancel, void (*fn)(void *arg, int status), void *arg,
                                           gyre_subscription **subscription);

/** Ends a subscription, before, during or after its call. */
int gyre_subscription_destroy(gyre_subscription *subscription);

GYRE_END_DECLS

#endif
