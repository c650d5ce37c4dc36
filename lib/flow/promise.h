/* Promises, as chains, waits and combinators use them. */
#ifndef GYRE_FLOW_PROMISE_H
#define GYRE_FLOW_PROMISE_H

#include "loop/op.h"

#include <gyre/promise.h>

/** Where a result can be put back. `put_back` is NULL if it cannot, or if a user may have seen the result. */
typedef struct gyre__origin {
    gyre_put_back_fn *put_back;
    void *source;
    uint64_t ticket;
    bool is_handle; /* The source may end first. */
} gyre__origin;

static inline bool gyre__put_back(gyre__origin origin, const gyre_result *result)
{
    if (!origin.put_back || (origin.is_handle && !gyre__resolve(&(void *){origin.source}, NULL)))
        return false;
    return origin.put_back(origin.source, origin.ticket, result);
}

/** Any thread may call this while the promise's operation is pending, since the loop reads the origin only later. */
void gyre__promise_set_origin(void *promise, gyre__origin origin);

struct gyre_promise {
    gyre__stamp stamp;
    gyre_cancel *token;
    gyre__list reactions;
    gyre__watch watch; /* On its token while it waits to be settled by hand; on the root while it owns a result. */
    gyre_result result;
    gyre__origin origin;
    size_t holds;
    size_t user_holds; /* How many of the references belong to users. */
    bool by_hand, settled;

    /* For gyre__promise_fail_later(): the error, how many results to wait for first, and the callback for then. */
    int failure;
    size_t unfinished;
    gyre_cb *on_end;
    void *on_end_arg;
};

/** The placeholder for a promise that could not be made is its error, cast to a pointer. */
static inline gyre_promise *gyre__promise_error(int status)
{
    return (gyre_promise *)(intptr_t)status;
}

/** As gyre_promise_begin(), but it gives the promise's address, and the reference is the library's. */
gyre_promise *gyre__promise_begin(gyre_loop *loop, gyre_cancel *cancel);

/** Takes over a user's reference. @return The promise's address, or a placeholder: -EBADF if users have none left. */
gyre_promise *gyre__promise_take(gyre_promise *pointer);

/** Passes a reference to a user. A placeholder is returned unchanged. */
gyre_promise *gyre__promise_give(gyre_promise *promise);

/** Releases one of the library's references. */
void gyre__promise_release(gyre_promise *promise);

/** @return 0, a placeholder's error, or that of a call from the wrong thread. */
int gyre__promise_check(const gyre_promise *promise);

/**
 * As gyre__promise_check(), and the promise must belong to `loop`. A promise of another loop is released, and cancelled
 * unless it has other references.
 */
int gyre__promise_accept(const gyre_loop *loop, gyre_promise *promise);

/*
 * A call that fails must still wait for the promises that it took, even if memory has run out. So these take a promise,
 * cancel it unless others hold it, and allocate nothing.
 */

/**
 * @return The same promise, which now fails with `status` when it ends; or a placeholder if there is no need to wait.
 */
gyre_promise *gyre__promise_fail_later(gyre_promise *promise, int status);

/** @return 0, and `cb` gets `status` once the promise has ended; or `status` if there is no need to wait. */
int gyre__promise_wait_then_fail(gyre_promise *promise, int status, gyre_cb *cb, void *arg);

/** Gets the result, from the promise queue. By then the reaction is its owner's again, to free or reuse. */
typedef struct gyre__reaction gyre__reaction;
typedef void gyre__reaction_fn(gyre_loop *loop, gyre__reaction *reaction, gyre_result result);

struct gyre__reaction {
    gyre__task task; /* Among its promise's reactions, then in the promise queue. */
    gyre__watch watch;
    gyre_promise *source; /* NULL once the reaction has been cancelled. */
    gyre__reaction_fn *fn;
    gyre__origin origin; /* Of the result that `fn` gets. */
    bool yields;         /* Once its token has fired, it leaves the result to the promise's other holders. */
};

/** Takes `source`, and has `fn` called once. `token` cancels the reaction, and may have fired. */
void gyre__react(gyre__reaction *reaction, gyre_promise *source, gyre_cancel *token, gyre__reaction_fn *fn);

#endif
