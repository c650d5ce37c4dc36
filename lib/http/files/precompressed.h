/*
 * Finding out whether a precompressed file has the content of its source. Times and sizes cannot tell, since a rollback
 * restores old times. So the file is decompressed and compared, once for each pair of ETags, and the store remembers
 * the result for all loops.
 */
#ifndef GYRE_HTTP_PRECOMPRESSED_H
#define GYRE_HTTP_PRECOMPRESSED_H

#include "http/files/handler.h"

typedef struct gyre__http_pair {
    gyre__http_files *files;
    gyre__http_entry *compressed, *source;
    gyre__http_coding coding;
} gyre__http_pair;

/** @return The result that gyre__http_compare() has left in `compressed`, if it is for this version of the source. */
gyre__http_match gyre__http_known_match(const gyre__http_entry *compressed, const gyre__http_entry *source);

/**
 * Calls `fn`, perhaps inside this call, once the result is known or cannot be had. The caller holds the two entries and
 * the request until then.
 */
void gyre__http_compare(gyre__http_pair pair, gyre_http_request *request, gyre_fn *fn, void *arg);

#endif
