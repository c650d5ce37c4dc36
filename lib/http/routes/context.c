/* A request's context, and the settings that it holds. */
#include "http/routes/context.h"

#include "http/body.h"
#include "http/response.h"

#include <gyre/http_request.h>

typedef struct gyre__http_end_hook {
    struct gyre__http_end_hook *next;
    gyre_http_log_fn *fn;
    void *arg;
} end_hook;

void gyre__http_give_up(gyre_http_request *request, int error, int status)
{
    if (request->ended || request->refused || request->failure)
        return;
    gyre__http_body_fail(request, error);
    gyre__http_refuse(request, status);
    request->transport->want_body(request);
}

void *gyre__http_context_alloc(gyre_http_request *request, size_t size)
{
    void *memory = gyre__http_request_alloc(request, size);
    if (!memory)
        gyre__http_give_up(request, -ENOMEM, 503);
    return memory;
}

/* The token outlives the request in its fiber, which may go on to serve a WebSocket. */
static void on_clear(gyre_http_request *request)
{
    gyre__http_context *context = request->context;
    if (context->deadline) {
        gyre_subscription_destroy(context->deadline);
        gyre_cancel_after(request->token, UINT64_MAX);
    }
    for (const end_hook *hook = context->end_hooks; hook; hook = hook->next)
        hook->fn(hook->arg, gyre_stamp_pointer(request), gyre__http_sent_status(request), request->body_bytes);
    gyre__http_values_free(&context->query);
    gyre__http_values_free(&context->cookies);
    gyre__http_values_free(&context->form);
}

gyre__http_context *gyre__http_context_of(gyre_http_request *request)
{
    if (!request->context && (request->context = gyre__http_context_alloc(request, sizeof *request->context))) {
        *request->context = (gyre__http_context){0};
        request->on_clear = on_clear;
    }
    return request->context;
}

int gyre__http_context_open(gyre_http_request *request, gyre__http_context **context)
{
    int status = gyre__http_request_check(request);
    if (status != 0)
        return status;
    *context = gyre__http_context_of(request);
    return *context ? 0 : -ENOMEM;
}

static void on_token_fired(void *arg, int status)
{
    gyre_http_request *request = arg;
    if (status == -ETIMEDOUT)
        gyre__http_give_up(request, status, request->context->timeout_status);
}

int gyre_http_set_timeout(gyre_http_request *request, uint64_t timeout_ns, int status)
{
    GYRE__HTTP_RESOLVE(request);
    gyre__http_context *context = NULL;
    int error = status == 503 || status == 504 ? gyre__http_context_open(request, &context) : -EINVAL;
    if (error != 0)
        return error;
    gyre_cancel *token = gyre_http_token(request);
    if (!context->deadline)
        error = token ? gyre_subscription_create(token, on_token_fired, request, &context->deadline) : -ENOMEM;
    context->timeout_status = status;
    return error ?: gyre_cancel_after(token, timeout_ns);
}

int gyre_http_set_write_limit(gyre_http_request *request, size_t limit_bytes)
{
    GYRE__HTTP_RESOLVE(request);
    int status = limit_bytes > 0 && limit_bytes <= UINT32_MAX ? gyre__http_request_check(request) : -EINVAL;
    if (status == 0)
        request->write_limit_bytes = limit_bytes;
    return status;
}

int gyre_http_set_user_data(gyre_http_request *request, void *data)
{
    GYRE__HTTP_RESOLVE(request);
    gyre__http_context *context = NULL;
    int status = gyre__http_context_open(request, &context);
    if (status == 0)
        context->user_data = data;
    return status;
}

void *gyre_http_user_data(const gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    return request && request->context ? request->context->user_data : NULL;
}

int gyre_http_on_end(gyre_http_request *request, gyre_http_log_fn *fn, void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    gyre__http_context *context = NULL;
    int status = fn ? gyre__http_context_open(request, &context) : -EINVAL;
    if (status != 0)
        return status;
    end_hook *hook = gyre__http_context_alloc(request, sizeof *hook);
    if (!hook)
        return -ENOMEM;
    *hook = (end_hook){context->end_hooks, fn, arg};
    context->end_hooks = hook;
    return 0;
}

int gyre_http_tls_info_with(const gyre_http_request *request,
                            int (*describe)(gyre_stream *stream, struct gyre_tls_info *info),
                            struct gyre_tls_info *info)
{
    GYRE__HTTP_RESOLVE_TO_READ(request);
    int status = request && describe ? gyre_loop_check(request->loop) : -EINVAL;
    if (status != 0)
        return status;
    gyre_stream *stream = request->transport->stream(request);
    return stream ? describe(stream, info) : -ENOTCONN;
}
