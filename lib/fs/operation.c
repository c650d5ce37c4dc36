/* The steps that file operations are made of. */
#include "fs/file.h"

/* A lookup is one unit of work, and takes a few microseconds. */
enum {
    UNITS_PER_TURN = 256,
    BYTES_PER_UNIT = 16 << 10,
};

typedef struct budget {
    uint64_t turn;
    size_t spent;
    gyre__list waiting;
    gyre__task resuming;
    bool in_batch;
    gyre__mount *starts[2]; /* Of relative and of absolute paths, once this batch has looked. */
} budget;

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
        status = gyre__op_begin(file->handle.loop, state_bytes, NULL, cancel, cb, arg, op);
    if (status != 0)
        return status;
    gyre__file_op_of(*op)->at = hold_place((gyre__place){.file = file}, NULL, 0);
    gyre__file_op_of(*op)->mount = file->source.mount;
    return 0;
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
    gyre__place second = to ? *to : (gyre__place){0};
    GYRE__RESOLVE(at.file);
    GYRE__RESOLVE(second.file);
    size_t at_bytes = 0, to_bytes = 0;
    int status = measure_place(loop, at, &at_bytes);
    if (status == 0 && to)
        status = measure_place(loop, second, &to_bytes);
    if (status == 0)
        status = gyre__op_begin(loop, state_bytes + at_bytes + to_bytes, NULL, cancel, cb, arg, op);
    if (status != 0)
        return status;
    gyre__file_op *self = gyre__file_op_of(*op);
    char *paths = (char *)self + state_bytes;
    self->at = hold_place(at, paths, at_bytes);
    if (to)
        self->to = hold_place(second, paths + at_bytes, to_bytes);
    return 0;
}

static void stop_waiting(gyre_op *op, int status)
{
    gyre__file_op *self = gyre__file_op_of(op);
    if (!gyre__linked(&self->waiting))
        return;
    gyre__unlink(&self->waiting);
    self->next(op, status);
}

void gyre__file_op_wait(gyre_op *op, gyre__list *queue, gyre__step_fn *step)
{
    gyre__file_op *self = gyre__file_op_of(op);
    self->next = step;
    op->on_cancel = stop_waiting;
    gyre__list_push(queue, &self->waiting);
}

static void init_budget(gyre_loop *loop, void *part)
{
    (void)loop;
    gyre__list_init(&((budget *)part)->waiting);
}

static const gyre__extension_type budget_type = {.size = sizeof(budget), .init = init_budget};

static bool spend(const gyre_loop *loop, budget *self, size_t bytes)
{
    if (self->turn != loop->turns)
        self->spent = 0;
    self->turn = loop->turns;
    if (self->spent >= UNITS_PER_TURN)
        return false;
    self->spent += 1 + bytes / BYTES_PER_UNIT;
    return true;
}

static void resume_waiting(gyre_loop *loop, gyre__task *task);

static void resume_before_submission(gyre_loop *loop, gyre__task *task)
{
    gyre__queue(&loop->flushes, task, resume_waiting);
}

/* What is over the budget goes through the immediates, and so waits for the next submission. */
static void resume_waiting(gyre_loop *loop, gyre__task *task)
{
    budget *self = GYRE__OWNER(task, budget, resuming);
    self->in_batch = true;
    self->starts[0] = self->starts[1] = NULL;
    while (!gyre__list_empty(&self->waiting)) {
        gyre__file_op *next = GYRE__OWNER(self->waiting.next, gyre__file_op, waiting);
        if (!spend(loop, self, next->paced_bytes)) {
            gyre__queue(&loop->immediates, task, resume_before_submission);
            break;
        }
        gyre__unlink(&next->waiting);
        next->next(gyre__op_of(next), gyre__op_cancelled(gyre__op_of(next)));
    }
    self->in_batch = false;
}

static void wait_for_budget(gyre_op *op, budget *self, size_t bytes, gyre__step_fn *step)
{
    gyre__file_op_of(op)->paced_bytes = bytes;
    gyre__file_op_wait(op, &self->waiting, step);
    if (!gyre__linked(&self->resuming.link) && !self->in_batch)
        resume_before_submission(op->loop, &self->resuming);
}

