/*
 * A WebSocket's state, shared by socket.c (its life and the closing handshake), receive.c, send.c and queue.c.
 *
 * The handle is retained until the stream has closed, which covers the stream's callbacks, by each job on the pool,
 * and by a paused queue.
 */
#ifndef GYRE_WEBSOCKET_SOCKET_H
#define GYRE_WEBSOCKET_SOCKET_H

#include "http/websocket/deflate.h"
#include "http/websocket/subscriber.h"

#include <gyre.h>

/** A received message, and what keeps its bytes. If neither member is set, they are in the stream's loan. */
typedef struct gyre__ws_held {
    gyre_message message; /* Its type is 0 if there is none. */
    char *memory;
    bool retains_buffer;
} gyre__ws_held;

typedef struct gyre__websocket {
    gyre_loop *loop;
    gyre_stream *stream; /* NULL once it has closed. */
    bool is_client;
    uint8_t deflate_bits;

    /* Receiving. */
    bool reading, inflating;
    bool got_input; /* Input has arrived since the timer last fired. */

    /*
     * How many more callbacks may run ahead of the loop's others, until the next input. If busy sockets took turns
     * message by message, the loop's budget of callbacks would run out in the middle of every socket's input, and each
     * would need several sends for its replies.
     */
    uint8_t early_callbacks;
    gyre__ws_input input;
    size_t pushed_back_bytes;
    gyre__ws_parser parser;
    gyre__ws_held lent, next;
    bool lends_again; /* A promise has put `lent` back. */
    gyre_op *receive;
    gyre_cb *receive_cb; /* Set until it is called, which is later than the operation completes. */
    void *receive_arg;

    /* Sending. The queue holds what must wait for a message that is being compressed. */
    gyre__list queue;
    uint64_t queue_bytes;
    bool compressing; /* The first entry is on the pool. */
    bool paused;      /* The queue has had its share of this turn, and an immediate will resume it. */
    size_t sends;     /* Sends whose callbacks have yet to run. */
    gyre_cb *send_cb; /* Of a send that had nothing to wait for. */
    void *send_arg;
    gyre__subscriber subscriber;
    gyre_op *ping;

    /* It times the pings, and later the closing handshake. */
    gyre_timer *timer;
    uint64_t ping_interval_ns, close_timeout_ns, progress;
    uint8_t stalls;
    bool pinged;

    /* Ending. */
    bool output_ended; /* A close frame has been queued, or the connection has failed. */
    bool input_ended;  /* A close frame has arrived, or `fault` is set. */
    bool answered;     /* The end of the input has been acted on. */
    bool closing_stream, stopping, closed;
    unsigned peer_code;
    char *peer_reason;
    gyre__ws_fault fault;
    gyre_subscription *stop;
    gyre_cb *close_cb;
    void *close_arg;

    char protocol[];
} gyre__websocket;

/* socket.c */

extern const gyre_handle_type gyre__ws_type;

static inline int gyre__ws_state(const gyre_websocket *socket, gyre__websocket **self)
{
    void *state = NULL;
    int status = gyre_handle_state(socket, &gyre__ws_type, &state);
    *self = state;
    return status;
}

/** Ends the input, after a close frame or with a fault. Messages that came before it can still be received. */
void gyre__ws_end_input(gyre__websocket *self, const gyre__ws_fault *fault);

/** Answers the end of the input, and closes the stream once everything has been written to it. */
void gyre__ws_answer_end(gyre__websocket *self);

/** Resets the connection. */
void gyre__ws_cut(gyre__websocket *self, int status, const char *cause);

/** Closes the stream, unless that has begun. */
void gyre__ws_close_stream(gyre__websocket *self);

/** Queues a close frame, unless the output has ended. A code of 1005 makes it empty. */
void gyre__ws_begin_closing(gyre__websocket *self, unsigned code, const char *reason);

/* receive.c */

/** Parses and reads until a message waits, and completes the pending receive if it can. */
void gyre__ws_advance(gyre__websocket *self);

/** Keeps held messages valid past the end of the stream's loan. */
void gyre__ws_keep_messages(gyre__websocket *self);

void gyre__ws_release_message(gyre__websocket *self, gyre__ws_held *held);

/* send.c */

extern const gyre__subscriber_type gyre__ws_subscriber_type;

/** @return 0 if a message can be sent, or why not. */
int gyre__ws_check_output(const gyre__websocket *self);

/** Sends a ping or pong ahead of the queue, or a close frame behind it. A failure cuts the connection. */
void gyre__ws_send_control(gyre__websocket *self, unsigned opcode, const char *data, size_t size);

/** Completes the pending ping: if `pong` answers it, or with the socket's failure if `pong` is NULL. */
void gyre__ws_end_ping(gyre__websocket *self, const gyre__ws_item *pong);

uint64_t gyre__ws_queued_bytes(const gyre__websocket *self);

#endif
