/* A port that a group listens on. Each of its acceptors is one listener on one core. */
#ifndef GYRE_CORES_PORT_H
#define GYRE_CORES_PORT_H

#include "cores/group.h"

#include <gyre/cancel.h>

typedef struct gyre__port gyre__port;

typedef struct gyre__acceptor {
    gyre__port *port;
    gyre__core *core;
    int fd;
    bool shared;             /* Other acceptors use the same socket. */
    gyre_listener *listener; /* Once there is one, it owns `fd`. */
    gyre_subscription *on_stopping;
} gyre__acceptor;

/** The port and core of a connection that is being handed over. */
typedef struct gyre__destination {
    gyre__port *port;
    gyre__core *core;
} gyre__destination;

struct gyre__port {
    gyre__link link;
    gyre_group *group;
    gyre_client_fn *on_client;
    void *arg;
    gyre__destination *destinations; /* One per core. */
    unsigned next_core;
    atomic_bool exposed; /* Listeners outside the group may have its sockets. */
    size_t socket_count; /* The first acceptors have a socket each, and the rest copies of those. */
    size_t acceptor_count;
    gyre__acceptor acceptors[];
};

#endif
