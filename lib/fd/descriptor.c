/* Moving a stream's bytes through a descriptor. */
#include "fd/descriptor.h"

#include "base/thread.h"
#include "fd/local.h"

#include <gyre/local.h>

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A multishot receive ends after this much, and starts again only for a read that has used it all. */
    READ_AHEAD_BYTES = 128 << 10,
    BULK_BYTES = 256 << 10,
    /* A sender pauses now and then, so a stream takes this many short reads before it goes back to small buffers. */
    BULK_READS = 7,
    /*
     * A loop with more than this in its buffers makes no bulk reads. That bounds both that memory and the length of a
     * turn.
     */
    BULK_LIMIT_BYTES = 8 << 20,
    /* If less than this is left after a send, the next send usually takes it all. */
    BACKLOG_BYTES = 64 << 10,
};

static gyre__ring *ring_of(const gyre_stream *stream)
{
    return gyre__stream_loop(stream)->ring;
}

void gyre__descriptor_start(gyre_stream *stream, gyre__request *request, const gyre__sqe *sqe,
                            gyre__complete_fn *complete)
{
    if (gyre__descriptor_of(stream)->kind == GYRE__FILE)
        gyre__mount_start(gyre__stream_loop(stream), gyre__local_of(stream)->mount, request, sqe, complete);
    else
        gyre__ring_start(ring_of(stream), request, sqe, complete);
}

static void after_receive(gyre_stream *stream, bool heard_peer)
{
    if (stream->read_state == GYRE__READ_WAITING || gyre__descriptor_drains(stream))
        gyre__descriptor_receive(stream);
    if (stream->driver_closing)
        gyre__descriptor_continue_close(stream, heard_peer);
}

static void on_readable(gyre__request *request, int result, unsigned flags)
{
    (void)result, (void)flags;
    after_receive(gyre__stream_of(GYRE__OWNER(request, gyre__descriptor, receiving)), false);
}

/*
 * If a reset arrived before a multishot receive began to wait, the kernel delivers the bytes before it and then waits
 * for ever. So each such receive checks once, when it first has no more input, and is restarted if it missed a reset.
 */
static void check_for_reset(gyre_stream *stream)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    self->checked_for_reset = true;
    if (gyre__descriptor_poll(self->fd, 0))
        gyre__ring_cancel(ring_of(stream), &self->receiving);
}

/* A FIFO that has had no writer yet reads as ended, and a pseudo-terminal's master fails once its slave is closed. */
static int correct_read_result(const gyre__descriptor *self, int result)
{
    if (result == 0 && self->kind == GYRE__PIPE && !self->has_read)
        return gyre__descriptor_poll(self->fd, POLLIN) == POLLHUP ? 0 : -EAGAIN;
    if (result == -EIO && self->kind == GYRE__DEVICE && ioctl(self->fd, TIOCGPTN, &(unsigned){0}) == 0)
        return 0;
    return result;
}

static void note_input_size(gyre__descriptor *self, int result)
{
    if (result > GYRE__RECEIVE_BYTES || (self->more_input && result > GYRE__RECEIVE_BYTES / 2))
        self->bulk_reads = BULK_READS;
    else if (self->bulk_reads > 0)
        self->bulk_reads--;
}

static bool reads_in_bulk(gyre_stream *stream)
{
    const gyre__descriptor *self = gyre__descriptor_of(stream);
    return self->bulk_reads > 0 && self->kind == GYRE__TCP && stream->read_state == GYRE__READ_WAITING &&
           gyre__stream_loop(stream)->buffers.used_bytes < BULK_LIMIT_BYTES;
}

/* The buffer is taken only once the bytes are there, so a stream that waits holds none. @return Whether any came. */
static bool receive_in_bulk(gyre_stream *stream)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    gyre__buffer *buffer = gyre__buffer_take(&gyre__stream_loop(stream)->buffers, BULK_BYTES);
    if (!buffer) {
        self->bulk_reads = 0;
        return false;
    }
    int result = gyre__errno((int)recv(self->fd, buffer->data, BULK_BYTES, MSG_DONTWAIT));
    gyre__input_add(stream, buffer, result > 0 ? (size_t)result : 0);
    self->more_input = result == BULK_BYTES;
    note_input_size(self, result);
    if (result <= 0 && result != -EAGAIN && result != -EINTR)
        gyre_stream_deliver_end(stream, result);
    return result > 0;
}

