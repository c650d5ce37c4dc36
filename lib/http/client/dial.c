/* Making a connection for an exchange: connecting, a tunnel through the proxy, TLS, and the choice of protocol. */
#include "http/client/client.h"

typedef struct dialing {
    gyre__exchange *exchange;
    gyre_cancel *token;
    gyre_stream *stream;          /* NULL while another operation has it. */
    gyre__response_parser parser; /* Of the proxy's response. */
    size_t wanted_bytes;
} dialing;

static int adopt(gyre__exchange *exchange, gyre_stream *stream, const char **cause)
{
    gyre__route route = exchange->route;
    gyre_tls_info info;
    bool is_http2 = route.secure ? gyre_tls_stream_info(stream, &info) == 0 && strcmp(info.protocol, "h2") == 0
                                 : route.protocol == GYRE_HTTP_2;
    /* A TLS context of the user's may offer HTTP/2 where the call cannot use it. */
    if (route.protocol == (is_http2 ? GYRE_HTTP_1 : GYRE_HTTP_2)) {
        *cause = is_http2 ? "the TLS context offers HTTP/2, and this request needs HTTP/1.1"
                          : "the TLS handshake did not agree on HTTP/2";
        return -EPROTONOSUPPORT;
    }
    exchange->origin->dials_many = !is_http2;
    gyre_stream_unref(stream); /* The exchange's operation is what keeps the loop running. */
    return is_http2 ? gyre__client_h2_adopt(exchange, stream) : gyre__client_h1_adopt(exchange, stream);
}

/* After a failure, the exchanges that waited for this connection try at once, and not one after another. */
static void finish(dialing *self, int status, const char *cause)
{
    gyre__exchange *exchange = self->exchange;
    gyre__origin *origin = exchange->origin;
    int fired = gyre_cancel_status(self->token);
    status = status ?: fired ?: adopt(exchange, self->stream, &cause);
    if (status < 0 && self->stream)
        gyre_stream_close(self->stream, NULL, NULL);
    gyre__response_reset(&self->parser);
    gyre_memory_free(origin->client->loop, self);
    origin->dial_count--;
    if (status < 0) {
        origin->dials_many |= fired != -ECANCELED;
        origin->connection_count--;
        gyre__exchange_detach(exchange, status, cause);
    }
    gyre__origin_advance(origin);
}

static void on_secured(void *arg, const gyre_result *result)
{
    dialing *self = arg;
    self->stream = result->status == 0 ? result->stream : NULL;
    finish(self, result->status,
           result->status == -ECONNRESET ? "the server closed the connection during the TLS handshake" : result->cause);
}

static void secure(dialing *self)
{
    const gyre__origin *origin = self->exchange->origin;
    if (!origin->route.secure) {
        finish(self, 0, NULL);
        return;
    }
    int status = gyre_tls_connect(gyre__origin_tls(origin), self->stream, origin->host, self->token, on_secured, self);
    if (status < 0)
        finish(self, status, NULL);
}

static const char *explain_refusal(int code)
{
    return code == 407 ? "the proxy wants a name and password that it accepts" : "the proxy refused to connect";
}

static void on_proxy_read(void *arg, const gyre_result *result)
{
    dialing *self = arg;
    if (result->status < 0 || result->count < self->wanted_bytes) {
        finish(self, result->status ?: -ECONNRESET, "the proxy closed the connection without an answer");
        return;
    }
    ssize_t left = gyre__response_parse_head(&self->parser, (gyre__span){result->data, result->count});
    int status = left < 0 ? (int)left : gyre_stream_unread(self->stream, (size_t)left);
    const gyre_http_response *response = self->parser.response;
    self->wanted_bytes = (size_t)left + 1;
    if (status == 0 && !response)
        status = gyre_read_at_least(self->stream, self->wanted_bytes, self->token, on_proxy_read, self);
    if (status < 0)
        finish(self, status, self->parser.fault);
    else if (response && response->status >= 300)
        finish(self, -ECONNREFUSED, explain_refusal(response->status));
    else if (response)
        secure(self);
}

static char *put_host_and_port(char *at, const gyre__origin *origin)
{
    return gyre__put_number(gyre__put(gyre__url_put_host(at, origin->host), ":"), origin->route.port);
}

static int open_tunnel(dialing *self)
{
    const gyre__origin *origin = self->exchange->origin;
    const gyre__client *client = origin->client;
    char *head = gyre_memory_alloc(client->loop, 128 + 2 * strlen(origin->host) + 4 * client->proxy.user.size);
    if (!head)
        return -ENOMEM;
    char *at = put_host_and_port(gyre__put(head, "CONNECT "), origin);
    at = put_host_and_port(gyre__put(at, " HTTP/1.1\r\nHost: "), origin);
    at = gyre__put(gyre__request_put_proxy_login(at, client), "\r\n\r\n");
    int status = gyre_write(self->stream, head, (size_t)(at - head), NULL, NULL, NULL);
    gyre_memory_free(client->loop, head);
    self->parser = (gyre__response_parser){client->options.head_limit_bytes, .answers_head = true};
    self->wanted_bytes = 1;
    return status ?: gyre_read(self->stream, self->token, on_proxy_read, self);
}

static void on_connected(void *arg, const gyre_result *result)
{
    dialing *self = arg;
    self->stream = result->status == 0 ? result->stream : NULL;
    if (result->status == 0 && !self->exchange->route.tunnels) {
        secure(self);
        return;
    }
    int status = result->status ?: open_tunnel(self);
    if (status < 0)
        finish(self, status, result->cause);
}

static int connect_to(dialing *self, const gyre__client *client, const char *host, uint16_t port)
{
    if (client->options.dial)
        return client->options.dial(client->options.dial_arg, host, port, self->token, on_connected, self);
    if (client->options.unix_socket)
        return gyre_connect(client->loop, &client->unix_address, self->token, on_connected, self);
    return gyre_connect_name(client->options.resolver, host, port, self->token, on_connected, self);
}

int gyre__client_dial(gyre__exchange *exchange)
{
    gyre__origin *origin = exchange->origin;
    const gyre__client *client = origin->client;
    dialing *self = gyre_memory_alloc(client->loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (dialing){.exchange = exchange, .token = gyre_op_token(exchange->op)};
    int status = client->options.proxy ? connect_to(self, client, client->proxy.host, client->proxy.port)
                                       : connect_to(self, client, origin->host, origin->route.port);
    if (status < 0) {
        gyre_memory_free(client->loop, self);
        return status;
    }
    origin->connection_count++;
    origin->dial_count++;
    return 0;
}
