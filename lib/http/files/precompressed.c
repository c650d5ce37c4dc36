/*
 * The loop reads the two files a piece at a time, and the pool decompresses and compares the pieces. Each request that
 * waits has a job. One job claims the pair in the store and compares it, and the others poll, as they may be on any
 * loop.
 */
#include "http/files/precompressed.h"

#include "http/compress/codec.h"

#include <stdlib.h>

enum {
    PIECE_BYTES = 256 << 10,
    OUTPUT_BYTES = 16 << 10,
    SHORTEST_POLL_NS = 1000000,
    LONGEST_POLL_NS = 100000000,
    /* What a compressor may add to a tiny file, with the file's name. */
    HEADER_LIMIT_BYTES = 4096,
};

typedef gyre__http_entry entry;

typedef struct input {
    const entry *entry;
    gyre__span unused;
    uint64_t unread_bytes;
    char *buffer; /* For an open file. */
} input;

typedef struct job {
    gyre__http_pair pair;
    gyre_http_request *request;
    gyre_fn *fn;
    void *arg;
    uint64_t key, waited_ns;
    bool has_claim;
    gyre_result turn; /* Owns a permit from the handler's `comparisons`, once a large file has its turn. */
    input *reading;

    /* The pool uses only these, and not their entries. */
    input source, compressed;
    const gyre__codec *codec;
    void *decoder;
    gyre__http_match match;
} job;

static bool is_at_end(const input *self)
{
    return self->unused.size == 0 && self->unread_bytes == 0;
}

static bool needs_piece(const input *self)
{
    return self->unused.size == 0 && self->unread_bytes > 0;
}

static void free_decoder(job *self)
{
    if (self->decoder)
        self->codec->destroy(self->decoder);
    self->decoder = NULL;
}

/* The decoder is asked for at most one byte more than the source has. */
static gyre_result compare_pieces(void *arg)
{
    job *self = arg;
    gyre__span *expected = &self->source.unused;
    self->decoder = self->decoder ?: self->codec->create();
    if (!self->decoder)
        return (gyre_result){.status = -ENOMEM};
    while (!self->match && !needs_piece(&self->source)) {
        char output[OUTPUT_BYTES];
        size_t wanted = gyre__min(expected->size ?: 1, sizeof output), size = wanted;
        int ended = self->codec->decode_member(self->decoder, &self->compressed.unused, output, &size);
        if (ended == -ENOMEM)
            return (gyre_result){.status = ended};
        if (ended < 0 || size > expected->size || memcmp(output, expected->data, size) != 0) {
            self->match = GYRE__HTTP_DIFFERS;
            break;
        }
        *expected = (gyre__span){expected->data + size, expected->size - size};
        if (ended && is_at_end(&self->source) && is_at_end(&self->compressed))
            self->match = GYRE__HTTP_MATCHES;
        else if (ended || (size < wanted && is_at_end(&self->compressed)))
            self->match = GYRE__HTTP_DIFFERS;
        else if (size < wanted)
            break;
    }
    if (self->match)
        free_decoder(self);
    return (gyre_result){0};
}

static uint64_t key_of(const gyre__http_content *content)
{
    return gyre__hash_bytes(content->tag, sizeof content->tag) ^ content->version.device;
}

/* A file that changes during the comparison gets a new ETag, so no later request asks for this result. */
static void finish(job *self)
{
    gyre__http_files *files = self->pair.files;
    if (self->has_claim)
        gyre__http_store_remember_match(files->cache.store, self->key, self->match);
    gyre_result_release(&self->turn);
    self->pair.compressed->source_key = key_of(self->pair.source->content);
    self->pair.compressed->match = (uint8_t)self->match;
    free_decoder(self);
    free(self->source.buffer);
    free(self->compressed.buffer);
    job ended = *self;
    gyre_memory_free(files->cache.loop, self);
    ended.fn(ended.arg);
}

static bool start_step(job *self, bool is_claimed);

/* Even a job that has failed looks for another job's result, since it would otherwise erase that when it finishes. */
static void on_step(void *arg, const gyre_result *result)
{
    job *self = arg;
    bool is_claimed = false;
    self->match = self->match ?: gyre__http_store_recall_match(self->pair.files->cache.store, self->key, &is_claimed);
    if (result->status < 0 || self->match || !start_step(self, is_claimed))
        finish(self);
}

static void on_read(void *arg, const gyre_result *result)
{
    input *reading = ((job *)arg)->reading;
    reading->unused = (gyre__span){reading->buffer, result->count};
    reading->unread_bytes -= result->count;
    on_step(arg, result->count > 0 ? result : &(gyre_result){.status = -ENODATA});
}

