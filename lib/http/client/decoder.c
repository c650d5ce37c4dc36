/* Each step runs on the pool, since a few bytes of Brotli can take a whole 16 MiB window to decode. */
#include "http/client/decoder.h"

#include "http/compress/codec.h"
#include "http/fields.h"

enum {
    OUTPUT_BYTES = 128 << 10
};

struct gyre__decoder {
    gyre__exchange *exchange;
    const gyre__codec *codec;
    void *state;
    const char *loan; /* The buffer that `input` is in, while it is retained. */
    gyre__span input;
    void *output;
    uint64_t decoded_bytes, limit_bytes;
    bool had_input, input_ended;
    bool has_more; /* Another step can be made with no further input. */
    bool running, done;
};

static void drop_coding_fields(gyre_http_response *response)
{
    gyre_http_field *fields = (gyre_http_field *)response->headers;
    size_t count = 0;
    for (size_t i = 0; i < response->header_count; i++)
        if (!gyre__span_is(gyre__http_name(&fields[i]), "content-encoding") &&
            !gyre__span_is(gyre__http_name(&fields[i]), "content-length"))
            fields[count++] = fields[i];
    response->header_count = count;
}

/* A range of a coded body cannot be decoded by itself, and a body that is coded twice is passed on as it is. */
static const gyre__codec *choose_codec(const gyre_http_response *response)
{
    gyre__http_fields fields = gyre__http_fields_of(response->headers, response->header_count);
    const gyre_http_field *coding = gyre__http_find(&fields, "content-encoding", NULL);
    if (!coding || response->status == 206 || gyre__http_find(&fields, "content-encoding", coding))
        return NULL;
    return gyre__codec_find(gyre__http_value(coding));
}

int gyre__decoder_create(gyre__exchange *exchange, uint64_t limit_bytes)
{
    const gyre__codec *codec = choose_codec(exchange->parser.response);
    if (!codec)
        return 0;
    gyre__decoder *self = exchange->decoder = gyre_memory_alloc(exchange->client->loop, sizeof *self);
    if (!self)
        return -ENOMEM;
    *self = (gyre__decoder){.exchange = exchange, .codec = codec, .state = codec->create(), .limit_bytes = limit_bytes};
    drop_coding_fields(exchange->parser.response);
    exchange->parser.is_decoded = true;
    return self->state ? 0 : -ENOMEM;
}

static void release_input(gyre__decoder *self)
{
    if (self->loan)
        gyre_buffer_release(self->exchange->client->loop, self->loan);
    self->loan = NULL;
}

void gyre__decoder_destroy(gyre__decoder *self)
{
    if (!self)
        return;
    release_input(self);
    if (self->state)
        self->codec->destroy(self->state);
    gyre_memory_free(self->exchange->client->loop, self);
}

bool gyre__decoder_is_done(const gyre__decoder *self, bool failed)
{
    return !self->running && (self->done || failed);
}

static gyre_result decode(void *data)
{
    gyre__decoder *self = data;
    size_t size = OUTPUT_BYTES;
    int may_end = self->codec->decode(self->state, &self->input, self->output, &size);
    self->has_more = self->input.size > 0 || (size == OUTPUT_BYTES && may_end == 0);
    bool is_cut = self->input_ended && !self->has_more && may_end == 0 && self->had_input;
    if (may_end == -EBADMSG || is_cut)
        return (gyre_result){-EBADMSG, .cause = "the response's compressed body is damaged or incomplete"};
    return (gyre_result){may_end < 0 ? may_end : 0, .count = size};
}

/* @return As the owner's `body`. */
static int deliver(gyre__decoder *self, size_t size)
{
    gyre__exchange *exchange = self->exchange;
    self->decoded_bytes += size;
    if (self->decoded_bytes > self->limit_bytes)
        return gyre__response_refuse(&exchange->parser, -EMSGSIZE, "the decompressed body is past the limit");
    if (!self->has_more)
        release_input(self);
    self->done = self->input_ended && !self->has_more;
    return size > 0 || self->done ? gyre__exchange_deliver(exchange, (gyre__span){self->output, size}, self->done) : 1;
}

static void on_decoded(void *arg, const gyre_result *result)
{
    gyre__decoder *self = arg;
    gyre__exchange *exchange = self->exchange;
    int more = exchange->failure ?: result->status ?: deliver(self, result->count);
    gyre_buffer_release(exchange->client->loop, self->output);
    if (more < 0)
        gyre__exchange_interrupt(exchange, more, result->cause ?: exchange->parser.fault);
    self->running = false;
    if (more < 0 || self->done)
        gyre__exchange_finish_if_done(exchange);
    else if (more > 0)
        gyre__decoder_want(self);
}

static int start_step(gyre__decoder *self)
{
    gyre_loop *loop = self->exchange->client->loop;
    int status = gyre_buffer_create(loop, OUTPUT_BYTES, &self->output);
    if (status < 0)
        return status;
    status = gyre_pool_run(loop, decode, self, gyre_op_token(self->exchange->op), on_decoded, self);
    self->running = status == 0;
    if (status < 0)
        gyre_buffer_release(loop, self->output);
    return status;
}

int gyre__decoder_feed(gyre__decoder *self, gyre__span input, bool last)
{
    if (input.size > 0) {
        gyre_buffer_retain(self->exchange->client->loop, input.data);
        self->loan = input.data;
        self->had_input = true;
    }
    self->input = input;
    self->input_ended = last;
    return start_step(self);
}

void gyre__decoder_want(gyre__decoder *self)
{
    if (self->running || self->done)
        return;
    if (!self->has_more) {
        gyre__exchange_pull(self->exchange);
        return;
    }
    int status = start_step(self);
    if (status < 0)
        gyre__exchange_interrupt(self->exchange, status, NULL);
}
