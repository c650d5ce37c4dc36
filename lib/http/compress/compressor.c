/*
 * Compressing a response as it is written. The compressor wraps the request's transport, so it works over every version
 * of HTTP. It queues the handler's writes, and takes one batch of them at a time through three steps: gather, compress
 * on the pool, and write.
 */
#include "base/list.h"
#include "http/compress/encoder.h"
#include "http/response.h"

#include <gyre/http_compress.h>

#include <unistd.h>

enum {
    BATCH_BYTES = 64 << 10,
    /* Less than this fits in one packet as it is. */
    SMALLEST_BYTES = 1024,
    /* A piece that takes small writes grows to the write limit divided by this. */
    PIECES_PER_LIMIT = 256,
};

typedef struct compressor {
    gyre__http_transport transport;
    const gyre__http_transport *inner;
    gyre_http_request *request;
    gyre__http_encoder encoder;
    void *guard; /* A handle that frees the encoder if the loop ends before the request does. */

    gyre__list waiting, gathered; /* Writes that have bytes left, and those whose last bytes are in the batch. */
    size_t held_bytes;            /* The sum of their capacities. */
    void *batch;
    size_t batch_bytes;
    gyre__http_step step;
    uint64_t sent_bytes;
    bool is_busy, is_ended;
} compressor;

/* One write of the handler, or the copied bytes of several in a row. */
typedef struct piece {
    gyre__link link;
    gyre_op *op;
    gyre_file *file;
    const char *data;
    uint64_t offset, size, taken_bytes;
    size_t capacity; /* Of `copy`. It is 0 if the bytes are borrowed or in a file. */
    char copy[];
} piece;

static compressor *compressor_of(const gyre_http_request *request)
{
    return GYRE__OWNER(request->transport, compressor, transport);
}

static void free_encoder(void *guard)
{
    compressor *self = *(compressor **)guard;
    gyre__http_encoder_free(&self->encoder);
    self->guard = NULL;
}

static const gyre_handle_type guard_type = {.name = "compressor", .destroy = free_encoder};

/* Gives the request its own transport back. */
static void destroy(compressor *self)
{
    self->request->transport = self->inner;
    if (self->guard)
        gyre_handle_destroy(self->guard);
    gyre_memory_free(self->request->loop, self);
}

static void complete_all(compressor *self, gyre__list *pieces, int status)
{
    for (gyre__link *link; (link = gyre__list_pop(pieces));) {
        piece *done = GYRE__OWNER(link, piece, link);
        if (done->op)
            gyre_op_complete(done->op, (gyre_result){.status = status, .count = status == 0 ? done->size : 0});
        if (done->file)
            gyre_file_close(done->file, NULL, NULL);
        self->held_bytes -= done->capacity;
        gyre_memory_free(self->request->loop, done);
    }
}

static int finish_request(compressor *self)
{
    gyre_http_request *request = self->request;
    request->body_bytes = self->sent_bytes;
    destroy(self);
    return request->transport->finish(request);
}

static void begin_batch(void *arg);

/* After a failure the compressed stream never gets its end, and the transport cuts the response off. */
static void end_batch(compressor *self, int status)
{
    gyre_http_request *request = self->request;
    if (status < 0 && !request->failure)
        self->inner->abort(request, status);
    if (self->batch)
        gyre_buffer_release(request->loop, self->batch);
    self->batch = NULL;
    self->batch_bytes = 0;
    gyre__http_encoder_free_output(&self->encoder);
    complete_all(self, &self->gathered, status < 0 ? request->failure : 0);
    if (request->failure)
        complete_all(self, &self->waiting, request->failure);
    if (self->is_ended && (request->failure || self->step == GYRE__HTTP_FINISH))
        finish_request(self);
    else if (self->is_ended || !gyre__list_empty(&self->waiting))
        begin_batch(self);
    else
        self->is_busy = false;
}

/* The encoder's output is in use from the start of the job until its write has completed. */
static void on_written(void *arg, const gyre_result *result)
{
    compressor *self = arg;
    self->sent_bytes += result->count;
    gyre_handle_release(self->guard);
    end_batch(self, result->status);
}

static gyre_result compress_batch(void *arg)
{
    compressor *self = arg;
    return (gyre_result){
        .status = gyre__http_encode(&self->encoder, (gyre__span){self->batch, self->batch_bytes}, self->step)};
}

static void on_compressed(void *arg, const gyre_result *result)
{
    compressor *self = arg;
    int status = result->status ?: self->request->failure;
    if (status == 0)
        status =
            self->inner->write(self->request, self->encoder.output, self->encoder.output_bytes, NULL, on_written, self);
    if (status < 0)
        on_written(self, &(gyre_result){.status = status});
}

static int start_compressing(compressor *self)
{
    bool has_more = !gyre__list_empty(&self->waiting);
    self->step = has_more ? GYRE__HTTP_CONTINUE : self->is_ended ? GYRE__HTTP_FINISH : GYRE__HTTP_FLUSH;
    int status = gyre_pool_run(self->request->loop, compress_batch, self, NULL, on_compressed, self);
    if (status == 0)
        gyre_handle_retain(self->guard);
    return status;
}

