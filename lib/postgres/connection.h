/*
 * One connection, in libpq's pipeline mode. Each query is followed by a Sync message of its own, so outside a
 * transaction it commits or fails alone.
 */
#ifndef GYRE_POSTGRES_CONNECTION_H
#define GYRE_POSTGRES_CONNECTION_H

#include "postgres/blocking.h"
#include "postgres/meter.h"
#include "postgres/sql.h"
#include "postgres/statements.h"

#include <gyre.h>
#include <gyre/postgres.h>

#include <string.h>

typedef struct gyre__postgres_connection gyre__postgres_connection;

typedef struct gyre__query {
    gyre__link link;
    gyre_op *op; /* NULL once the caller has given up, and for the pool's own statements. */
    gyre__postgres_connection *connection;

    /** Called when the query has left its connection, with `result` set. */
    void (*finish)(struct gyre__query *query, int status);
    struct gyre__postgres_pool *pool;
    PGresult *result;
    const char *cause; /* If set, this replaces the cause that `result` would give. */
    gyre__statement *preparing;
    const char *statement_name; /* NULL if the query is sent unprepared. */
    bool sent, abandoned, in_transaction;
    bool resumed;              /* It is a BEGIN that has had to wait for another transaction to end. */
    bool repeatable;           /* It had no effect, and failed for a reason that a retry can avoid. */
    bool needs_reset;          /* It may leave state in its session. */
    bool goes_last;            /* It has held up a pipeline while it waited for a lock. */
    uint64_t found_waiting_ns; /* When a check for deadlocks first found it waiting for a connection, or 0. */
    gyre__sql_kind kind;
    unsigned attempts;
    int parameter_count;
    const char *sql;
    const char *parameters[];
} gyre__query;

struct gyre__postgres_connection {
    gyre__link link;
    gyre_loop *loop;
    PGconn *pq; /* NULL once it is lost. */
    gyre_poller *poller;
    gyre_timer *read_timer; /* It ends a pause in reading. */
    gyre__list unsent, sent;
    size_t sent_count;
    uint64_t last_batch_ns;
    int server_pid;
    gyre__statements statements;
    const gyre_postgres_options *options;
    bool statements_stale, is_tcp;
    bool has_output;     /* libpq holds bytes that the socket did not take. */
    size_t output_bytes; /* The size of the queries that libpq has been given since it last held none. */

    /* While a thread has `pq`, the loop must not touch it or change `sent`, and cancels with the spare. */
    gyre__postgres_call *transfer;
    PGcancel *spare_cancel;
    pthread_t thread; /* Of the latest transfer. */
    bool has_thread;
    uint64_t read_bytes; /* What was waiting at the last read. */
    uint64_t held_bytes; /* At least as much as libpq holds of an incomplete message, or past the loop's limit. */

    /* These three describe the result of the first query in `sent`. */
    gyre__meter meter;
    bool is_long; /* It may have a row that is larger than GYRE__POSTGRES_LARGE_BUFFER_BYTES. */
    bool past_limit;

    bool has_large_buffers, wants_replacement;
    gyre_timer *replacement_timer;

    gyre_timer *cancel_timer;
    gyre__postgres_call *cancelling;
    unsigned cancel_count; /* For the first query in `sent`. */
    bool cancelled_since_idle;

    bool *changed;    /* Set when it has become idle, has been lost or wants a replacement. */
    bool reserved;    /* For a transaction, or while its replacement connects. */
    bool needs_reset; /* The session may hold state that its next user must not see. */
    bool must_close;  /* It takes no more queries, and is closed once it is idle. */
    bool began_read_only;
    gyre__query *before_reset; /* It has its result, and completes once the session has been reset. */
    int transaction_failure;
};

static inline gyre__query *gyre__query_first(const gyre__list *queries)
{
    return gyre__list_empty(queries) ? NULL : GYRE__OWNER(queries->next, gyre__query, link);
}

static inline bool gyre__postgres_has_failed(const PGresult *result)
{
    return result && PQresultStatus(result) == PGRES_FATAL_ERROR;
}

static inline bool gyre__postgres_is_read_only(const PGconn *pq)
{
    return strcmp(PQparameterStatus(pq, "default_transaction_read_only") ?: "", "on") == 0;
}

/** @return Why a transaction that has failed with `status` cannot go on. */
static inline const char *gyre__transaction_cause(int status)
{
    return status == -ECONNRESET
               ? "the transaction was rolled back, because its connection ended; PostgreSQL's log may say why"
               : "the transaction is rolled back, because one of its statements failed or was cancelled";
}

/* connection.c */

/** Takes over `pq`, also on failure. */
int gyre__postgres_connection_create(gyre_loop *loop, PGconn *pq, const gyre_postgres_options *options, bool *changed,
                                     gyre__postgres_connection **connection);

/** Closes the socket and fails the queries with `status`. The connection stays until it is destroyed. */
void gyre__postgres_connection_drop(gyre__postgres_connection *connection, int status);
void gyre__postgres_connection_destroy(gyre__postgres_connection *connection);

static inline bool gyre__postgres_connection_idle(const gyre__postgres_connection *self)
{
    return gyre__list_empty(&self->unsent) && gyre__list_empty(&self->sent) && !self->cancelling;
}

/** Takes a query off its connection, and calls its `finish`. */
void gyre__postgres_finish_query(gyre__query *query, int status);

/** Calls the `finish` of `before_reset`, if there is such a query. */
void gyre__postgres_finish_before_reset(gyre__postgres_connection *self);

/** Waits for the end of the latest transfer's thread, unless that has been done. */
void gyre__postgres_join_thread(gyre__postgres_connection *self);

/** Notes that libpq has needed a large buffer. If it needs none for a second, the connection asks to be replaced. */
void gyre__postgres_note_large_buffer(gyre__postgres_connection *self);

/** Keeps a connection whose replacement could not connect. It asks again in a minute. */
void gyre__postgres_put_off_replacement(gyre__postgres_connection *self);

/** Cancels what the server is running, unless a cancel is on its way. */
void gyre__postgres_send_cancel(gyre__postgres_connection *self);

/** Plans a cancel, if the caller of the first query in `sent` has given up. */
void gyre__postgres_cancel_if_abandoned(gyre__postgres_connection *self);

/**
 * Completes a query's operation at once with `failure`. If the query was sent, it is cancelled on the server unless it
 * ends soon. Its transaction can no longer commit.
 */
void gyre__query_abandon(gyre__query *query, gyre_result failure);

/* pipeline.c */

/** Puts libpq in pipeline mode, and watches its socket. */
int gyre__postgres_pipeline_start(gyre__postgres_connection *self);

/** Sends the queries in `unsent` together. */
void gyre__postgres_connection_flush(gyre__postgres_connection *connection);

#endif
