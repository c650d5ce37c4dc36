/* Reading at an offset. A short read is continued, so only the end of the file makes a count short. */
#include "fs/file.h"

enum {
    MAX_REQUEST_BYTES = 1 << 30
};

typedef struct transfer {
    gyre__file_op base;
    char *data;
    size_t size, done;
    uint64_t offset;
} transfer;

static void submit_read(gyre_op *op);

static void on_read(gyre_op *op, int result)
{
    transfer *self = gyre_op_state(op);
    self->done += result > 0 ? (size_t)result : 0;
    bool more = result > 0 && self->done < self->size;
    int status = more ? gyre__op_cancelled(op) : result;
    if (more && status == 0)
        submit_read(op);
    else
        gyre__file_op_complete(op, (gyre_result){.status = status < 0 ? status : 0, .count = self->done});
}

static void submit_read(gyre_op *op)
{
    const transfer *self = gyre_op_state(op);
    gyre__sqe read_entry = {
        .opcode = IORING_OP_READ,
        .fd = gyre__file_op_fd(op),
        .addr = (uintptr_t)self->data + self->done,
        .len = (uint32_t)gyre__min(self->size - self->done, MAX_REQUEST_BYTES),
        .off = self->offset + self->done,
    };
    gyre__op_submit(op, &read_entry, on_read);
}

int gyre_file_read(gyre_file *file, void *data, size_t size, uint64_t offset, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg)
{
    if ((!data && size > 0) || gyre__add_clamped(offset, size) > INT64_MAX)
        return -EINVAL;
    gyre_op *op = NULL;
    int status = gyre__file_op_begin(file, sizeof(transfer), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    transfer *self = gyre_op_state(op);
    self->data = data;
    self->size = size;
    self->offset = offset;
    submit_read(op);
    return 0;
}
