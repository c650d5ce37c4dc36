/* The calls on a response that are for the library's own handlers and transports. */
#ifndef GYRE_HTTP_RESPONSE_H
#define GYRE_HTTP_RESPONSE_H

#include "http/request.h"

/**
 * Adds fields to the response without checking them. The array is copied, and the texts are borrowed until the head has
 * been sent. The caller sets `has_type` if one of them is Content-Type.
 *
 * @return 0, or -ENOMEM.
 */
int gyre__http_lend_fields(gyre_http_request *request, const gyre_http_field *fields, size_t count);

static inline bool gyre__http_response_has(const gyre_http_request *request, const char *name)
{
    const gyre_http_field *fields = request->response_fields;
    return gyre__http_search_fields(fields, fields + request->response_field_count, name) != NULL;
}

/** Responds in the handler's place, and makes the request its connection's last. A streamed response is cut off. */
void gyre__http_refuse(gyre_http_request *request, int status);

/** Fails the handler's reads with `error`, and refuses the request with `status`. */
void gyre__http_refuse_body(gyre_http_request *request, int error, int status);

#endif
