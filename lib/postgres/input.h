/* Taking results from libpq, on whichever thread has the connection. */
#ifndef GYRE_POSTGRES_INPUT_H
#define GYRE_POSTGRES_INPUT_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    /* libpq never shrinks its buffers. A connection is replaced if one of them may have grown past this size. */
    GYRE__POSTGRES_LARGE_BUFFER_BYTES = 4 << 20
};

/** What a round of reading and writing has given. */
typedef struct gyre__postgres_transfer {
    PGresult **results;
    size_t count;
    bool failed, has_output;
    bool had_long_message; /* A row or an error was larger than GYRE__POSTGRES_LARGE_BUFFER_BYTES. */
} gyre__postgres_transfer;

/** Reads what the socket has. @return false if the connection has failed. */
bool gyre__postgres_read(PGconn *pq);

/** @return The next result that is complete, or NULL. */
PGresult *gyre__postgres_next_result(PGconn *pq);

/** Reads and writes until there are results, or the socket is quiet, or a few milliseconds have passed. */
gyre__postgres_transfer gyre__postgres_transfer_some(PGconn *pq);

#endif
