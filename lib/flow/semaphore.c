/* Semaphores and mutexes. A released permit goes straight to the first waiter, so a newcomer cannot overtake it. */
#include "flow/fiber.h"
#include "flow/waiter.h"

#include <gyre/sync.h>

/* The layout behind a gyre_semaphore. */
typedef struct __attribute__((may_alias)) semaphore {
    size_t permits, held;
    gyre__list waiters;
} semaphore;

_Static_assert(sizeof(semaphore) == sizeof(gyre_semaphore), "the public struct is the storage for this one");

static void release_permit(const gyre_result *result)
{
    gyre_semaphore_release(result->data);
}

static int release(semaphore *self, gyre_mutex *mutex, const gyre_result *held);

static void release_lock(const gyre_result *result)
{
    release(result->data, result->data, result);
}

/*
 * In these functions `mutex` is NULL for a semaphore. A lock's result has the mutex's count of unlocks in `fd`, so that
 * releasing it late cannot take the lock from the next holder.
 */
static void grant(semaphore *self, gyre_mutex *mutex, gyre__waiter *waiter,
                  void (*complete)(gyre__waiter *waiter, const gyre_result *result))
{
    gyre_result held = {.data = self, .release = release_permit};
    if (mutex) {
        mutex->internal_holder = waiter->fiber_id;
        held.fd = (int)mutex->internal_unlocks;
        held.release = release_lock;
    }
    complete(waiter, &held);
}

static bool take_permit(semaphore *self)
{
    bool free = self->held < gyre__max(self->permits, 1);
    self->held += free;
    return free;
}

static int acquire(gyre_loop *loop, semaphore *self, gyre_mutex *mutex, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    pthread_mutex_t *lock = gyre__lock_of(self);
    gyre__waiter *waiter = NULL;
    int status = gyre__waiter_create(loop, cancel, cb, arg, &waiter);
    if (status != 0)
        return status;
    waiter->fiber_id = gyre__awaiting_fiber_id(cb);
    gyre__lock(lock);
    if (take_permit(self))
        grant(self, mutex, waiter, gyre__waiter_deliver);
    else if (mutex && waiter->fiber_id != 0 && mutex->internal_holder == waiter->fiber_id)
        status = -EDEADLK;
    else
        gyre__waiter_push(&self->waiters, waiter, lock, cancel);
    gyre__unlock(lock);
    if (status < 0)
        gyre__op_free(gyre__op_of(waiter));
    return status;
}

static int release(semaphore *self, gyre_mutex *mutex, const gyre_result *held)
{
    pthread_mutex_t *lock = gyre__lock_of(self);
    gyre__lock(lock);
    if (self->held == 0 || (held && held->fd != (int)mutex->internal_unlocks)) {
        gyre__unlock(lock);
        return -EPERM;
    }
    if (mutex) {
        mutex->internal_holder = 0;
        mutex->internal_unlocks++;
    }
    gyre__waiter *next = gyre__waiter_first(&self->waiters);
    if (next)
        grant(self, mutex, next, gyre__waiter_complete);
    else
        self->held--;
    gyre__unlock(lock);
    return 0;
}

int gyre_semaphore_acquire(gyre_loop *loop, gyre_semaphore *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return self ? acquire(loop, (semaphore *)self, NULL, cancel, cb, arg) : -EINVAL;
}

int gyre_semaphore_try_acquire(gyre_semaphore *self)
{
    if (!self)
        return -EINVAL;
    pthread_mutex_t *lock = gyre__lock_of(self);
    gyre__lock(lock);
    bool taken = take_permit((semaphore *)self);
    gyre__unlock(lock);
    return taken ? 0 : -EBUSY;
}

int gyre_semaphore_release(gyre_semaphore *self)
{
    return self ? release((semaphore *)self, NULL, NULL) : -EINVAL;
}

int gyre_mutex_lock(gyre_loop *loop, gyre_mutex *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return self ? acquire(loop, (semaphore *)&self->internal, self, cancel, cb, arg) : -EINVAL;
}

int gyre_mutex_try_lock(gyre_mutex *self)
{
    return self ? gyre_semaphore_try_acquire(&self->internal) : -EINVAL;
}

int gyre_mutex_unlock(gyre_mutex *self)
{
    return self ? release((semaphore *)&self->internal, self, NULL) : -EINVAL;
}
