/* The server's side of the opening handshake. */
#include "http/websocket/handshake.h"

#include <stdio.h>

typedef struct acceptance {
    gyre_websocket_options options; /* Its stop token is the operation's own. */
    unsigned deflate_bits;
    char protocol[];
} acceptance;

static bool is_key(const gyre_http_field *field)
{
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    return field && strspn(field->value, base64) == GYRE__WS_KEY_BYTES - 2 &&
           strcmp(field->value + GYRE__WS_KEY_BYTES - 2, "==") == 0;
}

static gyre__span without_suffix(gyre__span text, const char *suffix)
{
    size_t size = strlen(suffix);
    if (text.size > size && memcmp(text.data + text.size - size, suffix, size) == 0)
        text.size -= size;
    return text;
}

/* The scheme is not compared, since a proxy in front may have ended TLS. */
static bool is_own_origin(const char *origin, gyre__span host)
{
    bool secure = gyre__starts_with(origin, "https://");
    if (!secure && !gyre__starts_with(origin, "http://"))
        return false;
    const char *authority = origin + strlen(secure ? "https://" : "http://");
    return gyre__span_is(host, authority) || gyre__span_is(without_suffix(host, secure ? ":443" : ":80"), authority);
}

/* A proxy may have replaced Host. A page cannot add a header to a handshake, so it cannot forge this one. */
static bool is_forwarded_origin(const char *origin, const gyre__http_fields *fields)
{
    const gyre_http_field *field = gyre__http_find(fields, "x-forwarded-host", NULL);
    gyre__span hosts = field ? gyre__http_value(field) : (gyre__span){0};
    return hosts.size > 0 && is_own_origin(origin, gyre__span_cut(&hosts, ','));
}

static bool allows_origin(const gyre__http_fields *fields, const char *host, const char *const *allowed)
{
    if (!gyre__http_find(fields, "origin", NULL))
        return true;
    const gyre_http_field *origin = gyre__ws_only_field(fields, "origin");
    if (!origin)
        return false;
    for (; allowed && *allowed; allowed++)
        if (strcmp(*allowed, "*") == 0 || gyre__span_is(without_suffix(gyre__span_of(*allowed), "/"), origin->value))
            return true;
    return is_own_origin(origin->value, gyre__span_of(host)) || is_forwarded_origin(origin->value, fields);
}

/* @return 0, or the status with which to refuse the request. */
static int check_request(gyre_http_request *request, const gyre__http_fields *fields, const char *const *origins)
{
    if (strcmp(gyre_http_method(request), "GET") != 0) {
        gyre_http_add_header(request, "Allow", "GET");
        return 405;
    }
    if (strcmp(gyre_http_version(request), "HTTP/1.1") != 0)
        return 400;
    const gyre_http_field *version = gyre__ws_only_field(fields, "sec-websocket-version");
    if (!gyre__http_lists(fields, "upgrade", "websocket") || !version || strcmp(version->value, "13") != 0) {
        gyre_http_add_header(request, "Upgrade", "websocket");
        gyre_http_add_header(request, "Sec-WebSocket-Version", "13");
        return 426;
    }
    if (!gyre__http_lists(fields, "connection", "upgrade") || !is_key(gyre__ws_only_field(fields, "sec-websocket-key")))
        return 400;
    return allows_origin(fields, gyre_http_host(request), origins) ? 0 : 403;
}

/* Unlike most of HTTP's tokens, subprotocols are case-sensitive. */
static const char *choose_protocol(const gyre__http_fields *fields, const char *const *protocols)
{
    for (; protocols && *protocols; protocols++)
        for (const gyre_http_field *field = NULL; (field = gyre__http_find(fields, "sec-websocket-protocol", field));)
            for (gyre__span rest = gyre__http_value(field); rest.size > 0;)
                if (gyre__span_equals(gyre__span_cut(&rest, ','), gyre__span_of(*protocols)))
                    return *protocols;
    return "";
}

static bool choose_deflate(const gyre__http_fields *fields, gyre__ws_deflate_terms *terms)
{
    for (const gyre_http_field *field = NULL; (field = gyre__http_find(fields, "sec-websocket-extensions", field));)
        for (gyre__span rest = gyre__http_value(field); rest.size > 0;)
            if (gyre__ws_parse_deflate(gyre__span_cut(&rest, ','), terms) &&
                (terms->server_bits == 0 || terms->server_bits >= GYRE__WS_MIN_WINDOW_BITS))
                return true;
    return false;
}

