/* A promise's life: its references, settling it, and handing its result to reactions. */
#include "flow/promise.h"

#include <assert.h>

enum {
    MAX_ERRNO = 4095
};

static bool is_placeholder(const gyre_promise *self)
{
    return (uintptr_t)self >= (uintptr_t)-MAX_ERRNO;
}

int gyre__promise_check(const gyre_promise *self)
{
    if (!self)
        return -EINVAL;
    return is_placeholder(self) ? (int)(intptr_t)self : gyre__loop_check(self->token->loop);
}

static gyre_promise *ended(void)
{
    gyre__misuse("a call on a promise", GYRE__ENDED);
    return gyre__promise_error(-EBADF);
}

/* @return The address behind a user's pointer, or a placeholder. */
static gyre_promise *resolve(const gyre_promise *pointer)
{
    if (!is_placeholder(pointer))
        GYRE__RESOLVE_OR(pointer, ended());
    return (gyre_promise *)pointer;
}

/* As resolve(), for the calls that need a reference to the promise. */
static gyre_promise *resolve_held(const gyre_promise *pointer)
{
    gyre_promise *self = resolve(pointer);
    int status = gyre__promise_check(self);
    if (status < 0)
        return gyre__promise_error(status);
    return self->holds > 0 ? self : ended();
}

gyre_promise *gyre__promise_take(gyre_promise *pointer)
{
    gyre_promise *self = resolve_held(pointer);
    if (is_placeholder(self))
        return self;
    if (self->user_holds == 0)
        return ended();
    self->user_holds--;
    return self;
}

gyre_promise *gyre__promise_give(gyre_promise *self)
{
    if (is_placeholder(self))
        return self;
    self->user_holds++;
    return gyre__pointer_to(self);
}

gyre_promise *gyre__promise_begin(gyre_loop *loop, gyre_cancel *cancel)
{
    gyre_cancel *token = NULL;
    int status = gyre__cancel_create(loop, cancel, &token);
    if (status < 0)
        return gyre__promise_error(status);
    gyre_promise *self = gyre__take_stamped(loop, sizeof *self, "promise");
    if (!self) {
        gyre__cancel_release(token);
        return gyre__promise_error(-ENOMEM);
    }
    *self = (gyre_promise){.stamp = self->stamp, .token = token, .holds = 1};
    gyre__list_init(&self->reactions);
    return self;
}

gyre_promise *gyre_promise_begin(gyre_loop *loop, gyre_cancel *cancel)
{
    return gyre__promise_give(gyre__promise_begin(loop, cancel));
}

static gyre_result hand_over(gyre_promise *self)
{
    gyre_result result = self->result;
    self->result.release = NULL;
    self->origin.put_back = NULL;
    gyre__watch_stop(&self->watch);
    return result;
}

/* An operation that is under way still needs its promise, though nobody holds it. */
static void free_if_unused(gyre_promise *self)
{
    if (self->holds > 0 || !(self->settled || self->by_hand))
        return;
    gyre_result result = hand_over(self);
    gyre_cancel *token = self->token;
    gyre__give_stamped(token->loop, self, sizeof *self);
    gyre__cancel_release(token);
    gyre_result_release(&result);
}

void gyre__promise_release(gyre_promise *self)
{
    self->holds--;
    free_if_unused(self);
}

static void drop_result(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_promise *self = GYRE__OWNER(task, gyre_promise, watch.task);
    gyre_result result = hand_over(self);
    self->result = (gyre_result){.status = -ECANCELED};
    gyre_result_release(&result);
}

/*
 * A result may own a handle, so it is released before an ending loop closes its handles, but after reactions have run.
 */
static void on_loop_end(gyre_loop *loop, gyre__task *task)
{
    gyre__queue(&loop->closes, task, drop_result);
}

static void watch(gyre__watch *self, gyre_cancel *token, gyre__task_fn *on_fire)
{
    if (token->status == 0) {
        gyre__watch_start(self, token, on_fire);
        return;
    }
    gyre__watch_hold(self, token);
    on_fire(token->loop, &self->task);
}

static void settle(gyre_promise *self, const gyre_result *result)
{
    gyre_loop *loop = self->token->loop;
    self->settled = true;
    self->result = *result;
    gyre__watch_stop(&self->watch);
    if (result->release)
        watch(&self->watch, loop->root, on_loop_end);
    gyre__list_append(&loop->microtasks, &self->reactions);
    free_if_unused(self);
}

static void count_down(gyre_promise *self, const gyre_result *unwanted)
{
    gyre_result_release(unwanted);
    /* Failed promises can wait for each other in a chain of any length, so this loops where it would recurse. */
    while (--self->unfinished == 0) {
        gyre_result result = {.status = self->failure};
        gyre_cb *on_end = self->on_end;
        void *arg = self->on_end_arg;
        self->origin.put_back = NULL;
        settle(self, &result);
        self = on_end == gyre_promise_complete ? resolve(arg) : NULL;
        if (!self || is_placeholder(self) || !self->failure) {
            gyre__call_back(on_end, arg, &result);
            return;
        }
    }
}

void gyre_promise_complete(void *promise, const gyre_result *result)
{
    GYRE__RESOLVE_OR(promise, );
    gyre_promise *self = promise;
    assert(!self->settled && "an operation must call back once");
    (self->failure ? count_down : settle)(self, result);
}

void gyre__promise_set_origin(void *promise, gyre__origin origin)
{
    GYRE__RESOLVE_OR(promise, );
    if (promise)
        ((gyre_promise *)promise)->origin = origin;
}

