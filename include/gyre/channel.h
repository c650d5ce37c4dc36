/*
 * Channels: bounded queues between the fibers and callbacks of one loop. Items, senders and receivers are each served
 * first in, first out.
 *
 * An item is a gyre_result, so it carries a number, a pointer or an error, and can own something. The channel releases
 * the items that nobody receives. Retain a read's loan before you send it.
 */
#ifndef GYRE_CHANNEL_H
#define GYRE_CHANNEL_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

#define GYRE_CHANNEL_LIMIT (1 << 24)
#define GYRE_SELECT_LIMIT (1 << 16)

typedef struct gyre_channel gyre_channel;

/** Creates a channel that holds `capacity` items, at most GYRE_CHANNEL_LIMIT. With 0, a send waits for a receive. */
GYRE_MUST_USE int gyre_channel_create(gyre_loop *loop, size_t capacity, gyre_channel **channel);

/**
 * Sends an item, and waits while the channel is full. After any failure the item is still yours. With no callback the
 * call never waits.
 *
 * @return 0, -EPIPE after a shutdown, or -ENOBUFS if there is no callback and the channel is full.
 */
GYRE_MUST_USE int gyre_channel_send(gyre_channel *channel, gyre_result item, gyre_cancel *cancel, gyre_cb *cb,
                                    void *arg);

/** Receives the next item as its result. Once a channel is shut down and empty, the status is -EPIPE. */
GYRE_MUST_USE int gyre_channel_receive(gyre_channel *channel, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Receives one item from whichever of several channels of a loop has one first, and takes nothing from the others.
 * Channels that stay ready take turns. A NULL in the array is skipped, and the array is copied.
 *
 * The result is that of gyre_channel_receive() on the chosen channel, so one that is shut down and empty gives -EPIPE.
 * Unless it is NULL, `*which` gets that channel's index, or `count` if the call is refused or its token fires. It is
 * borrowed until the callback runs.
 *
 * @return 0, -EINVAL if there is no channel or they are of different loops, or -ENOBUFS if `count` is over
 *   GYRE_SELECT_LIMIT.
 */
GYRE_MUST_USE int gyre_channel_select(gyre_channel *const *channels, size_t count, size_t *which, gyre_cancel *cancel,
                                      gyre_cb *cb, void *arg);

/** Refuses new sends. What the channel holds, and sends that already wait, are still received. */
int gyre_channel_shutdown(gyre_channel *channel);

/** @return How many items the channel holds. */
size_t gyre_channel_count(const gyre_channel *channel);

/** Cancels waiting sends and receives, releases the items and frees the channel. Only its owner calls this, once. */
int gyre_channel_close(gyre_channel *channel, gyre_cb *cb, void *arg);

GYRE_END_DECLS

#endif
