/* An exchange from its start to its callback: what passes between its connection and its owner. */
#include "http/client/client.h"

#include "http/client/decoder.h"

#include <poll.h>
#include <stdlib.h>

enum {
    SKIPPED_LIMIT_BYTES = 64 << 10, /* Reading this much of a redirect's body costs less than a new connection. */
    KEPT_LIMIT_BYTES = 64 << 10,    /* This is the first window of an HTTP/2 stream, unless the server sets another. */
};

static void free_parts(gyre__exchange *self)
{
    if (self->given)
        self->parser.response = NULL;
    gyre__response_reset(&self->parser);
    gyre__decoder_destroy(self->decoder);
    self->decoder = NULL;
    free(self->url);
    free(self->next_url);
    gyre_memory_free(self->client->loop, self->head.data);
    gyre_memory_free(self->client->loop, self->upload.kept.data);
    self->client->pending_count--;
    gyre_handle_release(self->client);
}

/*
 * The first failure is the one reported. If the token has fired, its status replaces the error of the step that it
 * interrupted.
 */
static void note_failure(gyre__exchange *self, int status, const char *cause)
{
    if (status == 0 || self->failure < 0)
        return;
    int fired = gyre_cancel_status(gyre_op_token(self->op));
    self->failure = fired ?: status;
    self->cause = fired ? NULL : cause;
}

void gyre__exchange_finish_if_done(gyre__exchange *self)
{
    if (self->origin || (self->decoder && !gyre__decoder_is_done(self->decoder, self->failure < 0)))
        return;
    self->finished = true;
    bool gathered = self->failure == 0 && !self->owner;
    gyre_op_complete(self->op, gathered ? gyre__response_result(&self->parser)
                                        : (gyre_result){self->failure, .cause = self->cause});
    free_parts(self);
}

static void leave_carrier(gyre__exchange *self)
{
    self->carrier = NULL;
    self->wanted = true;
    self->upload.pending |= self->upload.last;
}

/* The kernel may have received a close that the loop has not yet seen. */
bool gyre__exchange_would_be_lost(const gyre__exchange *self, gyre_stream *idle)
{
    return (!self->idempotent || self->upload.streamed) &&
           poll(&(struct pollfd){.fd = gyre_stream_fd(idle), .events = POLLRDHUP}, 1, 0) > 0;
}

void gyre__exchange_retry(gyre__exchange *self, bool counts)
{
    leave_carrier(self);
    self->retry_count += counts;
    gyre__response_reset(&self->parser);
    gyre__list *waiting = &self->origin->waiting;
    gyre__link *place = waiting;
    while (place->next != waiting && GYRE__OWNER(place->next, gyre__exchange, link)->number < self->number)
        place = place->next;
    gyre__link_after(place, &self->link);
}

/* A failure in a body that is skipped, such as a redirect's, is ignored. */
void gyre__exchange_detach(gyre__exchange *self, int status, const char *cause)
{
    gyre__unlink(&self->link);
    leave_carrier(self);
    self->origin = NULL;
    if (self->next_url) {
        status = gyre_cancel_status(gyre_op_token(self->op)) ?: gyre__redirect_follow(self);
        if (status == 0)
            return;
        cause = self->parser.fault;
    }
    note_failure(self, self->has_skipped ? 0 : status, cause);
    gyre__exchange_finish_if_done(self);
}

/* While an exchange connects, the token cancels the connect or the handshake directly. */
static void on_cancelled(gyre_op *op, int status)
{
    gyre__exchange *self = gyre_op_state(op);
    gyre__origin *origin = self->origin;
    if (self->decoder)
        note_failure(self, status, NULL);
    if (self->carrier) {
        self->carrier->interrupt(self, status);
    } else if (gyre__linked(&self->link)) {
        gyre__exchange_detach(self, status, NULL);
        gyre__origin_advance(origin);
    } else {
        gyre__exchange_finish_if_done(self);
    }
}

