/* How a transport hands a request's body to the handler, or to the library's own readers. */
#ifndef GYRE_HTTP_BODY_H
#define GYRE_HTTP_BODY_H

#include "http/request.h"

/**
 * Gives the next bytes to the pending read, or discards them if there is none. They lie in one of the loop's buffers.
 * The transport sets `body_complete` first if they are the last.
 *
 * @return 0, or -EMSGSIZE past the limit, in which case the transport refuses the body with 413.
 */
int gyre__http_body_receive(gyre_http_request *request, gyre__span content);

/** Ends the pending read, if there is one, with `status`. */
void gyre__http_body_interrupt(gyre_http_request *request, int status);

/** Fails the pending read and all later ones. */
void gyre__http_body_fail(gyre_http_request *request, int status);

/** Records that the transport can carry nothing more of this request, in either direction. */
void gyre__http_fail(gyre_http_request *request, int status);

/** As gyre_http_read(), for a reader such as the form parser. Once it has taken bytes, the handler's own reads fail. */
int gyre__http_read_internally(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg);

#endif
