#ifndef GYRE_POSTGRES_CONNINFO_H
#define GYRE_POSTGRES_CONNINFO_H

#include <stdbool.h>

/**
 * Rewrites a URL in place as libpq expects it: with no white space around it, and with its scheme in lower case. Other
 * connection strings stay as they are. @return false for a URL whose scheme is not PostgreSQL's.
 */
bool gyre__conninfo_tidy(char *conninfo);

#endif
