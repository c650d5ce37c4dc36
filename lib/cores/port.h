/* A port that a group listens on. Each of its doors is one listener on one core. */
#ifndef GYRE_CORES_PORT_H
#define GYRE_CORES_PORT_H

#include "cores/group.h"

#include <gyre/cancel.h>

typedef struct gyre__port gyre__port;

typedef struct gyre__door {
    gyre__port *port;
    gyre__core *core;
    int fd;
    bool shared;             /* Others accept from the same socket. */
    gyre_listener *listener; /* Once there is one, it owns `fd`. */
    gyre_subscription *on_stopping;
} gyre__door;

/** Where a connection that is handed to a core arrives. */
typedef struct gyre__landing {
    gyre__port *port;
    gyre__core *core;
} gyre__landing;

struct gyre__port {
    gyre__link link;
    gyre_group *group;
    gyre_client_fn *on_client;
    void *arg;
    gyre__landing *landings; /* One per core. */
    unsigned next_core;
    size_t socket_count; /* The first doors have a socket each, and the rest copies of those. */
    size_t door_count;
    gyre__door doors[];
};

#endif
