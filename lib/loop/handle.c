#include "loop/handle.h"

int gyre__handle_create_partly_zeroed(gyre_loop *loop, const gyre__handle_type *type, const char *name, size_t size,
                                      size_t zeroed_bytes, gyre__handle **out)
{
    int status = gyre__loop_check(loop);
    if (status == 0)
        status = loop->ending ? -ECANCELED : gyre__ring_reserve(loop->ring, type->requests);
    if (status < 0)
        return status;
    gyre__handle *handle = gyre__take_stamped(loop, size, name);
    if (!handle) {
        gyre__ring_unreserve(loop->ring, type->requests);
        return -ENOMEM;
    }
    memset(handle + 1, 0, zeroed_bytes - sizeof *handle);
    *handle =
        (gyre__handle){.stamp = handle->stamp, .type = type, .loop = loop, .size = (uint32_t)size, .referenced = true};
    gyre__list_push(&loop->open_handles, &handle->task.link);
    loop->handles++;
    *out = handle;
    return 0;
}

void gyre__handle_discard(gyre__handle *handle)
{
    gyre_loop *loop = handle->loop;
    gyre__unlink(&handle->task.link);
    gyre__ring_unreserve(loop->ring, handle->type->requests);
    loop->handles--;
    gyre__give_stamped(loop, handle, handle->size);
}

int gyre__handle_close(void *any, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(any);
    int status = gyre__handle_check(any);
    if (status == -EBADF)
        gyre__misuse(__func__, "was given a handle that is closed already");
    if (status < 0)
        return status;
    gyre__handle *handle = any;
    handle->closing = true;
    handle->cb = cb;
    handle->arg = arg;
    handle->loop->pending++;
    gyre__queue(&handle->loop->closing_handles, &handle->task, NULL);
    handle->type->close(handle);
    return 0;
}

static void finish_close(gyre_loop *loop, gyre__task *task)
{
    gyre__handle *handle = GYRE__OWNER(task, gyre__handle, task);
    gyre_result result = {.status = handle->status};
    loop->pending--;
    if (handle->type->report)
        handle->type->report(handle, result);
    else
        gyre__call_back(handle->cb, handle->arg, &result);
    gyre__handle_discard(handle);
}

static void queue_close(gyre_loop *loop, gyre__task *task)
{
    gyre__queue(&loop->closes, task, finish_close);
}

/* The close passes through the ready queue, so that it stays behind callbacks that are left for the next turn. */
void gyre__handle_closed(gyre__handle *handle, int status)
{
    handle->status = (int16_t)status;
    gyre__queue(&handle->loop->ready, &handle->task, queue_close);
}

/* Aborting one handle may close others, so they are taken one at a time. */
void gyre__handles_abort(gyre__list *handles)
{
    gyre__list left;
    gyre__list_init(&left);
    gyre__list_append(&left, handles);
    for (gyre__link *link; (link = gyre__list_pop(&left));) {
        gyre__handle *handle = GYRE__OWNER(link, gyre__handle, task.link);
        gyre__list_push(handles, link);
        if (handle->type->abort)
            handle->type->abort(handle);
    }
}
