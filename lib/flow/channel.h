/* A channel's state, which a select shares. */
#ifndef GYRE_FLOW_CHANNEL_H
#define GYRE_FLOW_CHANNEL_H

#include "flow/waiter.h"
#include "loop/handle.h"
#include "loop/returned.h"

#include <gyre/channel.h>

/*
 * The layout behind a gyre_shared_channel. Receivers wait only while there is no item or sender, and senders only while
 * there is no space or receiver. Items that are put back can raise `count` above `capacity`.
 */
typedef struct __attribute__((may_alias)) gyre__channel_queue {
    size_t capacity, count;
    gyre__list senders, receivers;
    struct gyre__item_block *oldest, *newest, *spare;
    gyre__returned *returned; /* Items that were put back. They are part of `count`, and go ahead of the others. */
    uint64_t last_ticket;
    bool shut_down, destroyed;
} gyre__channel_queue;

struct gyre_channel {
    gyre__handle handle;
    gyre__channel_queue queue;
    uint64_t select_order; /* Among the channels that are ready, a select takes the one where this is lowest. */
};

/** Completes the select that `receiver` belongs to, and takes its waiters out of all its channels. */
void gyre__select_complete(gyre__waiter *receiver, const gyre_result *result);

#endif
