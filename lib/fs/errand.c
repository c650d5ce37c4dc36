#include "fs/errand.h"

#include <assert.h>
#include <unistd.h>

typedef struct gyre__gate {
    gyre__list waiting;
    unsigned room;
} gate;

static void init_gates(gyre_loop *loop, void *part)
{
    (void)loop;
    static const unsigned limits[GYRE__ERRAND_KINDS] = {[GYRE__LOOK_UP] = 64, [GYRE__LOAD] = 64, [GYRE__STORE] = 16};
    gate *gates = part;
    for (size_t i = 0; i < GYRE__ERRAND_KINDS; i++) {
        gyre__list_init(&gates[i].waiting);
        gates[i].room = limits[i];
    }
}

static const gyre__part_type gates_type = {.size = GYRE__ERRAND_KINDS * sizeof(gate), .init = init_gates};

static void let_in(gate *way, gyre__errand *self)
{
    gyre__place at = self->opening.base.at;
    self->gate = way;
    way->room--;
    gyre__errand_open(gyre__op_of(self), gyre__place_fd(at), at.path, (gyre_open_options){.flags = self->first_flags},
                      self->next);
}

static void leave(gate *way)
{
    way->room++;
    gyre__link *next = gyre__list_pop(&way->waiting);
    if (next)
        let_in(way, GYRE__OWNER(next, gyre__errand, waiting));
}

static void stop_waiting(gyre_op *op, int status)
{
    gyre__errand *self = gyre_op_state(op);
    if (!gyre__linked(&self->waiting))
        return;
    gyre__unlink(&self->waiting);
    self->next(op, status);
}

void gyre__errand_start(gyre_op *op, gyre__errand_kind kind, int flags, gyre__step_fn *step)
{
    gyre__errand *self = gyre_op_state(op);
    self->first_flags = flags;
    self->next = step;
    gate *gates = gyre__loop_part(op->loop, &gates_type);
    if (!gates) {
        step(op, -ENOMEM);
    } else if (gates[kind].room > 0) {
        let_in(&gates[kind], self);
    } else {
        op->on_cancel = stop_waiting;
        gyre__list_push(&gates[kind].waiting, &self->waiting);
    }
}

static void hold(gyre_op *op, int fd)
{
    gyre__errand *self = gyre_op_state(op);
    if (fd >= 0) {
        assert(self->held_count < GYRE__MAX_HELD);
        self->held[self->held_count].fd = fd;
        self->held[self->held_count++].path_only = self->opening.how.flags & O_PATH;
    }
    self->next(op, fd);
}

void gyre__errand_open(gyre_op *op, int dir, const char *path, gyre_open_options options, gyre__step_fn *step)
{
    ((gyre__errand *)gyre_op_state(op))->next = step;
    gyre__open(op, dir, path, options, hold);
}

static void on_shielded(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre__errand *self = GYRE__OWNER(request, gyre__errand, shielded);
    self->next(gyre__op_of(self), result);
}

/* It takes the place in the request table that the operation's own request, now idle, has reserved. */
void gyre__errand_shield(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step)
{
    gyre__errand *self = gyre_op_state(op);
    self->next = step;
    gyre__ring_start(op->loop->ring, &self->shielded, sqe, on_shielded);
}

/* A file system hears nothing of an O_PATH descriptor, so closing one cannot wait. */
void gyre__errand_close(gyre_op *op, gyre__step_fn *step)
{
    gyre__errand *self = gyre_op_state(op);
    int fd = self->held[--self->held_count].fd;
    if (self->held[self->held_count].path_only)
        step(op, gyre__errno(close(fd)));
    else
        gyre__errand_shield(op, &(gyre__sqe){.opcode = IORING_OP_CLOSE, .fd = fd}, step);
}

static void unwind(gyre_op *op, int ignored)
{
    (void)ignored;
    gyre__errand *self = gyre_op_state(op);
    if (self->held_count > 0) {
        gyre__errand_close(op, unwind);
        return;
    }
    if (self->gate)
        leave(self->gate);
    gyre__file_op_complete(op, self->result);
}

void gyre__errand_complete(gyre_op *op, gyre_result result)
{
    ((gyre__errand *)gyre_op_state(op))->result = result;
    unwind(op, 0);
}

void gyre__errand_finish(gyre_op *op, int status)
{
    gyre__errand_complete(op, (gyre_result){.status = status});
}
