/*
 * Standard input and output. Their open files are shared with the shell and its other children, so their flags are left
 * alone: the ring does not need O_NONBLOCK to wait for a pipe or a socket.
 */
#include "fd/local.h"

#include <gyre/local.h>

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Opening the master of a pseudo-terminal again would make a new terminal. */
static bool can_reopen(int fd)
{
    return isatty(fd) && ioctl(fd, TIOCGPTN, &(unsigned){0}) < 0;
}

/* A terminal is opened again with O_NONBLOCK, or a read would block when another process takes the input first. */
static int open_copy(int fd, gyre__descriptor_kind kind)
{
    int copy = -1;
    if (kind == GYRE__DEVICE && can_reopen(fd)) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        copy = open(path, (fcntl(fd, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    }
    return copy >= 0 ? copy : gyre__errno(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

/* If the process was started without the descriptor, its number may be a ring or a connection by now. */
static int classify_standard(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return -EINVAL;
    int kind = fcntl(fd, F_GETFD) == 0 ? gyre__descriptor_classify(fd) : -EBADF;
    return kind == GYRE__TCP ? GYRE__SHARED_SOCKET : kind;
}

int gyre_stdio_open(gyre_loop *loop, int fd, gyre_stream **stream)
{
    int kind = classify_standard(fd);
    int copy = kind < 0 ? kind : open_copy(fd, (gyre__descriptor_kind)kind);
    if (copy < 0)
        return copy;
    int status = gyre__descriptor_create(loop, copy, (gyre__descriptor_kind)kind, stream);
    if (status < 0) {
        close(copy);
        return status;
    }
    gyre__descriptor_of(*stream)->standard = true;
    if (kind == GYRE__SHARED_SOCKET)
        gyre__descriptor_write_atomically(*stream);
    gyre__position_share(*stream);
    *stream = gyre__pointer_to(*stream);
    return 0;
}
