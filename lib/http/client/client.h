/*
 * Inside the client. An exchange is one request and its response. It waits at its origin until it gets a connection,
 * which carries it alone in HTTP/1.1 and beside others in HTTP/2. Its owner, a stream or a relay, supplies the
 * request's body and takes the response's. An exchange with no owner gathers the response whole.
 */
#ifndef GYRE_HTTP_CLIENT_PRIVATE_H
#define GYRE_HTTP_CLIENT_PRIVATE_H

#include "base/list.h"
#include "base/table.h"
#include "base/util.h"
#include "config.h"
#include "http/client/response.h"
#include "http/client/url.h"

#include <gyre.h>

#ifdef HAVE_LIBNGHTTP2
#define GYRE__CLIENT_HAS_HTTP2 true
#else
#define GYRE__CLIENT_HAS_HTTP2 false
#endif

/** A TLS context that the client loads when it first needs it. */
typedef struct gyre__client_tls {
    struct gyre__client *client;
    gyre_tls_context *context;
    bool loading;
} gyre__client_tls;

/** The state of a client's handle. Each origin, connection and exchange retains it. */
typedef struct gyre__client {
    gyre_loop *loop;
    gyre_http_client_options options; /* `proxy` is a copy, and `unix_socket` only says whether there is one. */
    gyre__url proxy;
    gyre_address unix_address;
    gyre_resolver *own_resolver;
    gyre__client_tls own_tls[2]; /* The second offers HTTP/2. */
    bool closing;
    gyre__table origin_table;
    gyre__list origins;
    size_t pending_count, idle_count;
    uint64_t last_number;
} gyre__client;

/** Requests to one host share connections only if their routes are equal. */
typedef struct gyre__route {
    gyre_http_protocol protocol;
    uint16_t port;
    bool secure;
    bool tunnels; /* It goes through the proxy by CONNECT. */
} gyre__route;

/** A host and a route to it. It lasts while it has a connection or a waiting exchange. */
typedef struct gyre__origin {
    gyre__entry entry;
    gyre__link link;
    gyre__client *client;
    gyre__list waiting;  /* Exchanges, oldest first. */
    gyre__list idle;     /* HTTP/1.1 connections, the last used first. */
    gyre__list sessions; /* HTTP/2 connections. */
    unsigned connection_count, dial_count;
    bool dials_many; /* Otherwise it makes one connection at a time, since that may turn out to carry many requests. */
    gyre__route route;
    char host[];
} gyre__origin;

typedef struct gyre__exchange gyre__exchange;

/** The connection under an exchange. It ends the exchange with gyre__exchange_detach() or gyre__exchange_retry(). */
typedef struct gyre__carrier {
    void (*push)(gyre__exchange *exchange); /* A piece of the request's body is pending. */
    void (*pull)(gyre__exchange *exchange); /* More of the response's body is wanted. */
    void (*interrupt)(gyre__exchange *exchange, int status);
} gyre__carrier;

/** These run inside the connection's work, so they report a failure by returning it. */
typedef struct gyre__exchange_owner {
    /** Takes over the response, and frees it no sooner than the exchange's callback. */
    int (*head)(gyre__exchange *exchange, gyre_http_response *response);

    /**
     * Takes bytes that are in one of the loop's buffers. Only the last piece may be empty.
     *
     * @return 1 to get more, 0 to get none until gyre__exchange_want(), or an error.
     */
    int (*body)(gyre__exchange *exchange, gyre__span content, bool last);

    /** The piece given to gyre__exchange_send() has left. */
    void (*sent)(gyre__exchange *exchange);
} gyre__exchange_owner;

/** A request's body, of which one piece at a time is on its way. */
typedef struct gyre__upload {
    gyre__span piece, trailers; /* The trailers are lines that each end in CRLF. */
    gyre__span kept;            /* A copy of the pieces that have left, which a retry sends before `piece`. */
    uint64_t unsent_bytes;      /* After `piece`, or GYRE_HTTP_UNKNOWN_SIZE. */
    bool pending, last;
    bool streamed; /* The owner supplies the pieces. */
    bool spent;    /* A piece has left and is not in `kept`, so the request cannot be retried. */
    bool ended;    /* The owner knows that the last piece has left. */
} gyre__upload;

/** The state of a request's operation. */
struct gyre__exchange {
    gyre__link link;
    gyre_op *op;
    gyre__client *client;
    gyre__origin *origin; /* NULL unless it waits, connects or has a carrier. */
    const gyre__carrier *carrier;
    void *carrier_state;
    const gyre__exchange_owner *owner;
    void *owner_state;

    gyre__span head; /* In the format of HTTP/1.1. */
    gyre__upload upload;
    gyre__route route;
    gyre_http_protocol protocol; /* As the call asked. */
    bool idempotent, closes, decompresses, skips_body;
    bool has_skipped; /* The head has arrived, and the connection or HTTP/2 stream is being given up. */
    unsigned retry_count, redirect_count;
    uint64_t number;      /* Exchanges wait in this order. */
    char *url, *next_url; /* From malloc. They are kept only where redirects are followed. */

    gyre__response_parser parser;
    struct gyre__decoder *decoder;
    bool wanted; /* The carrier may deliver more of the body. */
    bool given;  /* The owner has the response. */
    bool finished;
    int failure;
    const char *cause;
    char copied_body[];
};

