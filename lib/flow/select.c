/*
 * Receiving from the first of several channels. A select that has to wait puts a waiter in the queue of each. The first
 * one to get an item removes the others at once, so no second item is taken.
 */
#include "flow/channel.h"

#include <gyre/handle.h>

typedef struct selection {
    size_t *which;
    size_t count;
    struct choice {
        gyre__waiter waiter;
        gyre_channel *channel; /* NULL if it is left out. */
    } choices[];
} selection;

static bool is_ready(const gyre_channel *channel)
{
    return channel->queue.count > 0 || gyre__waiter_first(&channel->queue.senders) || channel->queue.shut_down;
}

/* The chosen channel goes behind all the others, so one that stays ready is passed over at most once for each. */
static void choose(selection *self, size_t index)
{
    uint64_t last = 0;
    for (size_t i = 0; i < self->count; i++)
        if (self->choices[i].channel)
            last = gyre__max(last, self->choices[i].channel->select_order);
    self->choices[index].channel->select_order = last + 1;
    if (self->which)
        *self->which = index;
}

static void leave_channels(gyre_op *op, gyre_result result)
{
    selection *self = gyre_op_state(op);
    for (size_t i = 0; i < self->count; i++)
        if (self->choices[i].channel)
            gyre__unlink(&self->choices[i].waiter.link);
    gyre_op_complete(op, result);
}

void gyre__select_complete(gyre__waiter *receiver, const gyre_result *result)
{
    selection *self = gyre_op_state(receiver->select);
    choose(self, (size_t)(GYRE__OWNER(receiver, struct choice, waiter) - self->choices));
    leave_channels(receiver->select, *result);
}

static void on_cancel(gyre_op *op, int status)
{
    leave_channels(op, (gyre_result){.status = status});
}

static void wait_for_item(gyre_op *op, gyre_cancel *cancel)
{
    selection *self = gyre_op_state(op);
    for (struct choice *choice = self->choices; choice < self->choices + self->count; choice++) {
        if (!choice->channel)
            continue;
        choice->waiter.select = op;
        gyre__waiter_link(&choice->channel->queue.receivers, &choice->waiter);
    }
    gyre__op_watch(op, cancel, on_cancel);
}

/* @return The index of the channel to receive from at once, or the count if none is ready. */
static size_t find_ready(const selection *self)
{
    size_t best = self->count;
    for (size_t i = 0; i < self->count; i++) {
        const gyre_channel *channel = self->choices[i].channel;
        if (channel && is_ready(channel) &&
            (best == self->count || channel->select_order < self->choices[best].channel->select_order))
            best = i;
    }
    return best;
}

/* Checks that the channels are open and share a loop. That stays NULL if they are all left out. */
static int find_loop(gyre_channel *const *channels, size_t count, gyre_loop **loop)
{
    for (size_t i = 0; i < count; i++) {
        void *channel = channels[i];
        if (!channel)
            continue;
        int status = gyre__resolve(&channel, "gyre_channel_select") ? gyre__handle_check(channel) : -EBADF;
        if (status < 0)
            return status;
        gyre_loop *own = ((gyre_channel *)channel)->handle.loop;
        if (*loop && *loop != own)
            return -EINVAL;
        *loop = own;
    }
    return 0;
}

int gyre_channel_select(gyre_channel *const *channels, size_t count, size_t *which, gyre_cancel *cancel, gyre_cb *cb,
                        void *arg)
{
    if (which)
        *which = count;
    GYRE__RESOLVE(cancel);
    if (!channels || (which && !cb))
        return -EINVAL;
    gyre_loop *loop = NULL;
    gyre_op *op = NULL;
    int status = count > GYRE_SELECT_LIMIT ? -ENOBUFS : find_loop(channels, count, &loop);
    if (status == 0)
        status = gyre__op_create(loop, sizeof(selection) + count * sizeof(struct choice), cancel, cb, arg, &op);
    if (status != 0)
        return status;
    selection *self = gyre_op_state(op);
    self->which = which;
    self->count = count;
    for (size_t i = 0; i < count; i++)
        self->choices[i].channel = gyre_stamp_object(channels[i]);
    size_t ready = find_ready(self);
    if (ready == count) {
        wait_for_item(op, cancel);
        return 0;
    }
    status = gyre_channel_receive(channels[ready], cancel, cb, arg);
    if (status == 0)
        choose(self, ready);
    gyre__op_free(op);
    return status;
}
