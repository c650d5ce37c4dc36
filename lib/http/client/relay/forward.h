/* What a relay changes in the heads that it passes on. */
#ifndef GYRE_HTTP_CLIENT_FORWARD_H
#define GYRE_HTTP_CLIENT_FORWARD_H

#include "http/client/client.h"

/** A request as it goes upstream. */
typedef struct gyre__forwarded {
    gyre_http_call call;
    gyre__plan plan;
    char *target; /* Holds the plan's target, if that is not the request's own. */
} gyre__forwarded;

/** Fills in `forwarded`, which the caller frees, also after an error. */
int gyre__forward_request(gyre_http_request *request, const gyre_http_relay_options *options,
                          gyre__forwarded *forwarded);
void gyre__forwarded_free(gyre_loop *loop, const gyre__forwarded *forwarded);

/** Adds to `request`'s response those headers of `response` that go end to end. `to` and `prefix` are the options'. */
int gyre__forward_response(gyre_http_request *request, const gyre_http_response *response, const char *to,
                           const char *prefix);

#endif
