/*
 * The handles of add-ons and users. Each is one of the library's handles with a reference count. A handle that has
 * ended but is still retained waits in the loop's list of retained handles. It does not keep the loop running, because
 * whatever retains it may never release it, and a loop must still be able to end.
 */
#include "loop/handle.h"

#include <gyre/handle.h>

typedef struct user_handle {
    gyre__handle handle;
    const gyre_handle_type *type;
    size_t retains; /* Being open counts as one. */
    bool calls_back, aborted;
    max_align_t state[];
} user_handle;

static user_handle *handle_at(const void *state)
{
    return GYRE__OWNER(state, user_handle, state);
}

static void destroy_state(user_handle *self)
{
    if (self->type->destroy)
        self->type->destroy(self->state);
}

static void report_close(gyre__handle *handle, gyre_result result)
{
    user_handle *self = (user_handle *)handle;
    destroy_state(self);
    gyre__call_back(handle->cb, handle->arg, &result);
}

static void stop_being_open(user_handle *self)
{
    self->handle.closing = true;
    gyre__queue(&self->handle.loop->retained_handles, &self->handle.task, NULL);
}

static void start_close(gyre__handle *handle)
{
    user_handle *self = (user_handle *)handle;
    handle->loop->pending--;
    stop_being_open(self);
    self->calls_back = true;
    if (self->type->close)
        self->type->close(self->state);
    gyre_handle_release(self->state);
}

static void abort_once(gyre__handle *handle)
{
    user_handle *self = (user_handle *)handle;
    if (self->aborted || !self->type->abort)
        return;
    self->aborted = true;
    gyre_handle_retain(self->state);
    self->type->abort(self->state);
    gyre_handle_release(self->state);
}

static const gyre__handle_type user_handle_type = {
    .name = "handle", .close = start_close, .abort = abort_once, .report = report_close};

int gyre_handle_create(gyre_loop *loop, const gyre_handle_type *type, size_t state_bytes, void **state)
{
    if (!type || !state)
        return -EINVAL;
    if (state_bytes > GYRE__MAX_STATE_BYTES)
        return -ENOBUFS;
    size_t zeroed_bytes = type->zeroed_bytes ? gyre__min(type->zeroed_bytes, state_bytes) : state_bytes;
    gyre__handle *handle = NULL;
    int status =
        gyre__handle_create_partly_zeroed(loop, &user_handle_type, type->name, sizeof(user_handle) + state_bytes,
                                          sizeof(user_handle) + zeroed_bytes, &handle);
    if (status < 0)
        return status;
    user_handle *self = (user_handle *)handle;
    self->type = type;
    self->retains = 1;
    *state = self->state;
    return 0;
}

void *gyre_handle_of(const void *state)
{
    return gyre__pointer_to(handle_at(state));
}

int gyre_handle_state(const void *handle, const gyre_handle_type *type, void **state)
{
    if (!handle || !state)
        return -EINVAL;
    const user_handle *self = handle;
    GYRE__RESOLVE(self);
    bool matches = self != handle && self->handle.type == &user_handle_type && self->type == type;
    int status = matches ? gyre__handle_check(self) : -EINVAL;
    if (status == -EBADF)
        gyre__misuse(__func__, GYRE__ENDED);
    if (status == 0)
        *state = (void *)self->state;
    return status;
}

bool gyre_handle_is_open(const void *handle)
{
    void *self = (void *)handle;
    return self && gyre__resolve(&self, NULL) && !((const gyre__handle *)self)->closing;
}

gyre_loop *gyre_handle_loop(const void *state)
{
    return handle_at(state)->handle.loop;
}

void gyre_handle_retain(void *state)
{
    handle_at(state)->retains++;
}

void gyre_handle_release(void *state)
{
    user_handle *self = handle_at(state);
    if (--self->retains > 0)
        return;
    assert(self->handle.closing);
    self->retains = 1; /* The type's `destroy` may retain and release the handle without ending it again. */
    if (self->calls_back) {
        self->handle.loop->pending++;
        gyre__handle_closed(&self->handle, 0);
        return;
    }
    destroy_state(self);
    gyre__handle_discard(&self->handle);
}

int gyre_handle_close(void *state, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(state ? handle_at(state) : NULL, cb, arg);
}

void gyre_handle_destroy(void *state)
{
    user_handle *self = handle_at(state);
    if (self->handle.closing)
        return;
    stop_being_open(self);
    gyre_handle_release(state);
}
