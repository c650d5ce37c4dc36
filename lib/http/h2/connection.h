/*
 * The parts of the HTTP/2 transport. nghttp2's callbacks only record what has happened and wake the request.
 * connection.c then runs handlers outside them, so a request that is reset within the same read never reaches one.
 */
#ifndef GYRE_HTTP_H2_CONNECTION_H
#define GYRE_HTTP_H2_CONNECTION_H

#include "http/h2/session.h"
#include "http/request.h"
#include "http/server.h"

enum {
    GYRE__H2_STREAM_LIMIT = 128,
    /* This counts also the requests whose stream was reset, until their handlers end them. */
    GYRE__H2_REQUEST_LIMIT = 2 * GYRE__H2_STREAM_LIMIT,
    GYRE__H2_USUAL_FIELDS = 16,
    GYRE__H2_SMALL_BODY_BYTES = 2048,
};

/** The header block that is arriving. */
typedef struct gyre__h2_head {
    struct gyre__h2_request *request; /* NULL if the stream is to be refused. */
    size_t decoded_bytes;             /* What the block would take in HTTP/1.1. */
    uint32_t text_bytes, field_capacity, target_bytes;
    uint32_t cookie_index, cookie_capacity;
} gyre__h2_head;

/** The frames that have been made and not yet written. */
typedef struct gyre__h2_batch {
    gyre_stream *stream;
    gyre__span literals; /* Those of the frame that nghttp2 has just made. */
    size_t size;
    char bytes[4096];
} gyre__h2_batch;

/** Counts the frames that arrive, against an allowance that time and useful work refill. */
typedef struct gyre__h2_meter {
    uint8_t head[GYRE__H2_FRAME_HEAD_BYTES];
    uint8_t head_bytes, continuations;
    bool in_header_block;
    uint32_t skip_bytes, allowance;
    uint64_t refilled_ns;
} gyre__h2_meter;

typedef enum gyre__h2_phase {
    GYRE__H2_OPEN,
    GYRE__H2_WARNED, /* A first GOAWAY has told the client to start no more requests. Those on their way are served. */
    GYRE__H2_GOING,  /* A second has named the last request. */
} gyre__h2_phase;

typedef struct gyre__h2_connection {
    gyre__http_member member;
    gyre__http_server *server;
    gyre_loop *loop;
    gyre_stream *stream; /* NULL once it is closing. */
    nghttp2_session *session;
    gyre_address peer;
    bool has_peer;

    gyre__list requests, woken;
    uint32_t request_count, large_window_count;
    gyre__h2_head head;
    gyre__h2_meter meter;
    gyre__h2_phase phase;
    gyre__h2_batch *batch; /* Set only while frames are being written. */

    /* The timer is moved only to an earlier time. When it fires, it looks at every deadline. */
    gyre_timer *timer;
    uint64_t timer_ns, send_check_ns;
    uint64_t head_deadline_ns, idle_deadline_ns, warning_deadline_ns;
    uint64_t overdue_ns; /* When a deadline was found passed, while the loop takes a last look for input; or 0. */
    gyre_progress progress;
    bool has_sent_data; /* Since the last check of progress. */

    uint32_t callbacks; /* How many are still to come. */
    bool advancing, scheduled, draining;
    bool must_send; /* Frames may have been submitted since the last were written. */

    void *reserve; /* For the session's first failed reallocation. It is NULL after that. */
} gyre__h2_connection;

typedef struct gyre__h2_request {
    gyre_http_request base;
    gyre__h2_connection *connection;
    gyre__link link, woken_link;
    int32_t id;
    int refusal;
    bool dispatched, finished;
    bool responded; /* The last frame of the response has been written. */
    bool closed;    /* The stream is over, or will be once its reset is written. */

    /* The part of the body that has arrived and is unread, in one of the loop's buffers. */
    char *input;
    uint32_t input_bytes, input_capacity;
    bool input_ended, has_large_window;
    bool skips_input;          /* The response has ended, and the client is still sending. */
    uint64_t body_deadline_ns; /* 0 unless a read waits or the input is skipped. */

    /* What is ready to be sent: the rest of `piece`, and then `next_pieces`. */
    gyre__span piece;
    const struct iovec *next_pieces;
    uint64_t output_bytes, sent_bytes;
    bool output_ends;    /* Nothing follows `output_bytes`. */
    bool deferred;       /* nghttp2 has to be told when there is more. */
    uint64_t seen_bytes; /* `sent_bytes` at the last check of progress. */
    uint8_t stalled_checks;

    /* Where the output comes from: a copy, a lent body or a stream. */
    bool output_is_lent;
    gyre_stream *output;
    uint64_t offered_bytes; /* The size of the output stream's send that is under way, or 0. */
    bool is_tunnel;         /* The output stream is the handler's, and it reads the body too. */
    bool tunnel_reads;
    uint32_t callbacks; /* How many are still to come. */

    uint32_t literal_bytes;

    /* These are not zeroed. A head that outgrows them continues in memory from gyre__http_request_alloc(). */
    char literals[256]; /* The end of the response's header block. */
    gyre_http_field fields[GYRE__H2_USUAL_FIELDS];
    char text[];
} gyre__h2_request;

