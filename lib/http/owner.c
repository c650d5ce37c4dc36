#include "http/owner.h"

/* Not inline: given the size, a compiler clears with a string instruction that takes longer to start than memset. */
void *gyre__http_take(gyre_loop *loop, size_t size, size_t zeroed_bytes)
{
    void *memory = NULL;
    return gyre_buffer_create(loop, size, &memory) == 0 ? memset(memory, 0, zeroed_bytes) : NULL;
}

int gyre__http_owner_create(gyre_loop *loop, size_t size, void (*on_end)(void *handle, int status), void **handle)
{
    int status = gyre_loop_check(loop);
    if (status < 0)
        return status;
    gyre__http_owner *owner = gyre__http_take(loop, size, size);
    if (!owner)
        return -ENOMEM;
    owner->loop = loop;
    owner->holds = 1;
    status = gyre_cancel_create(loop, NULL, &owner->ending);
    if (status == 0)
        status = gyre_subscription_create(owner->ending, on_end, owner, &owner->subscription);
    if (status < 0)
        gyre__http_owner_release(owner);
    else
        *handle = owner;
    return status;
}

int gyre__http_owner_check(const void *handle)
{
    const gyre__http_owner *owner = handle;
    int status = owner ? gyre_loop_check(owner->loop) : -EINVAL;
    return status == 0 && owner->closing ? -EBADF : status;
}

int gyre__http_owner_close(void *handle, gyre_cb *cb, void *arg)
{
    gyre__http_owner *owner = handle;
    int status = gyre__http_owner_check(owner);
    if (status < 0)
        return status;
    owner->closing = true;
    owner->cb = cb;
    owner->arg = arg;
    return 0;
}

static void finish_close(void *arg)
{
    gyre__http_owner *owner = arg;
    if (owner->cb)
        owner->cb(owner->arg, &(gyre_result){0});
    gyre__http_give(owner->loop, owner);
}

/* An ending loop takes no immediates, and its close callbacks have no order left to keep. */
void gyre__http_owner_release(gyre__http_owner *owner)
{
    if (--owner->holds > 0)
        return;
    if (owner->subscription)
        gyre_subscription_destroy(owner->subscription);
    if (owner->ending)
        gyre_cancel_destroy(owner->ending);
    gyre_loop *loop = owner->loop;
    if (!owner->cb || (gyre_immediate(loop, finish_close, owner) < 0 && gyre_next_tick(loop, finish_close, owner) < 0))
        finish_close(owner);
}
