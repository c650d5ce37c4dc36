/* Streamed responses that send no body: those to HEAD, and 204, 205 and 304. */
#ifndef GYRE_HTTP_NO_BODY_H
#define GYRE_HTTP_NO_BODY_H

#include "http/request.h"

/** Limits how long the handler of a HEAD request goes on after the head. A failure cuts the response off. */
int gyre__http_limit_head_handler(gyre_http_request *request);

/** Completes a write without the transport, where cancelling it would cut off the connection's other responses. */
int gyre__http_skip_write(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg);

#endif
