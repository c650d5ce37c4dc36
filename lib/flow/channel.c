/* Channels. Both kinds use the same queue. A single loop's channel wraps it in a handle, and takes no lock. */
#include "flow/channel.h"

#include "flow/promise.h"

#include <gyre/handle.h>
#include <gyre/sync.h>

enum {
    BLOCK_ITEMS = 15
};

/* Items are held in a list of blocks, so that a channel grows and shrinks without copying. */
typedef struct gyre__item_block {
    struct gyre__item_block *next;
    size_t first, end;
    gyre_result items[BLOCK_ITEMS];
} block;

typedef gyre__channel_queue queue;

_Static_assert(sizeof(queue) <= sizeof(gyre_shared_channel), "the public struct is the storage for this one");

static int push_item(queue *self, const gyre_result *item)
{
    if (!self->oldest || self->newest->end == BLOCK_ITEMS) {
        block *added = self->spare ? self->spare : malloc(sizeof *added);
        if (!added)
            return -ENOMEM;
        self->spare = added->next = NULL;
        added->first = added->end = 0;
        *(self->oldest ? &self->newest->next : &self->oldest) = added;
        self->newest = added;
    }
    self->newest->items[self->newest->end++] = *item;
    self->count++;
    return 0;
}

static gyre_result pop_item(queue *self)
{
    block *oldest = self->oldest;
    gyre_result item = oldest->items[oldest->first++];
    self->count--;
    if (oldest->first == oldest->end) {
        self->oldest = oldest->next;
        free(self->spare);
        self->spare = oldest;
    }
    return item;
}

/* @return The ticket of an item that had been put back, or 0. */
static inline uint64_t take_item(queue *self, gyre_result *item)
{
    if (__builtin_expect(!self->returned, 1)) {
        *item = pop_item(self);
        return 0;
    }
    self->count--;
    return gyre__returned_take(&self->returned, item);
}

/* Each kind of channel gets its own copy of these, so that a single loop's has no trace of the lock. */
#define FOR_EACH_KIND __attribute__((always_inline)) static inline

FOR_EACH_KIND void complete(gyre__waiter *waiter, pthread_mutex_t *lock, const gyre_result *result)
{
    if (lock)
        gyre__waiter_complete(waiter, result);
    else
        gyre__waiter_complete_here(waiter, result);
}

FOR_EACH_KIND void complete_receiver(gyre__waiter *receiver, pthread_mutex_t *lock, const gyre_result *result)
{
    if (!lock && __builtin_expect(receiver->select != NULL, 0))
        gyre__select_complete(receiver, result);
    else
        complete(receiver, lock, result);
}

static void fail_receivers(queue *self, pthread_mutex_t *lock, int status)
{
    for (gyre__waiter *receiver; (receiver = gyre__waiter_first(&self->receivers));)
        complete_receiver(receiver, lock, &(gyre_result){.status = status});
}

static gyre_put_back_fn put_back_in_channel, put_back_in_shared_channel;

/*
 * It is called only once a receive has an item, since an item can carry the same error as a failed receive. `ticket` is
 * 0 unless the item has been put back before.
 */
FOR_EACH_KIND void allow_put_back(queue *self, const pthread_mutex_t *lock, uint64_t ticket, gyre_cb *cb, void *arg)
{
    if (__builtin_expect(cb != gyre_promise_complete, 1))
        return;
    ticket = ticket ?: ++self->last_ticket;
    if (lock)
        gyre__promise_set_origin(arg, (gyre__origin){put_back_in_shared_channel, self, ticket, .is_handle = false});
    else
        gyre_promise_set_source(arg, put_back_in_channel, GYRE__OWNER(self, gyre_channel, queue), ticket);
}

FOR_EACH_KIND void hand_to_receiver(queue *self, gyre__waiter *receiver, pthread_mutex_t *lock, uint64_t ticket,
                                    const gyre_result *item)
{
    const gyre_op *op = !lock && receiver->select ? receiver->select : gyre__op_of(receiver);
    allow_put_back(self, lock, ticket, op->cb, op->arg);
    complete_receiver(receiver, lock, item);
}

