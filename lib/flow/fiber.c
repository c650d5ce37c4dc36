/* A fiber is an operation that completes when its function returns. It lives in that operation's state. */
#include "flow/fiber.h"

#include "loop/op.h"

#include <gyre/memory.h>

#include <assert.h>
#include <stdatomic.h>

enum {
    MIN_STACK_BYTES = 32 << 10,
    MAX_STACK_BYTES = 64 << 20,
};

static void fiber_main(gyre__context *context)
{
    gyre_fiber *self = GYRE__OWNER(context, gyre_fiber, context);
    self->outer_frame = __builtin_frame_address(0);
    self->fn(self->arg);
    self->returned = true;
}

static void finish(gyre_fiber *self)
{
    gyre_op *op = gyre__op_of(self);
    if (!self->has_result)
        op->result.status = self->token->status;
    gyre__unlink(&self->link);
    if (self->name)
        gyre_memory_free(self->stacks->loop, self->name);
    gyre__stack_give(self->stacks, self->stack);
    gyre__stamp_end(op->loop, self, op->size);
    gyre__cancel_release(self->token);
    gyre__op_unwatch(op);
    gyre__op_deliver(op);
}

static void wake(gyre_fiber *self, const gyre_result *result, bool may_pass)
{
    assert(self->suspended && "an awaited operation must call back once, and never from inside the call");
    self->suspended = false;
    self->awaited = result;
    self->may_pass = may_pass;
    gyre__fiber = self;
}

void gyre_fiber_resume(void *fiber, const gyre_result *result)
{
    GYRE__RESOLVE_OR(fiber, );
    gyre_fiber *self = fiber, *outer = gyre__fiber;
    const gyre_op *calling = gyre__op_of(self)->loop->calling;
    wake(self, result, calling && calling->cb == gyre_fiber_resume && result == &calling->result);
    gyre__context_enter(&self->context);
    gyre_fiber *last = gyre__fiber;
    gyre__fiber = outer;
    if (last->returned)
        finish(last);
}

/*
 * If the turn's next step would be to resume a fiber, the one that is suspending takes that step itself. The order of
 * callbacks is the same, with one switch in place of two, or none if the fiber is its own successor.
 *
 * @return The fiber to run next, or NULL for the loop.
 */
static gyre_fiber *wake_next(gyre_loop *loop)
{
    const gyre_op *op = gyre__op_next_call(loop);
    void *next = op && op->cb == gyre_fiber_resume ? op->arg : NULL;
    if (!next || !gyre__resolve(&next, "gyre_fiber_resume") || gyre__op_of(next)->loop != loop)
        return NULL;
    gyre__op_begin_next_call(loop);
    wake(next, &op->result, true);
    return next;
}

static void resume_task(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_fiber *self = GYRE__OWNER(task, gyre_fiber, task);
    gyre_fiber_resume(self, &(gyre_result){.status = self->token->status});
}

/* A refused await has nothing to wait for, so a fiber that kept trying would never let the loop run. */
GYRE__RARE static gyre_result refuse(gyre_fiber *self, int status, const char *site)
{
    gyre_loop *loop = gyre__op_of(self)->loop;
    if (self->refusal_turn != (uint16_t)loop->turns) {
        self->refusal_turn = (uint16_t)loop->turns;
        self->refusals = 0;
    }
    if (self->refusals < GYRE_FIBER_REFUSAL_LIMIT) {
        self->refusals++;
    } else if (gyre__loop_check(loop) == 0) {
        gyre__queue(&loop->immediates, &self->task, resume_task);
        gyre_fiber_suspend_at(0, site);
    }
    return (gyre_result){.status = status};
}

gyre_result gyre_fiber_suspend_at(int started, const char *site)
{
    gyre_fiber *self = gyre__fiber;
    if (!self) {
        gyre__misuse("gyre_await", "was used outside a fiber");
        return (gyre_result){.status = started < 0 ? started : -EPERM, .cause = "gyre_await was used outside a fiber"};
    }
    if (started < 0)
        return refuse(self, started, site);
    gyre_loop *loop = gyre__op_of(self)->loop;
    self->suspended = true;
    gyre_fiber *next = self->may_pass ? wake_next(loop) : NULL;
    if (next != self) {
        self->site = site;
        self->since_ns = loop->looked_ns;
        self->inner_frame = __builtin_frame_address(0);
        gyre__context_leave(&self->context, next ? &next->context : NULL);
    }
    return *self->awaited;
}

gyre_result gyre_fiber_suspend(int started)
{
    return gyre_fiber_suspend_at(started, "gyre_fiber_suspend");
}

static void start_task(gyre_loop *loop, gyre__task *task)
{
    gyre_fiber *self = GYRE__OWNER(task, gyre_fiber, task);
    gyre__context_init(&self->context, self->stack->bottom, (size_t)((char *)self->stack - self->stack->bottom),
                       gyre__ring_has(loop->ring, GYRE__FAST_SWITCH), fiber_main);
    resume_task(loop, task);
}

