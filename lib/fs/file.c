/* A file's life: holding it for operations, and closing it. */
#include "fs/file.h"

#include <stdio.h>
#include <unistd.h>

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

int gyre_write_file(gyre_stream *stream, gyre_file *file, uint64_t offset, uint64_t size, gyre_cancel *cancel,
                    gyre_cb *cb, void *arg)
{
    bool usable = gyre__handle_check(file) == 0 && file->handle.loop == gyre_stream_loop(stream);
    return gyre__write_range(stream, usable ? &file->source : NULL, offset, size, cancel, cb, arg);
}

static gyre__place hold_place(gyre__place place, char *path_copy, size_t path_bytes)
{
    if (place.file)
        place.file->source.users++;
    if (place.path)
        place.path = memcpy(path_copy, place.path, path_bytes);
    return place;
}

int gyre__file_op_begin(gyre_file *file, size_t state_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre_op **op)
{
    int status = gyre__handle_check(file);
    if (status == 0)
        status = gyre_op_begin(file->handle.loop, state_bytes, NULL, cancel, cb, arg, op);
    if (status == 0)
        gyre__file_op_of(*op)->at = hold_place((gyre__place){.file = file}, NULL, 0);
    return status;
}

static int measure_place(const gyre_loop *loop, gyre__place place, size_t *path_bytes)
{
    int status = place.file ? gyre__handle_check(place.file) : 0;
    if (status < 0)
        return status;
    if (!place.path || (place.file && place.file->handle.loop != loop))
        return -EINVAL;
    *path_bytes = strnlen(place.path, PATH_MAX) + 1;
    return *path_bytes > PATH_MAX ? -ENAMETOOLONG : 0;
}

int gyre__path_op_begin(gyre_loop *loop, gyre__place at, const gyre__place *to, size_t state_bytes, gyre_cancel *cancel,
                        gyre_cb *cb, void *arg, gyre_op **op)
{
    size_t at_bytes = 0, to_bytes = 0;
    int status = measure_place(loop, at, &at_bytes);
    if (status == 0 && to)
        status = measure_place(loop, *to, &to_bytes);
    if (status == 0)
        status = gyre_op_begin(loop, state_bytes + at_bytes + to_bytes, NULL, cancel, cb, arg, op);
    if (status != 0)
        return status;
    gyre__file_op *self = gyre__file_op_of(*op);
    char *paths = (char *)self + state_bytes;
    self->at = hold_place(at, paths, at_bytes);
    if (to)
        self->to = hold_place(*to, paths + at_bytes, to_bytes);
    return 0;
}

void gyre__file_op_submit(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step)
{
    if (gyre__op_cancelled(op))
        step(op, gyre__op_cancelled(op));
    else
        gyre__op_submit(op, sqe, step);
}

void gyre__file_op_next_turn(gyre_op *op, gyre__step_fn *step)
{
    gyre__file_op_submit(op, &(gyre__sqe){.opcode = IORING_OP_NOP}, step);
}

void gyre__file_op_complete(gyre_op *op, gyre_result result)
{
    const gyre__file_op *self = gyre__file_op_of(op);
    gyre_op_complete(op, result);
    if (self->at.file)
        gyre__source_release(&self->at.file->source);
    if (self->to.file)
        gyre__source_release(&self->to.file->source);
}

void gyre__file_op_finish(gyre_op *op, int status)
{
    gyre__file_op_complete(op, (gyre_result){.status = status});
}

gyre__descriptor_path gyre__path_of(int fd)
{
    gyre__descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/thread-self/fd/%d", fd);
    return path;
}

int gyre__real_path(int fd, char path[PATH_MAX])
{
    ssize_t length = readlink(gyre__path_of(fd).text, path, PATH_MAX);
    if (length < 0 || length == PATH_MAX)
        return length < 0 ? -errno : -ENAMETOOLONG;
    path[length] = '\0';
    /* The kernel marks the name of a file that has been replaced since it was opened. */
    static const char mark[] = " (deleted)";
    ssize_t unmarked = length - (ssize_t)strlen(mark);
    if (unmarked > 0 && strcmp(path + unmarked, mark) == 0 && access(path, F_OK) < 0) {
        length = unmarked;
        path[length] = '\0';
    }
    return path[0] == '/' ? (int)length : -ENOENT;
}
