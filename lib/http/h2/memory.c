/*
 * A server session's allocator. If nghttp2 1.52 cannot grow its queue of streams, it frees a DATA frame that it still
 * refers to, and frees it again with the session. So a failed reallocation gets a reserve instead, and the connection
 * is aborted and makes no further frame.
 */
#include "http/h2/connection.h"

static void *reallocate(void *old, size_t size, void *loop)
{
    gyre__h2_connection *self = GYRE__OWNER(loop, gyre__h2_connection, loop);
    if (!self->reserve)
        return NULL;
    void *block = gyre_memory_alloc(self->loop, size);
    if (!block && size <= gyre_memory_size(self->reserve)) {
        block = self->reserve;
        self->reserve = NULL;
        if (self->stream)
            gyre_stream_abort(self->stream);
    }
    return gyre__h2_move_block(self->loop, old, block);
}

int gyre__h2_session_memory(gyre__h2_connection *self, nghttp2_mem *memory)
{
    *memory = gyre__h2_memory(&self->loop);
    memory->realloc = reallocate;
    self->reserve = gyre_memory_alloc(self->loop, GYRE__H2_STREAM_LIMIT * sizeof(void *));
    return self->reserve ? 0 : NGHTTP2_ERR_NOMEM;
}
