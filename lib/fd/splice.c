/*
 * File ranges to sockets, without a copy: the kernel moves the file's pages into a pipe and from there to the socket.
 *
 * A loop has few pipes, and no stream keeps one while it waits for its peer. What a full socket leaves in the pipe is
 * thrown away, and read from the file again once the socket is writable. So a slow reader holds neither a pipe nor
 * memory.
 */
#include "fd/descriptor.h"
#include "fd/range.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    PIPES_PER_LOOP = 32,
    DESCRIPTORS_PER_PIPE = 48,
    /* A longer burst outruns a paced socket, and each packet behind it then waits for a timer. */
    PIPE_BYTES = 256 << 10,
    /* Up to this size, copying is cheaper than the two hand-offs to a kernel worker that a splice needs. */
    MAX_COPIED_BYTES = 48 << 10,
    MIN_SPLICE_BYTES = 64 << 10,
};

typedef struct gyre__splice_pipe {
    gyre__link link;
    int read_end, write_end;
    int filled_bytes;
} splice_pipe;

typedef struct pipe_pool {
    gyre__list spare;
    size_t count;
} pipe_pool;

/* The descriptor limit is the process's, so its loops count their pipes together. */
static atomic_int pipes_in_process;

static void close_pipe(gyre_loop *loop, pipe_pool *pool, splice_pipe *self)
{
    close(self->read_end);
    close(self->write_end);
    pool->count--;
    pipes_in_process--;
    gyre__give(loop, self, sizeof *self);
}

static void init_pool(gyre_loop *loop, void *part)
{
    (void)loop;
    gyre__list_init(&((pipe_pool *)part)->spare);
}

static void destroy_pool(gyre_loop *loop, void *part)
{
    pipe_pool *pool = part;
    GYRE__EACH (link, &pool->spare)
        close_pipe(loop, pool, GYRE__OWNER(link, splice_pipe, link));
}

static const gyre__extension_type pool_type = {sizeof(pipe_pool), init_pool, destroy_pool};

static splice_pipe *open_pipe(gyre_loop *loop, pipe_pool *pool)
{
    int reserved_fd = gyre__first_reserved_fd();
    splice_pipe *self = pipes_in_process < reserved_fd / DESCRIPTORS_PER_PIPE ? gyre__take(loop, sizeof *self) : NULL;
    if (!self)
        return NULL;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0) {
        gyre__give(loop, self, sizeof *self);
        return NULL;
    }
    *self = (splice_pipe){.read_end = ends[0], .write_end = ends[1]};
    pool->count++;
    pipes_in_process++;
    if (self->write_end >= reserved_fd) {
        close_pipe(loop, pool, self);
        return NULL;
    }
    /* Past the user's allowance this fails, and the smaller pipe just takes more rounds. */
    fcntl(self->write_end, F_SETPIPE_SZ, PIPE_BYTES);
    return self;
}

static splice_pipe *take_pipe(gyre_loop *loop)
{
    pipe_pool *pool = gyre__loop_extension(loop, &pool_type);
    if (pool && !gyre__list_empty(&pool->spare))
        return GYRE__OWNER(gyre__list_pop(&pool->spare), splice_pipe, link);
    return pool && pool->count < PIPES_PER_LOOP ? open_pipe(loop, pool) : NULL;
}

static void give_pipe(gyre_loop *loop, splice_pipe *self, int emptied_bytes)
{
    pipe_pool *pool = gyre__loop_extension(loop, &pool_type);
    if (self->filled_bytes == emptied_bytes)
        gyre__link_after(&pool->spare, &self->link);
    else
        close_pipe(loop, pool, self);
}

static gyre__range *range_of(const gyre__writer *writer)
{
    return gyre__range_of(gyre__first_segment(writer));
}

static int socket_of(const gyre__writer *writer)
{
    return gyre__descriptor_of(writer->stream)->fd;
}

