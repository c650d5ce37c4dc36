/* Reading a request's body as a form, or part by part. */
#include "http/body.h"
#include "http/routes/context.h"
#include "http/routes/multipart.h"

#include <gyre/http_request.h>
#include <gyre/promise.h>

enum {
    DEFAULT_FORM_BYTES = 10 << 20,
    MAX_FORM_BYTES = 1 << 30,
};

typedef enum wish {
    WANTS_FORM,
    WANTS_PART,
    WANTS_CONTENT,
} wish;

typedef struct gyre__http_upload {
    gyre_http_request *request;
    gyre_http_form_limits limits;
    gyre_op *op;
    wish wish;
    bool began, has_format, is_multipart;
    bool in_part;     /* The current part has not ended. */
    bool input_ended; /* The whole body has been read. */
    gyre__span input;
    const void *retained; /* The buffer that `input` is in. */
    gyre_result failure;
    gyre_result put_back; /* The last part or piece, if a promise has put it back. Otherwise its count is 0. */
    uint32_t read_count, part_count;
    uint64_t part_bytes;
    gyre__multipart parser;
} upload;

/* An operation's state. Its read of the body can call back after the request has been freed. */
typedef struct reader {
    gyre_op *op;
    upload *upload; /* NULL once the request is over. */
} reader;

static void complete(upload *self, gyre_result result)
{
    gyre_op_complete(self->op, result);
    self->op = NULL;
}

static void fail(upload *self, int error, const char *cause)
{
    self->failure = (gyre_result){.status = error, .cause = cause};
    gyre__http_give_up(self->request, error,
                       error == -EMSGSIZE      ? 413
                       : error == -EMEDIUMTYPE ? 415
                       : error == -ENOMEM      ? 503
                                               : 400);
    complete(self, self->failure);
}

static void set_input(upload *self, gyre__span input)
{
    if (self->retained)
        gyre_buffer_release(self->request->loop, self->retained);
    self->input = input;
    self->retained = input.size > 0 ? input.data : NULL;
    if (self->retained)
        gyre_buffer_retain(self->request->loop, self->retained);
}

/* Parsing. */

static void on_part(upload *self, gyre__http_values *form)
{
    self->in_part = true;
    self->part_bytes = 0;
    if (++self->part_count > self->limits.field_count) {
        fail(self, -EMSGSIZE, "the upload has too many parts");
    } else if (self->wish == WANTS_FORM) {
        gyre__http_values_add(form, gyre__span_of(self->parser.part.name));
        gyre__http_values_end_text(form);
    } else {
        complete(self, (gyre_result){.data = &self->parser.part, .count = 1});
    }
}

static void on_content(upload *self, gyre__http_values *form)
{
    gyre__span content = self->parser.content;
    self->part_bytes += content.size;
    if (self->part_bytes > self->limits.part_bytes)
        fail(self, -EMSGSIZE, "a part of the upload is too large");
    else if (self->wish == WANTS_FORM)
        gyre__http_values_add(form, content);
    else if (self->wish == WANTS_CONTENT)
        complete(self, (gyre_result){.data = (void *)content.data, .count = content.size});
}

static void on_part_end(upload *self, gyre__http_values *form)
{
    self->in_part = false;
    if (self->wish == WANTS_FORM)
        gyre__http_values_end_text(form);
    else if (self->wish == WANTS_CONTENT)
        complete(self, (gyre_result){0});
}

/* Parses until the operation has completed or the input is used up. */
static void parse_multipart(upload *self, gyre__http_values *form)
{
    for (gyre__multipart_event event; self->op && (event = gyre__multipart_parse(&self->parser, &self->input));) {
        if (event == GYRE__MULTIPART_PART)
            on_part(self, form);
        else if (event == GYRE__MULTIPART_CONTENT)
            on_content(self, form);
        else if (event == GYRE__MULTIPART_PART_END)
            on_part_end(self, form);
        else
            fail(self, self->parser.status, self->parser.fault);
    }
}

/* @return NULL, or why the body cannot be read in the way that is wanted. */
static const char *choose_format(upload *self)
{
    const gyre_http_request *request = self->request;
    const gyre_http_field *field = gyre__http_find(&request->fields, "content-type", NULL);
    gyre__span header = field ? gyre__http_value(field) : gyre__span_of(""), rest = header;
    gyre__span type = gyre__span_cut(&rest, ';');
    const gyre_http_field *encoding = gyre__http_find(&request->fields, "content-encoding", NULL);
    if (encoding && !gyre__span_is(gyre__http_value(encoding), "identity"))
        return "the form has a Content-Encoding";
    self->has_format = true;
    self->is_multipart = gyre__span_is(type, "multipart/form-data");
    if (self->is_multipart) {
        gyre__multipart_init(&self->parser, header);
        return NULL;
    }
    if (self->wish != WANTS_FORM)
        return "the Content-Type is not multipart/form-data";
    return gyre__span_is(type, "application/x-www-form-urlencoded")
               ? NULL
               : "the Content-Type is neither application/x-www-form-urlencoded nor multipart/form-data";
}

/* No body is an empty form, whatever its type. A chunked or HTTP/2 body may turn out to be empty only at its end. */
static bool may_be_empty_form(const upload *self)
{
    return self->wish == WANTS_FORM && self->request->declared_bytes == 0 && self->request->received_bytes == 0;
}

