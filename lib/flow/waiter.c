#include "flow/waiter.h"

#include "loop/mailbox.h"

enum {
    LOCK_BITS = 6
};

/* A zeroed mutex is an initialised one in glibc. Each has a cache line to itself. */
static struct {
    _Alignas(64) pthread_mutex_t mutex;
} locks[1 << LOCK_BITS];

pthread_mutex_t *gyre__lock_of(const void *object)
{
    return &locks[(uintptr_t)object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOCK_BITS)].mutex;
}

/* A waiter that has left its queue is already on its way to this loop with its result, which stands. */
void gyre__waiter_on_cancel(gyre_op *op, int status)
{
    gyre__waiter *self = gyre_op_state(op);
    gyre__lock(self->lock);
    if (gyre__linked(&self->link))
        gyre__waiter_complete(self, &(gyre_result){.status = status});
    gyre__unlock(self->lock);
}

static void on_delivery(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_op *op = gyre__op_of(GYRE__OWNER(task, gyre__waiter, delivery));
    gyre_op_complete(op, op->result);
}

void gyre__waiter_send_home(gyre__waiter *self)
{
    self->delivery = (gyre__task){0};
    gyre__mailbox_send(gyre__op_of(self)->loop->mailbox, &self->delivery, on_delivery);
}

void gyre__waiters_fail(gyre__list *queue, int status)
{
    for (gyre__waiter *waiter; (waiter = gyre__waiter_first(queue));)
        gyre__waiter_complete(waiter, &(gyre_result){.status = status});
}
