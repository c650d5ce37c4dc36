/*
 * The handshake, as steps: each takes what the peer has sent and produces the reply. A step can cost a millisecond of
 * public-key arithmetic, and those that do are paced, so that a flood does not stall established connections.
 */
#include "tls/tls.h"

#include <gyre/cancel.h>
#include <gyre/op.h>
#include <gyre/socket.h>

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

typedef struct handshake {
    gyre_op *op;
    gyre__tls *tls;
    gyre_cancel *deadline;
} handshake;

static void fail(handshake *self, int status, const char *cause)
{
    gyre_stream_close(self->tls->stream, NULL, NULL);
    gyre_cancel_destroy(self->deadline);
    gyre_op_complete(self->op, (gyre_result){.status = status, .cause = cause});
}

/* From here on, only the TLS stream's own read decides whether the loop keeps running. */
static void succeed(handshake *self)
{
    gyre__tls *tls = self->tls;
    gyre_stream_unread(tls->transport, tls->input_bytes);
    tls->input_bytes = 0;
    gyre_stream_unref(tls->transport);
    gyre_cancel_destroy(self->deadline);
    gyre_op_complete(self->op, gyre_result_of_stream(tls->stream));
}

static const char *explain_rejection(const gyre__tls *tls)
{
    long code = SSL_get_verify_result(tls->ssl);
    bool lacks_issuer = code == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
                        code == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT || code == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
    return (lacks_issuer ? tls->config->distrust_cause : NULL) ?: X509_verify_cert_error_string(code);
}

/* The status is -EAGAIN if it needs more input. */
static gyre_result step(void *arg)
{
    const gyre__tls *tls = arg;
    SSL *ssl = tls->ssl;
    gyre__tls_clear_errors();
    int error = SSL_get_error(ssl, SSL_do_handshake(ssl));
    if (error == SSL_ERROR_NONE || error == SSL_ERROR_WANT_READ)
        return (gyre_result){.status = error == SSL_ERROR_NONE ? 0 : -EAGAIN};
    unsigned long cause = ERR_peek_last_error();
    ERR_clear_error();
    if (ERR_GET_REASON(cause) == SSL_R_CERTIFICATE_VERIFY_FAILED)
        return (gyre_result){.status = -EKEYREJECTED, .cause = explain_rejection(tls)};
    if (error == SSL_ERROR_ZERO_RETURN)
        return (gyre_result){.status = -ECONNRESET};
    /* OpenSSL reports "wrong version number" for any bytes that are not a TLS record, such as plain HTTP. */
    if (ERR_GET_REASON(cause) == SSL_R_WRONG_VERSION_NUMBER)
        return (gyre_result){.status = -EPROTO, .cause = "the peer does not speak TLS"};
    return (gyre_result){.status = -EPROTO, .cause = ERR_reason_error_string(cause)};
}

static void on_input(void *arg, const gyre_result *result);

static void on_step(void *arg, const gyre_result *result)
{
    handshake *self = arg;
    int status = gyre_stream_write_status(self->tls->transport);
    if (status == 0 && result->status == -EAGAIN)
        status = gyre_read(self->tls->transport, self->deadline, on_input, self);
    if (result->status < 0 && result->status != -EAGAIN)
        fail(self, result->status, result->cause);
    else if (status < 0)
        fail(self, status, NULL);
    else if (result->status == 0)
        succeed(self);
}

/* Once this side has sent its Finished, no public-key arithmetic is left, unless a client has yet to authenticate. */
static bool step_is_cheap(const SSL *ssl)
{
    bool checks_client = SSL_is_server(ssl) && SSL_get_verify_mode(ssl) != SSL_VERIFY_NONE;
    return !checks_client && SSL_get_finished(ssl, &(char){0}, 0) > 0;
}

static void take_step(handshake *self)
{
    int status = gyre_cancel_status(self->deadline);
    if (status == 0 && step_is_cheap(self->tls->ssl)) {
        gyre_result result = step(self->tls);
        on_step(self, &result);
        return;
    }
    if (status == 0)
        status = gyre__tls_pace(gyre_op_loop(self->op), step, self->tls, self->deadline, on_step, self);
    if (status < 0)
        fail(self, status, NULL);
}

static void on_input(void *arg, const gyre_result *result)
{
    handshake *self = arg;
    self->tls->input = result->data;
    self->tls->input_bytes = result->count;
    if (result->count > 0)
        take_step(self);
    else
        fail(self, result->status < 0 ? result->status : -ECONNRESET, NULL);
}