void gyre_promise_set_source(void *promise, gyre_put_back_fn *fn, void *handle, uint64_t ticket)
{
    gyre__promise_set_origin(promise, (gyre__origin){fn, gyre__pointer_to(handle), ticket, .is_handle = true});
}

gyre_promise *gyre_promise_started(gyre_promise *self, int started)
{
    if (started < 0)
        gyre_promise_complete(self, &(gyre_result){.status = started});
    return self;
}

static void settle_as_cancelled(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_promise *self = GYRE__OWNER(task, gyre_promise, watch.task);
    gyre_promise_complete(self, &(gyre_result){.status = self->token->status});
}

gyre_promise *gyre_promise_create(gyre_loop *loop, gyre_cancel *cancel)
{
    gyre_promise *self = gyre__promise_begin(loop, cancel);
    if (gyre__promise_check(self) == 0) {
        self->by_hand = true;
        watch(&self->watch, self->token, settle_as_cancelled);
    }
    return gyre__promise_give(self);
}

int gyre_promise_settle(gyre_promise *self, gyre_result result)
{
    self = resolve_held(self);
    int status = gyre__promise_check(self);
    if (status < 0)
        return status;
    if (self->settled)
        return -EALREADY;
    if (!self->by_hand || result.status > 0)
        return -EINVAL;
    gyre_promise_complete(self, &result);
    return 0;
}

gyre_promise *gyre_promise_of(gyre_loop *loop, gyre_result result)
{
    gyre_promise *self = result.status > 0 ? gyre__promise_error(-EINVAL) : gyre__promise_begin(loop, NULL);
    if (gyre__promise_check(self) == 0)
        gyre_promise_complete(self, &result);
    else if (gyre__loop_check(loop) == 0)
        gyre_result_release(&result);
    return gyre__promise_give(self);
}

gyre_promise *gyre_promise_retain(gyre_promise *self)
{
    self = resolve_held(self);
    int status = gyre__promise_check(self);
    if (status < 0)
        return gyre__promise_error(status);
    self->holds++;
    return gyre__promise_give(self);
}

int gyre_promise_release(gyre_promise *self)
{
    self = gyre__promise_take(self);
    int status = gyre__promise_check(self);
    if (status == 0)
        gyre__promise_release(self);
    return status;
}

int gyre_promise_status(const gyre_promise *self)
{
    self = resolve_held(self);
    int status = gyre__promise_check(self);
    if (status < 0)
        return status;
    return self->settled ? self->result.status : GYRE_PROMISE_PENDING;
}

gyre_cancel *gyre_promise_token(const gyre_promise *self)
{
    self = resolve_held(self);
    return gyre__promise_check(self) == 0 ? gyre__pointer_to(self->token) : NULL;
}

int gyre_promise_cancel(gyre_promise *self)
{
    self = resolve_held(self);
    int status = gyre__promise_check(self);
    return status < 0 ? status : gyre_cancel_fire(self->token);
}

gyre_promise *gyre__promise_fail_later(gyre_promise *self, int status)
{
    if (self->holds == 1)
        gyre__cancel_fire(self->token, -ECANCELED);
    if (self->holds > 1 || self->settled) {
        gyre__promise_release(self);
        return gyre__promise_error(status);
    }
    if (!self->failure) {
        self->failure = status;
        self->unfinished = 1;
    }
    return self;
}

int gyre__promise_wait_then_fail(gyre_promise *self, int status, gyre_cb *cb, void *arg)
{
    if (gyre__promise_fail_later(self, status) != self)
        return status;
    self->on_end = cb;
    self->on_end_arg = arg;
    gyre__promise_release(self);
    return 0;
}

int gyre__promise_accept(const gyre_loop *loop, gyre_promise *self)
{
    int status = gyre__promise_check(self);
    if (status < 0 || self->token->loop == loop)
        return status;
    gyre__promise_wait_then_fail(self, -EINVAL, NULL, NULL);
    return -EINVAL;
}

static void run_reaction(gyre_loop *loop, gyre__task *task)
{
    gyre__reaction *self = GYRE__OWNER(task, gyre__reaction, task);
    gyre_promise *source = self->source;
    int token_status = self->watch.token->status;
    gyre__watch_stop(&self->watch);
    if (!source || (source->holds > 1 && self->yields && token_status < 0)) {
        if (source)
            gyre__promise_release(source);
        self->fn(loop, self, (gyre_result){.status = token_status});
        return;
    }
    if (source->holds == 1)
        self->origin = source->origin;
    gyre_result result = hand_over(source);
    gyre__promise_release(source);
    self->fn(loop, self, result);
}

static void cancel_reaction(gyre_loop *loop, gyre__task *task)
{
    gyre__reaction *self = GYRE__OWNER(task, gyre__reaction, watch.task);
    if (self->source->settled)
        return;
    if (self->source->holds == 1) {
        gyre__cancel_fire(self->source->token, self->watch.token->status);
        return;
    }
    gyre__promise_release(self->source);
    self->source = NULL;
    gyre__queue(&loop->microtasks, &self->task, run_reaction);
}

/* A cancel moves up a chain by one link per microtask, so that a long chain cannot overflow the stack. */
static void on_reaction_token(gyre_loop *loop, gyre__task *task)
{
    gyre__queue(&loop->microtasks, task, cancel_reaction);
}

void gyre__react(gyre__reaction *self, gyre_promise *source, gyre_cancel *token, gyre__reaction_fn *fn)
{
    *self = (gyre__reaction){.source = source, .fn = fn};
    gyre__queue(source->settled ? &token->loop->microtasks : &source->reactions, &self->task, run_reaction);
    watch(&self->watch, token, on_reaction_token);
}