static piece *first_piece(const compressor *self)
{
    gyre__link *link = gyre__list_first(&self->waiting);
    return link ? GYRE__OWNER(link, piece, link) : NULL;
}

static size_t bytes_to_take(const compressor *self, const piece *next)
{
    return gyre__min(next->size - next->taken_bytes, BATCH_BYTES - self->batch_bytes);
}

static void count_taken(compressor *self, piece *next, size_t size)
{
    self->batch_bytes += size;
    next->taken_bytes += size;
    if (next->taken_bytes == next->size)
        gyre__list_push(&self->gathered, gyre__list_pop(&self->waiting));
}

static void on_file_read(void *arg, const gyre_result *result);

static int gather(compressor *self)
{
    for (piece *next; self->batch_bytes < BATCH_BYTES && (next = first_piece(self));) {
        char *space = (char *)self->batch + self->batch_bytes;
        size_t size = bytes_to_take(self, next);
        if (next->file)
            return gyre_file_read(next->file, space, size, next->offset + next->taken_bytes, NULL, on_file_read, self);
        if (size > 0)
            memcpy(space, next->data + next->taken_bytes, size);
        count_taken(self, next, size);
    }
    return start_compressing(self);
}

static void on_file_read(void *arg, const gyre_result *result)
{
    compressor *self = arg;
    piece *next = first_piece(self);
    int status = result->status ?: result->count < bytes_to_take(self, next) ? -ENODATA : 0;
    if (status == 0) {
        count_taken(self, next, result->count);
        status = gather(self);
    }
    if (status < 0)
        end_batch(self, status);
}

static void begin_batch(void *arg)
{
    compressor *self = arg;
    int status = self->request->failure ?: gyre_buffer_create(self->request->loop, BATCH_BYTES, &self->batch) ?: gather(self);
    if (status < 0)
        end_batch(self, status);
}

/* The batch begins once the handler has returned, so that the writes of one callback are flushed together. */
static int schedule(compressor *self)
{
    int status = self->is_busy ? 0 : gyre_next_tick(self->request->loop, begin_batch, self);
    self->is_busy = status == 0;
    return status;
}

/* A cancelled write would leave a hole in the body. */
static void on_cancel(gyre_op *op, int status)
{
    compressor *self = *(compressor **)gyre_op_state(op);
    if (!self->request->failure)
        self->inner->abort(self->request, status);
}

