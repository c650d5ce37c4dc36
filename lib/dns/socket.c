/*
 * Sockets to DNS servers.
 *
 * Queries share a UDP socket, so that they can be sent and received in batches. It takes new queries only briefly, so
 * that its random port stays hard to learn for anyone who would forge a response. A and AAAA queries use different
 * sockets, because some firewalls drop the second of two queries from one port. A TCP connection carries one query.
 */
#include "dns/resolver.h"

enum {
    QUERIES_PER_PORT = 100
};

struct gyre__dns_socket {
    gyre__resolver *resolver; /* Valid only while there are users. */
    unsigned users, queries_left;
    gyre_udp *udp;
    gyre_stream *stream;
    gyre_cancel *cancel;
    unsigned char query[]; /* For TCP: the two-byte length, and then the query. */
};

static void on_closed(void *self, const gyre_result *result)
{
    (void)result;
    free(self);
}

void gyre__dns_socket_release(gyre__dns_socket **socket)
{
    gyre__dns_socket *self = *socket;
    *socket = NULL;
    if (!self || --self->users > 0)
        return;
    if (self->cancel)
        gyre_cancel_fire(self->cancel);
    else if (!self->udp || gyre_udp_close(self->udp, on_closed, self) < 0)
        free(self);
}

void gyre__dns_sockets_retire(void *arg)
{
    gyre__resolver *resolver = arg;
    for (size_t i = 0; i < GYRE__COUNT(resolver->sockets); i++)
        gyre__dns_socket_release(&resolver->sockets[i]);
}

static void fail(gyre__dns_socket *self, int status)
{
    self->queries_left = 0;
    if (self->users > 0)
        gyre__queries_on_error(self->resolver, self, status);
}

/* If a server's port is closed, the kernel reports that to the next send or receive. */
static void on_sent(void *self, const gyre_result *result)
{
    if (result->status < 0)
        fail(self, result->status);
}

static void on_datagram(void *arg, const gyre_result *result)
{
    gyre__dns_socket *self = arg;
    int status = result->status;
    if (status == 0 && self->users > 0)
        gyre__queries_on_message(self->resolver, self, result->data, result->count);
    if (status == 0 && self->users > 0)
        status = gyre_udp_receive(self->udp, NULL, NULL, on_datagram, self);
    if (status < 0)
        fail(self, status);
}

static int open_udp(gyre__resolver *resolver, const gyre_address *server, gyre__dns_socket **socket)
{
    gyre__dns_socket_release(socket);
    gyre__dns_socket *self = *socket = malloc(sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (gyre__dns_socket){.resolver = resolver, .users = 1, .queries_left = QUERIES_PER_PORT};
    if (gyre_timer_remaining_ns(resolver->socket_timer) == UINT64_MAX)
        gyre_timer_start(resolver->socket_timer, GYRE_SECOND, 0);
    gyre_address any_port = {.size = server->size, .any.sa_family = server->any.sa_family};
    int status = gyre_udp_open(resolver->loop, &any_port, NULL, &self->udp)
                     ?: gyre_udp_unref(self->udp)
                     ?: gyre_udp_connect(self->udp, server)
                     ?: gyre_udp_receive(self->udp, NULL, NULL, on_datagram, self);
    if (status < 0)
        gyre__dns_socket_release(socket);
    return status;
}

int gyre__dns_send_udp(gyre__resolver *resolver, unsigned server, bool aaaa, const void *query, size_t size,
                       gyre__dns_socket **socket)
{
    gyre__dns_socket **shared = &resolver->sockets[2 * server + aaaa];
    if (!*socket) {
        int status =
            *shared && (*shared)->queries_left ? 0 : open_udp(resolver, &resolver->settings.servers[server], shared);
        if (status < 0)
            return status;
        *socket = *shared;
        (*socket)->users++;
        (*socket)->queries_left--;
    }
    return gyre_udp_send((*socket)->udp, NULL, query, size, NULL, on_sent, *socket);
}

static size_t framed_size(const unsigned char *message)
{
    return NS_INT16SZ + ((size_t)message[0] << 8 | message[1]);
}

/* Reporting the error makes the query release the socket, if it still holds it. */
static void end_tcp(gyre__dns_socket *self, int status)
{
    fail(self, status);
    if (self->stream) {
        gyre_stream_abort(self->stream);
        gyre_stream_close(self->stream, NULL, NULL);
    }
    gyre_cancel_destroy(self->cancel);
    free(self);
}

static void on_response(void *arg, const gyre_result *result)
{
    gyre__dns_socket *self = arg;
    const unsigned char *data = result->data;
    if (self->users > 0 && result->count >= NS_INT16SZ && result->count >= framed_size(data))
        gyre__queries_on_message(self->resolver, self, data + NS_INT16SZ, framed_size(data) - NS_INT16SZ);
    end_tcp(self, result->status ?: -ECONNRESET);
}

static void on_length(void *arg, const gyre_result *result)
{
    gyre__dns_socket *self = arg;
    int status =
        result->count < NS_INT16SZ ? result->status ?: -ECONNRESET : gyre_stream_unread(self->stream, result->count);
    if (status == 0)
        status = gyre_read_at_least(self->stream, framed_size(result->data), self->cancel, on_response, self);
    if (status < 0)
        end_tcp(self, status);
}

static void on_connected(void *arg, const gyre_result *result)
{
    gyre__dns_socket *self = arg;
    self->stream = result->stream;
    int status = result->status
                     ?: gyre_write(self->stream, self->query, framed_size(self->query), NULL, NULL, NULL)
                     ?: gyre_read_at_least(self->stream, NS_INT16SZ, self->cancel, on_length, self);
    if (status < 0)
        end_tcp(self, status);
}

int gyre__dns_send_tcp(gyre__resolver *resolver, unsigned server, const void *query, size_t size,
                       gyre__dns_socket **socket)
{
    gyre__dns_socket_release(socket);
    gyre__dns_socket *self = calloc(1, sizeof *self + NS_INT16SZ + size);
    if (!self)
        return -ENOMEM;
    memcpy(mempcpy(self->query, &(uint16_t){htons((uint16_t)size)}, NS_INT16SZ), query, size);
    int status =
        gyre_cancel_create(resolver->loop, NULL, &self->cancel)
            ?: gyre_connect(resolver->loop, &resolver->settings.servers[server], self->cancel, on_connected, self);
    if (status < 0) {
        end_tcp(self, status);
        return status;
    }
    self->resolver = resolver;
    self->users = 1;
    *socket = self;
    return 0;
}