static bool put_back(queue *self, pthread_mutex_t *lock, uint64_t ticket, const gyre_result *item)
{
    gyre__lock(lock);
    gyre__waiter *receiver = gyre__waiter_first(&self->receivers);
    bool stored = !receiver && !self->destroyed && gyre__returned_add(&self->returned, ticket, item);
    self->count += stored;
    if (receiver)
        hand_to_receiver(self, receiver, lock, ticket, item);
    gyre__unlock(lock);
    return receiver || stored;
}

static bool put_back_in_channel(void *channel, uint64_t ticket, const gyre_result *item)
{
    gyre_channel *self = gyre_stamp_object(channel);
    return put_back(&self->queue, NULL, ticket, item);
}

static bool put_back_in_shared_channel(void *channel, uint64_t ticket, const gyre_result *item)
{
    return put_back(channel, gyre__lock_of(channel), ticket, item);
}

/* @return 0, -ENOBUFS if the item would have to wait, or another error. */
FOR_EACH_KIND int offer(queue *self, pthread_mutex_t *lock, const gyre_result *item)
{
    if (self->shut_down)
        return -EPIPE;
    gyre__waiter *receiver = gyre__waiter_first(&self->receivers);
    if (!receiver)
        return self->count < self->capacity ? push_item(self, item) : -ENOBUFS;
    hand_to_receiver(self, receiver, lock, 0, item);
    return 0;
}

FOR_EACH_KIND int send_item(gyre_loop *loop, queue *self, pthread_mutex_t *lock, const gyre_result *item,
                            gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__waiter *sender = NULL;
    if (item->status > 0 || self->capacity > GYRE_CHANNEL_LIMIT)
        return -EINVAL;
    int status = cb ? gyre__waiter_create(loop, cancel, cb, arg, &sender) : gyre_cancel_status(cancel);
    if (status < 0)
        return status;
    gyre__lock(lock);
    status = offer(self, lock, item);
    if (sender && status == -ENOBUFS) {
        *gyre__waiter_result(sender) = *item;
        gyre__waiter_push(&self->senders, sender, lock, cancel);
        status = 0;
    } else if (sender && status == 0) {
        gyre__waiter_deliver(sender, &(gyre_result){0});
    } else if (sender) {
        gyre__op_free(gyre__op_of(sender));
    }
    gyre__unlock(lock);
    return status;
}

/* Moves a waiting sender's item into the space that a receive has left. */
FOR_EACH_KIND void refill(queue *self, pthread_mutex_t *lock)
{
    int status = -ENOMEM;
    for (gyre__waiter *sender; status < 0 && (sender = gyre__waiter_first(&self->senders));) {
        status = push_item(self, gyre__waiter_result(sender));
        complete(sender, lock, &(gyre_result){.status = status});
    }
}

FOR_EACH_KIND int receive_item(gyre_loop *loop, queue *self, pthread_mutex_t *lock, gyre_cancel *cancel, gyre_cb *cb,
                               void *arg)
{
    gyre__waiter *receiver = NULL;
    int status = gyre__waiter_create(loop, cancel, cb, arg, &receiver);
    if (status != 0)
        return status;
    gyre__lock(lock);
    gyre__waiter *sender = gyre__waiter_first(&self->senders);
    if (self->count > 0) {
        gyre_result item;
        uint64_t ticket = take_item(self, &item);
        allow_put_back(self, lock, ticket, cb, arg);
        gyre__waiter_deliver(receiver, &item);
        if (sender && self->count < self->capacity)
            refill(self, lock);
    } else if (sender) {
        allow_put_back(self, lock, 0, cb, arg);
        gyre__waiter_deliver(receiver, gyre__waiter_result(sender));
        complete(sender, lock, &(gyre_result){0});
    } else if (self->shut_down) {
        gyre__waiter_deliver(receiver, &(gyre_result){.status = -EPIPE});
    } else {
        receiver->select = NULL;
        gyre__waiter_push(&self->receivers, receiver, lock, cancel);
    }
    gyre__unlock(lock);
    return 0;
}

