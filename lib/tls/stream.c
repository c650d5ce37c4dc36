/*
 * The driver of a TLS stream. OpenSSL reads from the transport's loan and writes to the transport's queue.
 *
 * The transport is read only while a read is pending, and a send completes only when its records have left, so
 * backpressure passes through in both directions.
 */
#include "base/util.h"
#include "tls/tls.h"

#include <openssl/err.h>
#include <string.h>

enum {
    RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
    /* The most that is encrypted ahead of the peer. With its framing it fits the 64 KiB of one TCP packet. */
    SEND_BYTES = 65000,
};

static const gyre_stream_driver driver;

static gyre__tls *tls_of(gyre_stream *stream)
{
    return gyre_stream_state(stream, &driver);
}

static int read_bio(BIO *bio, char *data, size_t size, size_t *count)
{
    gyre__tls *self = BIO_get_data(bio);
    *count = gyre__min(size, self->input_bytes);
    if (*count == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    BIO_clear_retry_flags(bio);
    memcpy(data, self->input, *count);
    self->input += *count;
    self->input_bytes -= *count;
    return 1;
}

/*
 * A ticket of TLS 1.3 leaves with the server's next record. That saves a packet, and a client that only writes and then
 * closes has no unread input to turn its FIN into a reset. @return Whether `data` was such a ticket, and is held.
 */
static bool hold_ticket(gyre__tls *self, const char *data, size_t size)
{
    if (SSL_get_state(self->ssl) != TLS_ST_SW_SESSION_TICKET || SSL_version(self->ssl) != TLS1_3_VERSION)
        return false;
    self->ticket = OPENSSL_memdup(data, size);
    self->ticket_bytes = size;
    return self->ticket;
}

/* The transport remembers a failed write and tells the next drain. Telling OpenSSL would end the reading too. */
static int write_bio(BIO *bio, const char *data, size_t size, size_t *count)
{
    gyre__tls *self = BIO_get_data(bio);
    *count = size;
    if (self->ticket) {
        gyre_write(self->transport, self->ticket, self->ticket_bytes, NULL, NULL, NULL);
        OPENSSL_free(self->ticket);
        self->ticket = NULL;
    }
    if (!hold_ticket(self, data, size))
        gyre_write(self->transport, data, size, NULL, NULL, NULL);
    return 1;
}

static long control_bio(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *gyre__tls_bio_method_create(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "gyre");
    if (method) {
        BIO_meth_set_read_ex(method, read_bio);
        BIO_meth_set_write_ex(method, write_bio);
        BIO_meth_set_ctrl(method, control_bio);
    }
    return method;
}

static int mark_broken(gyre__tls *self)
{
    self->broken = true;
    self->cause = self->cause ?: ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return -EPROTO;
}

/* Uses up the input. OpenSSL keeps the start of a record whose rest is yet to come. @return Whether to read on. */
static bool decrypt(gyre__tls *self)
{
    char plain[RECORD_BYTES];
    bool delivered = false;
    size_t count = 0;
    gyre__tls_clear_errors();
    while (SSL_read_ex(self->ssl, plain, sizeof plain, &count)) {
        gyre_stream_deliver(self->stream, plain, count);
        delivered = true;
        if (self->input_bytes == 0)
            return false;
    }
    int error = SSL_get_error(self->ssl, 0);
    if (error == SSL_ERROR_WANT_READ)
        return !delivered;
    gyre_stream_deliver_end(self->stream, error == SSL_ERROR_ZERO_RETURN ? 0 : mark_broken(self));
    return false;
}

/* OpenSSL frees its buffers by itself, except the one for writing that it takes when a ticket or a new key arrives. */
static void on_protocol_event(const SSL *ssl, int event, int value)
{
    (void)event, (void)value;
    ((gyre__tls *)BIO_get_data(SSL_get_rbio(ssl)))->may_hold_buffer = true;
}

/* Before 3.0.14, OpenSSL can safely free its buffers only while it waits for a record's header. */
static void free_idle_buffers(gyre__tls *self)
{
    if (self->may_hold_buffer && !SSL_has_pending(self->ssl) && strcmp(SSL_rstate_string(self->ssl), "RH") == 0)
        self->may_hold_buffer = !SSL_free_buffers(self->ssl);
}

static void receive(gyre_stream *stream);

static void on_input(void *arg, const gyre_result *result)
{
    gyre__tls *self = arg;
    self->reading = false;
    self->input = result->data;
    self->input_bytes = result->count;
    if (result->count == 0)
        gyre_stream_deliver_end(self->stream, result->status < 0 ? result->status : -ECONNRESET);
    else if (self->closing || decrypt(self))
        receive(self->stream);
    free_idle_buffers(self);
    self->input_bytes = 0;
}

static void receive(gyre_stream *stream)
{
    gyre__tls *self = tls_of(stream);
    int status = self->reading ? 0 : gyre_read(self->transport, NULL, on_input, self);
    self->reading = status == 0;
    if (status < 0)
        gyre_stream_deliver_end(stream, status);
}

/*
 * A closing stream keeps reading and drops the input, since the peer may not read until its own writes have finished.
 */
static void pause_input(gyre_stream *stream)
{
    gyre__tls *self = tls_of(stream);
    self->closing = gyre_stream_fd(stream) == -EBADF;
    if (self->closing && gyre_stream_queued_bytes(stream) > 0)
        receive(stream);
}

static void end_step(gyre__tls *self, int status, size_t count)
{
    self->sending_bytes = 0;
    gyre_stream_sent(self->stream, status, count);
}

static void on_step_done(void *arg, const gyre_result *result)
{
    gyre__tls *self = arg;
    if (self->steps_given_up > 0)
        self->steps_given_up--;
    else
        end_step(self, result->status, result->status == 0 ? self->sending_bytes : 0);
}

/* `status` is what the call that started the transport's operation returned. */
static void await_step(gyre__tls *self, int status)
{
    if (status < 0)
        end_step(self, status, 0);
}

typedef struct cursor {
    const struct iovec *piece, *end;
    size_t offset;
} cursor;

/* @return The text of the next record, up to `limit`, which is gathered in `scratch` only if it spans pieces. */
static struct iovec next_record(cursor *at, char *scratch, size_t limit)
{
    size_t filled = 0;
    while (at->piece < at->end && filled < limit) {
        char *data = (char *)at->piece->iov_base + at->offset;
        size_t size = gyre__min(at->piece->iov_len - at->offset, limit - filled);
        at->offset += size;
        if (at->offset == at->piece->iov_len)
            *at = (cursor){at->piece + 1, at->end, 0};
        if (filled == 0 && (size == limit || at->piece == at->end))
            return (struct iovec){data, size};
        memcpy(scratch + filled, data, size);
        filled += size;
    }
    return (struct iovec){scratch, filled};
}

static void send_pieces(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    gyre__tls *self = tls_of(stream);
    char scratch[RECORD_BYTES];
    cursor at = {pieces, pieces + count, 0};
    while (!self->broken && at.piece < at.end && self->sending_bytes < SEND_BYTES) {
        struct iovec record = next_record(&at, scratch, gyre__min(SEND_BYTES - self->sending_bytes, sizeof scratch));
        size_t written = 0;
        if (!SSL_write_ex(self->ssl, record.iov_base, record.iov_len, &written))
            mark_broken(self);
        self->sending_bytes += written;
    }
    await_step(self, self->broken ? -EPROTO : gyre_drain(self->transport, 0, NULL, on_step_done, self));
}

/* A record cannot be taken back, but calling the send a success would hide a peer that takes nothing. */
static void interrupt(gyre_stream *stream)
{
    gyre__tls *self = tls_of(stream);
    if (gyre_stream_queued_bytes(self->transport) == 0)
        return;
    self->steps_given_up++;
    end_step(self, -ECANCELED, self->sending_bytes);
}

static void sync_transport(gyre_stream *stream)
{
    gyre__tls *self = tls_of(stream);
    await_step(self, gyre_sync(self->transport, NULL, on_step_done, self));
}

/* close_notify tells the peer that it has got everything. */
static int notify_close(gyre__tls *self)
{
    if (self->broken || !SSL_is_init_finished(self->ssl))
        return -EPROTO;
    if (!(SSL_get_shutdown(self->ssl) & SSL_SENT_SHUTDOWN) && SSL_shutdown(self->ssl) < 0)
        return mark_broken(self);
    return 0;
}

static void shut_down(gyre_stream *stream)
{
    gyre__tls *self = tls_of(stream);
    int status = notify_close(self);
    await_step(self, status < 0 ? status : gyre_shutdown(self->transport, NULL, on_step_done, self));
}

static void abort_transport(gyre_stream *stream)
{
    gyre_stream_abort(tls_of(stream)->transport);
}

/* Every write has completed, so a peer that left has missed only close_notify. */
static void on_transport_closed(void *arg, const gyre_result *result)
{
    gyre__tls *self = arg;
    SSL_free(self->ssl);
    OPENSSL_free(self->ticket);
    free(self->session_key);
    gyre__tls_config_release(self->config);
    bool peer_left = result->status == -EPIPE || result->status == -ECONNRESET;
    gyre_stream_closed(self->stream, peer_left ? 0 : result->status);
}

static void close_transport(gyre_stream *stream)
{
    gyre__tls *self = tls_of(stream);
    if (self->transport && gyre_stream_is_cut(stream))
        gyre_stream_cut(self->transport);
    else if (self->transport && gyre_stream_write_status(stream) == 0)
        notify_close(self);
    int status = self->transport ? gyre_stream_close(self->transport, on_transport_closed, self) : 0;
    if (!self->transport || status < 0)
        on_transport_closed(self, &(gyre_result){.status = status});
}

static int transport_fd(gyre_stream *stream)
{
    return gyre_stream_fd(tls_of(stream)->transport);
}

static uint64_t transport_progress(gyre_stream *stream)
{
    return gyre_stream_progress(tls_of(stream)->transport);
}

static const char *explain(gyre_stream *stream)
{
    return tls_of(stream)->cause;
}

static const gyre_stream_driver driver = {
    .receive = receive,
    .pause = pause_input,
    .send = send_pieces,
    .sync = sync_transport,
    .shutdown = shut_down,
    .interrupt = interrupt,
    .abort = abort_transport,
    .close = close_transport,
    .fd = transport_fd,
    .progress = transport_progress,
    .explain = explain,
};

int gyre__tls_create(gyre_tls_context *context, gyre_loop *loop, gyre__tls **out)
{
    gyre_stream *stream = NULL;
    int status = gyre_stream_create(loop, &driver, sizeof(gyre__tls), &stream);
    if (status < 0)
        return status;
    gyre__tls *self = tls_of(stream);
    gyre__tls_config *config = gyre__tls_config_retain(context);
    *self = (gyre__tls){
        .stream = stream,
        .config = config,
        .ssl = SSL_new(config->openssl),
    };
    BIO *bio = self->ssl ? BIO_new(config->bio_method) : NULL;
    if (!bio) {
        gyre_stream_close(stream, NULL, NULL);
        return -ENOMEM;
    }
    BIO_set_data(bio, self);
    SSL_set_bio(self->ssl, bio, bio);
    SSL_set_info_callback(self->ssl, on_protocol_event);
    *out = self;
    return 0;
}

static void describe_peer(const SSL *ssl, char *text, size_t size)
{
    const X509 *certificate = SSL_get0_peer_certificate(ssl);
    BIO *printed = certificate ? BIO_new(BIO_s_mem()) : NULL;
    if (printed && X509_NAME_print_ex(printed, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253) > 0)
        BIO_read(printed, text, (int)size - 1);
    BIO_free(printed);
}

int gyre_tls_stream_info(gyre_stream *stream, gyre_tls_info *info)
{
    /* This is the public call that checks the thread, and that the stream is open. */
    int status = gyre_stream_fd(stream);
    if (status == -EPERM || status == -EBADF)
        return status;
    const gyre__tls *self = tls_of(stream);
    if (!self || !info)
        return -EINVAL;
    *info = (gyre_tls_info){
        .version = SSL_version(self->ssl) == TLS1_2_VERSION ? GYRE_TLS_1_2 : GYRE_TLS_1_3,
        .resumed = SSL_session_reused(self->ssl),
        .cipher = SSL_CIPHER_standard_name(SSL_get_current_cipher(self->ssl)),
    };
    const unsigned char *protocol = NULL;
    unsigned protocol_bytes = 0;
    SSL_get0_alpn_selected(self->ssl, &protocol, &protocol_bytes);
    if (protocol)
        memcpy(info->protocol, protocol, protocol_bytes);
    const char *name = SSL_get_servername(self->ssl, TLSEXT_NAMETYPE_host_name);
    snprintf(info->server_name, sizeof info->server_name, "%s", name ? name : "");
    describe_peer(self->ssl, info->peer_subject, sizeof info->peer_subject);
    return 0;
}
