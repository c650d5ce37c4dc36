/* The results of queries. */
#include "postgres/result.h"

#include "postgres/blocking.h"

#include <gyre/postgres.h>

#include <stdlib.h>
#include <string.h>

static void release(const gyre_result *result)
{
    gyre__postgres_clear(result->data);
}

/*
 * libpq's own messages have several lines, and cannot be changed in place. A failed result has no columns, so a
 * one-line copy is stored in it as a column name.
 */
static void keep_message(PGresult *failed)
{
    char line[1024];
    size_t size = 0;
    for (const char *at = PQresultErrorMessage(failed); *at && size < sizeof line - 1; at++)
        if (!strchr(" \t\n", *at))
            line[size++] = *at;
        else if (at[1] && !strchr(" \t\n", at[1]))
            line[size++] = ' ';
    line[size] = '\0';
    if (size > 0)
        PQsetResultAttrs(failed, 1, &(PGresAttDesc){.name = line});
}

gyre_result gyre__postgres_result(int status, PGresult *rows)
{
    if (!rows)
        return (gyre_result){.status = status};
    size_t count = 0;
    if (status == 0)
        count = PQnfields(rows) > 0 ? (size_t)PQntuples(rows) : strtoul(PQcmdTuples(rows), NULL, 10);
    else if (!PQresultErrorField(rows, PG_DIAG_MESSAGE_PRIMARY))
        keep_message(rows);
    return (gyre_result){.status = status, .count = count, .data = rows, .release = release};
}

/* If a promise has several reactions, each gets the rows, but only the first gets `release`. */
static const PGresult *rows_of(const gyre_result *result)
{
    return result && (!result->release || result->release == release) ? result->data : NULL;
}

const char *gyre_postgres_value(const gyre_result *result, size_t row, unsigned column)
{
    const PGresult *rows = rows_of(result);
    if (row >= (size_t)PQntuples(rows) || column >= (unsigned)PQnfields(rows) ||
        PQgetisnull(rows, (int)row, (int)column))
        return NULL;
    return PQgetvalue(rows, (int)row, (int)column);
}

const char *gyre_postgres_error(const gyre_result *result)
{
    if (!result || result->status >= 0)
        return "";
    const PGresult *rows = rows_of(result);
    const char *message = PQresultErrorField(rows, PG_DIAG_MESSAGE_PRIMARY);
    return message ?: PQnfields(rows) > 0 ? PQfname(rows, 0) : gyre_result_explain(result);
}

const char *gyre_postgres_sqlstate(const gyre_result *result)
{
    const char *code = result && result->status < 0 ? PQresultErrorField(rows_of(result), PG_DIAG_SQLSTATE) : NULL;
    return code ? code : "";
}
