/* A resolver and its look-ups, as this folder's files share them. */
#ifndef GYRE_DNS_RESOLVER_H
#define GYRE_DNS_RESOLVER_H

#include "base/list.h"
#include "dns/files.h"

#include <gyre.h>

#include <limits.h>

/* Later releases of c-ares deprecate calls that the oldest supported one has no other form of. */
#define CARES_NO_DEPRECATED
#include <ares.h>

/** One of the two files, and the version of it that was last read. */
typedef struct gyre__dns_file {
    gyre_resolver *resolver;
    gyre_stat read, seen;
    bool optional, loaded;
    char path[PATH_MAX];
} gyre__dns_file;

/** It lives in one of its loop's buffers, so it lasts no longer than the loop. */
struct gyre_resolver {
    gyre_loop *loop;
    gyre_cancel *life; /* Fires when the resolver or its loop ends. */
    gyre_subscription *on_end;
    gyre_resolver_options options;
    gyre_address servers[GYRE_RESOLVER_SERVER_LIMIT];

    gyre__dns_file settings_file, hosts_file;
    gyre__dns_settings settings;
    gyre__hosts hosts;
    uint64_t fresh_until_ns;
    unsigned checks; /* Of files, under way. */
    int check_status;

    gyre__list new_lookups;    /* Waiting for the files. */
    gyre__list queued_lookups; /* Waiting for their turn at the servers. */
    gyre__list asking_lookups;
    size_t lookup_count, asking_count;
    gyre__list spare_askers[GYRE_RESOLVER_SERVER_LIMIT]; /* By the server that they ask first. */
    unsigned rotation;
    bool dispatching, destroyed;
};

/** The state of a look-up's operation. */
typedef struct gyre__lookup {
    gyre__link link;
    gyre_resolver *resolver;
    gyre_op *op;
    struct gyre__asker *asker;
    gyre_address address; /* Of a reverse look-up, which has no name. */
    char name[GYRE__DNS_NAME_BYTES];
    uint16_t port;
    int family;
    bool asking;
} gyre__lookup;

/** A c-ares channel and its sockets, which talk to the servers for one look-up at a time. */
typedef struct gyre__asker {
    gyre__link link;      /* Among the spares, */
    gyre__lookup *lookup; /* while this is NULL. */
    gyre_loop *loop;
    uint64_t good_until_ns;
    unsigned uses_left, first_server;
    ares_channel channel;
    gyre_timer *timer;
    gyre_address servers[GYRE_RESOLVER_SERVER_LIMIT];
    gyre__list wires;
    int wire_count; /* Ever opened. */
    int shortage;   /* Why a socket could not be had, if the reason lay with this host. */
    bool answered;
    gyre_result answer;
} gyre__asker;

/* resolver.c */

/** Begins a look-up that is a copy of `question`. */
int gyre__lookup_begin(gyre_resolver *resolver, const gyre__lookup *question, gyre_cancel *cancel, gyre_cb *cb,
                       void *arg);
void gyre__lookup_finish(gyre__lookup *lookup, gyre_result result);

/* lookup.c */

/** Answers from the hosts file, or with a name that no server need be asked about. @return Whether it did. */
bool gyre__lookup_answer_locally(const gyre__lookup *lookup, gyre_result *answer);

/** Each makes a look-up's result. The first copies those of `all` that were asked for. */
gyre_result gyre__lookup_addresses(const gyre__lookup *lookup, const gyre_address *all, size_t count);
gyre_result gyre__lookup_name(const char *name);

/* asker.c */

/** Asks the servers. It ends in gyre__lookup_finish(), perhaps inside this call. */
void gyre__asker_start(gyre__lookup *lookup);

/** Parts an asker from its look-up, and keeps it as a spare or frees it. */
void gyre__asker_release(gyre__asker *asker);
void gyre__askers_free(gyre_resolver *resolver);

/** Follows every call into c-ares: sends what that queued, then finishes the look-up or sets the timer. */
void gyre__asker_advance(gyre__asker *asker);

/* wire.c */

/** c-ares knows server `index` by this made-up address, and so needs no word of ports, zones or families. */
static inline struct in_addr gyre__wire_alias(unsigned index)
{
    return (struct in_addr){htonl(INADDR_LOOPBACK + index)};
}

/** The hooks through which c-ares uses gyre's sockets. Their argument is the asker. */
extern const struct ares_socket_functions gyre__wire_functions;
void gyre__wire_on_interest(void *asker, ares_socket_t name, int readable, int writable);

/** Lets c-ares write to the connections that it has asked to. */
void gyre__wires_flush(gyre__asker *asker);

#endif
