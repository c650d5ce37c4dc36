/*
 * The server's insides. A connection has one request at a time, which keeps pipelined answers in order, and one
 * function, gyre__http_advance(), decides after every event what it does next.
 */
#ifndef GYRE_HTTP_SERVER_H
#define GYRE_HTTP_SERVER_H

#include "base/list.h"
#include "base/util.h"
#include "http/date.h"
#include "http/message.h"
#include "http/owner.h"

struct gyre_http_server {
    gyre__http_owner owner; /* Each connection and listener holds it. */
    gyre_http_server_options options;
    gyre_subscription *stop;
    bool stopping;
    gyre__list connections, listeners;
    int64_t date_seconds;
    char date[GYRE__HTTP_DATE_BYTES];
};

/** What a connection expects of its client, and so which timeout applies. */
typedef enum gyre__http_wait {
    GYRE__HTTP_WAIT_NONE,
    GYRE__HTTP_WAIT_IDLE,
    GYRE__HTTP_WAIT_HEAD,
    GYRE__HTTP_WAIT_BODY,
} gyre__http_wait;

typedef struct gyre__http_connection {
    gyre__link link;
    gyre_http_server *server;
    gyre_stream *stream; /* NULL once it is closing or handed over. */
    gyre_http_request *request;
    gyre_address *peer;

    /* What is left of the last read. While a read is pending those bytes are back in the stream. */
    char *input;
    uint32_t input_bytes, pushed_back_bytes;
    gyre__http_scan scan;
    gyre_cancel *interrupter; /* Ends a read that only watches for the client to leave. */

    /* The timer is moved only to an earlier time. When it fires too soon, it is started again. */
    gyre_timer *timer;
    uint64_t timer_ns, waiting_since_ns, send_check_ns;
    uint64_t written_bytes, taken_bytes;
    gyre__http_wait wait;
    uint8_t stalled_checks;

    int failure;
    uint8_t callbacks; /* How many are still to come. */
    bool advancing, again, scheduled;
    bool reading, watching, draining;
    bool input_ended;
    bool last; /* No request follows the current one. */
} gyre__http_connection;

enum {
    GYRE__HTTP_INLINE_LINES_BYTES = 448
};

struct gyre_http_request {
    gyre__http_connection *connection;
    gyre_loop *loop;
    gyre__http_message message;
    const char *method, *target, *path, *query, *host;
    bool is_get, is_head, is_connect;
    gyre_cancel *token;
    gyre_http_request **owed; /* In the frame of a fiber handler that has yet to end it. */

    bool awaits_continue, body_wanted;
    int body_status;
    uint64_t received_bytes;
    gyre_op *read;
    const void *loan;

    int status; /* Of the answer, once that has begun. */
    bool has_type, sends_body, chunks;
    bool refused; /* The server has answered in the handler's place. */
    bool ended;   /* The handler is done with it. */
    bool sending; /* The end of the answer has yet to leave. */
    bool logged;
    uint64_t body_bytes, unsent_bytes;
    gyre_op *upgrade;

    struct gyre__http_search {
        struct gyre_http_files *files;
        struct gyre__http_item *items[3]; /* One for each coding. */
        size_t loading;
    } search; /* The file handler's state. */

    char *lines; /* The answer's header lines so far. */
    size_t lines_bytes, lines_room;
    char inline_lines[GYRE__HTTP_INLINE_LINES_BYTES];
    gyre_http_field fields[]; /* And behind them the head, the path and the host. */
};

/* connection.c */

int gyre__http_connection_create(gyre_http_server *server, gyre_stream *stream, const gyre_address *peer);

/** Does all that the connection can do now, and may free it. It calls handlers, so a user's call must schedule it. */
void gyre__http_advance(gyre__http_connection *self);
void gyre__http_schedule(gyre__http_connection *self);

/** Resets the connection. Its request lives on until it is ended. */
void gyre__http_fail(gyre__http_connection *self, int status);

/** Copies bytes to the client. A failure fails the connection. */
int gyre__http_send(gyre__http_connection *self, const struct iovec *pieces, size_t count);

/** Asks for more input than the connection has. */
void gyre__http_read_more(gyre__http_connection *self);

/** Gives up on a client that has not sent what was expected. It may free the connection. */
void gyre__http_time_out(gyre__http_connection *self);

/* deadline.c */

void gyre__http_on_timer(void *connection);

/** Starts the timeout of `wait`, unless that is running. */
void gyre__http_expect(gyre__http_connection *self, gyre__http_wait wait);

/** Sees that the timer fires in time, after a timeout has been shortened. */
void gyre__http_renew_timer(gyre__http_connection *self);

/** Notes bytes that were queued for the client, which now has to take them. */
void gyre__http_note_written(gyre__http_connection *self, uint64_t size);

/* request.c */

/** Makes the connection's request, of the scanned `head` or as an empty one. @return NULL when out of memory. */
gyre_http_request *gyre__http_request_create(gyre__http_connection *connection, gyre__span head);

/** @return 0, or the status with which to refuse the request. */
int gyre__http_request_parse(gyre_http_request *request, size_t head_bytes);

void gyre__http_request_free(gyre_http_request *request);

/** Tells a fiber handler's frame, which may outlive the request, that ending it is no longer up to the handler. */
static inline void gyre__http_relieve_fiber(gyre_http_request *request)
{
    if (request->owed)
        *request->owed = NULL;
    request->owed = NULL;
}

/** @return 0, or the error for a call on this request, which may be NULL. */
int gyre__http_request_check(const gyre_http_request *request);

/* body.c */

/** Takes a step in reading or skipping a body that has not ended. @return false if it has to wait. */
bool gyre__http_body_step(gyre_http_request *request);

/** Fails the pending and all later reads of the body. `answer`, unless 0, is then sent in the handler's place. */
void gyre__http_body_fail(gyre_http_request *request, int status, int answer);

/** Ends a pending read with `status`. */
void gyre__http_body_interrupt(gyre_http_request *request, int status);

/* response.c */

/** @return Room for `size` more bytes of header lines, or NULL. gyre__http_lines_end() says how much was used. */
char *gyre__http_lines_begin(gyre_http_request *request, size_t size);

static inline void gyre__http_lines_end(gyre_http_request *request, const char *end)
{
    request->lines_bytes = (size_t)(end - request->lines);
}

/** Answers in the handler's place, unless the answer has begun, and makes this request the last. */
void gyre__http_refuse(gyre_http_request *request, int status);

#endif
