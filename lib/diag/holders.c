/* Listing what keeps a loop running. */
#include "flow/fiber.h"
#include "loop/handle.h"
#include "os/poller.h"

typedef struct receiver {
    gyre__holder_fn *fn;
    void *arg;
} receiver;

static void list_holders(gyre_loop *loop, gyre__holder_fn *fn, void *arg)
{
    for (size_t i = 0; i < loop->user_references; i++)
        fn(arg, &(gyre_holder){.kind = "reference"});
    gyre__timers_report(loop, fn, arg);
    GYRE__EACH (link, &loop->ops) {
        const gyre_op *op = GYRE__OWNER(link, gyre_op, link);
        gyre_holder holder = gyre__poller_name_holder((gyre_holder){"operation", (const void *)op->cb, op->arg});
        if (op->referenced)
            fn(arg, &holder);
    }
    GYRE__EACH (link, &loop->open_handles) {
        const gyre__handle *handle = GYRE__OWNER(link, gyre__handle, task.link);
        gyre_holder holder = {.kind = handle->type->name};
        if (handle->type->holds_loop && handle->type->holds_loop(handle, &holder))
            fn(arg, &holder);
    }
    GYRE__EACH (link, &loop->closing_handles) {
        const gyre__handle *handle = GYRE__OWNER(link, gyre__handle, task.link);
        fn(arg, &(gyre_holder){"close", (const void *)handle->cb, handle->arg});
    }
}

static void name_await(void *arg, const gyre_holder *holder)
{
    const receiver *user = arg;
    void *waiter = holder->arg;
    bool awaited = holder->callback == (const void *)gyre_fiber_resume && gyre__resolve(&waiter, "gyre_loop_holders");
    const gyre_fiber *fiber = awaited ? waiter : NULL;
    user->fn(user->arg, fiber ? &(gyre_holder){fiber->site, (const void *)fiber->fn, fiber->arg} : holder);
}

int gyre_loop_holders(gyre_loop *loop, gyre__holder_fn *fn, void *arg)
{
    int status = fn ? gyre__loop_check(loop) : -EINVAL;
    if (status == 0)
        list_holders(loop, name_await, &(receiver){fn, arg});
    return status;
}
