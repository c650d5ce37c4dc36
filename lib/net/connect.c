/* Connecting. */
#include "fd/descriptor.h"
#include "net/socket.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_RETRY_MS = 1,
    LONGEST_RETRY_MS = 50
};

typedef struct attempt {
    int fd;
    uint64_t retry_ns;
    gyre_address address, local;
    gyre__finding finding;
} attempt;

/*
 * If nothing listens on a local port and the kernel happens to pick that port as the source, TCP connects the socket to
 * itself. Closing it must leave no TIME_WAIT state, which would keep the server off its port for a minute.
 */
static int refuse_self_connection(const attempt *self)
{
    gyre_address local, peer;
    if (gyre__socket_address(self->fd, &local) < 0 || gyre_address_port(&local) != gyre_address_port(&self->address) ||
        gyre__socket_peer_address(self->fd, &peer) < 0 || memcmp(&local.any, &peer.any, local.size) != 0)
        return 0;
    setsockopt(self->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return -ECONNREFUSED;
}

static void on_connected(gyre_op *op, int status)
{
    attempt *self = gyre_op_state(op);
    gyre_stream *stream = NULL;
    if (status == 0 && self->address.any.sa_family != AF_UNIX)
        status = refuse_self_connection(self);
    if (status == 0)
        status =
            gyre__descriptor_create(op->loop, self->fd, gyre__descriptor_kind_of(self->address.any.sa_family), &stream);
    if (status < 0)
        close(self->fd);
    gyre_op_complete(op, status < 0 ? (gyre_result){.status = status} : gyre_result_of_stream(stream));
}

static void connect_unix(gyre_op *op);

static void on_retry_due(void *op, const gyre_result *result)
{
    if (result->status < 0)
        on_connected(op, result->status);
    else
        connect_unix(op);
}

/* A Unix socket connects at once or finds the backlog full, and no poll tells when the backlog has space again. */
static void on_unix_result(gyre__request *request, int status, unsigned flags)
{
    (void)flags;
    gyre_op *op = GYRE__OWNER(request, gyre_op, request);
    attempt *self = gyre_op_state(op);
    if (status == -EAGAIN) {
        self->retry_ns = gyre__max(2 * self->retry_ns, FIRST_RETRY_MS * GYRE_MILLISECOND);
        self->retry_ns = gyre__min(self->retry_ns, LONGEST_RETRY_MS * GYRE_MILLISECOND);
        status = gyre_sleep(op->loop, self->retry_ns, gyre_op_token(op), on_retry_due, op);
        if (status == 0)
            return;
    }
    on_connected(op, status < 0 && gyre__op_cancelled(op) ? gyre__op_cancelled(op) : status);
}

static bool has_path(const gyre_address *address)
{
    return address->any.sa_family == AF_UNIX && address->size > sizeof(sa_family_t) && address->local.sun_path[0];
}

static gyre__sqe connect_entry(const attempt *self)
{
    return (gyre__sqe){
        .opcode = IORING_OP_CONNECT,
        .fd = self->fd,
        .addr = (uintptr_t)&self->address.any,
        .off = self->address.size,
    };
}

static void on_ready_to_connect(gyre__request *request, int status, unsigned flags)
{
    (void)flags;
    gyre_op *op = GYRE__OWNER(request, gyre_op, request);
    status = gyre__op_cancelled(op) ? gyre__op_cancelled(op) : status;
    if (status < 0)
        on_connected(op, status);
    else
        connect_unix(op);
}

static void connect_unix(gyre_op *op)
{
    attempt *self = gyre_op_state(op);
    char path[GYRE_ADDRESS_TEXT_BYTES];
    gyre__lookup found = {0};
    gyre__target target = {AT_FDCWD, gyre_address_format(&self->address, path), 0};
    if (has_path(&self->address) &&
        !gyre__find(op->loop, target, &self->finding, &found, &op->request, on_ready_to_connect))
        return;
    if (!has_path(&self->address) || (found.status == 0 && gyre__mount_is_local(found.mount))) {
        on_unix_result(&op->request, gyre__errno(connect(self->fd, &self->address.any, self->address.size)), 0);
        return;
    }
    gyre__sqe entry = connect_entry(self);
    gyre__mount_start(op->loop, found.mount, &op->request, &entry, on_unix_result);
}

static int bind_to_path(gyre__request *request)
{
    const attempt *self = gyre_op_state(GYRE__OWNER(request, gyre_op, request));
    return gyre__errno(bind(self->fd, &self->local.any, self->local.size));
}

/* Binding to a path creates a file. */
static void bind_and_connect_unix(gyre__request *request, int status, unsigned flags)
{
    gyre_op *op = GYRE__OWNER(request, gyre_op, request);
    attempt *self = gyre_op_state(op);
    char path[GYRE_ADDRESS_TEXT_BYTES];
    gyre__lookup found;
    gyre__target target = {AT_FDCWD, gyre_address_format(&self->local, path), O_NOFOLLOW};
    if (status == 0 && !gyre__find(op->loop, target, &self->finding, &found, request, bind_and_connect_unix))
        return;
    if (status == 0)
        status = gyre__mount_call(op->loop, found.mount, request, bind_to_path, on_ready_to_connect);
    if (status < 0)
        on_ready_to_connect(request, status, flags);
}

static int bind_locally(int fd, const gyre_address *local, const gyre_address *address)
{
    if (!gyre__address_valid(local))
        return -EINVAL;
    if (has_path(local) && address->any.sa_family == AF_UNIX)
        return 0;
    /* A port that is left to the kernel is chosen at connect, where it need only be unique for this peer. */
    if (local->any.sa_family != AF_UNIX)
        gyre__socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return gyre__errno(bind(fd, &local->any, local->size));
}

static int open_socket(const gyre_address *address, const gyre_connect_options *options)
{
    int fd = gyre__socket_create(address);
    if (fd < 0 || !options)
        return fd;
    int status = options->configure ? options->configure(options->configure_arg, fd) : 0;
    if (status >= 0 && options->local)
        status = bind_locally(fd, options->local, address);
    if (status < 0)
        close(fd);
    return status < 0 ? status : fd;
}

int gyre_connect_using(gyre_loop *loop, const gyre_address *address, const gyre_connect_options *options,
                       gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__op_begin(loop, sizeof(attempt), NULL, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    int fd = open_socket(address, options);
    if (fd < 0) {
        gyre_op_abandon(op);
        return fd;
    }
    attempt *self = gyre_op_state(op);
    *self = (attempt){.fd = fd, .address = *address};
    if (options && options->local)
        self->local = *options->local;
    gyre__sqe entry = connect_entry(self);
    if (address->any.sa_family != AF_UNIX)
        gyre__op_submit(op, &entry, on_connected);
    else if (has_path(&self->local))
        bind_and_connect_unix(&op->request, 0, 0);
    else
        connect_unix(op);
    return 0;
}

int gyre_connect(gyre_loop *loop, const gyre_address *address, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return gyre_connect_using(loop, address, NULL, cancel, cb, arg);
}
