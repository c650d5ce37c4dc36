/*
 * PostgreSQL, on libpq: a pool of connections for one loop. It is in libgyre-postgres.
 *
 * A query's result owns a PGresult in `data`, also after most failures, so always pass it to gyre_result_release().
 * Its `count` is the number of rows that were returned or changed. The status is 0 or one of these:
 *   -EREMOTEIO               the server reported an error: see gyre_postgres_error() and gyre_postgres_sqlstate()
 *   -ECONNREFUSED            no connection could be made, so the statement has not run
 *   -ECONNRESET              the connection was lost, so the statement may or may not have run
 *   -EDEADLK                 idle transactions hold up every connection, so the statement has not run
 *   -EMSGSIZE                the result is past `result_limit_bytes`; the statement is cancelled, but may have run
 *   -ECANCELED, -ETIMEDOUT   the token fired; a statement that was sent is cancelled on the server, but may have run
 */
#ifndef GYRE_POSTGRES_H
#define GYRE_POSTGRES_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

/** A pool, or a transaction on one of its connections. */
typedef struct gyre_postgres gyre_postgres;

/** A parameter that stands for SQL's NULL, since a null pointer ends the list. */
#define GYRE_POSTGRES_NULL ((const char *)1)

/** Zero means the default in every field. */
typedef struct gyre_postgres_options {
    unsigned connection_limit; /**< Most connections in use, which are opened as needed: 10, at most 1,024. */
    size_t query_limit;        /**< Most queries that are pending at once: 65,536. */
    bool never_prepare;        /**< Keeps no prepared statements on the server, for poolers that cannot follow them. */
    size_t result_limit_bytes; /**< Most bytes in one result, as the server sends it and as libpq holds it: 1 GiB. */

    /**
     * Reuses a prepared statement after its pipeline, and in transactions, which saves the server planning it
     * again. Set it only if the pool is recreated whenever a column changes its type: values are converted to the old
     * one.
     */
    bool keep_prepared;
} gyre_postgres_options;

/**
 * Checks the form of a connection string, with no I/O, so that a program can refuse a bad argument before it starts.
 *
 * @return 0, or -EINVAL or -ENOMEM with one line of text in `problem`, which has room for `size` bytes.
 */
GYRE_MUST_USE int gyre_postgres_check(const char *conninfo, char *problem, size_t size);

/**
 * Creates a pool. `conninfo` is libpq's connection string or URL, and may be empty to use its environment variables.
 * `options` may be NULL. The first query connects, and reports a mistake in the string.
 *
 * @return 0, or -EINVAL for a URL whose scheme is neither postgresql nor postgres.
 */
GYRE_MUST_USE int gyre_postgres_create(gyre_loop *loop, const char *conninfo, const gyre_postgres_options *options,
                                       gyre_postgres **pool);

/** Refuses new queries, waits for those that are pending and for open transactions, and then disconnects. */
int gyre_postgres_close(gyre_postgres *pool, gyre_cb *cb, void *arg);

/**
 * Runs one statement, with `parameters` as the text of $1, $2 and so on. The list ends in a null pointer, and may
 * itself be NULL. The statement and the parameters are copied.
 *
 * On a pool each statement is a transaction of its own, and those that are pending together run in any order. On a
 * transaction they run in the order of the calls.
 *
 * @return 0, -ENOBUFS past `query_limit` or with more than 65,535 parameters or 1 GiB of them, or -ENOTSUP for COPY and
 *   LISTEN. On a pool it is also -ENOTSUP if the text shows that it would affect other users of the connection, as with
 *   BEGIN, SET, pg_advisory_lock() and CREATE TEMP TABLE. In a transaction it is -ENOTSUP for COMMIT, ROLLBACK, PREPARE
 *   TRANSACTION and any SET but SET LOCAL, SET TRANSACTION and SET CONSTRAINTS. After any of these errors a transaction
 *   cannot commit.
 */
GYRE_MUST_USE int gyre_postgres_query(gyre_postgres *database, const char *sql, const char *const *parameters,
                                      gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Begins a transaction on a connection of its own. The result's `data` is its gyre_postgres, for queries. Releasing the
 * result rolls the transaction back, unless it has been committed.
 */
GYRE_MUST_USE int gyre_postgres_begin(gyre_postgres *pool, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Commits a transaction, which ends its handle whatever the outcome. If one of its statements had failed, the
 * transaction is rolled back, and the status is -ECANCELED or that of the lost connection.
 */
GYRE_MUST_USE int gyre_postgres_commit(gyre_postgres *transaction, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Ends a transaction's handle, and rolls it back once its pending statements have finished. */
int gyre_postgres_rollback(gyre_postgres *transaction);

/** @return A value of a query's result as text, or NULL for SQL's NULL and for a row or column that is not there. */
const char *gyre_postgres_value(const gyre_result *result, size_t row, unsigned column);

/** @return What went wrong, in the words of the server or in one line from libpq. It is "" after a success. */
const char *gyre_postgres_error(const gyre_result *result);

/** @return The server's code for its error, such as "23505" for a duplicate key, or "". */
const char *gyre_postgres_sqlstate(const gyre_result *result);

GYRE_END_DECLS

#endif
