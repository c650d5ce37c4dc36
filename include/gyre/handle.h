/*
 * Handles of your own, such as a server, a client or a request. The add-ons' handles are built on these calls.
 *
 * A handle has two pointers. Your code works with its state, which is ordinary memory. Your users hold the pointer from
 * gyre_handle_of(), which includes a generation number and must never be dereferenced. Each of your public functions
 * begins by turning the user's pointer into the state with gyre_handle_state(), which refuses a handle that has ended.
 */
#ifndef GYRE_HANDLE_H
#define GYRE_HANDLE_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

/** Describes one kind of handle, and must outlive its handles. Any of the functions may be NULL. */
typedef struct gyre_handle_type {
    const char *name;
    size_t zeroed_bytes; /**< How much of the state starts as zeros. The default is all of it. */

    /** Starts closing. It is called by gyre_handle_close(), and by gyre_loop_destroy() for a handle left open. */
    void (*close)(void *state);

    /**
     * Called once when the loop begins to end, whether the handle is open or only retained. It fails the work in
     * progress and closes the handles that were made after this one, since the loop then closes the rest newest first.
     */
    void (*abort)(void *state);

    /** Frees what the state owns. It is called once the handle has ended and is no longer retained. */
    void (*destroy)(void *state);
} gyre_handle_type;

/**
 * Creates a handle with `state_bytes` of state from the loop's memory. A handle does not keep the loop running.
 *
 * @return 0, or -ECANCELED once the loop is ending.
 */
GYRE_MUST_USE int gyre_handle_create(gyre_loop *loop, const gyre_handle_type *type, size_t state_bytes, void **state);

/** @return The pointer to give to users. It is the same for the whole life of the handle. */
void *gyre_handle_of(const void *state);

/**
 * Finds the state behind a pointer that a user passed in.
 *
 * @return 0, -EINVAL for NULL or a handle of another type, -EPERM off the loop's thread, or -EBADF once the handle has
 *   been closed or destroyed.
 */
GYRE_MUST_USE int gyre_handle_state(const void *handle, const gyre_handle_type *type, void **state);

/** Whether a handle has been neither closed nor destroyed. Unlike other calls, it is no misuse after either. */
bool gyre_handle_is_open(const void *handle);

gyre_loop *gyre_handle_loop(const void *state);

/** Keeps the state valid, even after the handle has ended, until a matching gyre_handle_release(). */
void gyre_handle_retain(void *state);
void gyre_handle_release(void *state);

/**
 * Ends a handle and calls its type's `close`. Once nothing retains it, the type's `destroy` and then `cb` run in a
 * close phase. `cb` may be NULL.
 *
 * @return 0, or -EBADF if it had ended already.
 */
int gyre_handle_close(void *state, gyre_cb *cb, void *arg);

/**
 * Ends a handle with no callback, and without calling its type's `close`. The type's `destroy` runs inside this call,
 * or inside the last gyre_handle_release(). It also undoes gyre_handle_create(). A handle that has ended is left as it
 * is.
 */
void gyre_handle_destroy(void *state);

/**
 * A stamp gives a generation to an object whose memory and lifetime you manage yourself, such as a server's requests.
 * It must be the object's first member, and start as zeros.
 */
typedef struct gyre_stamp {
    uint64_t internal;
} __attribute__((aligned(16))) gyre_stamp;

/** Gives the object a new generation. The debug build calls it `name`. @return 0, or -ENOMEM. */
GYRE_MUST_USE int gyre_stamp_begin(gyre_loop *loop, gyre_stamp *stamp, const char *name);

/** Ends the generation, if one has begun. Call it before the object is freed. */
void gyre_stamp_end(gyre_loop *loop, gyre_stamp *stamp);

/** @return The pointer to give to users. `object` is the object's address, or such a pointer itself. */
void *gyre_stamp_pointer(const void *object);

/** @return The object behind a user's pointer, or NULL if it has ended. An object's own address gives that object. */
void *gyre_stamp_object(const void *pointer);

GYRE_END_DECLS

#endif
