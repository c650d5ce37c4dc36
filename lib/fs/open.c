/* Opening a path. */
#include "fs/file.h"

#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    DEFAULT_MODE = 0666,
    MAX_OPEN_RACES = 16
};

/*
 * Older kernels answer every request on a non-blocking file with -EAGAIN if its block device cannot promise not to
 * wait, as dm-crypt cannot. Nothing shows that but the lack of a later feature.
 */
static void suit_older_kernel(const gyre_loop *loop, int fd, int flags)
{
    struct stat info;
    if (flags & O_PATH || gyre__ring_has(loop->ring, GYRE__FTRUNCATE) || fstat(fd, &info) < 0)
        return;
    if (S_ISBLK(info.st_mode) || (S_ISREG(info.st_mode) && major(info.st_dev) != 0))
        fcntl(fd, F_SETFL, flags & ~O_NONBLOCK);
}

static void submit_open(gyre_op *op);

static void on_opened(gyre_op *op, int fd)
{
    gyre__opening *self = gyre_op_state(op);
    if (fd >= 0)
        suit_older_kernel(op->loop, fd, (int)self->how.flags);
    /* A rename anywhere on the system makes the kernel unsure that ".." stayed beneath the folder. */
    if (fd == -EAGAIN && self->races++ < MAX_OPEN_RACES)
        submit_open(op);
    else
        self->step(op, fd);
}

static void submit_open(gyre_op *op)
{
    gyre__opening *self = gyre_op_state(op);
    gyre__sqe open_entry = {
        .opcode = IORING_OP_OPENAT2,
        .flags = self->races > 0 ? IOSQE_ASYNC : 0,
        .fd = self->dir,
        .addr = (uintptr_t)self->path,
        .off = (uintptr_t)&self->how,
        .len = sizeof self->how,
    };
    gyre__file_op_submit(op, &open_entry, on_opened);
}

/*
 * With O_NONBLOCK a FIFO or device cannot hold up the open, and cached reads on tmpfs and overlayfs need no worker.
 * openat2(2) refuses flags that O_PATH has no use for.
 */
void gyre__open(gyre_op *op, int dir, const char *path, gyre_open_options options, gyre__step_fn *step)
{
    gyre__opening *self = gyre_op_state(op);
    int flags = options.flags & O_PATH ? options.flags & (O_PATH | O_DIRECTORY | O_NOFOLLOW)
                                       : options.flags | O_NOCTTY | O_NONBLOCK;
    bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    unsigned mode = options.mode ? options.mode & ALLPERMS : DEFAULT_MODE;
    self->how = (struct open_how){
        .flags = (unsigned)flags | O_CLOEXEC,
        .mode = creates ? mode : 0,
        .resolve = options.beneath ? RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS : 0,
    };
    self->dir = dir;
    self->path = path;
    self->step = step;
    self->races = 0;
    submit_open(op);
}

static void finish_open(gyre_op *op, int fd, gyre_result result)
{
    if (result.status < 0 && fd >= 0)
        close(fd);
    gyre__file_op_complete(op, result.status < 0 ? (gyre_result){.status = result.status} : result);
}

static void release_file(const gyre_result *result)
{
    gyre_file_close(result->file, NULL, NULL);
}

void gyre__finish_with_file(gyre_op *op, int fd)
{
    gyre_result result = {.release = release_file};
    result.status = fd < 0 ? fd : gyre_file_adopt(op->loop, fd, &result.file);
    finish_open(op, fd, result);
}

static void finish_with_stream(gyre_op *op, int fd)
{
    gyre_result result = gyre_result_of_stream(NULL);
    result.status = fd < 0 ? fd : gyre_stream_adopt(op->loop, fd, &result.stream);
    finish_open(op, fd, result);
}

static int start_open(gyre_loop *loop, gyre__place at, const gyre_open_options *options, gyre__step_fn *step,
                      gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, at, NULL, sizeof(gyre__opening), cancel, cb, arg, &op);
    if (status == 0)
        gyre__open(op, gyre__place_fd(at), gyre__file_op_of(op)->at.path, options ? *options : (gyre_open_options){0},
                   step);
    return status;
}

int gyre_file_open(gyre_loop *loop, gyre_file *dir, const char *path, const gyre_open_options *options,
                   gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return start_open(loop, (gyre__place){dir, path}, options, gyre__finish_with_file, cancel, cb, arg);
}

int gyre_file_open_stream(gyre_loop *loop, gyre_file *dir, const char *path, const gyre_open_options *options,
                          gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return start_open(loop, (gyre__place){dir, path}, options, finish_with_stream, cancel, cb, arg);
}