/* The caller may close its file at once, so the piece has a descriptor of its own. */
static int keep_file(gyre_loop *loop, gyre_file *file, gyre_file **kept)
{
    int fd = gyre_file_fd(file);
    fd = fd < 0 ? fd : gyre__errno(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    int status = fd < 0 ? fd : gyre_file_adopt(loop, fd, kept);
    if (fd >= 0 && status < 0)
        close(fd);
    return status;
}

static int add_piece(compressor *self, const piece *asked, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_loop *loop = self->request->loop;
    bool is_copied = asked->data && !cb && !gyre__http_is_lent(self->request, asked->data);
    size_t capacity = is_copied ? gyre__max(asked->size, asked->capacity) : 0;
    piece *added = gyre_memory_alloc(loop, sizeof *added + capacity);
    if (!added)
        return -ENOMEM;
    *added = (piece){.data = asked->data, .offset = asked->offset, .size = asked->size, .capacity = capacity};
    int status = schedule(self);
    if (status == 0 && cb)
        status = gyre_op_begin(loop, sizeof(compressor *), on_cancel, cancel, cb, arg, &added->op);
    if (status == 0 && asked->file)
        status = keep_file(loop, asked->file, &added->file);
    if (status < 0) {
        if (added->op)
            gyre_op_abandon(added->op);
        gyre_memory_free(loop, added);
        return status;
    }
    if (cb)
        *(compressor **)gyre_op_state(added->op) = self;
    if (is_copied)
        added->data = memcpy(added->copy, asked->data, asked->size);
    self->held_bytes += capacity;
    gyre__list_push(&self->waiting, &added->link);
    return 0;
}

/* A copy fills the last piece before it starts another. A lone write gets an exact fit, and pieces in a row double. */
static int add_copy(compressor *self, const char *data, size_t size)
{
    bool is_first = gyre__list_empty(&self->waiting);
    piece *last = is_first ? NULL : GYRE__OWNER(gyre__list_last(&self->waiting), piece, link);
    size_t capacity = is_first ? 0 : last->capacity, space = capacity > 0 ? capacity - last->size : 0;
    size_t limit_bytes = self->request->write_limit_bytes ?: GYRE__HTTP_WRITE_LIMIT_BYTES;
    if (gyre__add_clamped(self->held_bytes - space, size) > limit_bytes)
        return -ENOBUFS;
    size_t appended = gyre__min(size, space);
    if (appended > 0) {
        memcpy(last->copy + last->size, data, appended);
        last->size += appended;
    }
    if (appended == size)
        return 0;
    piece rest = {.data = data + appended, .size = size - appended};
    rest.capacity = gyre__min(2 * capacity, limit_bytes / PIECES_PER_LIMIT);
    return add_piece(self, &rest, NULL, NULL, NULL);
}

static int write_bytes(gyre_http_request *request, const void *data, size_t size, gyre_cancel *cancel, gyre_cb *cb,
                       void *arg)
{
    compressor *self = compressor_of(request);
    return cb ? add_piece(self, &(piece){.data = data, .size = size}, cancel, cb, arg) : add_copy(self, data, size);
}

static int write_file(gyre_http_request *request, gyre_file *file, uint64_t offset, uint64_t size, gyre_cancel *cancel,
                      gyre_cb *cb, void *arg)
{
    return add_piece(compressor_of(request), &(piece){.file = file, .offset = offset, .size = size}, cancel, cb, arg);
}

static int finish(gyre_http_request *request)
{
    compressor *self = compressor_of(request);
    self->is_ended = true;
    if (!self->is_busy && (!request->streamed || request->failure))
        return finish_request(self);
    int status = schedule(self);
    if (status == 0)
        return request->failure;
    self->inner->abort(request, status);
    return finish_request(self);
}

static bool is_worth_compressing(const gyre_http_request *request, uint64_t size)
{
    const gyre__http_fields fields = {request->response_fields, request->response_field_count};
    const gyre_http_field *type = gyre__http_find(&fields, "content-type", NULL);
    return size >= SMALLEST_BYTES && request->status != 206 && type &&
           gyre__http_is_compressible(gyre__http_value(type)) && !gyre__http_find(&fields, "content-encoding", NULL) &&
           !gyre__http_lists(&fields, "cache-control", "no-transform");
}

/* A strong ETag and ranges stand for the exact bytes of the uncompressed body. The caller frees `weak_tag`. */
static int adapt_fields(gyre_http_request *request, gyre__http_coding coding, char **weak_tag)
{
    for (uint32_t i = 0; i < request->response_field_count; i++) {
        gyre_http_field *field = &request->response_fields[i];
        gyre__span value = gyre__http_value(field);
        if (gyre__span_is(gyre__http_name(field), "accept-ranges"))
            *field = gyre__http_field("Accept-Ranges", gyre__span_of("none"));
        if (*weak_tag || !gyre__span_is(gyre__http_name(field), "etag") || value.size == 0 || value.data[0] != '"')
            continue;
        *weak_tag = gyre_memory_alloc(request->loop, value.size + 2);
        if (!*weak_tag)
            return -ENOMEM;
        gyre__put_span(gyre__put(*weak_tag, "W/"), value);
        *field = gyre__http_field("ETag", (gyre__span){*weak_tag, value.size + 2});
    }
    gyre_http_field added = gyre__http_coding_field(coding);
    return gyre__http_lend_fields(request, &added, 1);
}

static int create_guard(compressor *self)
{
    int status = gyre_handle_create(self->request->loop, &guard_type, sizeof(compressor *), &self->guard);
    if (status == 0)
        *(compressor **)self->guard = self;
    return status;
}

/* Vary is added only when the head is sent, since a handler or a relay's upstream may have added it by then. */
static int add_vary(gyre_http_request *request)
{
    const gyre__http_fields fields = {request->response_fields, request->response_field_count};
    gyre_http_field vary = gyre__http_field("Vary", gyre__span_of("Accept-Encoding"));
    return gyre__http_lists(&fields, "vary", "accept-encoding") ? 0 : gyre__http_lend_fields(request, &vary, 1);
}

static int send_head(gyre_http_request *request, uint64_t size, const void *body)
{
    compressor *self = compressor_of(request);
    int status = add_vary(request);
    if (status < 0 || !self->encoder.coding || !is_worth_compressing(request, size) || gyre_pool_start(0) < 0 ||
        create_guard(self) < 0) {
        destroy(self);
        return status ?: request->transport->send_head(request, size, body);
    }
    char *weak_tag = NULL;
    request->streamed = true;
    status = adapt_fields(request, self->encoder.coding, &weak_tag)
                 ?: self->inner->send_head(request, GYRE_HTTP_UNKNOWN_SIZE, NULL);
    gyre_memory_free(request->loop, weak_tag);
    if (!request->sends_body)
        destroy(self);
    else if (status == 0 && body)
        status = add_piece(self, &(piece){.data = body, .size = size}, NULL, NULL, NULL);
    return status;
}

int gyre_http_compress(gyre_http_request *request)
{
    GYRE__HTTP_RESOLVE(request);
    int status = gyre__http_request_check(request) ?: request->status ? -EALREADY : 0;
    if (status < 0 || request->transport->send_head == send_head)
        return status;
    gyre__http_accepted accepted = gyre__http_encodable(gyre__http_accepted_codings(&request->fields));
    gyre__http_coding coding = gyre__http_next_coding(&accepted);
    compressor *self = gyre_memory_alloc(request->loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (compressor){
        .transport = *request->transport, .inner = request->transport, .request = request, .encoder.coding = coding};
    gyre__list_init(&self->waiting);
    gyre__list_init(&self->gathered);
    self->transport.send_head = send_head;
    self->transport.write = write_bytes;
    self->transport.write_file = write_file;
    self->transport.finish = finish;
    request->transport = &self->transport;
    return 0;
}
