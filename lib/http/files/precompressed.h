/*
 * Finding out whether a precompressed file has the content of its source. Times and sizes cannot tell, since a rollback
 * restores old times. So the file is decompressed and compared, once for each pair of ETags, and the store remembers
 * the result for all loops.
 */
#ifndef GYRE_HTTP_PRECOMPRESSED_H
#define GYRE_HTTP_PRECOMPRESSED_H

#include "http/files/handler.h"

/** Starts a comparison in the background if the result is not known yet. The stop of `request`'s server ends it. */
gyre__http_match gyre__http_match_source(gyre__http_files *files, gyre_http_request *request,
                                         gyre__http_entry *compressed, gyre__http_coding coding,
                                         gyre__http_entry *source);

#endif