static inline gyre__h2_request *gyre__h2_request_of(const gyre_http_request *request)
{
    return GYRE__OWNER(request, gyre__h2_request, base);
}

/* connection.c */

/** Has the connection look at a request, and write its frames, once the current callback has returned. */
void gyre__h2_wake(gyre__h2_request *request);

/** Writes the frames that are ready. It runs no handler, and must not be called from nghttp2's callbacks. */
void gyre__h2_flush(gyre__h2_connection *self);

/** Does all that the connection can do now, and may free it. */
void gyre__h2_advance(gyre__h2_connection *self);

/** Resets the connection and fails its requests. */
void gyre__h2_fail(gyre__h2_connection *self, int status);

/** Sends GOAWAY with `code`, fails the requests with `status`, and closes the connection. */
void gyre__h2_end(gyre__h2_connection *self, uint32_t code, int status);

/** These send the first and the second GOAWAY of a graceful end. They may be called from nghttp2's callbacks. */
int gyre__h2_warn(gyre__h2_connection *self);
int gyre__h2_go_away(gyre__h2_connection *self);

/* frames.c */

/** Creates the session, and submits its settings. */
int gyre__h2_open_session(gyre__h2_connection *self);

/* memory.c */

/** Takes the reserve, and gives the session's allocator. @return 0, or an error of nghttp2. */
int gyre__h2_session_memory(gyre__h2_connection *self, nghttp2_mem *memory);

/* request.c */

extern const gyre__http_transport gyre__h2_transport;

/** Records that the stream is over. Unless the response was whole, the request fails with `status`. */
void gyre__h2_close_request(gyre__h2_request *self, int status);

/** Resets the stream, and fails the request with `status`. */
void gyre__h2_reset(gyre__h2_request *self, int status);

/** Does what a woken request needs, and frees it if it is over. */
void gyre__h2_tend(gyre__h2_request *self);

/* head.c */

void gyre__h2_begin_head(gyre__h2_connection *connection);

/** nghttp2's callback for a field of a head or of trailers. */
int gyre__h2_on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_text, size_t name_bytes,
                      const uint8_t *value_text, size_t value_bytes, uint8_t flags, void *connection);

/** @return The block's request, or NULL if memory ran out or the connection has too many. */
gyre__h2_request *gyre__h2_end_head(gyre__h2_head *head, bool has_body);

/** Frees the request of a block that did not end. */
void gyre__h2_drop_head(gyre__h2_head *head);

/* input.c */

/** Keeps bytes of the body until the handler reads them. @return 0, or -ENOMEM. */
int gyre__h2_keep_input(gyre__h2_request *self, gyre__span data);

/** Discards the rest of the body, until the client stops or its time is up. @return 0, or an error of nghttp2. */
int gyre__h2_skip_input(gyre__h2_request *self);

/** Gives a pending read what has arrived, or else starts the body's timeout. */
void gyre__h2_tend_input(gyre__h2_request *self);

void gyre__h2_drop_input(gyre__h2_request *self);

/* output.c */

int gyre__h2_send_head(gyre_http_request *request, uint64_t size, const void *body);
int gyre__h2_send_continue(gyre__h2_request *self);

/** Makes `size` bytes ready to be sent, once `piece` and `next_pieces` are set. */
void gyre__h2_offer(gyre__h2_request *self, uint64_t size);

/* send.c */

/** As gyre__h2_send(). */
int gyre__h2_send_frames(gyre__h2_connection *connection);

/** nghttp2's callback that writes a DATA frame. */
int gyre__h2_write_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head, size_t size,
                        nghttp2_data_source *source, void *connection);

/* literals.c */

/**
 * As gyre__h2_put_fields(), for the response's date, its length unless that is empty, and its other fields. It encodes
 * those that it can into the request's `literals`.
 */
nghttp2_nv *gyre__h2_put_head(gyre__h2_request *self, nghttp2_nv *start, gyre__span date, gyre__span length);

/* stream.c */

/** Creates `output`, unless the request has it. */
int gyre__h2_open_output(gyre__h2_request *self);

/** Tells the output stream how much of its send has gone out. */
void gyre__h2_answer_send(gyre__h2_request *self, int status);

/** Parts a closed request from its output stream, and closes that unless it is a tunnel. */
void gyre__h2_close_output(gyre__h2_request *self);

/* deadline.c */

void gyre__h2_on_timer(void *connection);

/** Sees that the timer fires within `timeout_ns`. @return That deadline. */
uint64_t gyre__h2_deadline(gyre__h2_connection *self, uint64_t timeout_ns);

/** Starts the checks for the send timeout, of the connection and its streams, unless they are running. */
void gyre__h2_expect_progress(gyre__h2_connection *self);

/* meter.c */

void gyre__h2_meter_init(gyre__h2_meter *meter);

/** Counts the frames that begin in `input`. @return false for a flood. */
bool gyre__h2_meter_count(gyre__h2_meter *meter, gyre__span input);

/** Whether the client has used most of its allowance. */
bool gyre__h2_meter_is_low(gyre__h2_meter *meter);

/** Allows the frames with which a client may fairly answer one frame of a response. */
void gyre__h2_meter_reward(gyre__h2_meter *meter);

#endif
