/*
 * A limit on the memory of responses under way. A response that is not sent from a cached body holds a piece of its
 * file, and an HTTP/2 connection can ask for over a hundred responses at once. While a loop has too many, each
 * connection gets one response at a time, as with HTTP/1.1. So no client waits for another.
 */
#ifndef GYRE_HTTP_ADMISSION_H
#define GYRE_HTTP_ADMISSION_H

#include "http/files/handler.h"
#include "http/files/transfer.h"

/** Whether a request must be admitted before it reads a file. Admission replaces its `handler_state`. */
static inline bool gyre__http_needs_admission(const gyre__http_files *files, const gyre_http_request *request)
{
    return gyre__http_is_version_2(request) && request->handler_state == files;
}

/**
 * Resumes `waiter`, perhaps inside this call, once the request may go on. It then counts until it is over.
 *
 * @return 0, or -ENOMEM and `waiter` is not resumed.
 */
int gyre__http_admit(gyre__http_files *files, gyre_http_request *request, gyre__http_waiter *waiter);

#endif
