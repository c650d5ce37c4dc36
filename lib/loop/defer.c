/* Users' functions that run later: next ticks, microtasks, immediates and hooks. */
#include "loop/op.h"

enum {
    CALL_LIMIT = 1 << 24
};

typedef struct call {
    gyre__task task;
    gyre_fn *fn;
    void *arg;
} call;

struct gyre_hook {
    gyre__stamp stamp;
    call call;
    gyre__link link;
    gyre_loop *loop;
};

static void run_call(gyre_loop *loop, gyre__task *task)
{
    call self = *GYRE__OWNER(task, call, task);
    gyre__give(loop, task, sizeof self);
    loop->calls--;
    self.fn(self.arg);
}

/* `place` is the link in a queue that the call goes behind. */
static inline int defer(gyre_loop *loop, gyre__link *place, gyre_fn *fn, void *arg)
{
    if (!fn)
        return -EINVAL;
    if (loop->calls == CALL_LIMIT)
        return -ENOBUFS;
    call *self = gyre__take(loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->task.run = run_call;
    self->fn = fn;
    self->arg = arg;
    gyre__link_after(place, &self->task.link);
    loop->calls++;
    return 0;
}

int gyre_next_tick(gyre_loop *loop, gyre_fn *fn, void *arg)
{
    int status = gyre__loop_check(loop);
    return status < 0 ? status : defer(loop, loop->ticks.prev, fn, arg);
}

int gyre_microtask(gyre_loop *loop, gyre_fn *fn, void *arg)
{
    int status = gyre__loop_check(loop);
    return status < 0 ? status : defer(loop, loop->microtasks.prev, fn, arg);
}

/* An ending loop refuses immediates, or one that always queues another would keep it running for ever. */
int gyre_immediate(gyre_loop *loop, gyre_fn *fn, void *arg)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    return loop->ending ? -ECANCELED : defer(loop, loop->immediates.prev, fn, arg);
}

int gyre_op_yield(gyre_op *op, gyre_fn *fn, void *arg)
{
    GYRE__RESOLVE(op);
    int status = op ? gyre__loop_check(op->loop) : -EINVAL;
    return status < 0 ? status : defer(op->loop, op->loop->immediates.prev, fn, arg);
}

int gyre_call_next(gyre_loop *loop, gyre_fn *fn, void *arg)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    return loop->ending ? -ECANCELED : defer(loop, &loop->ready, fn, arg);
}

int gyre_hook_create(gyre_loop *loop, gyre_fn *fn, void *arg, gyre_hook **out)
{
    int status = fn && out ? gyre__loop_check(loop) : -EINVAL;
    if (status < 0)
        return status;
    gyre_hook *hook = gyre__take_stamped(loop, sizeof *hook, "hook");
    if (!hook)
        return -ENOMEM;
    *hook = (gyre_hook){.stamp = hook->stamp, .call = {.fn = fn, .arg = arg}, .loop = loop};
    gyre__list_push(&loop->hooks, &hook->link);
    *out = gyre__pointer_to(hook);
    return 0;
}

int gyre_hook_destroy(gyre_hook *hook)
{
    GYRE__RESOLVE(hook);
    int status = hook ? gyre__loop_check(hook->loop) : -EINVAL;
    if (status < 0)
        return status;
    gyre__unlink(&hook->call.task.link);
    gyre__unlink(&hook->link);
    gyre__give_stamped(hook->loop, hook, sizeof *hook);
    return 0;
}

static void run_hook(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    call *self = GYRE__OWNER(task, call, task);
    self->fn(self->arg);
}

void gyre__hooks_queue(gyre_loop *loop, gyre__list *queue)
{
    GYRE__EACH (link, &loop->hooks)
        gyre__queue(queue, &GYRE__OWNER(link, gyre_hook, link)->call.task, run_hook);
}
