/* Stream sockets: listening, accepting, connecting and options. TCP streams start with TCP_NODELAY on. */
#ifndef GYRE_SOCKET_H
#define GYRE_SOCKET_H

#include <gyre/address.h>

GYRE_BEGIN_DECLS

typedef struct gyre_listener gyre_listener;

/** Zero means the default in every field. */
typedef struct gyre_listen_options {
    unsigned backlog; /**< Connections that the kernel holds until they are accepted: net.core.somaxconn. */
    bool share_port;  /**< Lets other sockets that also ask share the port, through SO_REUSEPORT. */
    bool ipv6_only;   /**< Keeps IPv4 clients off an IPv6 wildcard address. */
} gyre_listen_options;

/**
 * Binds and listens. Port 0 picks a free one, which gyre_listener_address() tells. `options` may be NULL.
 *
 * @return 0, or the kernel's error, such as -EADDRINUSE.
 */
int gyre_listen(gyre_loop *loop, const gyre_address *address, const gyre_listen_options *options,
                gyre_listener **listener);

/**
 * Makes a listener of a socket that already listens, and on success owns `fd`. Loops and processes that share one
 * socket get its connections in turn.
 */
int gyre_listener_adopt(gyre_loop *loop, int fd, gyre_listener **listener);

/**
 * Takes the next connection. The result owns `stream`.
 *
 * A failure, such as -EMFILE, leaves the listener usable: accept again, and it waits a while before it tries.
 *
 * @return 0, or -EBUSY while another accept is pending.
 */
int gyre_accept(gyre_listener *listener, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Takes no more connections from the kernel. Accepts still give those that were taken ahead, which a close would drop,
 * and then fail with -ESHUTDOWN.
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

/** Connects to `address`. The result owns `stream`. */
int gyre_connect(gyre_loop *loop, const gyre_address *address, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** As gyre_connect(), from the address `local` unless that is NULL. */
int gyre_connect_from(gyre_loop *loop, const gyre_address *local, const gyre_address *address, gyre_cancel *cancel,
                      gyre_cb *cb, void *arg);

int gyre_stream_local_address(gyre_stream *stream, gyre_address *address);
int gyre_stream_peer_address(gyre_stream *stream, gyre_address *address);

/** Turns TCP_NODELAY on or off. */
int gyre_stream_set_no_delay(gyre_stream *stream, bool on);

/** Sends keep-alive probes after `idle_ns` of silence, rounded up to whole seconds. 0 turns them off. */
int gyre_stream_set_keep_alive(gyre_stream *stream, uint64_t idle_ns);

/** Sizes the kernel's buffers for this socket. 0 leaves a size as it is. */
int gyre_stream_set_buffer_sizes(gyre_stream *stream, size_t send_bytes, size_t receive_bytes);

GYRE_END_DECLS

#endif
