/* A client's request: checking it and writing its head. */
#include "http/client/client.h"

#include "http/client/words.h"
#include "http/compress/codec.h"
#include "http/fields.h"

enum {
    REQUEST_LIMIT_BYTES = 256 << 10,
    TRAILERS_LIMIT_BYTES = 16 << 10,
    OWN_TEXT_BYTES = 320, /* The most that the client adds to a head, apart from the host. */
};

static bool note_header(gyre__plan *self, const gyre_http_pair *header)
{
    if (!gyre__http_is_name(header->name) || !gyre__http_is_value(header->value))
        return false;
    gyre__span name = gyre__span_of(header->name);
    gyre__span value = gyre__span_of(header->value);
    self->given_bytes += name.size + value.size + strlen(": \r\n");
    self->has_agent |= gyre__span_is(name, "user-agent");
    self->has_authorization |= gyre__span_is(name, "authorization");
    self->has_proxy_login |= gyre__span_is(name, "proxy-authorization");
    self->has_codings |= gyre__span_is(name, "accept-encoding") || gyre__span_is(name, "range");
    if (gyre__span_is(name, "host"))
        return !self->has_host && (self->has_host = true);
    if (gyre__span_is(name, "connection"))
        return self->closes = gyre__span_is(gyre__span_trim(value), "close");
    return !gyre__span_is(name, "content-length") && !gyre__span_is(name, "transfer-encoding") &&
           !gyre__span_is(name, "upgrade");
}

static int check_protocol(const gyre_http_call *call)
{
    if ((unsigned)call->protocol > GYRE_HTTP_2)
        return -EINVAL;
    if (call->upgrade && (!*call->upgrade || !gyre__http_is_value(call->upgrade) || call->protocol == GYRE_HTTP_2))
        return -EINVAL;
    return call->protocol == GYRE_HTTP_2 && !GYRE__CLIENT_HAS_HTTP2 ? -EOPNOTSUPP : 0;
}

int gyre__request_check(const gyre_http_call *call, gyre__plan *self)
{
    if (!call || !call->url || (call->header_count > 0 && !call->headers) ||
        (call->body && call->body_bytes == GYRE_HTTP_UNKNOWN_SIZE))
        return -EINVAL;
    *self = (gyre__plan){.call = call, .method = gyre__span_of(call->method ? call->method : "GET")};
    if (!gyre__http_is_name(self->method.data) || gyre__span_is(self->method, "CONNECT"))
        return -EINVAL;
    for (size_t i = 0; i < call->header_count; i++)
        if (!note_header(self, &call->headers[i]))
            return -EINVAL;
    self->given_bytes += self->method.size + (call->upgrade ? strlen(call->upgrade) : 0);
    if (self->given_bytes + strlen(call->url) > REQUEST_LIMIT_BYTES)
        return -E2BIG;
    return check_protocol(call) ?: gyre__url_parse(call->url, &self->url);
}

static gyre__route route_of(const gyre__client *client, const gyre__plan *self)
{
    gyre__route route = {self->call->protocol, self->url.port, .secure = self->url.secure};
    if (route.protocol == GYRE_HTTP_ANY && (!route.secure || self->call->upgrade || !GYRE__CLIENT_HAS_HTTP2))
        route.protocol = GYRE_HTTP_1;
    route.tunnels = client->options.proxy && (route.secure || route.protocol == GYRE_HTTP_2 || self->call->upgrade);
    return route;
}

static size_t head_capacity(const gyre__client *client, const gyre__plan *self)
{
    const gyre__url *url = &self->url;
    return OWN_TEXT_BYTES + self->given_bytes + 2 * strlen(url->host) + 3 * url->target.size + self->raw_target.size +
           4 * (url->user.size + client->proxy.user.size);
}

char *gyre__request_put_proxy_login(char *at, const gyre__client *client)
{
    if (client->proxy.user.size == 0)
        return at;
    return gyre__url_put_credentials(gyre__put(at, "\r\nProxy-Authorization: Basic "), &client->proxy);
}

static char *put_request_line(char *at, const gyre__plan *self, bool for_proxy)
{
    for (const char *c = self->method.data; *c; c++)
        *at++ = (char)(gyre__is_letter(*c) ? gyre__lower(*c) - 'a' + 'A' : *c);
    *at++ = ' ';
    if (for_proxy)
        at = gyre__url_put_authority(gyre__put(at, "http://"), &self->url);
    at = gyre__url_put_target(at, &self->url);
    if (self->raw_target.data) {
        at -= at[-1] == '/' && self->raw_target.data[0] != '?' && self->raw_target.size > 0;
        at = gyre__put_span(at, self->raw_target);
    }
    return gyre__put(at, " HTTP/1.1");
}

