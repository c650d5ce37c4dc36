/*
 * Inside a resolver. A look-up (lookup.c) tries the hosts file and then each name of the search list. For each name it
 * waits for one query per record type. A query (query.c) tries the servers in turn, through sockets (socket.c).
 * Look-ups that need the same query share it, and a query that has been answered stays on as an entry of the cache.
 */
#ifndef GYRE_DNS_RESOLVER_H
#define GYRE_DNS_RESOLVER_H

#include "base/list.h"
#include "base/table.h"
#include "base/util.h"
#include "dns/message.h"

#include <gyre.h>

#include <limits.h>

typedef struct gyre__dns_socket gyre__dns_socket;

typedef struct gyre__dns_file {
    gyre_stat loaded_version, seen_version;
    bool optional, loaded;
    char path[PATH_MAX];
} gyre__dns_file;

/** One version of a hosts file. It can be large, so the resolvers of all threads share it once it has been parsed. */
typedef struct gyre__shared_hosts {
    gyre__hosts parsed;
    gyre_stat version;
    size_t users;
} gyre__shared_hosts;

typedef struct gyre__resolver {
    gyre_loop *loop;
    gyre_cancel *cancel; /* Fires when the resolver ends. */
    gyre_resolver_options options;
    gyre_address servers[GYRE_RESOLVER_SERVER_LIMIT];

    gyre__dns_file settings_file, hosts_file, *checking;
    gyre__dns_settings settings;
    gyre__shared_hosts *hosts;
    uint64_t fresh_until_ns;

    gyre__list new_lookups, started_lookups; /* New look-ups wait until the files have been checked. */
    size_t lookup_count;
    bool between_slices; /* An immediate will start more of the new look-ups. */

    gyre__table queries; /* All the queries in the next three lists, by name. */
    gyre__list queued, active, cached;
    size_t active_count, cached_bytes;
    size_t ids_left;
    unsigned rotation;
    uint16_t ids[128];

    gyre__dns_socket *sockets[2 * GYRE_RESOLVER_SERVER_LIMIT]; /* For each server: one for AAAA, one for the rest. */
    gyre_timer *socket_timer;
} gyre__resolver;

/** Links a look-up to a query that it waits for. */
typedef struct gyre__dns_waiter {
    gyre__link link;
    struct gyre__dns_query *query; /* NULL unless it is waiting. */
    struct gyre__lookup *lookup;
    uint16_t type;
    int outcome;
} gyre__dns_waiter;

/* resolver.c */

int gyre__resolver_of(const gyre_resolver *handle, gyre__resolver **resolver);

/** Calls gyre__lookups_start(), at once or after checking the files for changes. Between slices it does nothing. */
void gyre__resolver_refresh(gyre__resolver *resolver);

/* lookup.c */

/**
 * As gyre_resolve(). If one family's addresses arrive before the other's, `on_early` gets them unless it is NULL, and
 * the final result leaves them out. It may be called inside this call, and must not cancel the look-up.
 */
int gyre__resolve(gyre__resolver *resolver, const char *name, uint16_t port, int family, gyre_cb *on_early,
                  gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Starts the new look-ups, a slice in each turn. */
void gyre__lookups_start(gyre__resolver *resolver);
void gyre__lookups_fail(gyre__list *lookups, int status);
void gyre__lookup_on_answer(gyre__dns_waiter *waiter, const gyre__dns_answer *answer);

/* query.c */

/** Ends in gyre__lookup_on_answer(), perhaps inside this call, unless the waiter leaves first. */
void gyre__query_join(gyre__resolver *resolver, const char *name, gyre__dns_waiter *waiter);
void gyre__query_leave(gyre__dns_waiter *waiter);

/** Gives the waiter's query, if it has one, only `timeout_ns` more. */
void gyre__query_hurry(gyre__dns_waiter *waiter, uint64_t timeout_ns);

/** Empties the cache, and starts the pending queries afresh. */
void gyre__queries_reset(gyre__resolver *resolver);
void gyre__queries_on_message(gyre__resolver *resolver, gyre__dns_socket *socket, const void *message, size_t size);
void gyre__queries_on_error(gyre__resolver *resolver, gyre__dns_socket *socket, int status);

/* socket.c. A socket is closed when its last user releases it. */

/** Sends a query over UDP, through `*socket`. If that is NULL, it is set to a socket for the caller to release. */
int gyre__dns_send_udp(gyre__resolver *resolver, unsigned server, bool aaaa, const void *query, size_t size,
                       gyre__dns_socket **socket);
int gyre__dns_send_tcp(gyre__resolver *resolver, unsigned server, const void *query, size_t size,
                       gyre__dns_socket **socket);

/** Releases `*socket` unless it is NULL, and sets it to NULL. */
void gyre__dns_socket_release(gyre__dns_socket **socket);

/** Makes later queries use new sockets. */
void gyre__dns_sockets_retire(void *resolver);

#endif
