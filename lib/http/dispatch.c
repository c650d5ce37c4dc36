#include "http/dispatch.h"

/* A request that the handler forgot would hold its connection for good. Half a response must not look whole. */
static void run_fiber(void *arg)
{
    gyre_http_request *request = gyre_stamp_object(arg);
    if (!request || request->ended) /* A wrapper has passed the request on, and then ended it too. */
        return;
    gyre_http_handler *handler = request->fiber_handler;
    request->fiber_handler = NULL;
    request->fiber_frame = &request;
    gyre_fiber_name_after((const void *)handler);
    handler(request->fiber_arg, gyre_stamp_pointer(request));
    if (request && request->status)
        gyre_http_abort(request);
    else if (request)
        gyre_http_end(request);
}

void gyre__http_run_in_fiber(gyre_http_request *request, gyre_http_handler *handler, void *arg)
{
    request->fiber_handler = handler;
    request->fiber_arg = arg;
    void *stamped = gyre_stamp_pointer(request);
    if (gyre_fiber_spawn(request->loop, run_fiber, stamped, gyre_http_token(request), NULL, NULL) < 0)
        gyre_http_respond_status(request, 503);
}

void gyre__http_dispatch(gyre_http_request *request, int refusal)
{
    if (!refusal && gyre_stamp_begin(request->loop, &request->stamp, "HTTP request") < 0)
        refusal = 503;
    if (refusal) {
        request->closes = true;
        gyre_http_respond_status(request, refusal);
    } else if (request->options->in_fiber) {
        gyre__http_run_in_fiber(request, request->options->handler, request->options->arg);
    } else {
        request->options->handler(request->options->arg, gyre_stamp_pointer(request));
    }
}

/* These are the statuses that nginx logs: 444 if the server dropped the request, and 499 if the client left. */
static int status_without_response(int failure)
{
    return failure == -ECONNABORTED || failure == -ECANCELED || failure == -ENOMEM || failure == -ENOBUFS ? 444 : 499;
}

void gyre__http_log(const gyre_http_request *request)
{
    const gyre_http_server_options *options = request->options;
    if (!options->log)
        return;
    int status = gyre__http_sent_status(request) ?: status_without_response(request->failure);
    options->log(options->log_arg, gyre_stamp_pointer(request), status, request->body_bytes);
}
