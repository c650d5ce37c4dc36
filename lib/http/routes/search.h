/* Finding a value by its name. */
#ifndef GYRE_HTTP_ROUTES_SEARCH_H
#define GYRE_HTTP_ROUTES_SEARCH_H

#include "http/routes/values.h"

/** @return The first value with exactly this name, or NULL if there is none or it has a NUL in it. */
const char *gyre__http_value_named(const gyre__http_fields *fields, const char *name);

/** The same for a finished list, which may be NULL. A long list that is searched often gets an index. */
const char *gyre__http_values_search(gyre__http_values *values, const char *name);

#endif
