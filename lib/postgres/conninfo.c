/* Checking a connection string. libpq takes any text that has neither "=" nor its exact scheme as a database's name. */
#include "postgres/conninfo.h"

#include "base/ascii.h"

#include <gyre/postgres.h>

#include <errno.h>
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char white_space[] = " \t\r\n";

static bool is_url(const char *conninfo)
{
    const char *slashes = strstr(conninfo, "://");
    return slashes && slashes < strchrnul(conninfo, '=');
}

bool gyre__conninfo_tidy(char *conninfo)
{
    if (!is_url(conninfo))
        return true;
    const char *start = conninfo + strspn(conninfo, white_space);
    size_t size = strlen(start);
    while (strchr(white_space, start[size - 1]))
        size--;
    memmove(conninfo, start, size);
    conninfo[size] = '\0';
    for (char *at = conninfo; *at != ':'; at++)
        *at = gyre__lower(*at);
    return strncmp(conninfo, "postgresql://", strlen("postgresql://")) == 0 ||
           strncmp(conninfo, "postgres://", strlen("postgres://")) == 0;
}

static int complain(int status, const char *text, char *problem, size_t size)
{
    snprintf(problem, size, "%.*s", (int)strcspn(text, "\n"), text);
    return status;
}

static int check(char *conninfo, char *problem, size_t size)
{
    if (!gyre__conninfo_tidy(conninfo))
        return complain(-EINVAL, "the URL's scheme is neither postgresql nor postgres", problem, size);
    if (!is_url(conninfo) && !strchr(conninfo, '='))
        return 0;
    char *error = NULL;
    PQconninfoOption *options = PQconninfoParse(conninfo, &error);
    int status = options ? 0 : complain(error ? -EINVAL : -ENOMEM, error ?: "out of memory", problem, size);
    PQconninfoFree(options);
    PQfreemem(error);
    return status;
}

int gyre_postgres_check(const char *conninfo, char *problem, size_t size)
{
    if (!conninfo)
        return complain(-EINVAL, "there is no connection string", problem, size);
    char *copy = strdup(conninfo);
    int status = copy ? check(copy, problem, size) : complain(-ENOMEM, "out of memory", problem, size);
    free(copy);
    return status;
}
