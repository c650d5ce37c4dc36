/*
 * Sending to a pipe or socket that others write to as well.
 *
 * The kernel keeps a write whole only up to PIPE_BUF bytes, so the pieces of a send cannot be one writev(). Each is a
 * write of its own, and they are linked, so that they leave in order within one turn. A write that fails or is short
 * cancels those behind it.
 */
#include "fd/local.h"

enum {
    MAX_LINKS = 16,
    MAX_REQUESTS = MAX_LINKS + 1,
};

typedef struct chain_link {
    gyre__request request;
    gyre_stream *stream;
} chain_link;

typedef struct gyre__chain {
    chain_link links[MAX_LINKS], retry;
    unsigned count, finished;
    int result; /* The bytes written, or the first write's failure. */
} chain;

static void end_if_finished(gyre_stream *stream)
{
    chain *self = gyre__local_of(stream)->chain;
    if (self->finished < self->count || gyre__request_busy(&self->retry.request))
        return;
    int result = self->result;
    gyre__ring_unreserve(gyre__stream_loop(stream)->ring, MAX_REQUESTS);
    gyre__give(gyre__stream_loop(stream), self, sizeof *self);
    gyre__local_of(stream)->chain = NULL;
    gyre__descriptor_end_send(stream, result);
}

static void on_retry(gyre__request *request, int result, unsigned flags)
{
    (void)result, (void)flags;
    gyre_stream *stream = GYRE__OWNER(request, chain_link, request)->stream;
    gyre__chain_cancel(stream);
    end_if_finished(stream);
}

/*
 * The kernel cannot find a linked request that it has not started yet. So a no-op follows each cancel, and its
 * completion repeats the cancel until no write is left.
 */
void gyre__chain_cancel(gyre_stream *stream)
{
    chain *self = gyre__local_of(stream)->chain;
    gyre__ring *ring = gyre__stream_loop(stream)->ring;
    for (unsigned i = 0; self && i < self->count && !gyre__request_busy(&self->retry.request); i++) {
        if (gyre__request_busy(&self->links[i].request)) {
            gyre__ring_cancel(ring, &self->links[i].request);
            gyre__ring_start(ring, &self->retry.request, &(gyre__sqe){.opcode = IORING_OP_NOP}, on_retry);
        }
    }
}

static void on_written(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre_stream *stream = GYRE__OWNER(request, chain_link, request)->stream;
    chain *self = gyre__local_of(stream)->chain;
    if (result > 0)
        self->result += result;
    else if (request == &self->links[0].request)
        self->result = result;
    self->finished++;
    end_if_finished(stream);
}

bool gyre__chain_start(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    gyre_loop *loop = gyre__stream_loop(stream);
    if (gyre__ring_reserve(loop->ring, MAX_REQUESTS) < 0)
        return false;
    chain *self = gyre__local_of(stream)->chain = gyre__take(loop, sizeof *self);
    if (!self) {
        gyre__ring_unreserve(loop->ring, MAX_REQUESTS);
        return false;
    }
    unsigned links = gyre__ring_begin_chain(loop->ring, (unsigned)gyre__min(count, MAX_LINKS));
    *self = (chain){.retry.stream = stream, .count = links};
    for (unsigned i = 0; i < links; i++) {
        gyre__sqe write = {
            .opcode = IORING_OP_WRITE,
            .flags = i + 1 < links ? IOSQE_IO_LINK : 0,
            .fd = gyre__descriptor_of(stream)->fd,
            .off = UINT64_MAX,
            .addr = (uintptr_t)pieces[i].iov_base,
            .len = (uint32_t)pieces[i].iov_len,
        };
        self->links[i].stream = stream;
        gyre__ring_start(loop->ring, &self->links[i].request, &write, on_written);
    }
    return true;
}
