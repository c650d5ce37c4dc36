/* Giving a request to the server's handler. */
#ifndef GYRE_HTTP_DISPATCH_H
#define GYRE_HTTP_DISPATCH_H

#include "http/request.h"

/** Runs the handler. If `refusal` is not 0, it ends the request with that status instead. */
void gyre__http_dispatch(gyre_http_request *request, int refusal);

/** Calls the server's log function for a request that was dispatched and is over. */
void gyre__http_log(const gyre_http_request *request);

/** Gives the request to `handler` in a new fiber, under the request's token. If none can start, it sends 503. */
void gyre__http_run_in_fiber(gyre_http_request *request, gyre_http_handler *handler, void *arg);

#endif
