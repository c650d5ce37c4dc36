/* Making sockets. These calls cannot wait, so they are plain system calls. */
#ifndef GYRE_NET_SOCKET_H
#define GYRE_NET_SOCKET_H

#include <gyre/socket.h>

bool gyre__address_valid(const gyre_address *address);

int gyre__socket_set(int fd, int level, int option, int value);
int gyre__socket_address(int fd, gyre_address *address);
int gyre__socket_peer_address(int fd, gyre_address *address);

/** @return A non-blocking stream socket for the address's family, or a negative errno. */
int gyre__socket_create(const gyre_address *address);

/** @return A listening socket, or a negative errno. `options` may be NULL. */
int gyre__socket_listen(const gyre_address *address, const gyre_listen_options *options);

/** @return 0 and the socket's address if it listens, or a negative errno. */
int gyre__socket_check_listening(int fd, gyre_address *address);

/** Makes a listener of `fd`. If it is `shared` with other loops or processes, they accept in turn. */
int gyre__listener_create(gyre_loop *loop, int fd, bool shared, gyre_listener **listener);

/**
 * Makes the listener also take connections that others on its socket are woken for but leave. This applies from its
 * next accept in the kernel, since one that is waiting already is woken before any newcomer's.
 */
int gyre__listener_watch(gyre_listener *listener);

#endif
