#include "postgres/login.h"

#include <poll.h>
#include <stdbool.h>
#include <string.h>

enum {
    SILENCE_MS = 1000,
    INT_DIGITS = 9, /* Any number of this length fits in an int. */
};

/*
 * Gives the settings from the connection string, its service and the environment. Only a connection has them all. This
 * one has two hosts for one address, so it fails before it reads the password file or opens a socket.
 */
static PQconninfoOption *read_settings(const char *conninfo)
{
    const char *names[] = {"dbname", "host", "hostaddr", NULL}, *values[] = {conninfo, ",", "none", NULL};
    PGconn *failed = PQconnectStartParams(names, values, 1);
    PQconninfoOption *settings = PQconninfo(failed);
    PQfinish(failed);
    return settings;
}

/* @return NULL if the setting is missing or empty. */
static const char *find(const PQconninfoOption *settings, const char *name)
{
    for (; settings && settings->keyword; settings++)
        if (strcmp(settings->keyword, name) == 0 && settings->val && *settings->val)
            return settings->val;
    return NULL;
}

/* Each entry overrides those before it. The keep-alives find a server that has vanished. */
static PGconn *start_connecting(const char *conninfo)
{
    PQconninfoOption *settings = read_settings(conninfo);
    const char *names[] = {"connect_timeout",
                           "client_encoding",
                           "keepalives_idle",
                           "keepalives_interval",
                           "keepalives_count",
                           "dbname",
                           NULL};
    const char *values[] = {find(settings, "connect_timeout") ?: "10",
                            "UTF8",
                            find(settings, "keepalives_idle") ?: "30",
                            find(settings, "keepalives_interval") ?: "10",
                            find(settings, "keepalives_count") ?: "3",
                            conninfo,
                            NULL};
    PGconn *connection = PQconnectStartParams(names, values, 1);
    PQconninfoFree(settings);
    return connection;
}

static void ignore_notice(void *arg, const char *message)
{
    (void)arg, (void)message;
}

/*
 * PQconnectdbParams() would print the warnings of the login. PQconnectPoll() cannot leave a silent host for the next,
 * so after a silence PQreset() starts again, with libpq's timeout for each host.
 */
static void finish_connecting(PGconn *connection)
{
    PostgresPollingStatusType wanted = PGRES_POLLING_WRITING;
    for (; wanted == PGRES_POLLING_WRITING || wanted == PGRES_POLLING_READING; wanted = PQconnectPoll(connection)) {
        struct pollfd socket = {PQsocket(connection), wanted == PGRES_POLLING_READING ? POLLIN : POLLOUT, 0};
        if (poll(&socket, 1, SILENCE_MS) <= 0) {
            PQreset(connection);
            return;
        }
    }
}

/* @return Whether the timeout is a number that libpq is sure to accept. */
static bool has_plain_timeout(PGconn *connection)
{
    PQconninfoOption *settings = PQconninfo(connection);
    const char *timeout = find(settings, "connect_timeout");
    bool is_plain = timeout && strlen(timeout) <= INT_DIGITS && !timeout[strspn(timeout, "0123456789")];
    PQconninfoFree(settings);
    return is_plain;
}

/* PQconnectPoll() does not read connect_timeout. PQreset() reports a mistake such as "10s" in it. */
PGconn *gyre__postgres_log_in(const char *conninfo)
{
    PGconn *connection = start_connecting(conninfo);
    if (PQstatus(connection) == CONNECTION_BAD)
        return connection;
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    if (has_plain_timeout(connection))
        finish_connecting(connection);
    else
        PQreset(connection);
    return connection;
}
