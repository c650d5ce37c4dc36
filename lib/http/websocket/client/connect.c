/* The client's side of the opening handshake. */
#include "http/websocket/handshake.h"

#include <gyre/websocket_client.h>

#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    NONCE_BYTES = 16,
    OWN_HEADERS = 4,
};

typedef struct attempt {
    gyre_websocket_options options; /* Its stop token is the operation's own. */
    char key[GYRE__WS_KEY_BYTES + 1];
    char protocols[]; /* As they are offered. */
} attempt;

static bool was_offered(const attempt *self, const gyre_http_field *protocol)
{
    for (gyre__span rest = gyre__span_of(self->protocols); rest.size > 0;)
        if (gyre__span_equals(gyre__span_cut(&rest, ','), gyre__http_value(protocol)))
            return true;
    return false;
}

static bool agrees_on_deflate(const attempt *self, const gyre_http_field *extension)
{
    gyre__ws_deflate_terms terms;
    return self->options.compress && gyre__ws_parse_deflate(gyre__http_value(extension), &terms) &&
           terms.server_no_context_takeover && terms.client_bits == 0;
}

/* @return NULL, or what is wrong with the response. */
static const char *check_response(const attempt *self, const gyre_http_response *response,
                                  gyre_websocket_handshake *agreed)
{
    gyre__http_fields fields = gyre__http_fields_of(response->headers, response->header_count);
    if (!response->stream)
        return "the server refused the WebSocket handshake";
    char expected[GYRE__WS_ACCEPT_BYTES + 1];
    gyre__ws_accept_value(self->key, expected);
    const gyre_http_field *field = gyre__ws_only_field(&fields, "sec-websocket-accept");
    if (!field || strcmp(field->value, expected) != 0 || !gyre__http_lists(&fields, "upgrade", "websocket") ||
        !gyre__http_lists(&fields, "connection", "upgrade"))
        return "the server's WebSocket handshake is invalid";
    if ((field = gyre__http_find(&fields, "sec-websocket-protocol", NULL))) {
        if (!gyre__ws_only_field(&fields, field->name) || !was_offered(self, field))
            return "the server chose a subprotocol that was not offered";
        agreed->protocol = field->value;
    }
    if ((field = gyre__http_find(&fields, "sec-websocket-extensions", NULL))) {
        if (!gyre__ws_only_field(&fields, field->name) || !agrees_on_deflate(self, field))
            return "the server chose an extension that was not offered";
        agreed->deflate_bits = GYRE__WS_MAX_WINDOW_BITS;
    }
    return NULL;
}

static void take_response(gyre_op *op, gyre_http_response *response)
{
    const attempt *self = gyre_op_state(op);
    gyre_websocket_handshake agreed = {.is_client = true};
    const char *cause = check_response(self, response, &agreed);
    if (cause) {
        gyre_op_complete(op, (gyre_result){.status = -EPROTO, .count = (size_t)response->status, .cause = cause});
        return;
    }
    gyre__ws_complete_handshake(op, response->stream, &agreed, &self->options);
    response->stream = NULL;
}

static void on_response(void *op, const gyre_result *result)
{
    gyre_cancel *stop = ((attempt *)gyre_op_state(op))->options.stop;
    if (result->status < 0)
        gyre_op_complete(op, (gyre_result){.status = result->status, .cause = result->cause});
    else
        take_response(op, result->data);
    gyre_result_release(result);
    gyre_cancel_destroy(stop);
}

/* @return The URL with HTTP's scheme in place of WebSocket's, from malloc. */
static char *http_url(const char *url)
{
    url += strspn(url, " \t\r\n");
    bool is_ws = gyre__starts_with(url, "ws:") || gyre__starts_with(url, "wss:");
    char *text = NULL;
    return asprintf(&text, "%s%s", is_ws ? "http" : "", url + (is_ws ? strlen("ws") : 0)) < 0 ? NULL : text;
}

static size_t list_headers(const attempt *self, const gyre_websocket_call *call, gyre_http_pair *headers)
{
    size_t count = 0;
    for (; count < call->header_count; count++)
        headers[count] = call->headers[count];
    headers[count++] = (gyre_http_pair){"Sec-WebSocket-Key", self->key};
    headers[count++] = (gyre_http_pair){"Sec-WebSocket-Version", "13"};
    if (*self->protocols)
        headers[count++] = (gyre_http_pair){"Sec-WebSocket-Protocol", self->protocols};
    if (self->options.compress)
        headers[count++] = (gyre_http_pair){"Sec-WebSocket-Extensions", GYRE__WS_DEFLATE};
    return count;
}

static int send_request(gyre_op *op, gyre_http_client *client, const gyre_websocket_call *call)
{
    attempt *self = gyre_op_state(op);
    unsigned char nonce[NONCE_BYTES];
    if (getrandom(nonce, sizeof nonce, GRND_INSECURE) < 0)
        return -errno;
    EVP_EncodeBlock((unsigned char *)self->key, nonce, sizeof nonce);
    char *url = http_url(call->url);
    gyre_http_pair *headers = calloc(call->header_count + OWN_HEADERS, sizeof *headers);
    int status = -ENOMEM;
    if (url && headers) {
        gyre_http_call request = {.url = url,
                                  .headers = headers,
                                  .header_count = list_headers(self, call, headers),
                                  .skip_body = true,
                                  .upgrade = "websocket"};
        status = gyre_http_fetch(client, &request, gyre_op_token(op), on_response, op);
    }
    free(url);
    free(headers);
    return status;
}

static int check_call(const gyre_websocket_call *call)
{
    if (!call || !call->url || (!call->headers && call->header_count > 0))
        return -EINVAL;
    for (size_t i = 0; i < call->header_count; i++)
        if (!call->headers[i].name || gyre__starts_with(call->headers[i].name, "sec-websocket-"))
            return -EINVAL;
    return gyre__ws_check_options(&call->options);
}

/* @return How many bytes the list takes. It is written unless `out` is NULL. */
static size_t join(const char *const *protocols, char *out)
{
    size_t size = 1;
    for (size_t i = 0; protocols && protocols[i]; i++) {
        const char *separator = i > 0 ? ", " : "";
        size += strlen(separator) + strlen(protocols[i]);
        if (out)
            out = stpcpy(stpcpy(out, separator), protocols[i]);
    }
    return size;
}

int gyre_websocket_connect(gyre_loop *loop, gyre_http_client *client, const gyre_websocket_call *call,
                           gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = check_call(call);
    if (status == 0)
        status = gyre_op_begin(loop, sizeof(attempt) + join(call->options.protocols, NULL), NULL, cancel, cb, arg, &op);
    if (status != 0)
        return status;
    attempt *self = gyre_op_state(op);
    join(call->options.protocols, self->protocols);
    self->options = call->options;
    self->options.protocols = self->options.origins = NULL;
    self->options.compress &= GYRE__WS_CAN_COMPRESS;
    self->options.stop = NULL;
    status = gyre_cancel_create(loop, call->options.stop, &self->options.stop) ?: send_request(op, client, call);
    if (status < 0) {
        gyre_cancel_destroy(self->options.stop);
        gyre_op_abandon(op);
    }
    return status;
}
