/*
 * A fiber on another loop. Both threads share one record, in the state of the caller's operation, and the target may
 * not touch it after replying. So if a cancel message is on its way, the target waits for it before it replies.
 */
#include "loop/mailbox.h"
#include "loop/op.h"

#include <gyre/fiber.h>

#include <stdatomic.h>

enum {
    STARTED = 1,
    CANCELLED = 2,
    ENDED = 4
};

typedef struct remote_fiber {
    gyre_mailbox *home, *target;
    gyre_fn *fn;
    void *fn_arg;
    atomic_uint events;
    int cancel_status;
    gyre__task message, cancel; /* `message` carries the start, and then the reply. */

    /* Only the target's thread uses these. */
    gyre_loop *loop;
    gyre_cancel *token;
    gyre_result result;
    bool cancel_received;
} remote_fiber;

static void on_reply(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    remote_fiber *self = GYRE__OWNER(task, remote_fiber, message);
    gyre_op_complete(gyre__op_of(self), self->result);
}

static void reply(remote_fiber *self)
{
    gyre__cancel_release(self->token);
    gyre__mailbox_send(self->home, &self->message, on_reply);
}

static void on_fiber_returned(void *arg, const gyre_result *result)
{
    remote_fiber *self = arg;
    self->result = *result;
    if (atomic_fetch_or(&self->events, ENDED) & CANCELLED && !self->cancel_received)
        self->loop->pending++;
    else
        reply(self);
}

static void on_cancel_message(gyre_loop *loop, gyre__task *task)
{
    remote_fiber *self = GYRE__OWNER(task, remote_fiber, cancel);
    self->cancel_received = true;
    if (self->events & ENDED) {
        loop->pending--;
        reply(self);
    } else {
        gyre__cancel_fire(self->token, self->cancel_status);
    }
}

static void on_cancel(gyre_op *op, int status)
{
    remote_fiber *self = gyre_op_state(op);
    self->cancel_status = status;
    if (atomic_fetch_or(&self->events, CANCELLED) == STARTED)
        gyre__mailbox_send(self->target, &self->cancel, on_cancel_message);
}

static void start(gyre_loop *loop, gyre__task *task)
{
    remote_fiber *self = GYRE__OWNER(task, remote_fiber, message);
    self->loop = loop;
    int status = gyre__cancel_create(loop, NULL, &self->token);
    if (status == 0)
        status = gyre_fiber_spawn(loop, self->fn, self->fn_arg, self->token, on_fiber_returned, self);
    if (status < 0) {
        self->result.status = status;
        reply(self);
    } else if (atomic_fetch_or(&self->events, STARTED) & CANCELLED) {
        on_cancel_message(loop, &self->cancel);
    }
}

/* The start takes two steps: a post, which an ended loop can refuse, and then a task, which is told its loop. */
static void on_arrival(void *arg)
{
    remote_fiber *self = arg;
    gyre__mailbox_send(self->target, &self->message, start);
}

int gyre_fiber_spawn_on(gyre_loop *loop, gyre_mailbox *target, gyre_fn *fn, void *fn_arg, gyre_cancel *cancel,
                        gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = fn ? gyre__op_begin(loop, sizeof(remote_fiber), on_cancel, cancel, cb, arg, &op) : -EINVAL;
    if (status < 0)
        return status;
    remote_fiber *self = gyre_op_state(op);
    *self = (remote_fiber){.home = loop->mailbox, .target = target, .fn = fn, .fn_arg = fn_arg};
    status = gyre_mailbox_post(target, on_arrival, self);
    if (status < 0)
        gyre_op_abandon(op);
    return status;
}
