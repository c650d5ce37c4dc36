/* The access log, in the combined format. Each loop appends its own whole lines to a file, with no lock. */
#ifndef GYRE_SERVE_LOG_H
#define GYRE_SERVE_LOG_H

#include <gyre/http.h>

typedef struct access_log access_log;

/** Exits unless a log can be written at `path`, where "-" is standard output. */
void access_log_check(const char *path);

/** Opens the log for one loop, which opens it again on each SIGHUP. `path` is borrowed. Loops call it in turn. */
int access_log_open(gyre_loop *loop, const char *path, access_log **log);

/** A gyre_http_log_fn. */
void access_log_write(void *log, const gyre_http_request *request, int status, uint64_t body_bytes);

/** Frees a log, or does nothing with NULL. Call it when the loop has ended its work. */
void access_log_close(access_log *log);

#endif
