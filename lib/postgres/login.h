/* Opening a connection with the pool's default settings. */
#ifndef GYRE_POSTGRES_LOGIN_H
#define GYRE_POSTGRES_LOGIN_H

#include <libpq-fe.h>

/** This blocks. @return The connection, even if it has failed, or NULL if memory ran out. */
PGconn *gyre__postgres_log_in(const char *conninfo);

#endif
