/*
 * The sockets that c-ares thinks it has. Each is a wire to one server, carried by a gyre_udp or a gyre_stream, and the
 * number that c-ares holds is no descriptor.
 */
#include "dns/resolver.h"

#include "base/util.h"

typedef struct wire {
    gyre__link link;
    gyre__asker *asker; /* NULL once c-ares has closed it. */
    ares_socket_t name;
    bool tcp, wants_to_write;
    struct sockaddr_in alias;
    gyre_udp *udp;
    gyre_stream *stream;
    gyre_cancel *connecting;
    unsigned holders; /* c-ares, and each pending operation. */

    /* What c-ares may read now. */
    const char *input;
    size_t input_bytes;
    int failure;
} wire;

static wire *find(gyre__asker *asker, ares_socket_t name)
{
    GYRE__EACH (link, &asker->wires)
        if (GYRE__OWNER(link, wire, link)->name == name)
            return GYRE__OWNER(link, wire, link);
    return NULL;
}

static void let_go(wire *self)
{
    if (--self->holders == 0)
        free(self);
}

/* Takes what starting an operation returned. */
static int hold_for(wire *self, int started)
{
    self->holders += started == 0;
    return started;
}

static int as_errno(int status)
{
    if (status < 0)
        errno = -status;
    return status < 0 ? -1 : status;
}

/* c-ares reads a connection in small pieces, one for each call. */
static void deliver(wire *self, const char *data, size_t size, int failure)
{
    self->input = data;
    self->input_bytes = size;
    self->failure = failure;
    size_t before = 0;
    do {
        before = self->input_bytes;
        ares_process_fd(self->asker->channel, self->name, ARES_SOCKET_BAD);
    } while (self->asker && self->input_bytes > 0 && self->input_bytes < before);
    self->input_bytes = 0;
}

static void on_input(void *arg, const gyre_result *result);

static int receive_more(wire *self)
{
    return hold_for(self, self->tcp ? gyre_read(self->stream, NULL, on_input, self)
                                    : gyre_udp_receive(self->udp, NULL, NULL, on_input, self));
}

/* Ends a callback for a wire of `asker`, which is NULL if the wire was closed before. */
static void conclude(wire *self, gyre__asker *asker, int status)
{
    if (self->asker && status < 0)
        deliver(self, NULL, 0, status);
    if (asker)
        gyre__asker_advance(asker);
    let_go(self);
}

static void on_input(void *arg, const gyre_result *result)
{
    wire *self = arg;
    gyre__asker *asker = self->asker;
    int status = self->tcp && result->status == 0 && result->count == 0 ? -ECONNRESET : result->status;
    if (asker && status == 0)
        deliver(self, result->data, result->count, 0);
    if (self->asker && status == 0)
        status = receive_more(self);
    conclude(self, asker, status);
}

static void on_sent(void *arg, const gyre_result *result)
{
    wire *self = arg;
    conclude(self, self->asker, result->status);
}

static void on_connected(void *arg, const gyre_result *result)
{
    wire *self = arg;
    int status = result->status;
    if (self->asker && status == 0) {
        self->stream = result->stream;
        self->wants_to_write = true;
        status = receive_more(self);
    } else {
        gyre_result_release(result);
    }
    conclude(self, self->asker, status);
}

static ares_socket_t open_wire(int family, int type, int protocol, void *arg)
{
    (void)family, (void)protocol;
    gyre__asker *asker = arg;
    wire *self = malloc(sizeof *self);
    if (!self) {
        asker->shortage = -ENOMEM;
        return ARES_SOCKET_BAD;
    }
    *self = (wire){.asker = asker, .name = INT_MAX - asker->wire_count++, .tcp = type == SOCK_STREAM, .holders = 1};
    gyre__list_push(&asker->wires, &self->link);
    return self->name;
}

