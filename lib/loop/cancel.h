/* Tokens, as operations see them. */
#ifndef GYRE_LOOP_CANCEL_H
#define GYRE_LOOP_CANCEL_H

#include "loop/generation.h"

#include <gyre/cancel.h>

/** A task that runs when its token fires. It keeps the token alive, even while it is moved to another queue. */
typedef struct gyre__watch {
    gyre__task task;
    gyre_cancel *token;
} gyre__watch;

struct gyre_cancel {
    gyre__stamp stamp;
    gyre_loop *loop;
    gyre__list watches;
    gyre__watch parent;
    struct gyre__join *join; /* The second parent, or NULL. */
    gyre__timer deadline;
    size_t references;
    int status;
    bool owned; /* It came from gyre_cancel_create(), and has not been destroyed. */
};

/** As gyre_cancel_create(), but it gives the token's address, and only gyre__cancel_release() ends the token. */
int gyre__cancel_create(gyre_loop *loop, gyre_cancel *parent, gyre_cancel **token);

/** Whether an operation on `loop` may start with `token`. NULL stands for the loop's root token. */
static inline int gyre__cancel_check(const gyre_loop *loop, const gyre_cancel *token)
{
    if (!token)
        token = loop->root;
    return token->loop == loop ? token->status : -EINVAL;
}

/** Keeps a token alive, without watching it yet. */
static inline void gyre__watch_hold(gyre__watch *watch, gyre_cancel *token)
{
    watch->token = token;
    token->references++;
}

/** Starts watching a token that has not fired. */
static inline void gyre__watch_start(gyre__watch *watch, gyre_cancel *token, gyre__task_fn *on_fire)
{
    gyre__watch_hold(watch, token);
    gyre__queue(&token->watches, &watch->task, on_fire);
}

/** Frees a token that has lost its last reference, and so perhaps its ancestors. */
void gyre__cancel_free(gyre_cancel *token);

/** `token` may be NULL. */
static inline void gyre__cancel_release(gyre_cancel *token)
{
    if (token && --token->references == 0)
        gyre__cancel_free(token);
}

/** Takes the watch out of whatever queue it is in, and releases its token if it has one. */
static inline void gyre__watch_stop(gyre__watch *watch)
{
    gyre_cancel *token = watch->token;
    gyre__unlink(&watch->task.link);
    watch->token = NULL;
    gyre__cancel_release(token);
}

/** Fires a token with `status`, unless it has fired. */
void gyre__cancel_fire(gyre_cancel *token, int status);

#endif
