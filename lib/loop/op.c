#include "loop/op.h"

#include "loop/mailbox.h"

void gyre__call_back(gyre_cb *cb, void *arg, const gyre_result *result)
{
    if (cb)
        cb(arg, result);
    else
        gyre_result_release(result);
}

void gyre__op_on_token(gyre_loop *loop, gyre__task *task)
{
    gyre_op *op = GYRE__OWNER(task, gyre_op, watch.task);
    if (gyre__request_busy(&op->request)) {
        gyre__ring_cancel(loop->ring, &op->request);
        /* An ending loop must not be freed while the request is in flight. */
        gyre__op_set_referenced(op, true);
    }
    if (op->on_cancel)
        op->on_cancel(gyre__pointer_to(op), gyre__op_cancelled(op));
}

int gyre__op_begin(gyre_loop *loop, size_t state_bytes, gyre_op_cancel_fn *on_cancel, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg, gyre_op **out)
{
    GYRE__RESOLVE(cancel);
    gyre_op *op = NULL;
    int status = out ? gyre__op_create(loop, state_bytes, cancel, cb, arg, &op) : -EINVAL;
    if (status != 0)
        return status;
    status = gyre__ring_reserve(loop->ring, 1);
    if (status < 0) {
        gyre__op_free(op);
        return status;
    }
    gyre__op_watch(op, cancel, on_cancel);
    op->reserved = true;
    op->result = (gyre_result){0};
    *out = op;
    memset(op->state, 0, state_bytes);
    return 0;
}

int gyre_op_begin(gyre_loop *loop, size_t state_bytes, gyre_op_cancel_fn *on_cancel, gyre_cancel *cancel, gyre_cb *cb,
                  void *arg, gyre_op **out)
{
    gyre_op *op = NULL;
    int status = out ? gyre__op_begin(loop, state_bytes, on_cancel, cancel, cb, arg, &op) : -EINVAL;
    if (status != 0)
        return status;
    if (!gyre__stamp_begin(loop, op, op->size, "operation")) {
        gyre_op_abandon(op);
        return -ENOMEM;
    }
    *out = gyre__pointer_to(op);
    return 0;
}

/* An operation that has completed keeps its state until its callback has returned, but cannot end again. */
static bool has_completed(const gyre_op *op, const char *call)
{
    if (!op->watch.token)
        gyre__misuse(call, GYRE__ENDED);
    return !op->watch.token;
}

/* The callback may have gone on to those of later operations, so the one to free is the loop's. */
void gyre__op_call_back(gyre_loop *loop, gyre__task *task)
{
    gyre_op *op = loop->calling = GYRE__OWNER(task, gyre_op, watch.task);
    loop->operations--;
    gyre__call_back(op->cb, op->arg, &op->result);
    gyre__give_stamped(loop, loop->calling, loop->calling->size);
    loop->calling = NULL;
}

static void complete_from_mailbox(void *pointer)
{
    GYRE__RESOLVE_OR(pointer, );
    gyre_op *op = pointer;
    gyre_op_complete(op, op->result);
}

/* A loop that is ending refuses posts but waits for its operations, so a thread could not post this itself. */
GYRE__RARE static void send_to_loop(gyre_op *op)
{
    gyre__mailbox_call(op->loop->mailbox, complete_from_mailbox, gyre__pointer_to(op));
}

void gyre_op_complete(gyre_op *op, gyre_result result)
{
    GYRE__RESOLVE_OR(op, );
    if (has_completed(op, __func__))
        return;
    op->result = result;
    if (op->loop->thread != gyre__thread) {
        send_to_loop(op);
        return;
    }
    gyre__op_unwatch(op);
    gyre__op_deliver(op);
}

void gyre_op_complete_next(gyre_op *op, gyre_result result)
{
    GYRE__RESOLVE_OR(op, );
    if (has_completed(op, __func__))
        return;
    bool is_own_thread = op->loop->thread == gyre__thread;
    gyre_op_complete(op, result);
    if (!is_own_thread)
        return;
    gyre__unlink(&op->watch.task.link);
    gyre__link_after(&op->loop->ready, &op->watch.task.link);
}

void gyre__op_complete_now(gyre_op *op, gyre_result result)
{
    op->result = result;
    gyre__op_unwatch(op);
    gyre__op_call_back(op->loop, &op->watch.task);
}

void gyre_op_abandon(gyre_op *op)
{
    GYRE__RESOLVE_OR(op, );
    if (has_completed(op, __func__))
        return;
    gyre__op_unwatch(op);
    gyre__op_free(op);
}

void *gyre_op_state(gyre_op *op)
{
    GYRE__RESOLVE_OR(op, NULL);
    return op->state;
}

gyre_loop *gyre_op_loop(const gyre_op *op)
{
    GYRE__RESOLVE_OR(op, NULL);
    return op->loop;
}

gyre_cancel *gyre_op_token(const gyre_op *op)
{
    GYRE__RESOLVE_OR(op, NULL);
    return gyre__pointer_to(op->watch.token);
}

int gyre_op_hold_clock(gyre_op *op)
{
    GYRE__RESOLVE(op);
    int status = op ? gyre__loop_check(op->loop) : -EINVAL;
    if (status < 0 || !op->watch.token)
        return status ?: -EBADF;
    if (!op->holds_clock)
        gyre__op_hold_clock(op);
    return 0;
}

void gyre__op_set_referenced(gyre_op *op, bool referenced)
{
    if (!op)
        return;
    op->loop->pending += (size_t)referenced - op->referenced;
    op->referenced = referenced;
}

/* A request that a kernel worker is running reports its cancellation as -EINTR. */
static void on_completion(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    gyre_op *op = GYRE__OWNER(request, gyre_op, request);
    bool cut_short = (result == -ECANCELED || result == -EINTR) && gyre__op_cancelled(op);
    op->step(op, cut_short ? gyre__op_cancelled(op) : result);
}

void gyre__op_submit(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step)
{
    op->step = step;
    gyre__ring_start(op->loop->ring, &op->request, sqe, on_completion);
}

void gyre__op_finish(gyre_op *op, int result)
{
    gyre_op_complete(op, result < 0 ? (gyre_result){.status = result} : (gyre_result){.count = (size_t)result});
}
