/* Finding the values of a request's query, cookies and form. Each list is parsed when it is first asked for. */
#include "http/routes/context.h"
#include "http/routes/search.h"

#include <gyre/http_form.h>

/* A list that was cut would give wrong answers, so the request is refused with `too_many_status`. */
static void finish(gyre_http_request *request, gyre__http_values *values, int too_many_status)
{
    int status = gyre__http_values_finish(values);
    if (status != 0)
        gyre__http_give_up(request, status, status == -EMSGSIZE ? too_many_status : 503);
}

static gyre__http_values *query_of(gyre_http_request *request)
{
    gyre__http_context *context = NULL;
    if (gyre__http_context_open(request, &context) != 0)
        return NULL;
    if (!context->query.finished) {
        gyre__http_values_add_encoded(&context->query, gyre__span_of(request->query));
        finish(request, &context->query, 414);
    }
    return &context->query;
}

static gyre__http_values *cookies_of(gyre_http_request *request)
{
    gyre__http_context *context = NULL;
    if (gyre__http_context_open(request, &context) != 0)
        return NULL;
    if (!context->cookies.finished) {
        for (const gyre_http_field *field = NULL; (field = gyre__http_find(&request->fields, "cookie", field));)
            gyre__http_values_add_cookies(&context->cookies, gyre__http_value(field));
        finish(request, &context->cookies, 431);
    }
    return &context->cookies;
}

static gyre__http_values *form_of(gyre_http_request *request)
{
    gyre__http_context *context = NULL;
    return gyre__http_context_open(request, &context) == 0 && context->form.finished ? &context->form : NULL;
}

static const gyre_http_field *list(const gyre__http_values *values, size_t *count)
{
    if (count)
        *count = values ? values->fields.count : 0;
    return values ? values->fields.items : NULL;
}

const char *gyre_http_query_value(gyre_http_request *request, const char *name)
{
    request = gyre_stamp_object(request);
    return gyre__http_values_search(query_of(request), name);
}

const gyre_http_field *gyre_http_query_values(gyre_http_request *request, size_t *count)
{
    request = gyre_stamp_object(request);
    return list(query_of(request), count);
}

const char *gyre_http_cookie(gyre_http_request *request, const char *name)
{
    request = gyre_stamp_object(request);
    return gyre__http_values_search(cookies_of(request), name);
}

const gyre_http_field *gyre_http_cookies(gyre_http_request *request, size_t *count)
{
    request = gyre_stamp_object(request);
    return list(cookies_of(request), count);
}

const char *gyre_http_form_value(gyre_http_request *request, const char *name)
{
    request = gyre_stamp_object(request);
    return gyre__http_values_search(form_of(request), name);
}

const gyre_http_field *gyre_http_form_values(gyre_http_request *request, size_t *count)
{
    request = gyre_stamp_object(request);
    return list(form_of(request), count);
}
