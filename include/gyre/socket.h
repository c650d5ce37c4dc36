/* Stream sockets: listening, accepting, connecting and options. TCP streams start with TCP_NODELAY on. */
#ifndef GYRE_SOCKET_H
#define GYRE_SOCKET_H

#include <gyre/address.h>

GYRE_BEGIN_DECLS

typedef struct gyre_listener gyre_listener;

/**
 * Sets options that must come before a bind or connect, such as SO_MARK or IP_FREEBIND, on a new socket, after gyre has
 * set its own. It runs inside the call that makes the socket, and a negative errno fails that call.
 */
typedef int gyre_socket_fn(void *arg, int fd);

/** Zero means the default in every field. */
typedef struct gyre_listen_options {
    unsigned backlog; /**< Connections that the kernel holds until they are accepted: net.core.somaxconn. */
    bool share_port;  /**< Lets other sockets that also ask share the port, through SO_REUSEPORT. */
    bool ipv6_only;   /**< Keeps IPv4 clients off an IPv6 wildcard address. */
    gyre_socket_fn *configure;
    void *configure_arg;
} gyre_listen_options;

/**
 * Binds and listens. Port 0 picks a free one, which gyre_listener_address() tells. `options` may be NULL.
 *
 * This is a call for start-up: with the path of a Unix socket, it waits for the file system to create that file.
 *
 * @return 0, -EMFILE if too few descriptors are left to serve a client, or the kernel's error, such as -EADDRINUSE.
 */
GYRE_MUST_USE int gyre_listen(gyre_loop *loop, const gyre_address *address, const gyre_listen_options *options,
                              gyre_listener **listener);

/**
 * Wraps a socket that already listens. On success the listener owns `fd`. Loops and processes that share one socket get
 * its connections in turn.
 */
GYRE_MUST_USE int gyre_listener_adopt(gyre_loop *loop, int fd, gyre_listener **listener);

/**
 * Takes the next connection. The result owns `stream`.
 *
 * Clients are not given the last eighth of the process's descriptors (4,096 at most), which stay free for serving those
 * already accepted. When only those are left, the accept fails with -EMFILE and new clients wait. A failure leaves the
 * listener usable: the next accept waits briefly before it retries.
 *
 * Stop accepting when the token has fired, at -ESHUTDOWN from a stopped listener, and at -ECANCELED or -EBADF from a
 * closed one. Those failures last.
 *
 * @return 0, or -EBUSY while another accept is pending.
 */
int gyre_accept(gyre_listener *listener, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Stops taking connections from the kernel. Later accepts return the connections that the listener had already taken,
 * which a close would drop. After those they fail with -ESHUTDOWN.
 */
int gyre_listener_stop(gyre_listener *listener);

/** Cancels a pending accept, closes the listener and frees it. The port is free when the callback runs. */
int gyre_listener_close(gyre_listener *listener, gyre_cb *cb, void *arg);

int gyre_listener_address(const gyre_listener *listener, gyre_address *address);

/** @return The listening descriptor, for options that gyre has no call for. */
int gyre_listener_fd(const gyre_listener *listener);

/** Chooses whether a pending accept keeps the loop running. On a new listener it does. */
int gyre_listener_ref(gyre_listener *listener);
int gyre_listener_unref(gyre_listener *listener);

/**
 * Connects to `address`. The result owns `stream`. TCP can connect a socket to itself when nothing listens on a local
 * port; that gives -ECONNREFUSED.
 */
int gyre_connect(gyre_loop *loop, const gyre_address *address, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Zero means the default in every field. */
typedef struct gyre_connect_options {
    const gyre_address *local; /**< The address to connect from. */
    gyre_socket_fn *configure;
    void *configure_arg;
} gyre_connect_options;

/** As gyre_connect(). `options` may be NULL. */
GYRE_MUST_USE int gyre_connect_using(gyre_loop *loop, const gyre_address *address, const gyre_connect_options *options,
                                     gyre_cancel *cancel, gyre_cb *cb, void *arg);

GYRE_MUST_USE int gyre_stream_local_address(gyre_stream *stream, gyre_address *address);
GYRE_MUST_USE int gyre_stream_peer_address(gyre_stream *stream, gyre_address *address);

/** Turns TCP_NODELAY on or off. */
int gyre_stream_set_no_delay(gyre_stream *stream, bool on);

/**
 * Sends keep-alive probes after `idle_ns` of silence, or none if that is 0. They are `interval_ns` apart, and `count`
 * unanswered ones end the connection; 0 leaves either as it is. Times are rounded up to whole seconds.
 *
 * @return 0, or -EINVAL past 32,767 s or 127 probes.
 */
int gyre_stream_set_keep_alive(gyre_stream *stream, uint64_t idle_ns, uint64_t interval_ns, unsigned count);

/** Sizes the kernel's buffers for this socket. 0 leaves a size as it is. */
int gyre_stream_set_buffer_sizes(gyre_stream *stream, size_t send_bytes, size_t receive_bytes);

GYRE_END_DECLS

#endif
