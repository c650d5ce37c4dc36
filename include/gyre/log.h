/*
 * A log that any thread may add lines to, and that one loop writes. Link with libgyre-web.
 *
 * Adding a line never waits for the file. Lines stay whole, and those of one thread keep their order. If the disk is
 * full or the log falls 16 MiB behind, lines are dropped, and standard error says how many.
 */
#ifndef GYRE_LOG_H
#define GYRE_LOG_H

#include <gyre/http.h>

GYRE_BEGIN_DECLS

#define GYRE_LOG_LINE_LIMIT_BYTES 8192

typedef struct gyre_log gyre_log;

/**
 * Opens `path` for appending, with the mode 0640 if it is new. "-" is standard output, and NULL is standard error. The
 * path is copied. This call is meant for start-up, and may wait for a disk.
 */
GYRE_MUST_USE int gyre_log_open(const char *path, gyre_log **log);

/** Chooses the loop that writes. Call it once, on that loop's thread. Lines that were added before wait until then. */
GYRE_MUST_USE int gyre_log_start(gyre_log *log, gyre_loop *loop);

/**
 * Adds one line, and ends it with a newline. Control characters, newlines among them, are written as \xHH, so no text
 * can forge a line or control a terminal. A text past GYRE_LOG_LINE_LIMIT_BYTES is cut, and ends in "...".
 */
void gyre_log_printf(gyre_log *log, const char *format, ...) __attribute__((format(printf, 2, 3)));

/** Adds a request in the combined format. Make it an HTTP server's `log`, with the log as `log_arg`. */
void gyre_log_request(void *log, const gyre_http_request *request, int status, uint64_t body_bytes);

/** Opens the path again, as after a rotation. No line is lost. Any thread may call this. */
void gyre_log_reopen(gyre_log *log);

/**
 * Gives the last lines a second to be written, reports how many were lost, and frees the log. Call it once its loop has
 * been destroyed. `log` may be NULL.
 */
void gyre_log_destroy(gyre_log *log);

GYRE_END_DECLS

#endif