void gyre__exchange_interrupt(gyre__exchange *self, int status, const char *cause)
{
    if (self->finished)
        return;
    note_failure(self, status, cause);
    gyre_cancel_fire(gyre_op_token(self->op));
}

/* A stream or a relay may last for any time, as long as it makes progress. */
static void note_progress(gyre__exchange *self)
{
    if (self->owner)
        gyre_cancel_after(gyre_op_token(self->op), self->client->options.timeout_ns);
}

static int give_head(gyre__exchange *self)
{
    gyre_http_response *response = self->parser.response;
    if (self->redirect_count > 0) {
        response->url = self->url;
        self->url = NULL;
    }
    self->has_skipped = self->skips_body && !self->parser.complete;
    if (self->has_skipped)
        return -ECANCELED;
    if (!self->owner)
        return gyre__response_gather(&self->parser, gyre__span_of(""), self->client->options.body_limit_bytes);
    note_progress(self);
    self->given = true;
    return self->owner->head(self, response);
}

int gyre__exchange_take_head(gyre__exchange *self)
{
    const gyre__response_parser *parser = &self->parser;
    int status = self->url ? gyre__redirect_find(self) : 0;
    if (status == 0 && self->next_url) {
        bool is_short = parser->framing == GYRE__BODY_OF_LENGTH && parser->declared_bytes <= SKIPPED_LIMIT_BYTES;
        return is_short || parser->complete ? 0 : -ECANCELED;
    }
    if (status == 0 && self->decompresses && !self->skips_body && !parser->complete)
        status = gyre__decoder_create(self, self->client->options.decompressed_limit_bytes);
    return status ?: give_head(self);
}

int gyre__exchange_deliver(gyre__exchange *self, gyre__span content, bool last)
{
    if (!self->owner)
        return gyre__response_gather(&self->parser, content, self->client->options.body_limit_bytes) ?: 1;
    if (!last)
        note_progress(self);
    return self->owner->body(self, content, last);
}

int gyre__exchange_take_body(gyre__exchange *self, gyre__span content)
{
    if (self->next_url || (content.size == 0 && !self->parser.complete))
        return 0;
    int more = self->decoder ? gyre__decoder_feed(self->decoder, content, self->parser.complete)
                             : gyre__exchange_deliver(self, content, self->parser.complete);
    self->wanted = more > 0;
    return more < 0 ? more : 0;
}

void gyre__exchange_pull(gyre__exchange *self)
{
    if (self->wanted)
        return;
    self->wanted = true;
    if (self->carrier)
        self->carrier->pull(self);
}

void gyre__exchange_want(gyre__exchange *self)
{
    if (self->decoder)
        gyre__decoder_want(self->decoder);
    else
        gyre__exchange_pull(self);
}

int gyre__exchange_send(gyre__exchange *self, gyre__span piece, bool last)
{
    gyre__upload *upload = &self->upload;
    if (upload->unsent_bytes != GYRE_HTTP_UNKNOWN_SIZE) {
        if (piece.size > upload->unsent_bytes || (last && piece.size < upload->unsent_bytes))
            return piece.size > upload->unsent_bytes ? -EMSGSIZE : -ENODATA;
        upload->unsent_bytes -= piece.size;
        last = upload->unsent_bytes == 0;
    }
    upload->piece = piece;
    upload->last = last;
    upload->pending = true;
    if (self->carrier)
        self->carrier->push(self);
    return 0;
}

/* Adds the piece that has left to `kept`. @return false if no retry can follow. */
static bool keep_piece(gyre__exchange *self)
{
    gyre__upload *upload = &self->upload;
    size_t size = upload->kept.size + upload->piece.size;
    if (self->parser.begun || size > KEPT_LIMIT_BYTES || (!self->idempotent && self->route.protocol == GYRE_HTTP_1))
        return false;
    if (size > gyre_memory_size(upload->kept.data)) {
        char *grown = gyre_memory_alloc(self->client->loop, gyre__min(2 * size, KEPT_LIMIT_BYTES));
        if (!grown)
            return false;
        if (upload->kept.size > 0)
            gyre__put_span(grown, upload->kept);
        gyre_memory_free(self->client->loop, upload->kept.data);
        upload->kept.data = grown;
    }
    if (upload->piece.size > 0)
        gyre__put_span((char *)upload->kept.data + upload->kept.size, upload->piece);
    upload->kept.size = size;
    return true;
}

