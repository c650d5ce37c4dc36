/*
 * The body of a response that is sent from an open file. The file can be overwritten while it is sent, so the last
 * bytes leave only once it has been found unchanged. Otherwise the response is cut off, and cannot be taken for a whole
 * one.
 */
#ifndef GYRE_HTTP_TRANSFER_H
#define GYRE_HTTP_TRANSFER_H

#include "http/files/cache/cache.h"
#include "http/files/conditions.h"
#include "http/response.h"

static inline bool gyre__http_is_version_2(const gyre_http_request *request)
{
    return request->version[sizeof "HTTP/" - 1] == '2';
}

/** A text, and the range of the file that follows it. Only one of the two may be empty. */
typedef struct gyre__http_part {
    gyre__span text;
    gyre__http_range range;
} gyre__http_part;

/** Ends a request whose head has been sent, with parts of the entry's file. The array and the texts are copied. */
void gyre__http_end_with_parts(gyre_http_request *request, gyre__http_entry *entry, const gyre__http_part *parts,
                               size_t count);

#endif
