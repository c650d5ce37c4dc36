/*
 * A handler that serves a folder: GET and HEAD, ranges, conditionals, index.html and precompressed twins.
 * Link with libgyre-http.
 *
 * It caches what it serves, and a file that has been written or replaced on a local disk is never served stale to a
 * later request. What inotify does not report, such as a write through mmap, shows within five seconds.
 */
#ifndef GYRE_HTTP_FILES_H
#define GYRE_HTTP_FILES_H

#include <gyre/http.h>

GYRE_BEGIN_DECLS

typedef struct gyre_http_files gyre_http_files;

/** Zero means the default in every field. Texts are copied. */
typedef struct gyre_http_files_options {
    const char *prefix;        /**< The path at which the folder is mounted, such as "/static": "/". */
    const char *cache_control; /**< The value of a Cache-Control header for files, up to 256 bytes: none. */
    bool list;                 /**< Lists a folder that has no index.html. Otherwise it gets 404. */
    bool follow_links;         /**< Follows symbolic links that are absolute or lead out of the folder. */
    bool show_hidden;          /**< Serves and lists names that begin with a dot. ".well-known" always is. */
    bool no_precompressed;     /**< Never sends NAME.br or NAME.gz for NAME. */
    bool no_cache;             /**< Opens the file for every request. */
    size_t cache_bytes;        /**< Memory for the cache: 128 MiB. */
    unsigned cache_open_files; /**< Large files that the cache keeps open: 128. */
} gyre_http_files_options;

/**
 * Creates a handler for the folder at `path`, on one loop. It goes by the path, so the folder may be replaced while it
 * is served. `options` may be NULL.
 *
 * @return 0, or why the folder cannot be entered now, such as -ENOENT, -ENOTDIR or -EACCES.
 */
int gyre_http_files_create(gyre_loop *loop, const char *path, const gyre_http_files_options *options,
                           gyre_http_files **files);

/**
 * Ends the request with the file that it names, or with an error. Make it a server's handler, or call it from yours.
 * Headers added before go out with the answer, whatever that is.
 */
void gyre_http_files_serve(void *files, gyre_http_request *request);

/** Frees the handler, once it has answered the requests that it was given. */
int gyre_http_files_close(gyre_http_files *files, gyre_cb *cb, void *arg);

/** @return The Content-Type for a file name, by its extension in any letter case, or "application/octet-stream". */
const char *gyre_http_content_type(const char *name);

GYRE_END_DECLS

#endif
