/*
 * Long file ranges to sockets, without a copy: the kernel moves the file's pages into a pipe and from there to the
 * socket.
 *
 * A loop has few pipes, and no stream keeps one while it waits for its peer. What a full socket leaves in the pipe is
 * thrown away, and asked of the file again once there is room. So a slow reader holds neither a pipe nor memory.
 */
#include "io/descriptor.h"
#include "io/writer.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    MAX_CONDUITS = 32,
    CONDUIT_BYTES = 1 << 20,
    MIN_SPLICE_BYTES = 64 << 10,
    PACED_SPLICE_BYTES = 256 << 10,
};

typedef struct gyre__conduit {
    gyre__link link;
    int read_end, write_end;
    int filled_bytes;
} conduit;

typedef struct conduits {
    gyre__list spare;
    size_t count;
} conduits;

static void close_conduit(gyre_loop *loop, conduits *pool, conduit *self)
{
    close(self->read_end);
    close(self->write_end);
    gyre__give(loop, self, sizeof *self);
    pool->count--;
}

static void init_conduits(gyre_loop *loop, void *part)
{
    (void)loop;
    gyre__list_init(&((conduits *)part)->spare);
}

static void destroy_conduits(gyre_loop *loop, void *part)
{
    conduits *pool = part;
    GYRE__EACH (link, &pool->spare)
        close_conduit(loop, pool, GYRE__OWNER(link, conduit, link));
}

static const gyre__part_type conduits_type = {sizeof(conduits), init_conduits, destroy_conduits};

static conduit *take_conduit(gyre_loop *loop)
{
    conduits *pool = gyre__loop_part(loop, &conduits_type);
    if (pool && !gyre__list_empty(&pool->spare))
        return GYRE__OWNER(gyre__list_pop(&pool->spare), conduit, link);
    conduit *self = pool && pool->count < MAX_CONDUITS ? gyre__take(loop, sizeof *self) : NULL;
    if (!self)
        return NULL;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0) {
        gyre__give(loop, self, sizeof *self);
        return NULL;
    }
    /* Past the user's allowance this fails, and the smaller pipe just takes more rounds. */
    fcntl(ends[1], F_SETPIPE_SZ, CONDUIT_BYTES);
    *self = (conduit){.read_end = ends[0], .write_end = ends[1]};
    pool->count++;
    return self;
}

static void finish(gyre__writer *writer, int result)
{
    gyre_loop *loop = gyre__stream_loop(writer->stream);
    conduits *pool = gyre__loop_part(loop, &conduits_type);
    int moved = result > 0 ? result : 0;
    if (writer->conduit->filled_bytes == moved)
        gyre__link_after(&pool->spare, &writer->conduit->link);
    else
        close_conduit(loop, pool, writer->conduit);
    writer->conduit = NULL;
    bool failed = result < 0 && result != -EAGAIN && result != -EINTR && result != -ECANCELED;
    gyre_stream_sent(writer->stream, failed ? result : 0, (size_t)moved);
}

static void start(gyre__writer *writer, const gyre__sqe *sqe, gyre__complete_fn *complete)
{
    gyre__ring_start(gyre__stream_loop(writer->stream)->ring, &writer->request, sqe, complete);
}

static gyre__sqe splice_entry(int from, uint64_t offset, int to, uint64_t size)
{
    return (gyre__sqe){
        .opcode = IORING_OP_SPLICE,
        .splice_fd_in = from,
        .splice_off_in = offset,
        .fd = to,
        .off = UINT64_MAX,
        .len = (uint32_t)size,
        .splice_flags = SPLICE_F_NONBLOCK,
    };
}

static void on_sent(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__writer *writer = GYRE__OWNER(request, gyre__writer, request);
    writer->socket_full = result < writer->conduit->filled_bytes;
    /* Aims a little above what the socket took, so that little is thrown away. */
    uint32_t taken = result > 0 ? (uint32_t)result : 0;
    writer->splice_bytes = (uint32_t)gyre__max(writer->socket_full ? taken : 2 * taken, MIN_SPLICE_BYTES);
    finish(writer, result);
}

static void on_filled(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__writer *writer = GYRE__OWNER(request, gyre__writer, request);
    writer->conduit->filled_bytes = result > 0 ? result : 0;
    if (result == -EINVAL) {
        gyre__segment_at(writer->segments.next)->source->cannot_splice = true;
        finish(writer, 0);
    } else if (result <= 0) {
        finish(writer, result < 0 ? result : -ENODATA);
    } else if (gyre__writer_interrupted(writer)) {
        finish(writer, 0);
    } else {
        int socket = gyre__descriptor_socket(writer->stream);
        gyre__sqe send = splice_entry(writer->conduit->read_end, UINT64_MAX, socket, (unsigned)result);
        if ((unsigned)result < gyre__segment_at(writer->segments.next)->size)
            send.splice_flags |= SPLICE_F_MORE;
        start(writer, &send, on_sent);
    }
}

bool gyre__splice_suits(const gyre__writer *writer, const gyre__segment *range)
{
    return range->size > GYRE__RANGE_CHUNK_BYTES && !range->source->cannot_splice &&
           gyre__descriptor_socket(writer->stream) >= 0 &&
           gyre__ring_has(gyre__stream_loop(writer->stream)->ring, GYRE__SPLICE);
}

/* A long burst outruns the rate at which BBR paces a socket, and each packet behind it then waits for a timer. */
static uint32_t longest_splice(int socket)
{
    char control[16] = "";
    getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, control, &(socklen_t){sizeof control});
    return strncmp(control, "bbr", 3) == 0 ? PACED_SPLICE_BYTES : CONDUIT_BYTES;
}

bool gyre__splice_start(gyre__writer *writer)
{
    if (writer->socket_full) {
        gyre__writer_await_room(writer);
        return true;
    }
    writer->conduit = take_conduit(gyre__stream_loop(writer->stream));
    if (!writer->conduit)
        return false;
    const gyre__segment *range = gyre__segment_at(writer->segments.next);
    if (!writer->splice_limit && range->size > PACED_SPLICE_BYTES)
        writer->splice_limit = longest_splice(gyre__descriptor_socket(writer->stream));
    uint64_t size = gyre__min(range->size, writer->splice_limit ? writer->splice_limit : PACED_SPLICE_BYTES);
    if (writer->splice_bytes)
        size = gyre__min(size, writer->splice_bytes);
    gyre__sqe fill = splice_entry(range->source->fd, range->offset, writer->conduit->write_end, size);
    start(writer, &fill, on_filled);
    return true;
}
