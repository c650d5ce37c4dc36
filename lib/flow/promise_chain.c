/* The links of a chain of promises, and the wait at its end. */
#include "flow/promise.h"

enum {
    ON_SUCCESS = 1,
    ON_FAILURE = 2
};

typedef struct step {
    gyre__reaction reaction;
    gyre_promise *target;
    gyre_then_fn *fn;
    void *arg;
    unsigned occasions;
    uint64_t dropped_links; /* How many promises between its source and its target have been freed. */
} step;

typedef struct waiter {
    gyre__reaction reaction;
    gyre_cb *cb;
    void *arg;
} waiter;

static void pass_on(gyre_loop *loop, gyre__reaction *reaction, gyre_result result)
{
    step *self = GYRE__OWNER(reaction, step, reaction);
    self->target->origin = reaction->origin;
    gyre_promise_complete(self->target, &result);
    gyre__give(loop, self, sizeof *self);
}

/*
 * Each dropped link would have taken a microtask to pass the result on, and that shows in the order of reactions. So
 * the result waits as long in its target, unless no other microtask is there to notice.
 */
static void cross_dropped_links(gyre_loop *loop, gyre__task *task)
{
    step *self = GYRE__OWNER(task, step, reaction.task);
    if (self->dropped_links-- > 0 && !gyre__list_empty(&loop->microtasks))
        gyre__queue(&loop->microtasks, task, cross_dropped_links);
    else
        pass_on(loop, &self->reaction, self->target->result);
}

static void pass_on_later(gyre_loop *loop, gyre__reaction *reaction, gyre_result result)
{
    GYRE__OWNER(reaction, step, reaction)->target->result = result;
    cross_dropped_links(loop, &reaction->task);
}

/* @return The step that follows `promise`, if nothing else can see that promise or cancel through its token. */
static step *only_follower(const gyre_promise *promise)
{
    if (gyre__list_empty(&promise->reactions))
        return NULL;
    gyre__reaction *reaction = GYRE__OWNER(promise->reactions.next, gyre__reaction, task.link);
    if ((reaction->fn != pass_on && reaction->fn != pass_on_later) || promise->holds != 1)
        return NULL;
    const gyre_cancel *token = promise->token;
    bool in_use = token->references != 1 || token->status < 0 || token->join || gyre__linked(&token->deadline.link);
    return in_use ? NULL : GYRE__OWNER(reaction, step, reaction);
}

/* A loop of reactions adds a link in each round. So a step whose target would only pass its result on skips it. */
static void drop_needless_link(gyre_loop *loop, step *self)
{
    gyre_promise *link = self->target;
    step *follower = only_follower(link);
    if (!follower)
        return;
    self->target = follower->target;
    self->dropped_links = follower->dropped_links + 1;
    gyre__unlink(&follower->reaction.task.link);
    gyre__watch_stop(&follower->reaction.watch);
    gyre__give(loop, follower, sizeof *follower);
    link->settled = true;
    gyre__promise_release(link);
}

static void follow(gyre_loop *loop, gyre__task *task)
{
    step *self = GYRE__OWNER(task, step, reaction.task);
    drop_needless_link(loop, self);
    gyre__react(&self->reaction, self->reaction.source, self->target->token,
                self->dropped_links ? pass_on_later : pass_on);
}

static void run_step(gyre_loop *loop, gyre__reaction *reaction, gyre_result result)
{
    step *self = GYRE__OWNER(reaction, step, reaction);
    /* The chain may have lost a race, and then nobody would get what the reaction makes of the result. */
    int cancelled = self->target->token->status;
    if (cancelled && gyre__put_back(reaction->origin, &result))
        result = (gyre_result){.status = cancelled};
    bool wanted = self->occasions & (result.status < 0 ? ON_FAILURE : ON_SUCCESS);
    if (wanted || cancelled)
        reaction->origin.put_back = NULL;
    gyre_promise *next = wanted ? self->fn(self->arg, &result) : NULL;
    if (!next) {
        pass_on(loop, reaction, result);
        return;
    }
    next = gyre__promise_take(next);
    int status = gyre__promise_accept(loop, next);
    if (status == 0 && next == self->target) {
        gyre__promise_release(next);
        status = -EDEADLK;
    }
    if (status < 0) {
        pass_on(loop, reaction, (gyre_result){.status = status});
        return;
    }
    /* JavaScript spends a microtask before it follows a returned promise, and that shows in the order of reactions. */
    reaction->source = next;
    gyre__queue(&loop->microtasks, &reaction->task, follow);
}

static gyre_promise *add_step(gyre_promise *source, unsigned occasions, gyre_then_fn *fn, void *arg)
{
    source = gyre__promise_take(source);
    int status = gyre__promise_check(source);
    if (status < 0)
        return gyre__promise_error(status);
    gyre_loop *loop = source->token->loop;
    step *self = fn ? gyre__take(loop, sizeof *self) : NULL;
    gyre_promise *target = self ? gyre__promise_begin(loop, NULL) : gyre__promise_error(fn ? -ENOMEM : -EINVAL);
    if (self && gyre__promise_check(target) == 0) {
        *self = (step){.target = target, .fn = fn, .arg = arg, .occasions = occasions};
        gyre__react(&self->reaction, source, target->token, run_step);
        return gyre__promise_give(target);
    }
    if (self)
        gyre__give(loop, self, sizeof *self);
    return gyre__promise_give(gyre__promise_fail_later(source, gyre__promise_check(target)));
}

gyre_promise *gyre_promise_then(gyre_promise *promise, gyre_then_fn *fn, void *arg)
{
    return add_step(promise, ON_SUCCESS, fn, arg);
}

gyre_promise *gyre_promise_catch(gyre_promise *promise, gyre_then_fn *fn, void *arg)
{
    return add_step(promise, ON_FAILURE, fn, arg);
}

gyre_promise *gyre_promise_always(gyre_promise *promise, gyre_then_fn *fn, void *arg)
{
    return add_step(promise, ON_SUCCESS | ON_FAILURE, fn, arg);
}

static void end_wait(gyre_loop *loop, gyre__reaction *reaction, gyre_result result)
{
    waiter *self = GYRE__OWNER(reaction, waiter, reaction);
    loop->operations--;
    if (self->cb == gyre_promise_complete)
        gyre__promise_set_origin(self->arg, reaction->origin);
    gyre__call_back(self->cb, self->arg, &result);
    gyre__give(loop, self, sizeof *self);
}

int gyre_promise_wait(gyre_promise *promise, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    promise = gyre__promise_take(promise);
    int status = gyre__promise_check(promise);
    if (status < 0)
        return status;
    gyre_loop *loop = promise->token->loop;
    cancel = cancel ? cancel : loop->root;
    waiter *self = cancel->loop == loop ? gyre__take(loop, sizeof *self) : NULL;
    if (!self)
        return gyre__promise_wait_then_fail(promise, cancel->loop == loop ? -ENOMEM : -EINVAL, cb, arg);
    self->cb = cb;
    self->arg = arg;
    loop->operations++;
    gyre__react(&self->reaction, promise, cancel, end_wait);
    return 0;
}
