/* What a relay changes in the heads that it passes on. */
#ifndef GYRE_HTTP_CLIENT_FORWARD_H
#define GYRE_HTTP_CLIENT_FORWARD_H

#include "http/client/client.h"
#include "http/fields.h"

/**
 * Makes the call and the plan that send `request` upstream. The caller frees `call->headers`, which are the loop's
 * memory, also after an error.
 */
int gyre__forward_request(gyre_http_request *request, const gyre_http_relay_options *options, gyre_http_call *call,
                          gyre__plan *plan);

/** Adds to `request`'s response those headers of `response` that go end to end. The last two are for Location. */
int gyre__forward_response(gyre_http_request *request, const gyre_http_response *response, const char *to,
                           const char *prefix);

/**
 * Calls `add` for each trailer that is passed on, until it fails. Some servers merge trailers into the headers, so what
 * is dropped from `headers` is dropped here too. `own_names` holds the names of the headers that the options add.
 * Each name ends in a NUL, and an empty name ends the list.
 */
int gyre__forward_trailers(const gyre__http_fields *headers, const gyre__http_fields *trailers, const char *own_names,
                           int (*add)(void *arg, const gyre_http_field *trailer), void *arg);

#endif
