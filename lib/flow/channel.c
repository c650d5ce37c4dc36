#include "loop/handle.h"

#include <gyre/channel.h>

/* A held item, or the state of a waiting send or receive. */
typedef struct place {
    gyre__link link;
    gyre_result item;
} place;

/* Receivers wait only while there is no item or sender, and senders only while there is no room or receiver. */
struct gyre_channel {
    gyre__handle handle;
    gyre__list items, senders, receivers;
    size_t count, capacity;
    bool shut_down;
};

static place *first_of(const gyre__list *list)
{
    return gyre__list_empty(list) ? NULL : GYRE__OWNER(list->next, place, link);
}

static void end_wait(place *waiter, gyre_result result)
{
    gyre__unlink(&waiter->link);
    gyre_op_complete(gyre__op_of(waiter), result);
}

static void fail_all(gyre__list *waiters, int status)
{
    for (place *waiter; (waiter = first_of(waiters));)
        end_wait(waiter, (gyre_result){.status = status});
}

static void on_cancel(gyre_op *op, int status)
{
    end_wait(gyre_op_state(op), (gyre_result){.status = status});
}

/* Takes the first held item. Its place goes to the first waiting sender. */
static gyre_result take_held(gyre_channel *self)
{
    place *held = GYRE__OWNER(gyre__list_pop(&self->items), place, link);
    gyre_result item = held->item;
    place *sender = first_of(&self->senders);
    if (sender) {
        held->item = sender->item;
        gyre__list_push(&self->items, &held->link);
        end_wait(sender, (gyre_result){0});
    } else {
        gyre__give(self->handle.loop, held, sizeof *held);
        self->count--;
    }
    return item;
}

/* An ending loop calls this first, while the handles that items may own are still open. */
static void empty_channel(gyre__handle *handle)
{
    gyre_channel *self = (gyre_channel *)handle;
    fail_all(&self->senders, -ECANCELED);
    fail_all(&self->receivers, -ECANCELED);
    while (self->count > 0) {
        gyre_result item = take_held(self);
        gyre_result_release(&item);
    }
}

static void close_channel(gyre__handle *handle)
{
    empty_channel(handle);
    gyre__handle_closed(handle, 0);
}

static const gyre__handle_type channel_type = {.name = "channel", .close = close_channel, .abort = empty_channel};

int gyre_channel_create(gyre_loop *loop, size_t capacity, gyre_channel **out)
{
    if (!out || capacity > GYRE_CHANNEL_LIMIT)
        return -EINVAL;
    gyre__handle *handle = NULL;
    int status = gyre__handle_create(loop, &channel_type, sizeof(gyre_channel), &handle);
    if (status < 0)
        return status;
    gyre_channel *self = *out = (gyre_channel *)handle;
    self->capacity = capacity;
    gyre__list_init(&self->items);
    gyre__list_init(&self->senders);
    gyre__list_init(&self->receivers);
    return 0;
}

/* @return 0, -ENOBUFS if the item would have to wait, or -ENOMEM. */
static int offer(gyre_channel *self, gyre_result item)
{
    place *receiver = first_of(&self->receivers);
    if (receiver) {
        end_wait(receiver, item);
        return 0;
    }
    if (self->count == self->capacity)
        return -ENOBUFS;
    place *held = gyre__take(self->handle.loop, sizeof *held);
    if (!held)
        return -ENOMEM;
    held->item = item;
    gyre__list_push(&self->items, &held->link);
    self->count++;
    return 0;
}

int gyre_channel_send(gyre_channel *self, gyre_result item, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    int status = item.status > 0 ? -EINVAL : gyre__handle_check(self);
    if (status == 0)
        status = self->shut_down ? -EPIPE : gyre__cancel_check(self->handle.loop, cancel);
    if (status < 0 || !cb)
        return status < 0 ? status : offer(self, item);
    gyre_op *op = NULL;
    status = gyre_op_begin(self->handle.loop, sizeof(place), on_cancel, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    place *sender = gyre_op_state(op);
    sender->item = item;
    status = offer(self, item);
    if (status == -ENOBUFS)
        gyre__list_push(&self->senders, &sender->link);
    else
        gyre__op_finish(op, status);
    return 0;
}

int gyre_channel_receive(gyre_channel *self, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__handle_check(self);
    if (status == 0)
        status = gyre_op_begin(self->handle.loop, sizeof(place), on_cancel, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    place *sender = first_of(&self->senders);
    if (self->count > 0) {
        gyre_op_complete(op, take_held(self));
    } else if (sender) {
        gyre_op_complete(op, sender->item);
        end_wait(sender, (gyre_result){0});
    } else if (self->shut_down) {
        gyre__op_finish(op, -EPIPE);
    } else {
        gyre__list_push(&self->receivers, &((place *)gyre_op_state(op))->link);
    }
    return 0;
}

int gyre_channel_shutdown(gyre_channel *self)
{
    int status = gyre__handle_check(self);
    if (status < 0)
        return status;
    self->shut_down = true;
    fail_all(&self->receivers, -EPIPE);
    return 0;
}

size_t gyre_channel_count(const gyre_channel *self)
{
    return gyre__handle_check(self) == 0 ? self->count : 0;
}

int gyre_channel_close(gyre_channel *self, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(self, cb, arg);
}
