/* The floor over HTTP/2: nghttp2 between the ring and one fixed body, with no field but the status. */
#include "bench/bare/http2.h"

#include "bench/bare/ring.h"
#include "config.h"

#ifdef HAVE_LIBNGHTTP2

#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <string.h>

enum {
    FRAME_HEAD_BYTES = 9,
    FRAMING_BYTES = 256, /* More than the frames around one body take. */
    SMALL_BYTES = 512,
};

typedef struct connection {
    nghttp2_session *session;
    char *output, *end;
} connection;

static connection connections[MAX_DESCRIPTORS];

/* Small blocks all have one size, and are kept on a list when they are freed. */
typedef struct block {
    struct block *next;
    size_t size;
} block;

static block *free_blocks;

static void *take(size_t size, void *arg)
{
    (void)arg;
    block *self = free_blocks;
    if (self && size <= SMALL_BYTES)
        free_blocks = self->next;
    else
        self = allocate(1, sizeof *self + (size > SMALL_BYTES ? size : SMALL_BYTES));
    self->size = size;
    return self + 1;
}

static void give(void *memory, void *arg)
{
    (void)arg;
    block *self = memory ? (block *)memory - 1 : NULL;
    if (!self || self->size > SMALL_BYTES) {
        free(self);
        return;
    }
    self->next = free_blocks;
    free_blocks = self;
}

static void *take_zeroed(size_t count, size_t size, void *arg)
{
    return memset(take(count * size, arg), 0, count * size);
}

static void *take_again(void *old, size_t size, void *arg)
{
    void *memory = take(size, arg);
    if (old)
        memcpy(memory, old, smaller(size, ((block *)old - 1)->size));
    give(old, arg);
    return memory;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): nghttp2 sets the signature. */
static ssize_t measure_body(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t limit_bytes, uint32_t *flags,
                            nghttp2_data_source *source, void *arg)
{
    (void)session, (void)id, (void)buffer, (void)source, (void)arg;
    CHECK(shape.size <= limit_bytes);
    *flags = NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_COPY;
    return (ssize_t)shape.size;
}

static int write_body(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head, size_t size,
                      nghttp2_data_source *source, void *arg)
{
    (void)session, (void)frame, (void)source;
    connection *self = arg;
    self->end = mempcpy(mempcpy(self->end, head, FRAME_HEAD_BYTES), pattern_at(0), size);
    return 0;
}

static int respond(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    (void)arg;
    static const nghttp2_nv status = {(uint8_t *)":status", (uint8_t *)"200", 7, 3,
                                      NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE};
    nghttp2_data_provider body = {.read_callback = measure_body};
    return frame->hd.type == NGHTTP2_HEADERS ? nghttp2_submit_response(session, frame->hd.stream_id, &status, 1, &body)
                                             : 0;
}

static void start_session(int fd)
{
    connection *self = &connections[fd];
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    CHECK(nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, respond);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_body);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_session_del(self->session);
    nghttp2_mem memory = {NULL, take, give, take_zeroed, take_again};
    CHECK(nghttp2_session_server_new3(&self->session, callbacks, self, options, &memory) == 0);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_settings_entry setting = {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1};
    CHECK(nghttp2_submit_settings(self->session, NGHTTP2_FLAG_NONE, &setting, 1) == 0);
    if (!self->output)
        self->output = map_pages(shape.depth * (shape.size + FRAMING_BYTES));
}

/* The frames stay where they are until the next requests, which come only after they have been sent. */
static void answer(tag sent, const char *data, size_t size)
{
    connection *self = &connections[sent.fd];
    CHECK(nghttp2_session_mem_recv(self->session, (const uint8_t *)data, size) == (ssize_t)size);
    self->end = self->output;
    const uint8_t *frame = NULL;
    for (ssize_t frame_bytes; (frame_bytes = nghttp2_session_mem_send(self->session, &frame)) > 0;)
        self->end = mempcpy(self->end, frame, (size_t)frame_bytes);
    io_uring_prep_send(next_request(sent), sent.fd, self->output, (size_t)(self->end - self->output), MSG_WAITALL);
}

void serve_http2_on_ring(void)
{
    serve_on_ring((service){.buffer_bytes = 8192, .answer = answer, .on_accept = start_session});
}

#else

void serve_http2_on_ring(void)
{
    gyre_command_fail(GYRE_EXIT_FAILED, "it was built without nghttp2");
}

#endif
