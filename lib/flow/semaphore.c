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

static void release_lock(const gyre_result *result)
{
    gyre_mutex_unlock(result->data);
}

/* In these functions `holder` is where a mutex keeps the id of the fiber that holds it, or NULL for a semaphore. */
static void grant(semaphore *self, uint64_t *holder, gyre__waiter *waiter,
                  void (*complete)(gyre__waiter *waiter, const gyre_result *result))
{
    if (holder)
        *holder = waiter->fiber_id;
    complete(waiter, &(gyre_result){.data = self, .release = holder ? release_lock : release_permit});
}

static bool take_permit(semaphore *self)
{
    bool free = self->held < gyre__max(self->permits, 1);
    self->held += free;
    return free;
}

static int acquire(gyre_loop *loop, semaphore *self, uint64_t *holder, gyre_cancel *cancel, gyre_cb *cb, void *arg)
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
        grant(self, holder, waiter, gyre__waiter_deliver);
    else if (holder && waiter->fiber_id != 0 && *holder == waiter->fiber_id)
        status = -EDEADLK;
    else
        gyre__waiter_push(&self->waiters, waiter, lock, cancel);
    gyre__unlock(lock);
    if (status < 0)
        gyre__op_free(gyre__op_of(waiter));
    return status;
}

static int release(semaphore *self, uint64_t *holder)
{
    pthread_mutex_t *lock = gyre__lock_of(self);
    gyre__lock(lock);
    int status = self->held > 0 ? 0 : -EPERM;
    gyre__waiter *next = gyre__waiter_first(&self->waiters);
    if (holder)
        *holder = 0;
    if (next)
        grant(self, holder, next, gyre__waiter_complete);
    else if (status == 0)
        self->held--;
    gyre__unlock(lock);
    return status;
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
    return self ? release((semaphore *)self, NULL) : -EINVAL;
}

int gyre_mutex_lock(gyre_loop *loop, gyre_mutex *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return self ? acquire(loop, (semaphore *)&self->internal, &self->internal_holder, cancel, cb, arg) : -EINVAL;
}

int gyre_mutex_try_lock(gyre_mutex *self)
{
    return self ? gyre_semaphore_try_acquire(&self->internal) : -EINVAL;
}

int gyre_mutex_unlock(gyre_mutex *self)
{
    return self ? release((semaphore *)&self->internal, &self->internal_holder) : -EINVAL;
}
