/*
 * A mutex, a semaphore and a channel that the fibers and callbacks of any number of loops can share. A wait suspends
 * only the caller, never its loop. Waiters are served first in, first out, and a token cancels a wait.
 *
 * You allocate each of these structs yourself. It is ready for use once its first field is set and the rest is zero. It
 * may not be copied, and must stay in place while it is held or waited for. `loop` is always the caller's own loop.
 */
#ifndef GYRE_SYNC_H
#define GYRE_SYNC_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

typedef struct gyre_semaphore {
    size_t permits; /**< How many may hold it at once. Zero means one. */
    void *internal[3];
} gyre_semaphore;

/**
 * Waits for a permit. The result owns it, so the permit is returned automatically if its promise loses a race or there
 * is no callback. Otherwise return it with either gyre_result_release() or gyre_semaphore_release().
 */
GYRE_MUST_USE int gyre_semaphore_acquire(gyre_loop *loop, gyre_semaphore *semaphore, gyre_cancel *cancel, gyre_cb *cb,
                                         void *arg);

/** Takes a permit without waiting, on any thread. @return 0, or -EBUSY if none is free. */
GYRE_MUST_USE int gyre_semaphore_try_acquire(gyre_semaphore *semaphore);

/** Gives a permit back, on any thread. @return 0, or -EPERM if none is held. */
int gyre_semaphore_release(gyre_semaphore *semaphore);

/** Unlike a pthread mutex, it may be held across an await. All zeros is unlocked. */
typedef struct gyre_mutex {
    gyre_semaphore internal;
    uint64_t internal_holder;
    unsigned internal_unlocks;
} gyre_mutex;

/**
 * Waits for the lock. The result owns it, so either gyre_result_release() or gyre_mutex_unlock() unlocks. Releasing the
 * result after that does nothing, but it still reads the mutex, which must not have been freed.
 *
 * @return 0, or -EDEADLK if a fiber awaits a lock that it holds already.
 */
GYRE_MUST_USE int gyre_mutex_lock(gyre_loop *loop, gyre_mutex *mutex, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Locks without waiting, on any thread. @return 0, or -EBUSY. */
GYRE_MUST_USE int gyre_mutex_try_lock(gyre_mutex *mutex);

/** Unlocks, on any thread. @return 0, or -EPERM if it is not locked. */
int gyre_mutex_unlock(gyre_mutex *mutex);

/**
 * A channel between loops. It works as those of channel.h do, but an item may be released on any thread, so it may own
 * memory from malloc and nothing that belongs to a loop. A chain or combinator of promises may put an item back, so
 * if a receive is part of one, the struct must stay in place until all of that has settled, even once it is destroyed.
 */
typedef struct gyre_shared_channel {
    size_t capacity; /**< At most GYRE_CHANNEL_LIMIT. With 0, a send waits for a receive. */
    void *internal[11];
} gyre_shared_channel;

/** As gyre_channel_send(). With no callback any thread may send, and `loop` may be NULL. */
GYRE_MUST_USE int gyre_shared_channel_send(gyre_loop *loop, gyre_shared_channel *channel, gyre_result item,
                                           gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** As gyre_channel_receive(). */
GYRE_MUST_USE int gyre_shared_channel_receive(gyre_loop *loop, gyre_shared_channel *channel, gyre_cancel *cancel,
                                              gyre_cb *cb, void *arg);

/** As gyre_channel_shutdown() and gyre_channel_count(), on any thread. */
int gyre_shared_channel_shutdown(gyre_shared_channel *channel);
size_t gyre_shared_channel_count(gyre_shared_channel *channel);

/** Shuts the channel down, cancels what waits on it and releases its items, on any thread. It then owns no memory. */
int gyre_shared_channel_destroy(gyre_shared_channel *channel);

GYRE_END_DECLS

#endif