static char *put_own_fields(char *at, const gyre__plan *self)
{
    const gyre_http_call *call = self->call;
    if (!self->has_host)
        at = gyre__url_put_authority(gyre__put(at, "\r\nHost: "), &self->url);
    if (!self->has_agent)
        at = gyre__put(at, "\r\nUser-Agent: gyre/" GYRE_VERSION);
    if (!self->has_authorization && self->url.user.size > 0)
        at = gyre__url_put_credentials(gyre__put(at, "\r\nAuthorization: Basic "), &self->url);
    if (call->decompress && !self->has_codings)
        at = gyre__put(gyre__put(at, "\r\nAccept-Encoding: "), gyre__codec_names);
    if (call->upgrade)
        at = gyre__put(gyre__put(at, "\r\nConnection: Upgrade\r\nUpgrade: "), call->upgrade);
    if (call->body_bytes == GYRE_HTTP_UNKNOWN_SIZE)
        return gyre__put(at, "\r\nTransfer-Encoding: chunked");
    if (call->body_bytes > 0 || gyre__span_is_any(self->method, "POST PUT PATCH"))
        at = gyre__put_number(gyre__put(at, "\r\nContent-Length: "), call->body_bytes);
    return at;
}

static char *put_field(char *at, const char *name, const char *value)
{
    return gyre__put(gyre__put(gyre__put(gyre__put(at, name), ": "), value), "\r\n");
}

int gyre__request_prepare(gyre__exchange *exchange, const gyre__plan *self)
{
    const gyre__client *client = exchange->client;
    const gyre_http_call *call = self->call;
    char *head = gyre_memory_alloc(client->loop, head_capacity(client, self));
    if (!head)
        return -ENOMEM;
    exchange->route = route_of(client, self);
    bool for_proxy = client->options.proxy && !exchange->route.tunnels;
    char *at = put_own_fields(put_request_line(head, self, for_proxy), self);
    at = gyre__put(for_proxy && !self->has_proxy_login ? gyre__request_put_proxy_login(at, client) : at, "\r\n");
    for (size_t i = 0; i < call->header_count; i++)
        at = put_field(at, call->headers[i].name, call->headers[i].value);
    exchange->parser.answers_head = gyre__span_is(self->method, "HEAD");
    exchange->parser.upgrades = call->upgrade;
    exchange->idempotent = call->idempotent || gyre__span_is_any(self->method, "GET HEAD PUT DELETE OPTIONS");
    exchange->closes = self->closes;
    if (exchange->head.data)
        gyre_memory_free(client->loop, exchange->head.data);
    exchange->head = (gyre__span){head, (size_t)(gyre__put(at, "\r\n") - head)};
    return 0;
}

bool gyre__request_take_field(gyre__span *lines, gyre__span *name, gyre__span *value)
{
    if (lines->size <= strlen("\r\n"))
        return false;
    *name = gyre__span_cut(lines, ':');
    *value = gyre__span_cut(lines, '\r');
    gyre__span_cut(lines, '\n');
    return true;
}

int gyre__request_add_trailer(gyre_loop *loop, gyre__span *trailers, const char *name, const char *value)
{
    if (!gyre__http_is_name(name) || !gyre__http_is_value(value) || gyre__is_hop_by_hop(gyre__span_of(name)) ||
        gyre__span_is_any(gyre__span_of(name), "content-length host"))
        return -EINVAL;
    if (trailers->size + strlen(name) + strlen(value) + strlen(": \r\n") > TRAILERS_LIMIT_BYTES)
        return -ENOBUFS;
    char *text = trailers->data ? (char *)trailers->data : gyre_memory_alloc(loop, TRAILERS_LIMIT_BYTES);
    if (!text)
        return -ENOMEM;
    *trailers = (gyre__span){text, (size_t)(put_field(text + trailers->size, name, value) - text)};
    return 0;
}

const char *gyre_http_explain(const gyre_result *result)
{
    int status = result ? result->status : -EINVAL;
    if (result && result->cause)
        return result->cause;
    switch (status) {
    case -EPROTONOSUPPORT:
        return "the URL's scheme is neither http nor https";
    case -EDESTADDRREQ:
        return "the URL's host or port is missing or malformed";
    case -EILSEQ:
        return "the URL's host is not ASCII: give its \"xn--\" form";
    case -E2BIG:
        return "the URL and headers are longer than 256 KiB";
    case -EOPNOTSUPP:
        return "the library was built without HTTP/2";
    case -EINVAL:
        return "a header's value has a line end or other control character; its name or the method has a space, colon "
               "or the like; it is one that the client sets (Content-Length, Transfer-Encoding, Upgrade, Connection); "
               "or another argument is not allowed";
    default:
        return strerror(-status);
    }
}
