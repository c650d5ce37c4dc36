/*
 * A handler that serves a directory: GET and HEAD, ranges, conditional requests, index.html and compression.
 * Link with libgyre-http.
 *
 * It caches files of local file systems. A request that is sent after a file was written or replaced gets the new
 * content, and a download fails if its file is overwritten. A write through a live mapping may show a second late.
 */
#ifndef GYRE_HTTP_FILES_H
#define GYRE_HTTP_FILES_H

#include <gyre/http.h>

GYRE_BEGIN_DECLS

typedef struct gyre_http_files gyre_http_files;

/**
 * Zero means the default in every field. Texts are copied.
 *
 * The two limits are for the process: all handlers that have the same limits share one cache budget, on any loops.
 */
typedef struct gyre_http_files_options {
    const char *prefix;        /**< The URL path at which the directory appears, such as "/static": "/". */
    const char *cache_control; /**< Cache-Control for files, up to 256 bytes: "no-cache" if backdated, else none. */
    bool list;                 /**< Lists a directory that has no index.html. Otherwise it gets 404. */
    bool follow_links;         /**< Follows symlinks that are absolute or lead out of the directory. */
    bool show_hidden;          /**< Serves and lists names that begin with a dot. ".well-known" always is. */
    bool no_precompressed;     /**< Never sends NAME.br or NAME.gz for NAME. */
    bool no_cache;             /**< Opens the file for every request. */
    size_t cache_bytes;        /**< Memory for the cache: 128 MiB, and at most a quarter of the memory limit. */
    unsigned cache_open_files; /**< Large files kept open: 1,024, and at most an eighth of RLIMIT_NOFILE. */
    bool compress;             /**< Compresses cached text files on the CPU pool. No request waits for that. */
    const char *fallback;      /**< A file in the directory, such as "index.html", for missing paths that are pages. */
    const char *not_found; /**< A file in the directory, such as "404.html", that is the body of a 404 if it exists. */
    const char *const *headers; /**< Lines such as "X-Frame-Options: DENY" for every response, and then NULL. */
} gyre_http_files_options;

/**
 * Creates a handler for the directory at `path`, on one loop. The handler follows the path, so the directory may be
 * replaced while it is served. `options` may be NULL.
 *
 * This call is meant for start-up: it waits while it checks the directory and reads the system's limits and types.
 *
 * @return 0, why the directory cannot be entered now, such as -ENOENT, -ENOTDIR or -EACCES; or -EINVAL for a bad
 * option, such as a header that is malformed or that describes one body, as Content-Type and ETag do.
 */
GYRE_MUST_USE int gyre_http_files_create(gyre_loop *loop, const char *path, const gyre_http_files_options *options,
                                         gyre_http_files **files);

/**
 * Ends the request with the file that it names, or with an error. Make it a server's handler, or call it from yours.
 * Headers that were added before are sent with the response, whatever its status. A Cache-Control among them takes the
 * place of the one from the options.
 */
void gyre_http_files_serve(void *files, gyre_http_request *request);

/** Frees the handler, once it has sent the responses to the requests that it was given. */
int gyre_http_files_close(gyre_http_files *files, gyre_cb *cb, void *arg);

/**
 * Finds the Content-Type for a file name by its extension, in any letter case. A text type ends in "; charset=utf-8",
 * so it is for content that you know to be UTF-8. Any thread may call this. The first call reads /etc/mime.types,
 * unless a handler has been created, so make it at start-up.
 *
 * @return A text that stays valid. For an unknown extension it is "application/octet-stream".
 */
const char *gyre_http_content_type(const char *name);

GYRE_END_DECLS

#endif