static void shut_down(queue *self, pthread_mutex_t *lock)
{
    gyre__lock(lock);
    self->shut_down = true;
    fail_receivers(self, lock, -EPIPE);
    gyre__unlock(lock);
}

/* Releasing an item runs the user's code, so the items are taken out first, and released without the lock. */
static void destroy(queue *self, pthread_mutex_t *lock)
{
    gyre__lock(lock);
    gyre__waiters_fail(&self->senders, -ECANCELED);
    fail_receivers(self, lock, -ECANCELED);
    queue rest = {.count = self->count, .oldest = self->oldest, .spare = self->spare, .returned = self->returned};
    self->shut_down = self->destroyed = true;
    self->count = 0;
    self->oldest = self->spare = NULL;
    self->returned = NULL;
    gyre__unlock(lock);
    gyre__returned_clear(&rest.returned);
    while (rest.oldest) {
        gyre_result item = pop_item(&rest);
        gyre_result_release(&item);
    }
    free(rest.spare);
}

int gyre_shared_channel_send(gyre_loop *loop, gyre_shared_channel *self, gyre_result item, gyre_cancel *cancel,
                             gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    return self ? send_item(loop, (queue *)self, gyre__lock_of(self), &item, cancel, cb, arg) : -EINVAL;
}

int gyre_shared_channel_receive(gyre_loop *loop, gyre_shared_channel *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    return self ? receive_item(loop, (queue *)self, gyre__lock_of(self), cancel, cb, arg) : -EINVAL;
}

int gyre_shared_channel_shutdown(gyre_shared_channel *self)
{
    if (self)
        shut_down((queue *)self, gyre__lock_of(self));
    return self ? 0 : -EINVAL;
}

size_t gyre_shared_channel_count(gyre_shared_channel *self)
{
    if (!self)
        return 0;
    gyre__lock(gyre__lock_of(self));
    size_t count = ((queue *)self)->count;
    gyre__unlock(gyre__lock_of(self));
    return count;
}

int gyre_shared_channel_destroy(gyre_shared_channel *self)
{
    if (self)
        destroy((queue *)self, gyre__lock_of(self));
    return self ? 0 : -EINVAL;
}

/* An ending loop calls this first, while the handles that items may own are still open. */
static void abort_channel(gyre__handle *handle)
{
    destroy(&((gyre_channel *)handle)->queue, NULL);
}

static void close_channel(gyre__handle *handle)
{
    abort_channel(handle);
    gyre__handle_closed(handle, 0);
}

static const gyre__handle_type channel_type = {.name = "channel", .close = close_channel, .abort = abort_channel};

int gyre_channel_create(gyre_loop *loop, size_t capacity, gyre_channel **out)
{
    if (!out || capacity > GYRE_CHANNEL_LIMIT)
        return -EINVAL;
    gyre__handle *handle = NULL;
    int status = gyre__handle_create(loop, &channel_type, sizeof(gyre_channel), &handle);
    if (status < 0)
        return status;
    *out = gyre__pointer_to(handle);
    ((gyre_channel *)handle)->queue.capacity = capacity;
    return 0;
}

int gyre_channel_send(gyre_channel *self, gyre_result item, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    if (status == 0 && !cb)
        status = gyre__cancel_check(self->handle.loop, cancel);
    return status < 0 ? status : send_item(self->handle.loop, &self->queue, NULL, &item, cancel, cb, arg);
}

int gyre_channel_receive(gyre_channel *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(cancel);
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    return status < 0 ? status : receive_item(self->handle.loop, &self->queue, NULL, cancel, cb, arg);
}

int gyre_channel_shutdown(gyre_channel *self)
{
    GYRE__RESOLVE(self);
    int status = gyre__handle_check(self);
    if (status == 0)
        shut_down(&self->queue, NULL);
    return status;
}

size_t gyre_channel_count(const gyre_channel *self)
{
    GYRE__RESOLVE_OR(self, 0);
    return gyre__handle_check(self) == 0 ? self->queue.count : 0;
}

int gyre_channel_close(gyre_channel *self, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(self, cb, arg);
}