/* A certificate holds neither the zone of an IPv6 address nor the final dot of a name. */
static int parse_host(const char *text, gyre_host *host)
{
    if (!text || gyre_host_parse(text, strlen(text), 0, host) < 0)
        return -EINVAL;
    char *name = host->name;
    if (strchr(name, ':'))
        *strchrnul(name, '%') = '\0';
    else if (name[strlen(name) - 1] == '.')
        name[strlen(name) - 1] = '\0';
    /* OpenSSL would check nothing for an empty name, and take any subdomain for one that starts with a dot. */
    return name[0] == '\0' || name[0] == '.' ? -EINVAL : 0;
}

/* SNI carries names only, never addresses. */
static int expect_host(gyre__tls *tls, gyre_stream *transport, const char *host)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(tls->ssl);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (!X509_VERIFY_PARAM_set1_ip_asc(checks, host) &&
        !(X509_VERIFY_PARAM_set1_host(checks, host, 0) && SSL_set_tlsext_host_name(tls->ssl, host)))
        return -ENOMEM;
    gyre_address peer;
    return gyre__session_offer(tls, host,
                               gyre_stream_peer_address(transport, &peer) == 0 ? gyre_address_port(&peer) : 0);
}

static void on_start(void *arg, const gyre_result *result)
{
    if (result->status < 0)
        fail(arg, result->status, NULL);
    else
        take_step(arg);
}

/* A client's first step waits for the I/O phase, since the caller may be on the small stack of a fiber. */
static int start(handshake *self, gyre_tls_context *context, gyre_stream *transport, const char *host,
                 gyre_cancel *cancel)
{
    gyre_loop *loop = gyre_op_loop(self->op);
    int status = gyre_cancel_create(loop, cancel, &self->deadline);
    if (status == 0)
        status = gyre_cancel_after(self->deadline, context->options.handshake_timeout_ns);
    if (status == 0)
        status = gyre__tls_create(context, loop, &self->tls);
    if (status != 0)
        return status;
    if (context->is_server) {
        SSL_set_accept_state(self->tls->ssl);
        return gyre_read(transport, self->deadline, on_input, self);
    }
    SSL_set_connect_state(self->tls->ssl);
    status = expect_host(self->tls, transport, host);
    return status < 0 ? status : gyre_drain(transport, 0, self->deadline, on_start, self);
}

/*
 * A fiber or a promise cannot tell a refused call from a failed handshake, so only a wrong argument is refused. Other
 * failures close the transport and go to the callback. The operation has no token, since a fired one would refuse it.
 */
static int begin(gyre_tls_context *context, gyre_stream *transport, const char *host, gyre_cancel *cancel, gyre_cb *cb,
                 void *arg)
{
    gyre_op *op = NULL;
    gyre_loop *loop = gyre_stream_loop(transport);
    int status = transport && !loop ? -EBADF : gyre_op_begin(loop, sizeof(handshake), NULL, NULL, cb, arg, &op);
    if (status != 0)
        return status;
    handshake *self = gyre_op_state(op);
    self->op = op;
    status = start(self, context, transport, host, cancel);
    if (status == 0) {
        self->tls->transport = transport;
        gyre_stream_ref(transport);
        gyre_stream_take_over(&self->tls->transport);
        return 0;
    }
    if (self->tls)
        gyre_stream_close(self->tls->stream, NULL, NULL);
    gyre_cancel_destroy(self->deadline);
    bool wrong_argument = status == -EINVAL || status == -EBADF || status == -EBUSY;
    int refusal = wrong_argument ? status : gyre_stream_close(transport, NULL, NULL);
    if (refusal < 0)
        gyre_op_abandon(op);
    else
        gyre_op_complete(op, (gyre_result){.status = status});
    return refusal;
}

int gyre_tls_accept(gyre_tls_context *context, gyre_stream *transport, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return context && context->is_server ? begin(context, transport, NULL, cancel, cb, arg) : -EINVAL;
}

int gyre_tls_connect(gyre_tls_context *context, gyre_stream *transport, const char *host, gyre_cancel *cancel,
                     gyre_cb *cb, void *arg)
{
    gyre_host parsed;
    int status = context && !context->is_server ? parse_host(host, &parsed) : -EINVAL;
    return status < 0 ? status : begin(context, transport, parsed.name, cancel, cb, arg);
}

const char *gyre_tls_explain(const gyre_result *result)
{
    return gyre_result_explain(result);
}
