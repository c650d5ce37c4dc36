/* A UDP socket, as its files share it. */
#ifndef GYRE_UDP_UDP_H
#define GYRE_UDP_UDP_H

#include "loop/handle.h"
#include "net/socket.h"

#include <gyre/udp.h>

#include <netinet/udp.h>

/* The most requests that a socket has in flight each way. */
enum {
    GYRE__UDP_RECEIVES = 32,
    GYRE__UDP_SENDS = 64,
};

/* Peers are hashed to this many paths. */
enum {
    GYRE__UDP_PATHS = 64
};

/** A smaller gyre_address, which cannot hold the path of a Unix socket. */
typedef union gyre__ip_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} gyre__ip_address;

struct gyre_udp {
    gyre__handle handle;
    int fd;
    gyre_address local;
    bool wildcard, connected;

    struct {
        gyre__list arrivals; /* The current round's requests, in order, until their datagrams have been taken. */
        gyre__watch watch;   /* The pending receive: on its token while it waits, then in the ready queue. */
        gyre_udp_origin *origin;
        gyre_cb *cb; /* NULL unless a receive is pending. */
        void *arg;
        bool waiting;
        int status;     /* The error that the pending receive ends with. */
        int peer_error; /* An ICMP error that a send took from the socket, for the next receive. */
        gyre__buffer *loan;
        struct gyre__udp_arrival *spent; /* The arrival that the loan emptied, kept in case the loan is put back. */
        unsigned in_flight;
        unsigned tries, hits;    /* The round's requests that do not wait, and those of them that found something. */
        unsigned skipped_rounds; /* How many more rounds may do without such requests. */
        uint64_t skip_until_ns;  /* When that skipping ends at the latest. */
        bool starved;            /* The round ran out of buffers. */
    } in;

    struct {
        gyre__task flush;
        gyre__list datagrams, messages;
        gyre__buffer *tail; /* Where the next payload is copied. */
        size_t queued_bytes, limit_bytes;
        bool merges;
        uint16_t refused_bytes[GYRE__UDP_PATHS]; /* The least size that could not be merged on each path, or 0. */
        uint64_t refused_until_ns;
        gyre__timer linger;
        bool interrupted; /* The chain in the kernel holds a datagram that was given up. */
        int unreported;   /* The first failure of a send that had no callback. */
    } out;
};

static inline gyre_loop *gyre__udp_loop(const gyre_udp *udp)
{
    return udp->handle.loop;
}

static inline bool gyre__udp_address_valid(const gyre_address *address)
{
    return gyre__address_valid(address) && address->any.sa_family != AF_UNIX;
}

/** Ends the close of a closing socket, unless it still has work in the kernel or its queue. */
void gyre__udp_close_when_idle(gyre_udp *udp);

/** Fails the pending receive with `error`, or else the next. */
void gyre__udp_report_to_receive(gyre_udp *udp, int error);

void gyre__udp_receives_cancel(gyre_udp *udp);

/** Frees what was read ahead, and the loan. */
void gyre__udp_input_drop(gyre_udp *udp);

/** Fails with `status` every queued send that the kernel does not take first. */
void gyre__udp_sends_abort(gyre_udp *udp, int status);

#endif