static int read_piece(job *self, input *from, gyre_cancel *stop)
{
    uint64_t offset = from->entry->content->version.size - from->unread_bytes;
    size_t size = gyre__min(from->unread_bytes, PIECE_BYTES);
    self->reading = from;
    from->buffer = from->buffer ?: malloc(size);
    return from->buffer ? gyre_file_read(from->entry->file, from->buffer, size, offset, stop, on_read, self) : -ENOMEM;
}

static int poll_later(job *self)
{
    uint64_t delay_ns = gyre__min(SHORTEST_POLL_NS + self->waited_ns / 8, LONGEST_POLL_NS);
    self->waited_ns += delay_ns;
    return gyre_sleep(self->request->loop, delay_ns, gyre_http_token(self->request), on_step, self);
}

static void on_turn(void *arg, const gyre_result *result)
{
    ((job *)arg)->turn = *result;
    on_step(arg, result);
}

/*
 * A decoder holds up to 16 MiB from one piece to the next. So among large files whose sizes have the same highest bit,
 * a handler compares one at a time. The job that has the turn may belong to a server that is not stopping.
 */
static int wait_for_turn(job *self, uint64_t size, gyre_cancel *stop)
{
    gyre_semaphore *turns = &self->pair.files->comparisons[63 - __builtin_clzll(size)];
    gyre_loop *loop = self->request->loop;
    gyre_cancel *either = NULL;
    int status = gyre_cancel_create(loop, gyre_http_token(self->request), &either);
    if (status < 0)
        return status;
    status = gyre_cancel_join(either, stop) ?: gyre_semaphore_acquire(loop, turns, either, on_turn, self);
    gyre_cancel_destroy(either);
    return status;
}

/*
 * A comparison goes on if its client leaves, or else one that outlasts the clients' timeouts would never end.
 *
 * @return Whether a callback will come.
 */
static bool start_step(job *self, bool is_claimed)
{
    gyre__http_files *files = self->pair.files;
    gyre_cancel *stop = self->request->options->stop;
    if (gyre_cancel_status(stop) < 0 || !gyre_handle_is_open(gyre_handle_of(files)))
        return false;
    if (!self->has_claim && is_claimed)
        return poll_later(self) == 0;
    self->has_claim = true;
    gyre__http_store_remember_match(files->cache.store, self->key, GYRE__HTTP_CLAIMED);
    uint64_t size = self->pair.source->content->version.size;
    if (size > PIECE_BYTES && !self->turn.release)
        return wait_for_turn(self, size, stop) == 0;
    if (needs_piece(&self->source))
        return read_piece(self, &self->source, stop) == 0;
    if (needs_piece(&self->compressed))
        return read_piece(self, &self->compressed, stop) == 0;
    return gyre_pool_run(files->cache.loop, compare_pieces, self, stop, on_step, self) == 0;
}

static input input_of(const entry *file)
{
    const gyre__http_content *content = file->content;
    if (content->bytes)
        return (input){.entry = file, .unused = {content->bytes, content->version.size}};
    return (input){.entry = file, .unused.data = "", .unread_bytes = content->version.size};
}

/* A compressed file can be any size and still decompress to nothing, so its own size is limited too. */
void gyre__http_compare(gyre__http_pair pair, gyre_http_request *request, gyre_fn *fn, void *arg)
{
    const gyre__http_content *source = pair.source->content, *compressed = pair.compressed->content;
    job *self = gyre_memory_alloc(request->loop, sizeof *self);
    if (!self) {
        fn(arg);
        return;
    }
    gyre_http_field field = gyre__http_coding_field(pair.coding);
    *self = (job){.pair = pair,
                  .request = request,
                  .fn = fn,
                  .arg = arg,
                  .key = gyre__hash_number(gyre__hash_number(key_of(source) + pair.coding) ^ key_of(compressed)),
                  .source = input_of(pair.source),
                  .compressed = input_of(pair.compressed),
                  .codec = gyre__codec_find(gyre__http_value(&field))};
    if (!self->codec || compressed->version.size > 2 * source->version.size + HEADER_LIMIT_BYTES)
        self->match = GYRE__HTTP_DIFFERS;
    on_step(self, &(gyre_result){0});
}

gyre__http_match gyre__http_known_match(const entry *compressed, const entry *source)
{
    return compressed->source_key == key_of(source->content) ? compressed->match : GYRE__HTTP_NOT_COMPARED;
}