static int take_stack_and_token(gyre_fiber *self, gyre_loop *loop, gyre_cancel *cancel)
{
    gyre__fibers *fibers = gyre__fibers_of(loop);
    if (!fibers)
        return -ENOMEM;
    self->stacks = &fibers->stacks;
    int status = self->stacks->taken_count < GYRE_FIBER_LIMIT ? gyre__stack_take(self->stacks, &self->stack) : -ENOBUFS;
    if (status < 0)
        return status;
    status = gyre__cancel_create(loop, cancel, &self->token);
    if (status < 0)
        gyre__stack_give(self->stacks, self->stack);
    return status;
}

int gyre_fiber_spawn(gyre_loop *loop, gyre_fn *fn, void *fn_arg, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    gyre_op *op = NULL;
    int status = fn ? gyre__op_create(loop, sizeof(gyre_fiber), cancel, cb, arg, &op) : -EINVAL;
    if (status != 0)
        return status;
    gyre_fiber *self = (gyre_fiber *)op->state;
    *self = (gyre_fiber){.fn = fn, .arg = fn_arg, .suspended = true, .site = "its start", .since_ns = loop->looked_ns};
    status = gyre__stamp_begin(loop, self, op->size, "fiber") ? take_stack_and_token(self, loop, cancel) : -ENOMEM;
    if (status < 0) {
        gyre__stamp_end(loop, self, op->size);
        gyre__op_free(op);
        return status;
    }
    op->result = (gyre_result){0};
    gyre__op_watch(op, cancel, NULL);
    gyre__link_after(&GYRE__OWNER(self->stacks, gyre__fibers, stacks)->members, &self->link);
    gyre__op_set_referenced(op, false);
    gyre__queue(&loop->ready, &self->task, start_task);
    return 0;
}

int gyre_fiber_sleep_at(uint64_t delay_ns, const char *site)
{
    return GYRE_AWAIT_AT(site, gyre_sleep, gyre_fiber_loop(), delay_ns, gyre_fiber_token()).status;
}

int(gyre_fiber_sleep)(uint64_t delay_ns)
{
    return gyre_fiber_sleep_at(delay_ns, "gyre_fiber_sleep");
}

int gyre_fiber_yield(void)
{
    int status = gyre__fiber ? gyre__loop_check(gyre_fiber_loop()) : -EPERM;
    if (status == 0)
        gyre__queue(&gyre_fiber_loop()->immediates, &gyre__fiber->task, resume_task);
    return gyre_fiber_suspend_at(status, "gyre_fiber_yield").status;
}

int gyre_fiber_set_name(const char *name)
{
    if (!gyre__fiber || !name)
        return gyre__fiber ? -EINVAL : -EPERM;
    size_t size = strnlen(name, GYRE_FIBER_NAME_LIMIT_BYTES + 1) + 1;
    if (size > GYRE_FIBER_NAME_LIMIT_BYTES + 1)
        return -ENAMETOOLONG;
    char *copy = gyre_memory_alloc(gyre__fiber->stacks->loop, size);
    if (!copy)
        return -ENOMEM;
    for (size_t i = 0; i < size; i++)
        copy[i] = (char)(name[i] && (unsigned char)name[i] < ' ' ? '?' : name[i]);
    gyre_memory_free(gyre__fiber->stacks->loop, gyre__fiber->name);
    gyre__fiber->name = copy;
    return 0;
}

/* The fiber has started, so its function is not called again. */
void gyre_fiber_name_after(const void *function)
{
    if (gyre__fiber && function)
        gyre__fiber->fn = (gyre_fn *)function;
}

int gyre_fiber_set_result(gyre_result result)
{
    if (!gyre__fiber || result.status > 0)
        return gyre__fiber ? -EINVAL : -EPERM;
    gyre_result_release(&gyre__op_of(gyre__fiber)->result);
    gyre__op_of(gyre__fiber)->result = result;
    gyre__fiber->has_result = true;
    return 0;
}

gyre_fiber *gyre_fiber_self(void)
{
    return gyre__pointer_to(gyre__fiber);
}

uint64_t gyre__awaiting_fiber_id(gyre_cb *cb)
{
    static _Atomic uint64_t last_id;
    if (!gyre__fiber || cb != gyre_fiber_resume)
        return 0;
    if (gyre__fiber->id == 0)
        gyre__fiber->id = ++last_id;
    return gyre__fiber->id;
}

gyre_loop *gyre_fiber_loop(void)
{
    return gyre__fiber ? gyre__fiber->token->loop : NULL;
}

gyre_cancel *gyre_fiber_token(void)
{
    return gyre__fiber ? gyre__pointer_to(gyre__fiber->token) : NULL;
}

int gyre_fiber_set_stack_size(gyre_loop *loop, size_t stack_bytes)
{
    int status = stack_bytes >= MIN_STACK_BYTES && stack_bytes <= MAX_STACK_BYTES ? gyre__loop_check(loop) : -EINVAL;
    if (status < 0)
        return status;
    gyre__fibers *fibers = gyre__fibers_of(loop);
    if (!fibers)
        return -ENOMEM;
    gyre__stacks *stacks = &fibers->stacks;
    if (stacks->taken_count > 0)
        return -EBUSY;
    gyre__stacks_free(stacks);
    gyre__stacks_init(stacks, loop, stack_bytes);
    return 0;
}
