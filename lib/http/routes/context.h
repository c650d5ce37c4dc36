/* What a request keeps for routes, values and settings. It is allocated on first use, so others pay nothing for it. */
#ifndef GYRE_HTTP_ROUTES_CONTEXT_H
#define GYRE_HTTP_ROUTES_CONTEXT_H

#include "http/request.h"
#include "http/routes/values.h"

typedef struct gyre__http_context {
    gyre__http_fields params; /* `items` is NULL until they have been parsed. */
    gyre__http_values query, cookies, form;
    gyre__span path; /* Set only for a path with an encoded slash: see gyre__http_decode_segments(). */
    const struct gyre__http_route *first_route; /* Set only for a request that was passed on to another router. */
    struct gyre__http_upload *upload;
    gyre_subscription *deadline;
    int timeout_status;
    void *user_data;
    struct gyre__http_end_hook *end_hooks;
} gyre__http_context;

/**
 * Allocates memory that is freed with the request.
 *
 * The calls that look up a value cannot report a failure, and a missing value must not lead to a wrong response. So if
 * memory has run out, this and gyre__http_context_of() refuse the request with 503 before they return NULL.
 */
void *gyre__http_context_alloc(gyre_http_request *request, size_t size);

gyre__http_context *gyre__http_context_of(gyre_http_request *request);

/** Checks a request that a user passed in, and finds its context. */
int gyre__http_context_open(gyre_http_request *request, gyre__http_context **context);

/** Responds with `status` in the handler's place. The handler's reads and responses then fail with `error`. */
void gyre__http_give_up(gyre_http_request *request, int error, int status);

#endif
