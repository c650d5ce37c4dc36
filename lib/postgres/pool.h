/* The pool: queries wait here for an idle connection, which takes all that have gathered as one batch. */
#ifndef GYRE_POSTGRES_POOL_H
#define GYRE_POSTGRES_POOL_H

#include "postgres/connection.h"

typedef struct gyre__postgres_pool {
    gyre_loop *loop;
    gyre_postgres_options options;
    gyre_hook *hook;
    gyre_timer *growth_timer, *batch_timer, *deadlock_timer;
    gyre__list connections, waiting;
    gyre__list begins; /* Those that have left `waiting`, because transactions had all the connections they may have. */
    size_t connection_count, query_count;
    gyre__postgres_call *connecting;
    gyre__postgres_connection *replaced; /* If `connecting` is to take the place of a connection, this is that one. */
    gyre__postgres_call *asking;         /* It asks the server whether the pool is deadlocked. */
    uint64_t next_connect_ns, last_batch_ns;
    bool changed; /* The hook has work to do. */
    bool growing, watches_deadlocks, ended;
    char conninfo[];
} gyre__postgres_pool;

extern const gyre_handle_type gyre__postgres_pool_type;

/** Copies a statement and begins its operation. The caller may change `finish`, and then queues the query. */
int gyre__query_begin(gyre__postgres_pool *pool, const char *sql, const char *const *parameters, gyre_cancel *cancel,
                      gyre_cb *cb, void *arg, gyre__query **query);

/**
 * Queues a query on `connection`, or if that is NULL for the next idle one. In that case a query that is
 * `in_transaction` reserves the connection that it gets.
 */
void gyre__query_queue(gyre__query *query, gyre__postgres_connection *connection);

/** The usual `finish`: it completes the operation and frees the query, or queues it again if that is safe. */
void gyre__query_finish(gyre__query *query, int status);

/* batch.c */

/** Moves the queries that may leave together from the front of `waiting` to an idle connection. */
void gyre__batch_take(gyre__postgres_pool *pool, gyre__postgres_connection *idle);

/** Whether a query waits, and later ones could leave with it. */
bool gyre__batch_can_grow(const gyre__postgres_pool *pool);

/** Puts the oldest of `begins` at the front of `waiting`, if it may begin and no other is there already. */
void gyre__batch_resume_begin(gyre__postgres_pool *pool);

/* deadlock.c */

/** Starts `deadlock_timer`, which runs for as long as a transaction is open. */
void gyre__deadlock_watch(gyre__postgres_pool *pool);

/** The callback of `deadlock_timer`. */
void gyre__deadlock_check(void *pool);

#endif
