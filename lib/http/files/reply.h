/* The response for a file that has been found: whole, in ranges, or only a status. */
#ifndef GYRE_HTTP_REPLY_H
#define GYRE_HTTP_REPLY_H

#include "http/files/conditions.h"
#include "http/files/handler.h"

/** One form in which a file can be sent. */
typedef struct gyre__http_variant {
    gyre__http_entry *entry; /* It has the bytes and the validators. */
    gyre__http_coding coding;
} gyre__http_variant;

/** Ends a GET or HEAD of `file`, which gives the response its type. */
void gyre__http_reply(const gyre__http_files *files, gyre_http_request *request, const gyre__http_entry *file,
                      gyre__http_variant variant, gyre__http_asked asked, int64_t now_seconds);

/** Ends the request with all of `file` under an error's status, whatever conditions and ranges it has. */
void gyre__http_reply_with_error_page(const gyre__http_files *files, gyre_http_request *request, gyre__http_entry *file,
                                      int status);

#endif
