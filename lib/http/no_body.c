#include "http/no_body.h"

#include "http/body.h"

enum {
    HEAD_HANDLER_SECONDS = 1,
    HEAD_HANDLER_WRITES = 10000,
};

/* The handler sees a client that has left, but the connection goes on. It may end the request inside this call. */
static void stop_head_handler(void *arg)
{
    gyre_http_request *request = arg;
    if (request->ended || request->refused || request->failure)
        return;
    request->refused = true;
    request->body_status = -ECONNRESET;
    gyre__http_body_interrupt(request, -ECONNRESET);
    request->transport->want_body(request);
    gyre_cancel *token = gyre_http_token(request);
    if (token)
        gyre_cancel_fire(token);
}

/* Writes for HEAD send nothing and so never fail. A handler that streams until its client leaves would never end. */
int gyre__http_limit_head_handler(gyre_http_request *request)
{
    int status = gyre_timer_create(request->loop, stop_head_handler, request, &request->head_timer)
                     ?: gyre_timer_start(request->head_timer, HEAD_HANDLER_SECONDS * GYRE_SECOND, 0);
    if (status < 0)
        request->transport->abort(request, status);
    return status;
}

/* A handler that never pauses would spin for all of its time, and a virtual clock would never reach the end of it. */
int gyre__http_skip_write(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    if (request->head_timer && ++request->head_write_count == HEAD_HANDLER_WRITES)
        gyre_timer_start(request->head_timer, 0, 0);
    if (!cb)
        return gyre_cancel_status(cancel);
    gyre_op *op = NULL;
    int status = gyre_op_begin(request->loop, 0, NULL, cancel, cb, arg, &op);
    if (status == 0)
        gyre_op_complete(op, (gyre_result){0});
    return status;
}