static void on_bulk_readable(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__descriptor *self = GYRE__OWNER(request, gyre__descriptor, receiving);
    gyre_stream *stream = gyre__stream_of(self);
    if (result < 0)
        self->bulk_reads = 0;
    after_receive(stream, reads_in_bulk(stream) && receive_in_bulk(stream));
}

static void await_input(gyre_stream *stream, gyre__complete_fn *complete)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    gyre__sqe poll = {.opcode = IORING_OP_POLL_ADD, .fd = self->fd, .poll_events = POLLIN};
    gyre__ring_start(ring_of(stream), &self->receiving, &poll, complete);
}

static void on_received(gyre__request *request, int result, unsigned flags)
{
    gyre__descriptor *self = GYRE__OWNER(request, gyre__descriptor, receiving);
    gyre_stream *stream = gyre__stream_of(self);
    result = correct_read_result(self, result);
    self->has_read |= result > 0;
    gyre__buffer *buffer = gyre__ring_take_buffer(ring_of(stream), flags);
    if (buffer)
        gyre__input_add(stream, buffer, result > 0 ? (size_t)result : 0);
    if (self->has_inbox && result > 0)
        gyre__inbox_collect(stream);
    self->more_input = flags & IORING_CQE_F_SOCK_NONEMPTY;
    note_input_size(self, result);
    if (flags & IORING_CQE_F_MORE && !self->more_input && !self->checked_for_reset)
        check_for_reset(stream);

    if (result == -ENOBUFS) {
        if (gyre__ring_offer_more(ring_of(stream)) < 0)
            gyre_stream_deliver_end(stream, -ENOMEM);
    } else if (result == -EAGAIN) {
        /* Older kernels do not wait for some non-blocking descriptors. */
        if (stream->read_state == GYRE__READ_WAITING)
            await_input(stream, on_readable);
    } else if (result <= 0 && result != -ECANCELED && result != -EINTR) {
        gyre_stream_deliver_end(stream, result);
    }
    after_receive(stream, result > 0);
}

/* Only TCP reads ahead: other descriptors may be shared, and multishot has lost the end of Unix streams. */
static gyre__sqe receive_entry(const gyre__descriptor *self, const gyre__ring *ring)
{
    gyre__sqe sqe = {.fd = self->fd, .flags = IOSQE_BUFFER_SELECT, .buf_group = GYRE__RECEIVE_GROUP};
    if (!gyre__descriptor_is_socket(self)) {
        sqe.opcode = IORING_OP_READ;
        sqe.off = UINT64_MAX;
        sqe.len = GYRE__RECEIVE_BYTES;
        return sqe;
    }
    sqe.opcode = IORING_OP_RECV;
    if (!self->more_input)
        sqe.ioprio = IORING_RECVSEND_POLL_FIRST;
    if (self->kind == GYRE__TCP && gyre__ring_has(ring, GYRE__MULTISHOT_RECEIVE)) {
        sqe.ioprio |= IORING_RECV_MULTISHOT;
        sqe.file_index = READ_AHEAD_BYTES;
    }
    return sqe;
}

void gyre__descriptor_receive(gyre_stream *stream)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    if (gyre__request_busy(&self->receiving) || stream->input_ended)
        return;
    if (reads_in_bulk(stream)) {
        await_input(stream, on_bulk_readable);
        return;
    }
    gyre__sqe sqe = receive_entry(self, ring_of(stream));
    if (self->has_inbox) {
        sqe.opcode = IORING_OP_RECVMSG;
        sqe.addr = (uintptr_t)gyre__inbox_prepare(stream);
        sqe.msg_flags = MSG_CMSG_CLOEXEC;
    }
    self->checked_for_reset = false;
    gyre__descriptor_start(stream, &self->receiving, &sqe, on_received);
}

static void pause_receiving(gyre_stream *stream)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    /* A closing stream keeps reading, since its peer may not read until it has sent everything. */
    if (gyre__descriptor_drains(stream))
        gyre__descriptor_receive(stream);
    else if (self->kind != GYRE__TCP)
        gyre__ring_cancel(ring_of(stream), &self->receiving);
}

/* A full pseudo-terminal whose slave is closed takes nothing, but would end every wait for space at once. */
static int correct_send_result(const gyre__descriptor *self, int result)
{
    bool took_nothing = result == -EAGAIN && self->kind == GYRE__DEVICE;
    return took_nothing && gyre__descriptor_poll(self->fd, 0) & POLLHUP ? -EPIPE : result;
}

