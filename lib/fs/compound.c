#include "fs/compound.h"

#include <assert.h>
#include <unistd.h>

enum {
    MAX_READERS = 64,
    MAX_WRITERS = 16
};

/* An operation that is resumed takes over the quota of the one that left. */
static void leave(gyre__quota *quota)
{
    gyre__link *next = gyre__list_first(&quota->waiting);
    if (!next) {
        quota->used--;
        return;
    }
    gyre__compound *successor = GYRE__OWNER(next, gyre__compound, opening.base.waiting);
    successor->quota = quota;
    gyre__file_op_resume(gyre__op_of(successor));
}

bool gyre__compound_enter(gyre_op *op, bool writes, gyre__step_fn *step)
{
    gyre__compound *self = gyre_op_state(op);
    gyre__mount *mount = self->opening.base.mount;
    gyre__quota *quota = !mount ? NULL : writes ? &mount->writers : &mount->readers;
    if (self->quota == quota)
        return true;
    if (self->quota)
        leave(self->quota);
    self->quota = NULL;
    if (!quota)
        return true;
    if (quota->used == (writes ? MAX_WRITERS : MAX_READERS)) {
        if (step)
            gyre__file_op_wait(op, &quota->waiting, step);
        return false;
    }
    quota->used++;
    self->quota = quota;
    return true;
}

static void hold(gyre_op *op, int fd)
{
    gyre__compound *self = gyre_op_state(op);
    if (fd >= 0) {
        assert(self->held_count < GYRE__MAX_HELD);
        self->held[self->held_count].fd = fd;
        self->held[self->held_count].truncated = self->opening.truncated;
        self->held[self->held_count++].mount = self->opening.base.mount;
    }
    self->next(op, fd);
}

static bool admit(gyre_op *op, gyre__step_fn *again)
{
    const gyre__compound *self = gyre_op_state(op);
    return gyre__compound_enter(op, (self->opening.how.flags & O_ACCMODE) != O_RDONLY, again);
}

void gyre__compound_start(gyre_op *op, gyre_open_options options, gyre__step_fn *step)
{
    gyre__compound *self = gyre_op_state(op);
    self->next = step;
    self->opening.admit = admit;
    gyre__open_start(op, options, hold);
}

void gyre__compound_open(gyre_op *op, int dir, const char *path, gyre_open_options options, gyre__step_fn *step)
{
    ((gyre__compound *)gyre_op_state(op))->next = step;
    gyre__open_prepare(op, dir, path, options, hold);
    gyre__open(op, 0);
}

static void on_shielded(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__compound *self = GYRE__OWNER(request, gyre__compound, shielded);
    self->next(gyre__op_of(self), result);
}

/* It takes the place in the request table that the operation's own request, now idle, has reserved. */
void gyre__compound_shield(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step)
{
    gyre__compound *self = gyre_op_state(op);
    self->next = step;
    gyre__mount_start(op->loop, self->opening.base.mount, &self->shielded, sqe, on_shielded);
}

void gyre__compound_close(gyre_op *op, gyre__step_fn *step)
{
    gyre__compound *self = gyre_op_state(op);
    int fd = self->held[--self->held_count].fd;
    self->opening.base.mount = self->held[self->held_count].mount;
    if (gyre__close_is_quick(self->opening.base.mount, fd, self->held[self->held_count].truncated))
        step(op, gyre__errno(close(fd)));
    else
        gyre__compound_shield(op, &(gyre__sqe){.opcode = IORING_OP_CLOSE, .fd = fd}, step);
}

static void unwind(gyre_op *op, int ignored)
{
    (void)ignored;
    gyre__compound *self = gyre_op_state(op);
    if (self->held_count > 0) {
        gyre__compound_close(op, unwind);
        return;
    }
    if (self->quota)
        leave(self->quota);
    gyre__file_op_complete(op, self->result);
}

void gyre__compound_complete(gyre_op *op, gyre_result result)
{
    ((gyre__compound *)gyre_op_state(op))->result = result;
    unwind(op, 0);
}

void gyre__compound_finish(gyre_op *op, int status)
{
    gyre__compound_complete(op, (gyre_result){.status = status});
}

int gyre__writing_begin(gyre_loop *loop, gyre__place at, const void *data, size_t size, size_t state_bytes,
                        gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre_op **op)
{
    if ((!data && size > 0) || size > INT64_MAX)
        return -EINVAL;
    int status = gyre__path_op_begin(loop, at, NULL, state_bytes + (cb ? 0 : size), cancel, cb, arg, op);
    if (status < 0)
        return status;
    gyre__writing *self = gyre_op_state(*op);
    self->data = cb || size == 0 ? data : memcpy((char *)self + state_bytes, data, size);
    self->size = size;
    return 0;
}

static void on_written(gyre_op *op, int result)
{
    gyre__writing *self = gyre_op_state(op);
    if (result <= 0) {
        self->step(op, result < 0 ? result : -EIO);
        return;
    }
    self->data += result;
    self->size -= (size_t)result;
    self->offset += (uint64_t)result;
    gyre__write_all(op, self->step);
}

void gyre__write_all(gyre_op *op, gyre__step_fn *step)
{
    gyre__writing *self = gyre_op_state(op);
    self->step = step;
    gyre__sqe write_entry = {
        .opcode = IORING_OP_WRITE,
        .fd = self->fd,
        .addr = (uintptr_t)self->data,
        .len = (uint32_t)gyre__min(self->size, GYRE__MAX_TRANSFER_BYTES),
        .off = self->offset,
    };
    if (self->size > 0)
        gyre__file_op_submit(op, &write_entry, on_written);
    else
        step(op, 0);
}
