/*
 * Writing to a file whose position other descriptors share.
 *
 * The ring does not lock a file's position, so its write could overwrite what printf() or another process writes
 * meanwhile. Only the system call takes that lock.
 */
#include "fd/local.h"

#include <fcntl.h>

/* A write in append mode does not use the position. */
void gyre__position_share(gyre_stream *stream)
{
    gyre__descriptor *self = gyre__descriptor_of(stream);
    self->shares_position = self->kind == GYRE__FILE && !(fcntl(self->fd, F_GETFL) & O_APPEND);
}

static int write_at_position(gyre__request *request)
{
    const gyre__writer *writer = GYRE__OWNER(request, gyre__writer, request);
    int fd = gyre__descriptor_of(writer->stream)->fd;
    return gyre__errno((int)writev(fd, writer->message.msg_iov, (int)writer->message.msg_iovlen));
}

static void on_written(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__descriptor_end_send(GYRE__OWNER(request, gyre__writer, request)->stream, result);
}

void gyre__position_write(gyre_stream *stream)
{
    stream->writer->step = GYRE__STEP_REQUEST;
    int status = gyre__mount_call(gyre__stream_loop(stream), gyre__local_of(stream)->mount, &stream->writer->request,
                                  write_at_position, on_written);
    if (status < 0)
        gyre__descriptor_end_send(stream, status);
}
