/* Handles that have one wait at a time, such as an accept. */
#include "loop/handle.h"

#include <gyre/handle.h>
#include <gyre/promise.h>

static void on_wait_cancelled(gyre_op *op, int status)
{
    gyre__waitable_complete(*(gyre__waitable **)gyre_op_state(op), (gyre_result){.status = status});
}

static gyre_put_back_fn put_back;

static void complete(gyre__waitable *self, uint64_t ticket, gyre_result result)
{
    if (self->wait->cb == gyre_promise_complete && result.status == 0)
        gyre_promise_set_source(self->wait->arg, put_back, self, ticket);
    gyre_op_complete(self->wait, result);
    self->wait = NULL;
}

static bool put_back(void *handle, uint64_t ticket, const gyre_result *result)
{
    gyre__waitable *self = gyre_stamp_object(handle);
    if (!self->wait)
        return !self->handle.closing && gyre__returned_add(&self->returned, ticket, result);
    complete(self, ticket, *result);
    return true;
}

int gyre__waitable_begin(void *waitable, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__waitable *self = waitable;
    int status = gyre__handle_check(self);
    if (status < 0)
        return status;
    if (self->wait)
        return -EBUSY;
    status = gyre__op_begin(self->handle.loop, sizeof(void *), on_wait_cancelled, cancel, cb, arg, &self->wait);
    if (status < 0)
        return status;
    *(gyre__waitable **)gyre_op_state(self->wait) = self;
    gyre__op_set_referenced(self->wait, self->handle.referenced);
    if (self->returned) {
        gyre_result result;
        uint64_t ticket = gyre__returned_take(&self->returned, &result);
        complete(self, ticket, result);
    }
    return 0;
}

void gyre__waitable_complete(gyre__waitable *self, gyre_result result)
{
    if (self->wait)
        complete(self, ++self->last_ticket, result);
    if (self->handle.closing)
        gyre__returned_clear(&self->returned);
}

int gyre__waitable_set_referenced(void *waitable, bool referenced)
{
    GYRE__RESOLVE(waitable);
    gyre__waitable *self = waitable;
    int status = gyre__handle_check(self);
    if (status < 0)
        return status;
    self->handle.referenced = referenced;
    gyre__op_set_referenced(self->wait, referenced);
    return 0;
}
