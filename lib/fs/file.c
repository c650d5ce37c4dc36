/* A file's life: opening it, holding it for operations, and closing it. */
#include "fs/file.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

enum {
    DEFAULT_MODE = 0666,
    MAX_OPEN_RACES = 16
};

static void on_closed(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__handle_closed(&GYRE__OWNER(request, gyre_file, closing)->handle, result);
}

static void on_unused(gyre__source *source)
{
    gyre_file *file = GYRE__OWNER(source, gyre_file, source);
    gyre__sqe close_entry = {.opcode = IORING_OP_CLOSE, .fd = source->fd};
    gyre__ring_start(file->handle.loop->ring, &file->closing, &close_entry, on_closed);
}

static void start_close(gyre__handle *handle)
{
    gyre__source_release(&GYRE__OWNER(handle, gyre_file, handle)->source);
}

static const gyre__handle_type file_type = {.name = "file", .requests = 1, .close = start_close};

int gyre_file_adopt(gyre_loop *loop, int fd, gyre_file **out)
{
    if (!out || fd < 0)
        return -EINVAL;
    gyre__handle *handle = NULL;
    int status = gyre__handle_create(loop, &file_type, sizeof(gyre_file), &handle);
    if (status < 0)
        return status;
    *out = GYRE__OWNER(handle, gyre_file, handle);
    (*out)->source = (gyre__source){.fd = fd, .users = 1, .on_unused = on_unused};
    return 0;
}

int gyre_file_close(gyre_file *file, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(file, cb, arg);
}

int gyre_file_fd(const gyre_file *file)
{
    int status = gyre__handle_check(file);
    return status < 0 ? status : file->source.fd;
}

gyre__descriptor_path gyre__path_of(int fd)
{
    gyre__descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/thread-self/fd/%d", fd);
    return path;
}

static int begin(gyre_loop *loop, gyre_file *file, size_t state_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg,
                 gyre_op **op)
{
    int status = gyre_op_begin(loop, state_bytes, NULL, cancel, cb, arg, op);
    if (status < 0 || !file)
        return status;
    ((gyre__file_op *)gyre_op_state(*op))->file = file;
    file->source.users++;
    return 0;
}

int gyre__file_op_begin(gyre_file *file, size_t state_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre_op **op)
{
    int status = gyre__handle_check(file);
    return status < 0 ? status : begin(file->handle.loop, file, state_bytes, cancel, cb, arg, op);
}

int gyre__path_op_begin(gyre_loop *loop, gyre_file *dir, const char *path, size_t state_bytes, gyre_cancel *cancel,
                        gyre_cb *cb, void *arg, gyre_op **op)
{
    int status = dir ? gyre__handle_check(dir) : 0;
    if (status < 0)
        return status;
    if (!path || (dir && dir->handle.loop != loop))
        return -EINVAL;
    size_t path_bytes = strnlen(path, PATH_MAX) + 1;
    if (path_bytes > PATH_MAX)
        return -ENAMETOOLONG;
    status = begin(loop, dir, state_bytes + path_bytes, cancel, cb, arg, op);
    if (status < 0)
        return status;
    gyre__file_op *self = gyre_op_state(*op);
    self->path = memcpy((char *)self + state_bytes, path, path_bytes);
    return 0;
}

int gyre__file_op_fd(gyre_op *op)
{
    const gyre__file_op *self = gyre_op_state(op);
    return self->file ? self->file->source.fd : AT_FDCWD;
}

void gyre__file_op_complete(gyre_op *op, gyre_result result)
{
    gyre_file *file = ((gyre__file_op *)gyre_op_state(op))->file;
    gyre_op_complete(op, result);
    if (file)
        gyre__source_release(&file->source);
}

typedef struct opening {
    gyre__file_op base;
    struct open_how how;
    int races;
} opening;

static void release_file(const gyre_result *result)
{
    gyre_file_close(result->file, NULL, NULL);
}

static void submit_open(gyre_op *op);

static void on_opened(gyre_op *op, int fd)
{
    opening *self = gyre_op_state(op);
    /* A rename anywhere on the system makes the kernel unsure that ".." stayed beneath the folder. */
    if (fd == -EAGAIN && !gyre__op_cancelled(op) && self->races++ < MAX_OPEN_RACES) {
        submit_open(op);
        return;
    }
    gyre_file *file = NULL;
    int status = fd < 0 ? fd : gyre_file_adopt(op->loop, fd, &file);
    if (status < 0 && fd >= 0)
        close(fd);
    gyre__file_op_complete(op, (gyre_result){.status = status, .file = file, .release = file ? release_file : NULL});
}

static void submit_open(gyre_op *op)
{
    opening *self = gyre_op_state(op);
    gyre__sqe open_entry = {
        .opcode = IORING_OP_OPENAT2,
        /* With O_NONBLOCK, a name that is not cached gives -EAGAIN where it would otherwise go to a worker. */
        .flags = self->races > 0 ? IOSQE_ASYNC : 0,
        .fd = gyre__file_op_fd(op),
        .addr = (uintptr_t)self->base.path,
        .off = (uintptr_t)&self->how,
        .len = sizeof self->how,
    };
    gyre__op_submit(op, &open_entry, on_opened);
}

int gyre_file_open(gyre_loop *loop, gyre_file *dir, const char *path, const gyre_open_options *options,
                   gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    options = options ? options : &(gyre_open_options){0};
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, dir, path, sizeof(opening), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    bool creates = options->flags & O_CREAT || (options->flags & O_TMPFILE) == O_TMPFILE;
    unsigned mode = options->mode ? options->mode : DEFAULT_MODE;
    ((opening *)gyre_op_state(op))->how = (struct open_how){
        .flags = (unsigned)options->flags | O_CLOEXEC,
        .mode = creates ? mode : 0,
        .resolve = options->beneath ? RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS : 0,
    };
    submit_open(op);
    return 0;
}

int gyre_write_file(gyre_stream *stream, gyre_file *file, uint64_t offset, uint64_t size, gyre_cancel *cancel,
                    gyre_cb *cb, void *arg)
{
    bool usable = gyre__handle_check(file) == 0 && file->handle.loop == gyre_stream_loop(stream);
    return gyre__write_range(stream, usable ? &file->source : NULL, offset, size, cancel, cb, arg);
}