void gyre__exchange_sent(gyre__exchange *self)
{
    gyre__upload *upload = &self->upload;
    upload->pending = false;
    if (!upload->streamed || upload->ended)
        return;
    upload->spent = upload->spent || !keep_piece(self);
    upload->piece.size = 0;
    upload->ended = upload->last;
    note_progress(self);
    self->owner->sent(self);
}

/* The operation holds a token of its own, under the caller's, for the client's timeout. */
static int begin(gyre__client *client, size_t copied_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre_op **op)
{
    gyre_cancel *token = NULL;
    int status =
        client->pending_count < GYRE_HTTP_PENDING_LIMIT ? gyre_cancel_create(client->loop, cancel, &token) : -ENOBUFS;
    if (status < 0)
        return status;
    gyre_cancel_after(token, client->options.timeout_ns);
    status = gyre_op_begin(client->loop, sizeof(gyre__exchange) + copied_bytes, on_cancelled, token, cb, arg, op);
    gyre_cancel_destroy(token);
    return status;
}

static int take_call(gyre__exchange *self, const gyre_http_call *call, size_t copied_bytes)
{
    self->wanted = true;
    self->protocol = call->protocol;
    self->decompresses = call->decompress;
    self->skips_body = call->skip_body && !self->owner;
    self->parser.head_limit_bytes = self->client->options.head_limit_bytes;
    if (!call->body && call->body_bytes > 0) {
        self->upload = (gyre__upload){.unsent_bytes = call->body_bytes, .streamed = true};
        return 0;
    }
    const char *body = copied_bytes > 0 ? memcpy(self->copied_body, call->body, copied_bytes) : call->body;
    self->upload = (gyre__upload){.piece = {body, call->body_bytes}, .pending = true, .last = true};
    if (!call->follow_redirects || call->upgrade)
        return 0;
    self->url = strdup(call->url);
    return self->url ? 0 : -ENOMEM;
}

int gyre__exchange_start(gyre__client *client, const gyre__plan *plan, const gyre__exchange_owner *owner,
                         void *owner_state, gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre__exchange **exchange)
{
    size_t copied_bytes = plan->call->body && (owner || !cb) ? plan->call->body_bytes : 0;
    gyre_op *op = NULL;
    int status = copied_bytes > INT32_MAX ? -ENOBUFS : begin(client, copied_bytes, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    gyre__exchange *self = *exchange = gyre_op_state(op);
    self->op = op;
    self->client = client;
    self->owner = owner;
    self->owner_state = owner_state;
    client->pending_count++;
    gyre_handle_retain(client);
    status = take_call(self, plan->call, copied_bytes) ?: gyre__request_prepare(self, plan);
    status = status ?: gyre__client_submit(self, plan->url.host);
    if (status < 0) {
        free_parts(self);
        gyre_op_abandon(op);
    }
    return status;
}

int gyre_http_fetch(gyre_http_client *handle, const gyre_http_call *call, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__plan plan;
    gyre__client *client = NULL;
    gyre__exchange *exchange = NULL;
    int status = gyre__client_of(handle, &client) ?: gyre__request_check(call, &plan);
    if (status == 0 && call->body_bytes > 0 && !call->body)
        return -EINVAL;
    return status ?: gyre__exchange_start(client, &plan, NULL, NULL, cancel, cb, arg, &exchange);
}

int gyre_http_get(gyre_http_client *client, const char *url, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return gyre_http_fetch(client, &(gyre_http_call){.url = url}, cancel, cb, arg);
}