static void set_low_water(const gyre__writer *writer, int bytes)
{
    setsockopt(socket_of(writer), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
}

static void on_pages_transmitted(gyre__writer *writer)
{
    set_low_water(writer, range_of(writer)->saved_low_water);
    gyre__descriptor_end_send(writer->stream, (int)range_of(writer)->unreported_bytes);
}

/* With a low-water mark of one byte, a TCP socket is writable only when it has nothing left to transmit. */
void gyre__splice_await_pages(gyre__writer *writer, uint32_t count)
{
    gyre__range *range = range_of(writer);
    range->lends_pages = false;
    int unsent_bytes = 0;
    if (gyre__writer_interrupted(writer) || ioctl(socket_of(writer), SIOCOUTQNSD, &unsent_bytes) < 0 ||
        unsent_bytes == 0) {
        gyre__descriptor_end_send(writer->stream, (int)count);
        return;
    }
    /* With no pipe for the range's end, its last splice said that more would follow. This sends what TCP holds back. */
    if (count == 0)
        setsockopt(socket_of(writer), IPPROTO_TCP, TCP_CORK, &(int){0}, sizeof(int));
    range->unreported_bytes = count;
    getsockopt(socket_of(writer), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &range->saved_low_water, &(socklen_t){sizeof(int)});
    set_low_water(writer, 1);
    gyre__descriptor_await_writable(writer, on_pages_transmitted);
}

static void finish(gyre__writer *writer, int result)
{
    gyre__range *range = range_of(writer);
    give_pipe(gyre__stream_loop(writer->stream), range->pipe, result > 0 ? result : 0);
    range->pipe = NULL;
    range->lends_pages |= range->awaited && result > 0;
    /* Some file systems cannot splice, and -ENOMEM says that no kernel worker could start. Reading may still work. */
    if (result == -EINVAL || result == -ENOMEM) {
        range->source->cannot_splice = true;
        result = 0;
    }
    if (range->lends_pages && result > 0 && (unsigned)result == gyre__first_segment(writer)->size)
        gyre__splice_await_pages(writer, (unsigned)result);
    else
        gyre__descriptor_end_send(writer->stream, result);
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
    gyre__range *range = range_of(writer);
    range->socket_full = result >= 0 && result < range->pipe->filled_bytes;
    /* The next splice aims a little above what the socket took, so that little is thrown away. */
    uint32_t taken = result > 0 ? (uint32_t)result : 0;
    range->splice_bytes =
        (uint32_t)gyre__min(gyre__max(range->socket_full ? taken : 2 * taken, MIN_SPLICE_BYTES), PIPE_BYTES);
    finish(writer, result);
}

static void on_filled(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__writer *writer = GYRE__OWNER(request, gyre__writer, request);
    splice_pipe *pipe = range_of(writer)->pipe;
    pipe->filled_bytes = result > 0 ? result : 0;
    if (result <= 0) {
        finish(writer, result < 0 ? result : -ENODATA);
    } else if (gyre__writer_interrupted(writer)) {
        finish(writer, 0);
    } else {
        gyre__sqe send = splice_entry(pipe->read_end, UINT64_MAX, socket_of(writer), (unsigned)result);
        if ((unsigned)result < gyre__first_segment(writer)->size)
            send.splice_flags |= SPLICE_F_MORE;
        gyre__descriptor_start(writer->stream, &writer->request, &send, on_sent);
    }
}

/*
 * Only TCP can tell when it has transmitted the pages, which a range with a callback must wait for. The short end of
 * such a range is spliced too: TCP would hold back the bytes ahead of it for a delayed acknowledgement, since it was
 * told that more follow.
 */
bool gyre__splice_suits(const gyre__writer *writer, const gyre__segment *segment)
{
    gyre_loop *loop = gyre__stream_loop(writer->stream);
    const gyre__range *range = gyre__range_of(segment);
    if ((segment->size <= MAX_COPIED_BYTES && !range->lends_pages) || range->source->cannot_splice ||
        gyre__descriptor_socket(writer->stream) < 0 || !gyre__ring_has(loop->ring, GYRE__SPLICE))
        return false;
    return !range->awaited || gyre__descriptor_of(writer->stream)->kind == GYRE__TCP;
}

bool gyre__splice_start(gyre__writer *writer)
{
    gyre__range *range = range_of(writer);
    if (range->socket_full) {
        range->socket_full = false;
        gyre__descriptor_end_send(writer->stream, -EAGAIN);
        return true;
    }
    gyre_loop *loop = gyre__stream_loop(writer->stream);
    range->pipe = take_pipe(loop);
    if (!range->pipe)
        return false;
    const gyre__segment *segment = gyre__first_segment(writer);
    uint64_t size = gyre__min(segment->size, range->splice_bytes ? range->splice_bytes : PIPE_BYTES);
    gyre__sqe fill = splice_entry(range->source->fd, segment->offset, range->pipe->write_end, size);
    gyre__mount_start(loop, range->source->mount, &writer->request, &fill, on_filled);
    return true;
}
