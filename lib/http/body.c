/* A request's body: lending it to the handler piece by piece, or gathering it. */
#include "http/body.h"

#include <gyre/memory.h>
#include <gyre/promise.h>

typedef enum read_kind {
    NEXT_PIECE,
    ALL_THE_REST,
    INTERNAL_PIECE,
} read_kind;

typedef struct reading {
    gyre_http_request *request;
    bool gathers;
    char *data;
    size_t size, capacity;
} reading;

static void complete_read(gyre_http_request *request, gyre_result result)
{
    gyre_op_complete(request->read, result);
    request->read = NULL;
}

void gyre__http_body_interrupt(gyre_http_request *request, int status)
{
    if (!request->read)
        return;
    const reading *self = gyre_op_state(request->read);
    /* The bytes gathered so far are dropped, so a later read must not look like the whole body. */
    if (self->size > 0 && request->body_status == 0)
        request->body_status = status;
    gyre_heap_free(self->data);
    complete_read(request, (gyre_result){.status = status});
}

void gyre__http_body_fail(gyre_http_request *request, int status)
{
    if (request->body_status == 0)
        request->body_status = status;
    request->closes = true;
    gyre__http_body_interrupt(request, status);
}

void gyre__http_fail(gyre_http_request *request, int status)
{
    request->failure = status;
    gyre__http_body_fail(request, status);
}

static void gather(gyre_http_request *request, reading *self, gyre__span content)
{
    if (self->size + content.size >= self->capacity) {
        size_t needed = self->size + content.size + 1;
        size_t capacity = request->body_size_unknown
                              ? gyre__max(needed, 2 * self->capacity)
                              : gyre__next_capacity(needed, needed + request->declared_bytes - request->received_bytes);
        char *data = gyre_heap_resize(self->data, capacity);
        if (!data) {
            gyre__http_body_fail(request, -ENOMEM);
            return;
        }
        self->data = data;
        self->capacity = capacity;
    }
    *gyre__put_span(self->data + self->size, content) = '\0';
    self->size += content.size;
    if (request->body_complete)
        complete_read(request, gyre_result_of_memory(self->data, self->size));
}

/* The transport may keep reading while the handler has the bytes, so they are retained. */
static void deliver(gyre_http_request *request, gyre__span content)
{
    reading *self = gyre_op_state(request->read);
    if (self->gathers) {
        gather(request, self, content);
    } else if (content.size > 0) {
        gyre_buffer_retain(request->loop, content.data);
        request->loan = content.data;
        complete_read(request, (gyre_result){.data = (void *)content.data, .count = content.size});
    } else if (request->body_complete) {
        complete_read(request, (gyre_result){0});
    }
}

int gyre__http_body_receive(gyre_http_request *request, gyre__span content)
{
    request->received_bytes += content.size;
    if (request->received_bytes > request->options->body_limit_bytes)
        return -EMSGSIZE;
    if (request->read)
        deliver(request, content);
    return 0;
}

static void on_cancelled(gyre_op *op, int status)
{
    gyre_http_request *request = ((reading *)gyre_op_state(op))->request;
    gyre__http_body_interrupt(request, status);
    request->transport->want_body(request);
}

/* Only the piece that is still lent can be put back. After any other, later reads fail as they do after a cancel. */
static bool put_back(void *handle, uint64_t ticket, const gyre_result *result)
{
    gyre_http_request *request = gyre_stamp_object(handle);
    bool is_lent = ticket == request->read_count && request->loan;
    if (is_lent)
        request->put_back_bytes = (uint32_t)result->count;
    else if (result->count > 0 && request->body_status == 0)
        request->body_status = -ECANCELED;
    return is_lent;
}

/* What the form parser has left of a body would look like the whole of it. */
static int start_read(gyre_http_request *request, read_kind kind, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    int status = cb ? gyre__http_request_check(request) : -EINVAL;
    if (status == 0)
        status = request->read ? -EBUSY : request->body_status;
    if (status == 0 && request->read_internally && kind != INTERNAL_PIECE && request->received_bytes > 0)
        status = -EINVAL;
    if (status == 0)
        status = gyre_op_begin(request->loop, sizeof(reading), on_cancelled, cancel, cb, arg, &request->read);
    if (status != 0)
        return status;
    *(reading *)gyre_op_state(request->read) = (reading){.request = request, .gathers = kind == ALL_THE_REST};
    request->read_internally = kind == INTERNAL_PIECE;
    request->read_count++;
    if (cb == gyre_promise_complete)
        gyre_promise_set_source(arg, put_back, request, request->read_count);
    gyre__span last = {request->loan, request->put_back_bytes};
    request->loan = NULL;
    request->put_back_bytes = 0;
    if (last.size > 0)
        deliver(request, last);
    if (last.data)
        gyre_buffer_release(request->loop, last.data);
    if (!request->read)
        return 0;
    request->body_wanted = true;
    if (request->body_complete)
        deliver(request, gyre__span_of(""));
    else
        request->transport->want_body(request);
    return 0;
}

int gyre__http_read_internally(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return start_read(request, INTERNAL_PIECE, cancel, cb, arg);
}

int gyre_http_read(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    return start_read(request, NEXT_PIECE, cancel, cb, arg);
}

int gyre_http_read_all(gyre_http_request *request, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__HTTP_RESOLVE(request);
    return start_read(request, ALL_THE_REST, cancel, cb, arg);
}