void gyre__file_op_pace(gyre_op *op, size_t bytes, gyre__step_fn *step)
{
    budget *self = gyre__loop_extension(op->loop, &budget_type);
    if (!self || gyre__op_cancelled(op))
        step(op, self ? gyre__op_cancelled(op) : -ENOMEM);
    else if (gyre__list_empty(&self->waiting) && spend(op->loop, self, bytes))
        step(op, 0);
    else
        wait_for_budget(op, self, bytes, step);
}

void gyre__file_op_start(gyre_op *op, gyre__step_fn *step)
{
    budget *self = gyre__loop_extension(op->loop, &budget_type);
    if (self)
        wait_for_budget(op, self, 0, step);
    else
        step(op, -ENOMEM);
}

gyre__mount *gyre__mount_of_start(gyre_loop *loop, gyre__place place)
{
    bool absolute = place.path[0] == '/';
    if (place.file && !absolute)
        return place.file->source.mount;
    budget *self = gyre__loop_extension(loop, &budget_type);
    if (self && self->in_batch && self->starts[absolute])
        return self->starts[absolute];
    gyre__mount *mount = absolute ? gyre__mount_of_root(loop) : gyre__mount_of(loop, AT_FDCWD);
    if (self)
        self->starts[absolute] = mount;
    return mount;
}

/* The operation has been paced before, so the budget exists. */
void gyre__file_op_resume(gyre_op *op)
{
    gyre__file_op *self = gyre__file_op_of(op);
    gyre__unlink(&self->waiting);
    wait_for_budget(op, gyre__loop_extension(op->loop, &budget_type), 0, self->next);
}

/* A request that a kernel worker is running reports its cancellation as -EINTR. */
static void on_completion(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre_op *op = GYRE__OWNER(request, gyre_op, request);
    bool cut_short = (result == -ECANCELED || result == -EINTR) && gyre__op_cancelled(op);
    op->step(op, cut_short ? gyre__op_cancelled(op) : result);
}

void gyre__file_op_submit(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step)
{
    op->step = step;
    if (gyre__op_cancelled(op))
        step(op, gyre__op_cancelled(op));
    else
        gyre__mount_start(op->loop, gyre__file_op_of(op)->mount, &op->request, sqe, on_completion);
}

static int run_blocking(gyre__request *request)
{
    gyre_op *op = GYRE__OWNER(request, gyre_op, request);
    return gyre__file_op_of(op)->blocking(op);
}

void gyre__file_op_call(gyre_op *op, int (*blocking)(gyre_op *op), gyre__step_fn *step)
{
    gyre__file_op *self = gyre__file_op_of(op);
    self->blocking = blocking;
    op->step = step;
    int status = gyre__op_cancelled(op);
    if (status == 0)
        status = gyre__mount_call(op->loop, self->mount, &op->request, run_blocking, on_completion);
    if (status < 0)
        step(op, status);
}

bool gyre__file_op_look_up(gyre_op *op, gyre__target target, gyre__lookup *found, gyre__step_fn *again)
{
    gyre__file_op *self = gyre__file_op_of(op);
    op->step = again;
    if (gyre__op_cancelled(op)) {
        again(op, gyre__op_cancelled(op));
        return false;
    }
    if (!gyre__find(op->loop, target, &self->finding, found, &op->request, on_completion))
        return false;
    self->mount = found->mount;
    return true;
}

bool gyre__file_op_find(gyre_op *op, gyre__place place, int flags, gyre__step_fn *again)
{
    gyre__lookup found;
    return gyre__file_op_look_up(op, (gyre__target){gyre__place_fd(place), place.path, flags}, &found, again);
}

bool gyre__file_op_find_parent(gyre_op *op, gyre__place place, gyre__step_fn *again)
{
    char parent[PATH_MAX];
    if (strchr(place.path, '/'))
        return gyre__file_op_find(op, (gyre__place){place.file, gyre__parent_path(place.path, parent)}, 0, again);
    gyre__file_op_of(op)->mount = gyre__mount_of_start(op->loop, place);
    return true;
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
