#include "postgres/input.h"

#include <gyre/timer.h>

#include <poll.h>
#include <stdlib.h>

enum {
    QUIET_MS = 1,
    /* The loop checks the size of a result between two transfers. */
    TRANSFER_NS = 4000000,
};

/* The reference is weak, since libpq may have been built without OpenSSL. */
__attribute__((weak)) int SSL_pending(const void *ssl);

/* Bytes that OpenSSL has decrypted and libpq has not yet taken do not make the socket readable. */
bool gyre__postgres_read(PGconn *pq)
{
    for (;;) {
        if (!PQconsumeInput(pq))
            return false;
        const void *ssl = SSL_pending ? PQsslStruct(pq, "OpenSSL") : NULL;
        if (!ssl || SSL_pending(ssl) == 0)
            return true;
    }
}

/* libpq gives NULL after each command's result. Two in a row mean that it has no more to give. */
PGresult *gyre__postgres_next_result(PGconn *pq)
{
    PGresult *result = NULL;
    for (int tries = 0; !result && tries < 2 && !PQisBusy(pq); tries++)
        result = PQgetResult(pq);
    return result;
}

/* libpq's input buffer holds one row at a time, so many short rows do not enlarge it. */
static bool has_long_message(const PGresult *result)
{
    if (PQresultMemorySize(result) <= GYRE__POSTGRES_LARGE_BUFFER_BYTES)
        return false;
    int row_count = PQntuples(result), column_count = PQnfields(result);
    for (int row = 0; row < row_count; row++) {
        size_t bytes = 0;
        for (int column = 0; column < column_count; column++)
            bytes += (size_t)PQgetlength(result, row, column);
        if (bytes > GYRE__POSTGRES_LARGE_BUFFER_BYTES)
            return true;
    }
    return row_count == 0;
}

static bool collect_results(gyre__postgres_transfer *self, PGconn *pq)
{
    for (PGresult *result; (result = gyre__postgres_next_result(pq));) {
        PGresult **results = reallocarray(self->results, self->count + 1, sizeof(PGresult *));
        if (!results) {
            PQclear(result);
            return false;
        }
        self->results = results;
        results[self->count++] = result;
        self->had_long_message |= has_long_message(result);
        if (PQstatus(pq) == CONNECTION_BAD)
            return false;
    }
    return true;
}

gyre__postgres_transfer gyre__postgres_transfer_some(PGconn *pq)
{
    gyre__postgres_transfer self = {0};
    for (uint64_t end_ns = gyre_now_ns() + TRANSFER_NS;;) {
        int unwritten = gyre__postgres_read(pq) ? PQflush(pq) : -1;
        self.has_output = unwritten > 0;
        self.failed = unwritten < 0 || !collect_results(&self, pq);
        struct pollfd socket = {PQsocket(pq), self.has_output ? POLLIN | POLLOUT : POLLIN, 0};
        if (self.failed || self.count > 0 || gyre_now_ns() >= end_ns || poll(&socket, 1, QUIET_MS) <= 0)
            return self;
    }
}
