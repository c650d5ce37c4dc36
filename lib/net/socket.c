/* Making sockets, and their options. */
#include "net/socket.h"

#include "base/util.h"
#include "fd/local.h"

#include <gyre/stream.h>
#include <gyre/timer.h>

#include <limits.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    MAX_KEEP_ALIVE_SECONDS = 32767,
    MAX_KEEP_ALIVE_PROBES = 127,
};

/* If `fd` is already an error, each of these returns it unchanged. */
int gyre__socket_set(int fd, int level, int option, int value)
{
    return fd < 0 ? fd : gyre__errno(setsockopt(fd, level, option, &value, sizeof value));
}

static int get_address(int fd, gyre_address *address, bool of_peer)
{
    if (fd < 0 || !address)
        return fd < 0 ? fd : -EINVAL;
    *address = (gyre_address){.size = sizeof address->local};
    return gyre__errno(of_peer ? getpeername(fd, &address->any, &address->size)
                               : getsockname(fd, &address->any, &address->size));
}

int gyre__socket_address(int fd, gyre_address *address)
{
    return get_address(fd, address, false);
}

int gyre__socket_peer_address(int fd, gyre_address *address)
{
    return get_address(fd, address, true);
}

/* The writes of a turn are merged already, so Nagle's algorithm could only delay them. Accepted sockets inherit this.
 */
int gyre__socket_create(const gyre_address *address)
{
    if (!gyre__address_valid(address))
        return -EINVAL;
    int fd = gyre__errno(socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (address->any.sa_family != AF_UNIX)
        gyre__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

static int bind_and_listen(int fd, const gyre_address *address, const gyre_listen_options *options)
{
    int status = gyre__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (status == 0 && options->share_port)
        status = gyre__socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (status == 0 && address->any.sa_family == AF_INET6)
        status = gyre__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, options->ipv6_only);
    if (status == 0 && options->configure)
        status = options->configure(options->configure_arg, fd);
    if (status >= 0)
        status = gyre__errno(bind(fd, &address->any, address->size));
    /* The kernel lowers the backlog to net.core.somaxconn. */
    int backlog = options->backlog ? (int)gyre__min(options->backlog, INT_MAX) : INT_MAX;
    return status < 0 ? status : gyre__errno(listen(fd, backlog));
}

int gyre__socket_listen(const gyre_address *address, const gyre_listen_options *options)
{
    int fd = gyre__socket_create(address);
    if (fd < 0)
        return fd;
    gyre__local_remove_stale(address);
    int status = bind_and_listen(fd, address, options ? options : &(gyre_listen_options){0});
    if (status < 0)
        close(fd);
    return status < 0 ? status : fd;
}

int gyre__socket_check_listening(int fd, gyre_address *address)
{
    int listening = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) < 0)
        return -errno;
    return listening ? gyre__socket_address(fd, address) : -EINVAL;
}

int gyre_stream_local_address(gyre_stream *stream, gyre_address *address)
{
    return get_address(gyre_stream_fd(stream), address, false);
}

int gyre_stream_peer_address(gyre_stream *stream, gyre_address *address)
{
    return get_address(gyre_stream_fd(stream), address, true);
}

int gyre_stream_set_no_delay(gyre_stream *stream, bool on)
{
    return gyre__socket_set(gyre_stream_fd(stream), IPPROTO_TCP, TCP_NODELAY, on);
}

static int set_seconds(int fd, int option, uint64_t time_ns)
{
    return time_ns ? gyre__socket_set(fd, IPPROTO_TCP, option, (int)((time_ns + GYRE_SECOND - 1) / GYRE_SECOND)) : 0;
}

int gyre_stream_set_keep_alive(gyre_stream *stream, uint64_t idle_ns, uint64_t interval_ns, unsigned count)
{
    if (gyre__max(idle_ns, interval_ns) > MAX_KEEP_ALIVE_SECONDS * GYRE_SECOND || count > MAX_KEEP_ALIVE_PROBES)
        return -EINVAL;
    int fd = gyre_stream_fd(stream);
    int status = set_seconds(fd, TCP_KEEPIDLE, idle_ns);
    if (status == 0)
        status = set_seconds(fd, TCP_KEEPINTVL, interval_ns);
    if (status == 0 && count > 0)
        status = gyre__socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, (int)count);
    return status < 0 ? status : gyre__socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, idle_ns > 0);
}

int gyre_stream_set_buffer_sizes(gyre_stream *stream, size_t send_bytes, size_t receive_bytes)
{
    int fd = gyre_stream_fd(stream);
    int status = fd < 0 ? fd : 0;
    if (send_bytes)
        status = gyre__socket_set(fd, SOL_SOCKET, SO_SNDBUF, (int)gyre__min(send_bytes, INT_MAX));
    if (status == 0 && receive_bytes)
        status = gyre__socket_set(fd, SOL_SOCKET, SO_RCVBUF, (int)gyre__min(receive_bytes, INT_MAX));
    return status;
}
