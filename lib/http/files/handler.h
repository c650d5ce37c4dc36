/* The file handler's state, and what its responses have in common. */
#ifndef GYRE_HTTP_HANDLER_H
#define GYRE_HTTP_HANDLER_H

#include "http/files/cache/root.h"
#include "http/response.h"

#include <gyre/http_files.h>
#include <gyre/sync.h>

/** The state behind a gyre_http_files. Requests that wait, listings and cache entries retain it. */
typedef struct gyre__http_files {
    bool list, show_hidden, precompressed, compresses;
    gyre__span prefix;                /* Without a slash at its end. */
    gyre__span cache_control;         /* With no data if the option was not given. */
    const char *fallback, *not_found; /* Paths below the root, or NULL. */
    size_t header_count;
    gyre__http_accepted accepted; /* What the last Accept-Encoding meant. Most clients send the same one. */
    uint8_t accepted_bytes;
    char accepted_text[47];
    gyre__http_cache cache;
    gyre__http_root root;
    int socket_queries; /* For downloads: see peer.h. */
    size_t admitted;
    gyre__table connections;        /* Those that have an admitted request: see admission.h. */
    gyre__list compressions;        /* Files that wait to be compressed. The first one is in progress. */
    gyre_semaphore comparisons[64]; /* Large precompressed files take turns here, by the highest bit of their size. */
    gyre_http_field headers[];      /* The texts of all options follow them. */
} gyre__http_files;

/** @return The state of an open handler on this thread, or NULL. */
gyre__http_files *gyre__http_files_of(const gyre_http_files *handle);

/** Whether a name in a directory is kept from clients. `name` ends at a slash or NUL. */
bool gyre__http_files_hide(const gyre__http_files *files, const char *name);

/** Finds the status that goes with a failure to open or read, or ends the request with it. */
int gyre__http_status_for(int error);
void gyre__http_respond_error(gyre_http_request *request, int error);

#endif
