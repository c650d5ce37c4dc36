/* Fibers that are cancelled and joined together. */
#include "loop/handle.h"

#include <gyre/fiber.h>

struct gyre_fiber_group {
    gyre__handle handle;
    gyre_cancel *token;
    size_t members;
    gyre_result outcome;

    /*
     * A join is not a gyre_op, since a fired token would refuse that. Its task is on that token, then in the ready
     * queue.
     */
    gyre__watch join;
    gyre_cb *join_cb;
    void *join_arg;
};

static void report_join(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_fiber_group *self = GYRE__OWNER(task, gyre_fiber_group, join.task);
    gyre_result outcome = self->outcome;
    self->outcome = (gyre_result){0};
    gyre__watch_stop(&self->join);
    gyre__call_back(self->join_cb, self->join_arg, &outcome);
}

static void check_empty(gyre_fiber_group *self)
{
    if (self->members > 0)
        return;
    if (self->join.token)
        gyre__queue(&self->handle.loop->ready, &self->join.task, report_join);
    if (self->handle.closing) {
        gyre__cancel_release(self->token);
        gyre__handle_closed(&self->handle, 0);
    }
}

static void close_group(gyre__handle *handle)
{
    gyre_fiber_group *self = (gyre_fiber_group *)handle;
    gyre__cancel_fire(self->token, -ECANCELED);
    check_empty(self);
}

static const gyre__handle_type group_type = {.name = "fiber group", .close = close_group};

int gyre_fiber_group_create(gyre_loop *loop, gyre_cancel *cancel, gyre_fiber_group **out)
{
    gyre__handle *handle = NULL;
    int status = out ? gyre__handle_create(loop, &group_type, sizeof(gyre_fiber_group), &handle) : -EINVAL;
    if (status < 0)
        return status;
    gyre_fiber_group *self = (gyre_fiber_group *)handle;
    status = gyre__cancel_create(loop, cancel, &self->token);
    if (status < 0)
        gyre__handle_discard(handle);
    else
        *out = gyre__pointer_to(self);
    return status;
}

static void on_member_returned(void *arg, const gyre_result *result)
{
    gyre_fiber_group *self = arg;
    if (self->outcome.status == 0 && result->status < 0) {
        self->outcome.status = result->status;
        self->outcome.cause = result->cause;
    }
    self->outcome.count++;
    gyre_result_release(result);
    self->members--;
    check_empty(self);
}

static void on_join_cancelled(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_fiber_group *self = GYRE__OWNER(task, gyre_fiber_group, join.task);
    gyre__cancel_fire(self->token, self->join.token->status);
}

/* Also takes a join back from the ready queue, when a member arrives just after the last one left. */
static void watch_join(gyre_fiber_group *self)
{
    gyre__unlink(&self->join.task.link);
    if (self->join.token->status < 0)
        on_join_cancelled(self->handle.loop, &self->join.task);
    else
        gyre__queue(&self->join.token->watches, &self->join.task, on_join_cancelled);
}

int gyre_fiber_group_spawn(gyre_fiber_group *self, gyre_fn *fn, void *fn_arg)
{
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    if (status == 0)
        status = gyre_fiber_spawn(self->handle.loop, fn, fn_arg, self->token, on_member_returned, self);
    if (status == 0 && self->members++ == 0 && self->join.token)
        watch_join(self);
    return status;
}

int gyre_fiber_group_cancel(gyre_fiber_group *self)
{
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    return status < 0 ? status : gyre_cancel_fire(self->token);
}

int gyre_fiber_group_join(gyre_fiber_group *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    if (status < 0)
        return status;
    if (cancel && cancel->loop != self->handle.loop)
        return -EINVAL;
    if (self->join.token)
        return -EBUSY;
    self->join_cb = cb;
    self->join_arg = arg;
    gyre__watch_hold(&self->join, cancel ? cancel : self->handle.loop->root);
    watch_join(self);
    check_empty(self);
    return 0;
}

int gyre_fiber_group_close(gyre_fiber_group *self, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(self, cb, arg);
}