static int close_wire(ares_socket_t name, void *asker)
{
    wire *self = find(asker, name);
    gyre__unlink(&self->link);
    self->asker = NULL;
    if (self->udp)
        gyre_udp_close(self->udp, NULL, NULL);
    if (self->stream) {
        gyre_stream_abort(self->stream);
        gyre_stream_close(self->stream, NULL, NULL);
    }
    gyre_cancel_fire(self->connecting);
    gyre_cancel_destroy(self->connecting);
    let_go(self);
    return 0;
}

static int connect_udp(wire *self, const gyre_address *server)
{
    gyre_address anywhere = {.size = server->size, .any.sa_family = server->any.sa_family};
    int status = gyre_udp_open(self->asker->loop, &anywhere, NULL, &self->udp);
    if (status == 0)
        status = gyre_udp_unref(self->udp);
    if (status == 0)
        status = gyre_udp_connect(self->udp, server);
    return status < 0 ? status : receive_more(self);
}

/* A server may close an idle connection just as the next look-up is written to it, so none is kept. */
static int connect_tcp(wire *self, const gyre_address *server)
{
    self->asker->uses_left = 0;
    gyre_loop *loop = self->asker->loop;
    int status = gyre_cancel_create(loop, NULL, &self->connecting);
    if (status == 0)
        status = hold_for(self, gyre_connect(loop, server, self->connecting, on_connected, self));
    return status < 0 ? status : -EINPROGRESS;
}

static int connect_wire(ares_socket_t name, const struct sockaddr *alias, ares_socklen_t size, void *arg)
{
    (void)size;
    gyre__asker *asker = arg;
    wire *self = find(asker, name);
    memcpy(&self->alias, alias, sizeof self->alias);
    const gyre_address *server = &asker->servers[ntohl(self->alias.sin_addr.s_addr) - INADDR_LOOPBACK];
    int status = self->tcp ? connect_tcp(self, server) : connect_udp(self, server);
    if (status == -EMFILE || status == -ENFILE || status == -ENOMEM)
        asker->shortage = status;
    return as_errno(status);
}

static ares_ssize_t read_wire(ares_socket_t name, void *data, size_t size, int flags, struct sockaddr *from,
                              ares_socklen_t *from_size, void *asker)
{
    (void)flags;
    wire *self = find(asker, name);
    if (!self || self->input_bytes == 0)
        return as_errno(self && self->failure ? self->failure : -EAGAIN);
    if (from) {
        memcpy(from, &self->alias, sizeof self->alias);
        *from_size = sizeof self->alias;
    }
    size = gyre__min(size, self->input_bytes);
    memcpy(data, self->input, size);
    self->input += size;
    self->input_bytes = self->tcp ? self->input_bytes - size : 0;
    return (ares_ssize_t)size;
}

/* A datagram comes in one piece. */
static ares_ssize_t write_wire(ares_socket_t name, const struct iovec *pieces, int count, void *asker)
{
    wire *self = find(asker, name);
    int status = -EAGAIN;
    if (self->udp)
        status = hold_for(self, gyre_udp_send(self->udp, NULL, pieces->iov_base, pieces->iov_len, NULL, on_sent, self));
    else if (self->stream)
        status = gyre_writev(self->stream, pieces, (size_t)count, NULL, NULL, NULL);
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].iov_len;
    return status < 0 ? as_errno(status) : (ares_ssize_t)size;
}

const struct ares_socket_functions gyre__wire_functions = {open_wire, close_wire, connect_wire, read_wire, write_wire};

void gyre__wire_on_interest(void *asker, ares_socket_t name, int readable, int writable)
{
    (void)readable;
    wire *self = find(asker, name);
    if (self)
        self->wants_to_write = writable;
}

static wire *next_to_write(gyre__asker *asker)
{
    GYRE__EACH (link, &asker->wires) {
        wire *self = GYRE__OWNER(link, wire, link);
        if (self->stream && self->wants_to_write)
            return self;
    }
    return NULL;
}

void gyre__wires_flush(gyre__asker *asker)
{
    for (wire *self; (self = next_to_write(asker));) {
        self->wants_to_write = false;
        ares_process_fd(asker->channel, ARES_SOCKET_BAD, self->name);
    }
}