void gyre__descriptor_end_send(gyre_stream *stream, int result)
{
    result = correct_send_result(gyre__descriptor_of(stream), result);
    size_t count = result > 0 ? (size_t)result : 0;
    uint64_t left = gyre_stream_queued_bytes(stream) - count;
    if (left == 0 || left > BACKLOG_BYTES || result == -EAGAIN)
        gyre__descriptor_set_backlog(stream, left > 0);
    if (result == -EAGAIN && !gyre__writer_interrupted(stream->writer))
        gyre__descriptor_await_writable(stream->writer, NULL);
    else if (result >= 0 || result == -EAGAIN || result == -ECANCELED || result == -EINTR)
        gyre_stream_sent(stream, 0, count);
    else
        gyre_stream_sent(stream, result, 0);
}

static void on_sent(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__descriptor_end_send(gyre__stream_of(GYRE__OWNER(request, gyre__descriptor, sending)), result);
}

static void send_to_socket(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    gyre__writer *writer = stream->writer;
    gyre__sqe sqe = {
        .opcode = IORING_OP_SEND,
        .fd = self->fd,
        .addr = (uintptr_t)pieces->iov_base,
        .len = (uint32_t)pieces->iov_len,
        .msg_flags = MSG_NOSIGNAL | MSG_DONTWAIT | (writer->more_follows ? MSG_MORE : 0),
    };
    if (writer->message.msg_control || (count > 1 && !gyre__ring_has(ring_of(stream), GYRE__VECTOR_SEND))) {
        sqe.opcode = IORING_OP_SENDMSG;
        sqe.addr = (uintptr_t)&writer->message;
        sqe.len = 1;
    } else if (count > 1) {
        sqe.ioprio = GYRE__SEND_VECTORIZED;
        sqe.addr = (uintptr_t)pieces;
        sqe.len = (uint32_t)count;
    }
    gyre__ring_start(ring_of(stream), &self->sending, &sqe, on_sent);
}

static void write_pieces(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    gyre__sqe sqe = {
        .opcode = count == 1 ? IORING_OP_WRITE : IORING_OP_WRITEV,
        /* A terminal that nobody drains would block the loop itself. */
        .flags = self->kind == GYRE__DEVICE ? IOSQE_ASYNC : 0,
        .fd = self->fd,
        .off = UINT64_MAX,
        .addr = count == 1 ? (uintptr_t)pieces->iov_base : (uintptr_t)pieces,
        .len = (uint32_t)(count == 1 ? pieces->iov_len : count),
    };
    gyre__descriptor_start(stream, &self->sending, &sqe, on_sent);
}

static void send_pieces(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    gyre__passing_attach(stream->writer);
    if (stream->atomic_writes && count > 1 && !stream->writer->message.msg_control) {
        if (gyre__chain_start(stream, pieces, count))
            return;
        count = 1;
    }
    if (gyre__descriptor_is_socket(gyre__descriptor_of(stream)))
        send_to_socket(stream, pieces, count);
    else if (gyre__descriptor_of(stream)->shares_position)
        gyre__position_write(stream);
    else
        write_pieces(stream, pieces, count);
}

static void on_synced(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre_stream_sent(gyre__stream_of(GYRE__OWNER(request, gyre__descriptor, sending)), result, 0);
}

static void sync_data(gyre_stream *stream)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    gyre__sqe sync = {.opcode = IORING_OP_FSYNC, .fd = self->fd, .fsync_flags = IORING_FSYNC_DATASYNC};
    if (self->kind == GYRE__FILE)
        gyre__descriptor_start(stream, &self->sending, &sync, on_synced);
    else
        gyre_stream_sent(stream, 0, 0);
}

/* A pipe ends only by being closed. No request names its write end by now, so that is safe. */
static void shut_down(gyre_stream *stream)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    int status = 0;
    if (gyre__descriptor_is_socket(self) && !self->standard) {
        status = gyre__errno(shutdown(self->fd, SHUT_WR));
    } else if (self->kind == GYRE__PIPE && (fcntl(self->fd, F_GETFL) & O_ACCMODE) == O_WRONLY) {
        close(self->fd);
        self->fd = -1;
    }
    gyre_stream_sent(stream, status == -ENOTCONN ? -EPIPE : status, 0);
}

static void interrupt_sending(gyre_stream *stream)
{
    gyre__ring_cancel(ring_of(stream), &gyre__descriptor_of(stream)->sending);
    if (stream->atomic_writes)
        gyre__chain_cancel(stream);
}

static void abort_descriptor(gyre_stream *stream)
{
    gyre__ring_cancel(ring_of(stream), &gyre__descriptor_of(stream)->receiving);
    if (stream->driver_closing)
        gyre__descriptor_continue_close(stream, false);
}

