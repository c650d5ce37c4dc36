/*
 * A request, as handlers and transports share it. It knows its transport only as a table of functions.
 *
 * A transport allocates the request, fills in its head, and gives it to gyre__http_dispatch(). It frees the request
 * some time after `finish`, but never inside a call from the handler. The handler must not touch it after ending it.
 */
#ifndef GYRE_HTTP_REQUEST_H
#define GYRE_HTTP_REQUEST_H

#include "base/util.h"
#include "http/fields.h"

#include <gyre.h>

/** What carries a request. Arguments have been checked. No function calls a handler or a callback before it returns. */
typedef struct gyre__http_transport {
    /**
     * Sends `status` and `response_fields`, with the date and the framing for a body of `size` bytes, which may be
     * GYRE_HTTP_UNKNOWN_SIZE. `body` is either NULL or that whole body. Everything is copied, but a body for which
     * gyre__http_is_lent() holds need not be.
     */
    int (*send_head)(gyre_http_request *request, uint64_t size, const void *body);

    /** These send part of the body, as gyre_write() and gyre_write_file() do. `size` may be 0. */
    int (*write)(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                 void *arg);
    int (*write_file)(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size, gyre_cancel *cancel,
                      gyre_cb *cb, void *arg);

    /** Ends the response, and takes the request back. It is the last call on every request, even one that failed. */
    int (*finish)(gyre_http_request *request);

    /** Cuts the response off in a way that the client can see, and calls gyre__http_fail() with `status`. */
    void (*abort)(gyre_http_request *request, int status);

    /**
     * Says that `read`, `body_wanted` or `ended` has changed. The transport sends 100 Continue if that is due, and
     * calls gyre__http_body_receive() for as long as a read is pending.
     */
    void (*want_body)(gyre_http_request *request);

    /** As gyre_http_upgrade(). On success it has set `status` and sent the head. */
    int (*upgrade)(gyre_http_request *request, const char *protocol, gyre_cancel *cancel, gyre_cb *cb, void *arg);

    int (*peer)(const gyre_http_request *request, gyre_address *address);

    /** @return The stream that carries the request, or NULL once that has closed. */
    gyre_stream *(*stream)(const gyre_http_request *request);
} gyre__http_transport;

enum {
    GYRE__HTTP_INLINE_FIELDS = 10,
    GYRE__HTTP_WRITE_LIMIT_BYTES = 16 << 20,
};

typedef struct gyre__http_trailers {
    uint32_t count, capacity, text_bytes;
    gyre_http_field items[];
} gyre__http_trailers;

/** Bytes that stay valid until `release` is called. A transport that needs them beyond the request takes this over. */
typedef struct gyre__http_lent_body {
    const void *data;
    void (*release)(void *arg);
    void *arg;
} gyre__http_lent_body;

struct gyre_http_request {
    gyre_stamp stamp;
    const gyre__http_transport *transport;
    const gyre_http_server_options *options;
    gyre_loop *loop;

    /* The head. */
    const char *method, *target, *version, *path, *query, *host;
    const char *decoded_path; /* As `path` with no escape left in it, or NULL if it has an encoded slash. */
    gyre__http_fields fields;
    bool is_get, is_head, is_connect;

    /* The body. */
    bool body_size_unknown;
    bool body_complete;   /* All of it has arrived, or there is none. */
    bool body_wanted;     /* The handler has asked for it, or may do so while it streams the response. */
    bool awaits_continue; /* The client sends it only after 100 Continue. */
    bool read_internally; /* The last read was gyre__http_read_internally(). */
    int body_status;      /* The error that every further read gets. */
    uint64_t declared_bytes, received_bytes;
    gyre_op *read;
    const void *loan;
    uint32_t put_back_bytes; /* The loan's size, if a promise has put it back. */
    uint32_t read_count;
    gyre__http_trailers *trailers;

    /* The handler. */
    int failure; /* Why nothing more can be sent, such as -ECONNRESET once the peer has left. */
    bool ended;
    gyre_cancel *token;              /* The transport fires it after a failure, outside the handler's calls. */
    gyre_http_request **fiber_frame; /* A variable of the fiber that has yet to end the request. */
    void *handler_state;
    gyre_http_handler *fiber_handler; /* NULL once its fiber has started. */
    void *fiber_arg;

