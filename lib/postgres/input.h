/* Taking results from libpq, on whichever thread has the connection. */
#ifndef GYRE_POSTGRES_INPUT_H
#define GYRE_POSTGRES_INPUT_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stddef.h>

/** What a round of reading and writing has given. */
typedef struct gyre__postgres_transfer {
    PGresult **results;
    size_t count;
    bool failed, has_output;
} gyre__postgres_transfer;

/** Reads what the socket has. @return false if the connection has failed. */
bool gyre__postgres_read(PGconn *pq);

/** @return The next result that is complete, or NULL. */
PGresult *gyre__postgres_next_result(PGconn *pq);

/** Reads and writes until there are results, or the socket is quiet, or a few milliseconds have passed. */
gyre__postgres_transfer gyre__postgres_transfer_some(PGconn *pq);

#endif