static int name_descriptor(gyre_stream *stream)
{
    int fd = gyre__descriptor_of(stream)->fd;
    return fd < 0 ? -EBADF : fd;
}

static const gyre_stream_driver descriptor_driver = {
    .receive = gyre__descriptor_receive,
    .pause = pause_receiving,
    .send = send_pieces,
    .sync = sync_data,
    .shutdown = shut_down,
    .interrupt = interrupt_sending,
    .abort = abort_descriptor,
    .close = gyre__descriptor_close,
    .fd = name_descriptor,
    .progress = gyre__descriptor_untaken_bytes,
};

int gyre__descriptor_create(gyre_loop *loop, int fd, gyre__descriptor_kind kind, gyre_stream **stream)
{
    size_t state_bytes = kind == GYRE__TCP ? sizeof(gyre__descriptor) : sizeof(gyre__local);
    int status = gyre__stream_create(loop, &descriptor_driver, state_bytes, stream);
    if (status < 0)
        return status;
    *gyre__descriptor_of(*stream) = (gyre__descriptor){.fd = fd, .kind = (uint8_t)kind};
    if (kind == GYRE__FILE) {
        (*stream)->is_file = true;
        gyre__local_of(*stream)->mount = gyre__mount_of(loop, fd);
    }
    if (kind == GYRE__PIPE)
        gyre__descriptor_write_atomically(*stream);
    return 0;
}

/* These streams are written with write(), which raises SIGPIPE in the submitting thread if there is no reader. */
void gyre__descriptor_write_atomically(gyre_stream *stream)
{
    stream->atomic_writes = true;
    gyre__signal_set_blocked(SIGPIPE, true);
}

gyre__descriptor_kind gyre__descriptor_kind_of(int family)
{
    return family == AF_UNIX ? GYRE__UNIX : GYRE__TCP;
}

gyre__descriptor *gyre__descriptor_under(gyre_stream *stream)
{
    return gyre_stream_state(stream, &descriptor_driver);
}

int gyre__descriptor_socket(gyre_stream *stream)
{
    const gyre__descriptor *self = gyre__descriptor_under(stream);
    return self && gyre__descriptor_is_socket(self) ? self->fd : -1;
}

static int socket_option(int fd, int option)
{
    int value = 0;
    return getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value}) < 0 ? -errno : value;
}

int gyre__descriptor_classify(int fd)
{
    struct statx info;
    int status = gyre__stat_cached(fd, &info);
    if (status < 0)
        return status;
    if (S_ISDIR(info.stx_mode))
        return -EISDIR;
    if (S_ISREG(info.stx_mode) || S_ISBLK(info.stx_mode))
        return GYRE__FILE;
    if (!S_ISSOCK(info.stx_mode))
        return S_ISFIFO(info.stx_mode) ? GYRE__PIPE : GYRE__DEVICE;
    if (socket_option(fd, SO_TYPE) != SOCK_STREAM || socket_option(fd, SO_ACCEPTCONN))
        return -EPROTOTYPE;
    return socket_option(fd, SO_PROTOCOL) == IPPROTO_TCP ? GYRE__TCP : GYRE__SHARED_SOCKET;
}

int gyre__descriptor_adopt(gyre_loop *loop, int fd, bool may_have_copies, gyre_stream **stream)
{
    int kind = gyre__descriptor_classify(fd);
    int status = kind < 0 ? kind : gyre__descriptor_create(loop, fd, (gyre__descriptor_kind)kind, stream);
    if (status < 0)
        return status;
    if (may_have_copies)
        gyre__position_share(*stream);
    *stream = gyre__pointer_to(*stream);
    return 0;
}

int gyre_stream_adopt(gyre_loop *loop, int fd, gyre_stream **stream)
{
    return gyre__descriptor_adopt(loop, fd, true, stream);
}

int gyre_stream_share(gyre_stream *stream)
{
    GYRE__RESOLVE(stream);
    int fd = gyre_stream_fd(stream);
    if (fd < 0)
        return fd;
    gyre__descriptor *self = gyre__descriptor_under(stream);
    if (!self)
        return -EOPNOTSUPP;
    if (gyre__descriptor_is_socket(self))
        self->kind = GYRE__SHARED_SOCKET;
    gyre__position_share(stream);
    /* Bytes that this stream read ahead would be lost to the other process. */
    if (stream->read_state != GYRE__READ_WAITING)
        gyre__ring_cancel(ring_of(stream), &self->receiving);
    return fd;
}