    /* What lib/http/routes keeps. */
    const struct gyre__http_route *route;
    const struct gyre_http_wrapper *next_step;
    struct gyre__http_context *context;
    void (*on_clear)(gyre_http_request *request); /* Called first by gyre__http_request_clear(). */

    /* The response. */
    int status; /* 0 until the head has been sent. */
    bool has_type, omits_type;
    bool sends_body;           /* False for HEAD, 204, 205 and 304. */
    bool streamed;             /* The handler writes the body itself. */
    bool refused;              /* The server has sent or finished the response in the handler's place. */
    bool head_lost;            /* The request had failed by the time of its head, so no response was sent. */
    bool closes;               /* No request may follow this one on its connection. */
    bool takes_trailers;       /* The transport sets it with the head, if the framing has a place for them. */
    uint32_t head_write_count; /* The handler's writes to a response to HEAD. */
    gyre_timer *head_timer;    /* Runs from gyre_http_begin() for a HEAD request. */
    gyre__http_lent_body lent_body;
    gyre__http_trailers *response_trailers;
    uint64_t body_bytes, unsent_bytes;
    size_t write_limit_bytes;         /* What writes without a callback may leave queued, or 0 for the default. */
    gyre_http_field *response_fields; /* Their texts need not end in a NUL. */
    uint32_t response_field_count, response_field_capacity;
    size_t copied_bytes;
    struct gyre__http_copy *copies;

    gyre_http_field inline_fields[GYRE__HTTP_INLINE_FIELDS]; /* They are not zeroed. */
};

/** Memory that lasts as long as the request. */
typedef struct gyre__http_copy {
    struct gyre__http_copy *next;
    char text[];
} gyre__http_copy;

/** @return Memory, aligned for pointers, that is freed with the request, or NULL. */
void *gyre__http_request_alloc(gyre_http_request *request, size_t size);

/* For handlers. */

/*
 * Users hold gyre_stamp_pointer() of a request. A public call that only reads one begins with this macro, or with
 * gyre_stamp_object() if it returns an empty value for a NULL request. Both also accept the request's own address.
 */
#define GYRE__HTTP_RESOLVE_TO_READ(request)                         \
    do {                                                            \
        if ((request) && !((request) = gyre_stamp_object(request))) \
            return -EBADF;                                          \
    } while (0)

/*
 * A call that changes a request begins with this macro. Once one of the library's handlers has set `handler_state`,
 * the request has ended for the user, and only its own address is accepted.
 */
#define GYRE__HTTP_RESOLVE(request)                         \
    do {                                                    \
        const void *given = (request);                      \
        GYRE__HTTP_RESOLVE_TO_READ(request);                \
        if ((request) != given && (request)->handler_state) \
            return -EBADF;                                  \
    } while (0)

/** @return 0, or the error for a call on this request, which may be NULL. */
int gyre__http_request_check(const gyre_http_request *request);

/** Sets the handler's state. A fiber handler that passed the request on may then return without ending it. */
static inline void gyre__http_take_over(gyre_http_request *request, void *state)
{
    if (request->fiber_frame)
        *request->fiber_frame = NULL;
    request->fiber_frame = NULL;
    request->handler_state = state;
}

/** @return The status of the response, or 0 if none was sent. */
static inline int gyre__http_sent_status(const gyre_http_request *request)
{
    return request->head_lost ? 0 : request->status;
}

/* For transports. */

static inline bool gyre__http_is_lent(const gyre_http_request *request, const void *body)
{
    return body && body == request->lent_body.data;
}

/** Prepares a request in memory that need not be zeroed. */
void gyre__http_request_init(gyre_http_request *request, const gyre__http_transport *transport, gyre_loop *loop,
                             const gyre_http_server_options *options);

/** Frees what the request owns, but not the request itself. */
void gyre__http_request_clear(gyre_http_request *request);

/** How much space gyre__http_request_interpret() needs for a target of this size. */
static inline size_t gyre__http_path_space(const gyre_http_server_options *options, size_t target_bytes)
{
    return (target_bytes + 2) * (options->keep_encoded_slashes ? 2 : 1);
}

/**
 * Works out the path, query and host, and what the client expects. The transport has set the method and its flags,
 * `target`, `fields` and what it knows of the body. `space` must last as long as the request.
 *
 * @return 0, or the status with which to refuse the request.
 */
int gyre__http_request_interpret(gyre_http_request *request, bool is_version_1_0, char *space);

#endif
