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

/* A cause is never freed, so it cannot be the server's own message. */
static const char *cause_of(int status, const PGresult *failed)
{
    static const char *const causes[][2] = {
        {"22", "PostgreSQL refused a value"},
        {"23505", "PostgreSQL refused a duplicate key"},
        {"23", "the statement violates a constraint in PostgreSQL"},
        {"25P02", "an earlier statement of the PostgreSQL transaction had failed"},
        {"40", "PostgreSQL rolled the transaction back, because it conflicts with another"},
        {"42501", "PostgreSQL denied permission"},
        {"42", "PostgreSQL refused the statement's syntax, or a name or type in it"},
        {"", "PostgreSQL reported an error"},
    };
    const char *code = PQresultErrorField(failed, PG_DIAG_SQLSTATE) ?: "";
    size_t i = 0;
    while (strncmp(code, causes[i][0], strlen(causes[i][0])) != 0)
        i++;
    return status == -EREMOTEIO ? causes[i][1] : NULL;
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
    return (gyre_result){.status = status,
                         .count = count,
                         .data = rows,
                         .release = release,
                         .cause = status < 0 ? cause_of(status, rows) : NULL};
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
    if (result->status == -ENOTSUP)
        return "COPY and LISTEN are not supported, nor statements that begin or end a transaction or change a shared "
               "session; use gyre_postgres_begin(), and in it SET LOCAL, set_config(), advisory locks, temporary "
               "tables or PREPARE";
    if (result->status == -EPERM && !result->cause)
        return "the pool belongs to another thread's loop; create one pool on each loop";
    if (result->status == -EBADF && !result->cause)
        return "the transaction has ended, the pool has been closed, or the token has been destroyed";
    const PGresult *rows = rows_of(result);
    const char *message = PQresultErrorField(rows, PG_DIAG_MESSAGE_PRIMARY);
    return message ?: PQnfields(rows) > 0 ? PQfname(rows, 0) : gyre_result_explain(result);
}

const char *gyre_postgres_sqlstate(const gyre_result *result)
{
    const char *code = result && result->status < 0 ? PQresultErrorField(rows_of(result), PG_DIAG_SQLSTATE) : NULL;
    return code ? code : "";
}
