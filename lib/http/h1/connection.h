/*
 * The parts of the HTTP/1.1 transport. A connection has one request at a time, which keeps pipelined responses in
 * order. connection.c decides after every event what happens next. input.c reads for it. They call parse.c, output.c
 * and deadline.c, which never call them.
 */
#ifndef GYRE_HTTP_H1_CONNECTION_H
#define GYRE_HTTP_H1_CONNECTION_H

#include "http/chunks.h"
#include "http/request.h"
#include "http/server.h"

/** How far the search for the end of a head has come. It starts zeroed. */
typedef struct gyre__h1_scan {
    uint32_t scanned_bytes, line_start;
    uint16_t start_line_bytes; /* With its CRLF. */
    uint16_t field_count;
} gyre__h1_scan;

/** What a connection is waiting for, and so which timeout applies. */
typedef enum gyre__h1_wait {
    GYRE__H1_WAIT_NONE,
    GYRE__H1_WAIT_IDLE,
    GYRE__H1_WAIT_HEAD,
    GYRE__H1_WAIT_BODY,
    GYRE__H1_WAIT_CLOSE,      /* The last response has been given, and the rest of its request's body is discarded. */
    GYRE__H1_WAIT_PEER_CHECK, /* A handler has the request, and no read is pending to show that the client has left. */
} gyre__h1_wait;

typedef struct gyre__h1_connection {
    gyre__http_member member;
    gyre__http_server *server;
    gyre_stream *stream; /* NULL once it is closing or handed over. */
    struct gyre__h1_request *request;
    gyre_address *peer;

    /* What is left of the last read. While a read is pending, those bytes are back in the stream. */
    char *input;
    uint32_t input_bytes, pushed_back_bytes;
    gyre__h1_scan scan;
    gyre__h1_wait wait;
    gyre_cancel *interrupter; /* Ends a read that only watches for the client to leave. */

    /* The timer is moved only to an earlier time. When it fires too soon, it is started again. */
    gyre_timer *timer;
    uint64_t timer_ns, waiting_since_ns, send_check_ns;
    gyre_progress progress;
    bool overdue; /* The timeout has passed, and the loop is taking a last look for input. */
    uint8_t peer_checks;

    uint8_t callbacks; /* How many callbacks are still to come. */
    bool advancing, again, scheduled;
    bool reading, watching, draining;
    bool input_ended;
    bool served; /* A request has been taken, so the connection cannot turn out to be HTTP/2. */
    bool last;   /* No further request is taken. */

    uint32_t discard_bytes; /* The unread part of the last request's body, or UINT32_MAX if it is unknown or larger. */
} gyre__h1_connection;

typedef struct gyre__h1_request {
    gyre_http_request base;
    gyre__h1_connection *connection;
    gyre__http_chunks chunks;
    char *trailer_text; /* The trailer section as far as it has arrived. */
    gyre_op *upgrade;
    bool is_version_1_0;
    bool sends_chunks;
    bool resets_on_close; /* The socket is set to reset the connection if the process dies. */
    bool head_begun;      /* The first byte of the next status line has been sent as a probe. */
    bool probed, finished, logged;
    bool sending;             /* The end of the response has yet to leave. */
    gyre_http_field fields[]; /* After them come the head's text, the path and the host. */
} gyre__h1_request;

static inline gyre__h1_request *gyre__h1_request_of(const gyre_http_request *request)
{
    return GYRE__OWNER(request, gyre__h1_request, base);
}

/* connection.c */

/** Ends one of the connection's callbacks. It advances the connection, and may free it. */
void gyre__h1_after_callback(gyre__h1_connection *self);

void gyre__h1_fail(gyre__h1_connection *self, int status);

static inline bool gyre__h1_succeeds(gyre__h1_connection *self, int status)
{
    if (status < 0)
        gyre__h1_fail(self, status);
    return status >= 0;
}

/* input.c */

static inline void gyre__h1_consume(gyre__h1_connection *self, size_t size)
{
    self->input += size;
    self->input_bytes -= (uint32_t)size;
}

/* The body is read for the handler, or skipped on the way to the next request. */
static inline bool gyre__h1_needs_body(const gyre_http_request *request)
{
    return !request->body_complete && (request->read || (request->ended && !request->closes));
}

void gyre__h1_on_input(void *arg, const gyre_result *result);

/** Ends the output and drops the input, until the body ends, the client closes or its time is up. */
void gyre__h1_discard_input(gyre__h1_connection *self);

/** Reads on, under the timeout of `wait`. */
void gyre__h1_read_more(gyre__h1_connection *self, gyre__h1_wait wait);

/** These detect that the client has left while a handler has its request. */
void gyre__h1_watch_peer(gyre__h1_connection *self, bool has_token);
void gyre__h1_check_peer(gyre__h1_connection *self, gyre__h1_request *request);
void gyre__h1_interrupt_watch(gyre__h1_connection *self);

void gyre__h1_tend_body(gyre__h1_connection *self, gyre__h1_request *request);

/* parse.c */

/**
 * Looks for the end of the head that `input` begins with, going on from the last call.
 *
 * @return The head's size, 0 if more is needed, or the status with which to refuse the request, negated.
 */
int gyre__h1_scan_head(gyre__h1_scan *scan, gyre__span input, size_t limit_bytes);

/** How much memory a request needs for a scanned head. */
size_t gyre__h1_request_bytes(const gyre_http_server_options *options, const gyre__h1_scan *scan, size_t head_bytes);

/** Copies a scanned head into the request and parses it. @return 0, or the status with which to refuse it. */
int gyre__h1_parse_head(gyre__h1_request *request, const gyre__h1_scan *scan, gyre__span head);

/** As gyre__http_decode_chunks(), for a body with either framing. It sets `body_complete` at the end. */
ssize_t gyre__h1_parse_body(gyre__h1_request *request, char *data, size_t size, size_t *used_bytes);

/* output.c. The connection has its stream, and the caller fails it after an error. */

int gyre__h1_send_head(gyre_http_request *request, uint64_t size, const void *body);
int gyre__h1_write(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg);
int gyre__h1_write_file(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size,
                        gyre_cancel *cancel, gyre_cb *cb, void *arg);
int gyre__h1_upgrade(gyre_http_request *request, const char *protocol, gyre_cancel *cancel, gyre_cb *cb, void *arg);
int gyre__h1_send_continue(gyre__h1_request *request);

/** Ends a streamed body, and waits until it has left. */
int gyre__h1_end_body(gyre__h1_request *request, gyre_cb *cb, void *arg);

/** Chooses whether closing the socket, as the death of the process does, resets the connection. */
void gyre__h1_reset_on_close(gyre__h1_request *request, bool resets);

/** Sends one byte of the response early, if one is certain. A client that has closed its socket replies with a reset.
 */
int gyre__h1_send_probe(gyre__h1_request *request);

/* deadline.c */

/** Starts the timeout of `wait`, unless that is running. */
void gyre__h1_expect(gyre__h1_connection *self, gyre__h1_wait wait);

/** Makes sure that the timer fires in time, after a timeout has been shortened. */
void gyre__h1_renew_timer(gyre__h1_connection *self);

/** Starts the send timeout, unless that is running. */
void gyre__h1_expect_progress(gyre__h1_connection *self);

/** Call it when the timer has fired. @return Whether the send timeout has passed. */
bool gyre__h1_send_timed_out(gyre__h1_connection *self);

/** Call it when the timer has fired. It restarts the timer. @return The wait that has timed out, if any. */
gyre__h1_wait gyre__h1_expire(gyre__h1_connection *self);

#endif
