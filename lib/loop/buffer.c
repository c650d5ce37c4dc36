/* The public calls on a loop's buffers. */
#include "loop/debug.h"
#include "loop/loop.h"

#include <gyre/buffer.h>

int gyre_buffer_create(gyre_loop *loop, size_t size, void **data)
{
    int status = data ? gyre__loop_check(loop) : -EINVAL;
    if (status < 0)
        return status;
    if (size > GYRE_BUFFER_LIMIT_BYTES)
        return -ENOBUFS;
    gyre__buffer *buffer = gyre__buffer_take(&loop->buffers, size);
    if (!buffer)
        return -ENOMEM;
    buffer->retains = 1;
    *data = buffer->data;
    return 0;
}

static int find(gyre_loop *loop, const void *data, gyre__buffer **buffer)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    gyre__debug_check_loan(loop, data, "a call on a buffer");
    *buffer = gyre__buffer_find(&loop->buffers, data);
    return *buffer ? 0 : -EINVAL;
}

int gyre_buffer_retain(gyre_loop *loop, const void *data)
{
    gyre__buffer *buffer = NULL;
    int status = find(loop, data, &buffer);
    if (status != 0)
        return status;
    buffer->references++;
    buffer->retains++;
    return 0;
}

int gyre_buffer_release(gyre_loop *loop, const void *data)
{
    gyre__buffer *buffer = NULL;
    int status = find(loop, data, &buffer);
    if (status != 0 || buffer->retains == 0)
        return status ?: -EINVAL;
    buffer->retains--;
    gyre__buffer_release(&loop->buffers, buffer);
    return 0;
}
