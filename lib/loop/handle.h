/*
 * What all handles share: a place on the loop, and a close that cannot fail.
 *
 * A handle is open, then closing, then closed. Its close callback runs in the close phase, behind every callback that
 * was ready before, and then its memory is freed.
 */
#ifndef GYRE_LOOP_HANDLE_H
#define GYRE_LOOP_HANDLE_H

#include "loop/op.h"
#include "loop/returned.h"

typedef struct gyre__handle gyre__handle;

typedef struct gyre__handle_type {
    const char *name;
    unsigned requests; /* The most requests in flight, not counting those of its operations. */

    /** Starts closing. It, or something that it starts, calls gyre__handle_closed(). */
    void (*close)(gyre__handle *handle);

    /** Called when the loop ends, to fail the work that the root token does not cancel. May be NULL. */
    void (*abort)(gyre__handle *handle);

    /** Takes the place of the plain gyre__call_back() of the close callback. May be NULL. */
    void (*report)(gyre__handle *handle, gyre_result result);

    /** Whether the open handle keeps the loop running, other than by an operation, and for whom. May be NULL. */
    bool (*holds_loop)(const gyre__handle *handle, gyre_holder *holder);
} gyre__handle_type;

/** The first member of every handle. */
struct gyre__handle {
    gyre__stamp stamp;
    gyre__task task; /* In the loop's lists of handles, then in its queues. */
    const gyre__handle_type *type;
    gyre_loop *loop;
    gyre_cb *cb;
    void *arg;
    uint32_t size;
    int16_t status;
    bool closing;
    bool referenced; /* Whether waiting on it keeps the loop running. True at first. */
};

/** Creates a handle of `size` bytes that starts with `zeroed_bytes` zeros. It refuses once the loop is ending. */
int gyre__handle_create_partly_zeroed(gyre_loop *loop, const gyre__handle_type *type, const char *name, size_t size,
                                      size_t zeroed_bytes, gyre__handle **handle);

static inline int gyre__handle_create(gyre_loop *loop, const gyre__handle_type *type, size_t size,
                                      gyre__handle **handle)
{
    return gyre__handle_create_partly_zeroed(loop, type, type->name, size, size, handle);
}

/** Frees a handle that was never given to a user. */
void gyre__handle_discard(gyre__handle *handle);

/** The check that every public call makes on a handle that it has resolved. `any` may be NULL. */
static inline int gyre__handle_check(const void *any)
{
    const gyre__handle *handle = any;
    int status = handle ? gyre__loop_check(handle->loop) : -EINVAL;
    if (status < 0 || !handle->closing)
        return status;
    /* Its close callback is running, which is where a fiber that awaited the close resumes. */
    if (handle->task.run && !gyre__linked(&handle->task.link))
        gyre__misuse("a call", GYRE__ENDED);
    return -EBADF;
}

/** Implements a public close call. */
int gyre__handle_close(void *handle, gyre_cb *cb, void *arg);

/** Ends a close, once no request is in flight. The handle stays valid until its callback has returned. */
void gyre__handle_closed(gyre__handle *handle, int status);

/** Aborts each handle of one of the loop's lists. */
void gyre__handles_abort(gyre__list *handles);

/** The first member of a handle that has one operation at a time waiting on it, as a listener has its accept. */
typedef struct gyre__waitable {
    gyre__handle handle;
    gyre_op *wait;
    gyre__returned *returned;
    uint64_t last_ticket;
} gyre__waitable;

/**
 * Checks the handle and begins a wait that `cancel` can end. If a result was put back, the wait completes with that.
 *
 * @return 0, or -EBUSY while another is pending.
 */
int gyre__waitable_begin(void *waitable, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Completes the pending wait, if there is one. A handle must call it when it begins to close. */
void gyre__waitable_complete(gyre__waitable *waitable, gyre_result result);

/** Implements a public ref or unref call. */
int gyre__waitable_set_referenced(void *waitable, bool referenced);

#endif
