/* How a file's bytes are stored: syncing, sizing and advice. */
#include "fs/errand.h"

#include <unistd.h>

static int request_on_file(gyre_file *file, gyre__sqe entry, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__file_op_begin(file, sizeof(gyre__file_op), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    entry.fd = file->source.fd;
    gyre__op_submit(op, &entry, gyre__file_op_finish);
    return 0;
}

int gyre_file_sync(gyre_file *file, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return request_on_file(file, (gyre__sqe){.opcode = IORING_OP_FSYNC}, cancel, cb, arg);
}

int gyre_file_datasync(gyre_file *file, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_FSYNC, .fsync_flags = IORING_FSYNC_DATASYNC};
    return request_on_file(file, entry, cancel, cb, arg);
}

int gyre_file_allocate(gyre_file *file, int mode, uint64_t offset, uint64_t size, gyre_cancel *cancel, gyre_cb *cb,
                       void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_FALLOCATE, .off = offset, .addr = size, .len = (uint32_t)mode};
    return request_on_file(file, entry, cancel, cb, arg);
}

int gyre_file_advise(gyre_file *file, int advice, uint64_t offset, uint64_t size, gyre_cancel *cancel, gyre_cb *cb,
                     void *arg)
{
    gyre__sqe entry = {
        .opcode = IORING_OP_FADVISE,
        .off = offset,
        .len = size > UINT32_MAX ? 0 : (uint32_t)size,
        .fadvise_advice = (uint32_t)advice,
    };
    return request_on_file(file, entry, cancel, cb, arg);
}

static void resize(gyre_op *op, int fd, uint64_t size, gyre__step_fn *step)
{
    if (gyre__ring_has(op->loop->ring, GYRE__FTRUNCATE))
        gyre__file_op_submit(op, &(gyre__sqe){.opcode = GYRE__OP_FTRUNCATE, .fd = fd, .off = size}, step);
    else
        step(op, gyre__errno(ftruncate(fd, (off_t)size)));
}

int gyre_file_truncate(gyre_file *file, uint64_t size, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = size > INT64_MAX ? -EINVAL : gyre__file_op_begin(file, sizeof(gyre__file_op), cancel, cb, arg, &op);
    if (status == 0)
        resize(op, file->source.fd, size, gyre__file_op_finish);
    return status;
}

typedef struct truncation {
    gyre__errand errand;
    uint64_t size;
} truncation;

static void on_opened(gyre_op *op, int fd)
{
    if (fd < 0)
        gyre__errand_finish(op, fd);
    else
        resize(op, fd, ((truncation *)gyre_op_state(op))->size, gyre__errand_finish);
}

int gyre_path_truncate(gyre_loop *loop, gyre_file *dir, const char *path, uint64_t size, gyre_cancel *cancel,
                       gyre_cb *cb, void *arg)
{
    if (size > INT64_MAX)
        return -EINVAL;
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, (gyre__place){dir, path}, NULL, sizeof(truncation), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    ((truncation *)gyre_op_state(op))->size = size;
    gyre__errand_start(op, GYRE__STORE, O_WRONLY, on_opened);
    return 0;
}