static void parse(upload *self, gyre__http_values *form)
{
    const gyre_http_request *request = self->request;
    const char *unfit = self->has_format || may_be_empty_form(self) ? NULL : choose_format(self);
    if (unfit)
        fail(self, -EMEDIUMTYPE, unfit);
    else if (self->wish == WANTS_FORM &&
             gyre__max(request->declared_bytes, request->received_bytes) > self->limits.form_bytes)
        fail(self, -EMSGSIZE, "the form is too large");
    else if (self->is_multipart)
        parse_multipart(self, form);
    else
        gyre__http_values_add_encoded(form, self->input);
    if (self->op && self->input_ended && self->is_multipart && !self->parser.is_complete)
        fail(self, -EBADMSG, "the upload ended before its last boundary");
    if (self->op && self->input_ended && self->wish == WANTS_FORM)
        gyre__http_values_finish(form);
    if (self->op && form->status != 0)
        fail(self, form->status, form->status == -EMSGSIZE ? "the form has too many fields" : NULL);
}

/* Reading. */

static void on_input(void *arg, const gyre_result *result);

static void advance(upload *self)
{
    gyre__http_values *form = &self->request->context->form;
    parse(self, form);
    if (!self->op)
        return;
    set_input(self, gyre__span_of(""));
    if (self->input_ended) {
        complete(self, (gyre_result){.count = form->fields.count});
        return;
    }
    int status = gyre__http_read_internally(self->request, gyre_op_token(self->op), on_input, gyre_op_state(self->op));
    if (status != 0)
        complete(self, (gyre_result){.status = status});
}

static void on_input(void *arg, const gyre_result *result)
{
    const reader *pending = arg;
    upload *self = pending->upload;
    if (!self) {
        gyre_op_complete(pending->op, (gyre_result){.status = -ECANCELED});
    } else if (result->status != 0 || self->request->ended) {
        complete(self, (gyre_result){.status = result->status ?: -ECANCELED, .cause = result->cause});
    } else {
        self->input_ended = result->count == 0;
        if (result->count > 0)
            set_input(self, (gyre__span){result->data, result->count});
        advance(self);
    }
}

static void on_request_end(void *arg, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    (void)request, (void)status, (void)body_bytes;
    upload *self = arg;
    if (self->op)
        ((reader *)gyre_op_state(self->op))->upload = NULL;
    set_input(self, gyre__span_of(""));
    gyre__multipart_free(&self->parser);
}

static void set_limits(upload *self, gyre_http_form_limits limits)
{
    self->limits = (gyre_http_form_limits){limits.field_count ?: GYRE__HTTP_VALUE_LIMIT,
                                           limits.form_bytes ?: DEFAULT_FORM_BYTES, limits.part_bytes ?: UINT64_MAX};
}

static int upload_of(gyre_http_request *request, upload **out)
{
    gyre__http_context *context = NULL;
    int status = request ? gyre__http_context_open(request, &context) : -EINVAL;
    if (status != 0)
        return status;
    if (!context->upload) {
        upload *self = gyre__http_context_alloc(request, sizeof *self);
        if (!self || gyre_http_on_end(request, on_request_end, self) != 0)
            return -ENOMEM;
        *self = (upload){.request = request, .input = gyre__span_of("")};
        set_limits(self, (gyre_http_form_limits){0});
        context->upload = self;
    }
    *out = context->upload;
    return 0;
}

static int check_wish(const upload *self, wish wanted)
{
    if (self->op || self->request->read)
        return -EBUSY;
    if (self->failure.status || self->request->refused)
        return self->failure.status ?: self->request->body_status;
    if (self->began ? (wanted == WANTS_FORM) != (self->wish == WANTS_FORM) : self->request->received_bytes > 0)
        return -EINVAL;
    if (wanted == WANTS_CONTENT && self->wish == WANTS_PART && self->put_back.count > 0)
        return -EINVAL;
    return wanted == WANTS_CONTENT && (self->part_count == 0 || self->input_ended) ? -EINVAL : 0;
}

static bool put_back(void *handle, uint64_t ticket, const gyre_result *result)
{
    const gyre_http_request *request = gyre_stamp_object(handle);
    upload *self = request->ended ? NULL : request->context->upload;
    if (!self || ticket != self->read_count || result->count == 0)
        return false;
    self->put_back = *result;
    return true;
}

static int start(gyre_http_request *request, wish wanted, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    upload *self = NULL;
    int status = cb ? upload_of(request, &self) : -EINVAL;
    if (status != 0)
        return status;
    status = check_wish(self, wanted) ?: gyre_op_begin(request->loop, sizeof(reader), NULL, cancel, cb, arg, &self->op);
    if (status != 0)
        return status;
    *(reader *)gyre_op_state(self->op) = (reader){self->op, self};
    self->read_count++;
    if (cb == gyre_promise_complete)
        gyre_promise_set_source(arg, put_back, request, self->read_count);
    gyre_result again = self->wish == wanted ? self->put_back : (gyre_result){0};
    self->put_back.count = 0;
    self->wish = wanted;
    self->began = true;
    request->context->form.field_limit = self->limits.field_count;
    if (again.count > 0)
        complete(self, again);
    else if (wanted == WANTS_CONTENT && !self->in_part)
        complete(self, (gyre_result){0});
    else
        advance(self);
    return 0;
}

int gyre_http_set_form_limits(gyre_http_request *request, const gyre_http_form_limits *limits)
{
    GYRE__HTTP_RESOLVE(request);
    upload *self = NULL;
    int status = limits && limits->form_bytes <= MAX_FORM_BYTES ? upload_of(request, &self) : -EINVAL;
    if (status != 0)
        return status;
    if (self->began)
        return -EALREADY;
    set_limits(self, *limits);
    return 0;
}

int gyre_http_read_form(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    return start(request, WANTS_FORM, cancel, cb, arg);
}

int gyre_http_next_part(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    return start(request, WANTS_PART, cancel, cb, arg);
}

int gyre_http_read_part(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    return start(request, WANTS_CONTENT, cancel, cb, arg);
}
