/* What a topic knows of a WebSocket or an event stream. */
#ifndef GYRE_WEBSOCKET_SUBSCRIBER_H
#define GYRE_WEBSOCKET_SUBSCRIBER_H

#include "base/list.h"
#include "http/websocket/block.h"

#include <stdint.h>

typedef struct gyre__subscriber gyre__subscriber;

typedef enum gyre__format {
    GYRE__FORMAT_FRAMES,
    GYRE__FORMAT_EVENTS,
    GYRE__FORMAT_COUNT,
} gyre__format;

/** No function calls a user's code. Any may end the connection, which then calls `leave`. */
typedef struct gyre__subscriber_type {
    gyre__format format;
    uint64_t (*queued_bytes)(const gyre__subscriber *subscriber);

    /** Sends a block from `offset` to its end. */
    void (*send)(gyre__subscriber *subscriber, gyre__block *block, size_t offset);

    /** Cuts the connection off with -ENOBUFS or -ENOMEM. */
    void (*drop)(gyre__subscriber *subscriber, int status);
} gyre__subscriber_type;

struct gyre__subscriber {
    const gyre__subscriber_type *type;
    gyre__list subscriptions;
    size_t subscription_count;
    void (*leave)(gyre__subscriber *subscriber); /* Set by a topic. It ends all the subscriptions. */
};

static inline void gyre__subscriber_init(gyre__subscriber *subscriber, const gyre__subscriber_type *type)
{
    *subscriber = (gyre__subscriber){.type = type};
    gyre__list_init(&subscriber->subscriptions);
}

static inline void gyre__subscriber_leave(gyre__subscriber *subscriber)
{
    if (subscriber->leave)
        subscriber->leave(subscriber);
}

#endif
