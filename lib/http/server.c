/* A server's life: its options, its listeners and its stop. */
#include "http/server.h"

enum {
    DEFAULT_HEAD_LIMIT_BYTES = 32 << 10,
    DEFAULT_BODY_LIMIT_BYTES = 64 << 20,
    STOPPED_IDLE_MS = 250,
    STOPPED_HEAD_MS = 1000,
};

typedef struct acceptor {
    gyre__link link;
    gyre_http_server *server;
    gyre_listener *listener;
} acceptor;

/* The log's address is taken now: once the client has reset the connection, the kernel no longer tells who it was. */
static int adopt(gyre_http_server *server, gyre_stream *stream, const gyre_address *peer)
{
    if (gyre_stream_loop(stream) != server->owner.loop)
        return -EINVAL;
    gyre_address address;
    if (!peer && server->options.log && gyre_stream_peer_address(stream, &address) == 0)
        peer = &address;
    return gyre__http_connection_create(server, stream, peer);
}

static void on_listener_closed(void *arg, const gyre_result *result)
{
    (void)result;
    acceptor *self = arg;
    gyre__http_owner *owner = &self->server->owner;
    gyre__http_give(owner->loop, self);
    gyre__http_owner_release(owner);
}

static void stop_accepting(acceptor *self)
{
    gyre__unlink(&self->link);
    gyre_listener_close(self->listener, on_listener_closed, self);
}

static void on_accepted(void *arg, const gyre_result *result)
{
    acceptor *self = arg;
    if (result->status == 0 && adopt(self->server, result->stream, NULL) < 0)
        gyre_result_release(result);
    if (gyre__linked(&self->link) && gyre_accept(self->listener, NULL, on_accepted, self) < 0)
        stop_accepting(self);
}

static void stop(void *arg, int status)
{
    (void)status;
    gyre_http_server *server = arg;
    server->stopping = true;
    if (server->stop)
        gyre_subscription_destroy(server->stop);
    server->stop = NULL;
    GYRE__EACH (link, &server->listeners)
        stop_accepting(GYRE__OWNER(link, acceptor, link));
    gyre_http_server_options *options = &server->options;
    options->idle_timeout_ns = gyre__min(options->idle_timeout_ns, STOPPED_IDLE_MS * GYRE_MILLISECOND);
    options->head_timeout_ns = gyre__min(options->head_timeout_ns, STOPPED_HEAD_MS * GYRE_MILLISECOND);
    GYRE__EACH (link, &server->connections)
        gyre__http_renew_timer(GYRE__OWNER(link, gyre__http_connection, link));
}

static void on_loop_end(void *arg, int status)
{
    gyre_http_server *server = arg;
    stop(server, status);
    GYRE__EACH (link, &server->connections)
        gyre__http_fail(GYRE__OWNER(link, gyre__http_connection, link), status);
}

static gyre_http_server_options with_defaults(gyre_http_server_options options)
{
    options.head_limit_bytes = options.head_limit_bytes ?: DEFAULT_HEAD_LIMIT_BYTES;
    options.body_limit_bytes = options.body_limit_bytes ?: DEFAULT_BODY_LIMIT_BYTES;
    options.head_timeout_ns = options.head_timeout_ns ?: 30 * GYRE_SECOND;
    options.body_timeout_ns = options.body_timeout_ns ?: 60 * GYRE_SECOND;
    options.idle_timeout_ns = options.idle_timeout_ns ?: 75 * GYRE_SECOND;
    options.send_timeout_ns = options.send_timeout_ns ?: 60 * GYRE_SECOND;
    return options;
}

int gyre_http_server_create(gyre_loop *loop, const gyre_http_server_options *options, gyre_http_server **out)
{
    if (!out || !options || !options->handler || options->head_limit_bytes > GYRE__HTTP_MAX_HEAD_BYTES)
        return -EINVAL;
    void *handle = NULL;
    int status = gyre__http_owner_create(loop, sizeof(gyre_http_server), on_loop_end, &handle);
    if (status < 0)
        return status;
    gyre_http_server *server = handle;
    server->options = with_defaults(*options);
    server->date_seconds = INT64_MIN;
    gyre__list_init(&server->connections);
    gyre__list_init(&server->listeners);
    if (gyre_cancel_status(options->stop) < 0)
        stop(server, 0);
    else if (options->stop)
        status = gyre_subscription_create(options->stop, stop, server, &server->stop);
    if (status < 0)
        gyre__http_owner_release(&server->owner);
    else
        *out = server;
    return status;
}

int gyre_http_server_adopt(gyre_http_server *server, gyre_stream *stream, const gyre_address *peer)
{
    int status = gyre__http_owner_check(server);
    return status < 0 ? status : adopt(server, stream, peer);
}

int gyre_http_server_accept(gyre_http_server *server, gyre_listener *listener)
{
    int status = gyre__http_owner_check(server);
    if (status < 0 || server->stopping)
        return status < 0 ? status : -ECANCELED;
    acceptor *self = gyre__http_take(server->owner.loop, sizeof *self, 0);
    status = self ? gyre_accept(listener, NULL, on_accepted, self) : -ENOMEM;
    if (status != 0) {
        gyre__http_give(server->owner.loop, self);
        return status;
    }
    *self = (acceptor){.server = server, .listener = listener};
    gyre__list_push(&server->listeners, &self->link);
    server->owner.holds++;
    return 0;
}

int gyre_http_server_close(gyre_http_server *server, gyre_cb *cb, void *arg)
{
    int status = gyre__http_owner_close(server, cb, arg);
    if (status < 0)
        return status;
    stop(server, 0);
    gyre__http_owner_release(&server->owner);
    return 0;
}
