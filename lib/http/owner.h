/*
 * What the add-on's own handles have in common. Their memory comes from the loop's buffers, so it needs no malloc and
 * goes with the loop, and they hear of the loop's end, when they let go of the rest.
 */
#ifndef GYRE_HTTP_OWNER_H
#define GYRE_HTTP_OWNER_H

#include <gyre.h>

#include <string.h>

/** @return `size` bytes, of which the first `zeroed_bytes` are zero, or NULL. */
void *gyre__http_take(gyre_loop *loop, size_t size, size_t zeroed_bytes);

static inline void gyre__http_give(gyre_loop *loop, const void *memory)
{
    if (memory)
        gyre_buffer_release(loop, memory);
}

/** The first member of a handle, which is freed when its user and all its work have let go of it. */
typedef struct gyre__http_owner {
    gyre_loop *loop;
    gyre_cancel *ending; /* Fires only with the loop's end. */
    gyre_subscription *subscription;
    size_t holds;
    bool closing;
    gyre_cb *cb;
    void *arg;
} gyre__http_owner;

/** Creates a zeroed handle of `size` bytes, held by its user. `on_end` gets the handle. */
int gyre__http_owner_create(gyre_loop *loop, size_t size, void (*on_end)(void *handle, int status), void **handle);

/** @return 0, or the error for a call on this handle, which may be NULL. */
int gyre__http_owner_check(const void *handle);

/** Notes the callback of a close. The caller then ends the handle's work, and releases the user's hold. */
int gyre__http_owner_close(void *handle, gyre_cb *cb, void *arg);

void gyre__http_owner_release(gyre__http_owner *owner);

#endif
