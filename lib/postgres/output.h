/* Giving queries to libpq, on whichever thread has the connection. */
#ifndef GYRE_POSTGRES_OUTPUT_H
#define GYRE_POSTGRES_OUTPUT_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stddef.h>

/** Queries that follow one another in a connection's `sent` list. */
typedef struct gyre__postgres_batch {
    struct gyre__query *first;
    size_t count, longest_bytes;
    bool is_tcp;
} gyre__postgres_batch;

/**
 * Copies the queries to libpq's buffer, from which some or all of them may be sent.
 *
 * @return false if the connection has failed. The queries that libpq has not seen are then marked as repeatable.
 */
bool gyre__postgres_write(PGconn *pq, gyre__postgres_batch batch);

#endif
