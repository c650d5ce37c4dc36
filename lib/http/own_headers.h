/* How the library's handlers add a header that a wrapper may have added already, so that a response never has both. */
#ifndef GYRE_HTTP_OWN_HEADERS_H
#define GYRE_HTTP_OWN_HEADERS_H

#include "http/response.h"

/** Adds a header unless the response has one of that name. It is for a policy, such as caching, that is the user's. */
static inline int gyre__http_default_header(gyre_http_request *request, const char *name, const char *value)
{
    request = gyre_stamp_object(request);
    if (!request)
        return -EBADF;
    return gyre__http_response_has(request, name) ? 0 : gyre_http_add_header(request, name, value);
}

/** Adds a header in place of any of that name. It is for a fact, such as the type of a body that the library writes. */
static inline int gyre__http_replace_header(gyre_http_request *request, const char *name, const char *value)
{
    request = gyre_stamp_object(request);
    if (!request)
        return -EBADF;
    uint32_t earlier_count = request->response_field_count, kept = 0;
    int status = gyre_http_add_header(request, name, value);
    if (status < 0)
        return status;
    gyre_http_field *fields = request->response_fields;
    for (uint32_t i = 0; i < request->response_field_count; i++)
        if (i >= earlier_count || !gyre__span_is(gyre__http_name(&fields[i]), name))
            fields[kept++] = fields[i];
    request->response_field_count = kept;
    return 0;
}

#endif
