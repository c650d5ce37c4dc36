/*
 * The calls of libpq that would hold up the loop. Connecting resolves names and reads password and certificate files
 * even in its non-blocking form, and cancelling has no such form before libpq 17. A long row is copied and freed
 * in one call each, and so is a long query. Each call gets a thread that ends with it. On the CPU pool a silent server
 * would hold up other jobs, and a result would wait behind them.
 */
#ifndef GYRE_POSTGRES_BLOCKING_H
#define GYRE_POSTGRES_BLOCKING_H

#include "postgres/input.h"
#include "postgres/output.h"

#include <gyre/result.h>

#include <pthread.h>

typedef struct gyre__postgres_call gyre__postgres_call;

/**
 * Called on the loop when the thread is done. It takes over `connection`, which a connect gives even if it has failed,
 * and each of the transfer's results.
 */
typedef void gyre__postgres_call_fn(void *arg, PGconn *connection, const gyre__postgres_transfer *transfer);

/** These return the call, or NULL if it could not start. */
gyre__postgres_call *gyre__postgres_connect(gyre_loop *loop, const char *conninfo, gyre__postgres_call_fn *done,
                                            void *arg);

/** Runs `sql`, which must stay valid, on a connection of its own. The transfer has at most one result. */
gyre__postgres_call *gyre__postgres_ask(gyre_loop *loop, const char *conninfo, const char *sql,
                                        gyre__postgres_call_fn *done, void *arg);

/** Takes over `cancel`, which may be NULL. */
gyre__postgres_call *gyre__postgres_cancel(gyre_loop *loop, PGcancel *cancel, gyre__postgres_call_fn *done, void *arg);

/**
 * Writes `batch`, which may be empty, and then runs gyre__postgres_transfer_some(). The call borrows the connection and
 * the queries until `done`, or until `thread` is joined. The caller must join it in any case, since a thread that has
 * used OpenSSL must not end while the process exits.
 */
gyre__postgres_call *gyre__postgres_start_transfer(gyre_loop *loop, PGconn *connection, gyre__postgres_batch batch,
                                                   gyre__postgres_call_fn *done, void *arg, pthread_t *thread);

/** Lets a call finish by itself, with no callback. It may outlive the loop. `call` may be NULL. */
void gyre__postgres_call_abandon(gyre__postgres_call *call);

/** As PQclear(), but a large result is freed on a thread. */
void gyre__postgres_clear(PGresult *result);

/** As PQfinish(), on the CPU pool, for a connection whose buffers may be large. */
void gyre__postgres_finish_large(gyre_loop *loop, PGconn *connection);

#endif