static int agree_on_deflate(acceptance *self, gyre_http_request *request, const gyre__http_fields *fields)
{
    gyre__ws_deflate_terms terms;
    if (!GYRE__WS_CAN_COMPRESS || !self->options.compress || !choose_deflate(fields, &terms))
        return 0;
    self->deflate_bits = terms.server_bits ?: GYRE__WS_MAX_WINDOW_BITS;
    char value[128] = GYRE__WS_DEFLATE;
    if (terms.server_bits)
        snprintf(value, sizeof value, GYRE__WS_DEFLATE "; server_max_window_bits=%u", terms.server_bits);
    return gyre_http_add_header(request, "Sec-WebSocket-Extensions", value);
}

static int add_headers(acceptance *self, gyre_http_request *request, const gyre__http_fields *fields)
{
    char value[GYRE__WS_ACCEPT_BYTES + 1];
    gyre__ws_accept_value(gyre_http_header(request, "sec-websocket-key"), value);
    int status = gyre_http_add_header(request, "Sec-WebSocket-Accept", value);
    if (status == 0 && *self->protocol)
        status = gyre_http_add_header(request, "Sec-WebSocket-Protocol", self->protocol);
    return status ?: agree_on_deflate(self, request, fields);
}

/* The server may be freed before the upgrade completes, so its token is reached through a child. */
static int create_stop_token(acceptance *self, gyre_http_request *request)
{
    gyre_cancel *given = self->options.stop;
    self->options.stop = NULL;
    int status = gyre_cancel_create(gyre_http_loop(request), gyre_http_stop_token(request), &self->options.stop);
    if (status == 0 && given)
        status = gyre_cancel_join(self->options.stop, given);
    return status ?: gyre_cancel_status(self->options.stop) < 0 ? -ECANCELED : 0;
}

static void on_upgraded(void *op, const gyre_result *result)
{
    acceptance *self = gyre_op_state(op);
    gyre_cancel *stop = self->options.stop;
    gyre_websocket_handshake handshake = {.protocol = self->protocol, .deflate_bits = self->deflate_bits};
    if (result->status < 0)
        gyre_op_complete(op, *result);
    else
        gyre__ws_complete_handshake(op, result->stream, &handshake, &self->options);
    gyre_cancel_destroy(stop);
}

static int refuse(gyre_http_request *request, int http_status, int status)
{
    gyre_http_respond_status(request, http_status);
    return status;
}

static int upgrade(gyre_op *op, gyre_http_request *request, const gyre__http_fields *fields)
{
    acceptance *self = gyre_op_state(op);
    int status = create_stop_token(self, request) ?: add_headers(self, request, fields);
    status = status < 0 ? refuse(request, 503, status)
                        : gyre_http_upgrade(request, "websocket", gyre_op_token(op), on_upgraded, op);
    if (status < 0) {
        gyre_cancel_destroy(self->options.stop);
        gyre_op_abandon(op);
    }
    return status;
}

int gyre_websocket_accept(gyre_http_request *request, const gyre_websocket_options *given, gyre_cancel *cancel,
                          gyre_cb *cb, void *arg)
{
    gyre_websocket_options options = given ? *given : (gyre_websocket_options){0};
    int status = gyre_http_take_over(request);
    if (status < 0)
        return status;
    if (gyre__ws_check_options(&options) < 0)
        return refuse(request, 500, -EINVAL);
    gyre__http_fields fields = gyre__http_headers_of(request);
    int refusal = check_request(request, &fields, options.origins);
    if (refusal)
        return refuse(request, refusal, refusal == 403 ? -EACCES : -EPROTO);

    const char *protocol = choose_protocol(&fields, options.protocols);
    size_t protocol_bytes = strlen(protocol) + 1;
    gyre_op *op = NULL;
    status = gyre_op_begin(gyre_http_loop(request), sizeof(acceptance) + protocol_bytes, NULL, cancel, cb, arg, &op);
    if (status < 0)
        return refuse(request, 503, status);
    acceptance *self = gyre_op_state(op);
    self->options = options;
    self->options.protocols = self->options.origins = NULL;
    memcpy(self->protocol, protocol, protocol_bytes);
    return upgrade(op, request, &fields);
}
