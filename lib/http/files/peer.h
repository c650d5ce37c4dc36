/*
 * Asking the kernel how much a TCP peer on this host has yet to read. Its receive buffer refers to the very pages that
 * were spliced to it, so until it has read them it sees whatever overwrites the file.
 */
#ifndef GYRE_HTTP_PEER_H
#define GYRE_HTTP_PEER_H

#include <gyre/socket.h>

#include <linux/inet_diag.h>

/** The socket at the other end of a connection. */
typedef struct gyre__http_peer {
    int queries;
    struct inet_diag_req_v2 request;
} gyre__http_peer;

/**
 * The first query may load kernel modules, so this call makes one, and is meant for start-up.
 *
 * @return A descriptor for the queries, or -1 if the kernel or a sandbox offers none.
 */
int gyre__http_open_socket_queries(void);

/** @return false if the peer's socket cannot be queried, as when it is on another host or in another namespace. */
bool gyre__http_find_peer(int queries, gyre_stream *stream, gyre__http_peer *peer);

/** @return The unread bytes, or 0 if the peer has gone. */
uint32_t gyre__http_unread_by_peer(const gyre__http_peer *peer);

#endif