/** A call that has been checked. */
typedef struct gyre__plan {
    const gyre_http_call *call;
    gyre__span method;
    gyre__url url;
    gyre__span raw_target; /* If it has `data`, it goes after the URL's path as it is. */
    size_t given_bytes;
    bool has_host, has_agent, has_authorization, has_proxy_login, has_codings, closes;
} gyre__plan;

/* client.c */

int gyre__client_of(const gyre_http_client *handle, gyre__client **client);

/** Queues an exchange at the origin of `host` and its route. @return 0, or -ENOMEM. */
int gyre__client_submit(gyre__exchange *exchange, const char *host);

/** Gives connections to waiting exchanges. It frees an origin that has nothing left. */
void gyre__origin_advance(gyre__origin *origin);

/** @return The TLS context for an origin, or NULL if that has yet to be loaded. */
gyre_tls_context *gyre__origin_tls(const gyre__origin *origin);

/* request.c */

/** @return 0, or an error that gyre_http_fetch() would return. */
int gyre__request_check(const gyre_http_call *call, gyre__plan *plan);

/** Gives an exchange its head and route, in place of any that it had. @return 0, or -ENOMEM. */
int gyre__request_prepare(gyre__exchange *exchange, const gyre__plan *plan);

/** Writes the line that logs in to the client's proxy, after a CRLF, if the proxy's URL has a user. */
char *gyre__request_put_proxy_login(char *at, const gyre__client *client);

/** Takes the next field from lines that the client wrote. @return false at their end. */
bool gyre__request_take_field(gyre__span *lines, gyre__span *name, gyre__span *value);

/** Appends a line to `trailers`, which are the loop's memory. @return As gyre_http_stream_add_trailer(). */
int gyre__request_add_trailer(gyre_loop *loop, gyre__span *trailers, const char *name, const char *value);

/* exchange.c, for owners. They may use an exchange until its callback has returned. */

/** Starts an exchange. With no owner its result is that of gyre_http_fetch(), and otherwise it owns nothing. */
int gyre__exchange_start(gyre__client *client, const gyre__plan *plan, const gyre__exchange_owner *owner,
                         void *owner_state, gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre__exchange **exchange);

/** Sends a piece of the body, which is borrowed until `sent` or the callback. @return 0, or an error of a write. */
int gyre__exchange_send(gyre__exchange *exchange, gyre__span piece, bool last);

void gyre__exchange_want(gyre__exchange *exchange);
void gyre__exchange_interrupt(gyre__exchange *exchange, int status, const char *cause);

/* exchange.c, for connections. After an error from one of the first two, the connection fails the exchange. */

int gyre__exchange_take_head(gyre__exchange *exchange);

/** Delivers content while `wanted` is set. It is the last if the parser is complete. */
int gyre__exchange_take_body(gyre__exchange *exchange, gyre__span content);

void gyre__exchange_sent(gyre__exchange *exchange);

/** Whether the server has closed an idle connection, where that would fail a request that cannot be sent again. */
bool gyre__exchange_would_be_lost(const gyre__exchange *exchange, gyre_stream *idle);

/** Puts an exchange back at its place in its origin's queue. If the retry `counts`, it raises `retry_count`. */
void gyre__exchange_retry(gyre__exchange *exchange, bool counts);

/** Says that no queue or connection has the exchange any more. `cause` may be NULL. */
void gyre__exchange_detach(gyre__exchange *exchange, int status, const char *cause);

/* exchange.c, for the decoder. */

/** Gives final content to the owner. @return As the owner's `body`. */
int gyre__exchange_deliver(gyre__exchange *exchange, gyre__span content, bool last);
void gyre__exchange_pull(gyre__exchange *exchange);
void gyre__exchange_finish_if_done(gyre__exchange *exchange);

/* redirect.c */

/** Sets `next_url` if the response is a redirect to follow. @return 0, or an error with the parser's `fault`. */
int gyre__redirect_find(gyre__exchange *exchange);

/** Turns a detached exchange into the request for `next_url`, and submits it. */
int gyre__redirect_follow(gyre__exchange *exchange);

/* dial.c. It and the two below call gyre__origin_advance() only from a later callback. */

/** Makes a new connection for an exchange, and counts it at the origin. */
int gyre__client_dial(gyre__exchange *exchange);

/* h1.c and h2.c */

/** Sends an exchange on a new connection, which on success owns `stream`. */
int gyre__client_h1_adopt(gyre__exchange *exchange, gyre_stream *stream);
int gyre__client_h2_adopt(gyre__exchange *exchange, gyre_stream *stream);

/** Sends an exchange on a connection that its origin has. @return false if none is suitable. */
bool gyre__client_h1_reuse(gyre__exchange *exchange);
bool gyre__client_h2_reuse(gyre__exchange *exchange);

/** Whether a new connection has yet to hear how many requests it may carry. */
bool gyre__client_h2_awaits_settings(const gyre__origin *origin);

void gyre__client_h1_close_idle(gyre__origin *origin);
void gyre__client_h2_close_idle(gyre__origin *origin);

/** Whether the client may keep one more idle connection to this origin. */
static inline bool gyre__origin_may_idle(const gyre__origin *origin)
{
    enum {
        IDLE_LIMIT = 256 /* In a whole client, unless one origin may have more. */
    };
    return origin->client->idle_count < gyre__max(IDLE_LIMIT, origin->client->options.connection_limit) ||
           !gyre__list_empty(&origin->waiting);
}

#endif
