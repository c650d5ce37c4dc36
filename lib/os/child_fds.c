/* The parent's side of the descriptors that a child starts with. */
#include "os/launch.h"

#include "fd/descriptor.h"

#include <gyre/local.h>

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int open_null(gyre__child_fds *self, int number)
{
    int fd = gyre__errno(open("/dev/null", O_RDWR | O_CLOEXEC));
    self->opened[number] = fd >= 0;
    return fd;
}

/* If the parent was started without a standard descriptor, that number may be its ring or a connection by now. */
static int open_default(gyre__child_fds *self, int number)
{
    return fcntl(number, F_GETFD) == 0 ? number : open_null(self, number);
}

/* The child's end stays blocking, which is what programs expect. */
static int open_channel(gyre__child_fds *self, int number, gyre_loop *loop, gyre_child_fd_kind kind)
{
    bool socket = kind == GYRE_CHILD_SOCKET;
    int ends[2];
    if ((socket ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) : pipe2(ends, O_CLOEXEC)) < 0)
        return -errno;
    int ours = ends[kind == GYRE_CHILD_READS];
    int theirs = ends[kind != GYRE_CHILD_READS];
    fcntl(ours, F_SETFL, O_NONBLOCK);
    int status = gyre__descriptor_create(loop, ours, socket ? GYRE__UNIX : GYRE__PIPE, &self->made[number]);
    if (status < 0) {
        close(ours);
        close(theirs);
        return status;
    }
    self->opened[number] = true;
    return theirs;
}

/*
 * Programs expect their standard descriptors to block, and fail at the first EAGAIN.
 *
 * A standard stream shares its flags with other processes, so they are left unchanged. A terminal was reopened, so its
 * flags are private.
 */
static void make_blocking(const gyre__descriptor *stream)
{
    if (!stream->standard || isatty(stream->fd))
        fcntl(stream->fd, F_SETFL, fcntl(stream->fd, F_GETFL) & ~O_NONBLOCK);
}

static int share_stream(gyre_stream *stream, int number)
{
    GYRE__RESOLVE(stream);
    int fd = gyre_stream_share(stream);
    if (fd >= 0 && number <= STDERR_FILENO)
        make_blocking(gyre__descriptor_of(stream));
    return fd;
}

/* Only a stream's descriptor is made blocking, since the owner of any other may rely on its flags. */
static int share_descriptor(gyre_loop *loop, int fd, int number)
{
    if (number > STDERR_FILENO || !(fcntl(fd, F_GETFL) & O_NONBLOCK))
        return fd;
    GYRE__EACH (link, &loop->open_handles) {
        gyre__handle *handle = GYRE__OWNER(link, gyre__handle, task.link);
        bool is_stream = strcmp(handle->type->name, "stream") == 0;
        const gyre__descriptor *stream =
            is_stream ? gyre__descriptor_under(GYRE__OWNER(handle, gyre_stream, handle)) : NULL;
        if (stream && stream->fd == fd) {
            make_blocking(stream);
            break;
        }
    }
    return fd;
}

static int open_source(gyre__child_fds *self, int number, gyre_loop *loop, const gyre_child_fd *wanted)
{
    switch (wanted->kind) {
    case GYRE_CHILD_DEFAULT:
        return open_default(self, number);
    case GYRE_CHILD_NULL:
        return open_null(self, number);
    case GYRE_CHILD_READS:
    case GYRE_CHILD_WRITES:
    case GYRE_CHILD_SOCKET:
        return wanted->made ? open_channel(self, number, loop, wanted->kind) : -EINVAL;
    case GYRE_CHILD_FD:
        return share_descriptor(loop, wanted->fd, number);
    case GYRE_CHILD_STREAM:
        return share_stream(wanted->stream, number);
    case GYRE_CHILD_SAME:
        return wanted->fd >= 0 && wanted->fd < number && self->sources[wanted->fd] >= 0 ? self->sources[wanted->fd]
                                                                                        : -EINVAL;
    }
    return -EINVAL;
}

/* The child's output would overtake writes that are still queued. */
static int check_source(const gyre_child_fd *wanted)
{
    if (wanted->kind == GYRE_CHILD_FD && fcntl(wanted->fd, F_GETFD) < 0)
        return -EBADF;
    return wanted->kind == GYRE_CHILD_STREAM && gyre_stream_queued_bytes(wanted->stream) > 0 ? -EBUSY : 0;
}

int gyre__child_fds_open(gyre__child_fds *self, gyre_loop *loop, const gyre_child_fd *wanted)
{
    *self = (gyre__child_fds){0};
    /* The checks come first, since a new pipe could take the number of a descriptor that is not open. */
    for (int i = 0; i < GYRE_CHILD_FDS_LIMIT; i++) {
        int status = check_source(&wanted[i]);
        if (status < 0)
            return status;
    }
    for (int i = 0; i < GYRE_CHILD_FDS_LIMIT; i++) {
        self->sources[i] = -1;
        if (i > STDERR_FILENO && wanted[i].kind == GYRE_CHILD_DEFAULT)
            continue;
        self->sources[i] = open_source(self, i, loop, &wanted[i]);
        if (self->sources[i] < 0)
            return self->sources[i];
        self->count = i + 1;
    }
    return 0;
}

void gyre__child_fds_finish(const gyre__child_fds *self, const gyre_child_fd *wanted, bool started)
{
    for (int i = 0; i < self->count; i++) {
        if (self->opened[i])
            close(self->sources[i]);
        if (self->made[i] && started)
            *wanted[i].made = gyre__pointer_to(self->made[i]);
        else if (self->made[i])
            gyre_stream_close(self->made[i], NULL, NULL);
    }
}
