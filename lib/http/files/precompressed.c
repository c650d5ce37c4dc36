/* The loop reads the two files a piece at a time, and the pool decompresses and compares the pieces. */
#include "http/files/precompressed.h"

#include "http/compress/codec.h"

#include <stdlib.h>

enum {
    PIECE_BYTES = 256 << 10,
    OUTPUT_BYTES = 16 << 10,
    QUEUE_LIMIT = 64,
    /* What a compressor may add to a tiny file, with the file's name. */
    HEADER_LIMIT_BYTES = 4096,
};

typedef gyre__http_entry entry;

typedef struct input {
    entry *entry;
    gyre__span unused;
    uint64_t unread_bytes;
    char *buffer; /* For an open file. */
} input;

typedef struct job {
    gyre__link link;
    gyre__http_files *files;
    gyre_cancel *cancel;
    uint64_t key;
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
    return (gyre_result){0};
}

static void free_first_job(gyre__http_files *files)
{
    job *self = GYRE__OWNER(gyre__list_pop(&files->comparisons), job, link);
    if (self->decoder)
        self->codec->destroy(self->decoder);
    gyre_cancel_destroy(self->cancel);
    free(self->source.buffer);
    free(self->compressed.buffer);
    gyre__http_entry_release(self->source.entry);
    gyre__http_entry_release(self->compressed.entry);
    gyre_memory_free(self->files->cache.loop, self);
}

static void run_queue(gyre__http_files *files, bool first_has_ended);

/* A file that changes during the comparison gets a new ETag, so nothing asks for this result afterwards. */
static void on_compared(void *arg, const gyre_result *result)
{
    job *self = arg;
    if (self->match)
        gyre__http_store_remember_match(self->files->cache.store, self->key, self->match);
    run_queue(self->files, result->status < 0 || self->match);
}

static void on_read(void *arg, const gyre_result *result)
{
    job *self = arg;
    input *reading = self->reading;
    reading->unused = (gyre__span){reading->buffer, result->count};
    reading->unread_bytes -= result->count;
    run_queue(self->files, result->status < 0 || result->count == 0);
}

static int read_piece(job *self, input *from)
{
    uint64_t offset = from->entry->content->version.size - from->unread_bytes;
    size_t size = gyre__min(from->unread_bytes, PIECE_BYTES);
    self->reading = from;
    from->buffer = from->buffer ?: malloc(size);
    return from->buffer ? gyre_file_read(from->entry->file, from->buffer, size, offset, self->cancel, on_read, self)
                        : -ENOMEM;
}

/* Another loop may have finished the same comparison first. @return Whether a callback will come. */
static bool start_step(job *self)
{
    gyre__http_files *files = self->files;
    if (!gyre_handle_is_open(gyre_handle_of(files)) || gyre__http_store_recall_match(files->cache.store, self->key))
        return false;
    if (needs_piece(&self->source))
        return read_piece(self, &self->source) == 0;
    if (needs_piece(&self->compressed))
        return read_piece(self, &self->compressed) == 0;
    return gyre_pool_run(files->cache.loop, compare_pieces, self, self->cancel, on_compared, self) == 0;
}

/* If a job ends with no result, a later request starts another. */
static void run_queue(gyre__http_files *files, bool first_has_ended)
{
    gyre_handle_retain(files);
    if (first_has_ended)
        free_first_job(files);
    for (gyre__link *first;
         (first = gyre__list_first(&files->comparisons)) && !start_step(GYRE__OWNER(first, job, link));)
        free_first_job(files);
    gyre_handle_release(files);
}

static bool has_own_descriptor(const entry *file)
{
    return file->file && !gyre__http_entry_is_cached(file);
}

/* Descriptors that the cache does not count are held only by the job in progress. */
static bool may_queue(gyre__http_files *files, uint64_t key, const entry *compressed, const entry *source)
{
    size_t count = 0;
    GYRE__EACH (link, &files->comparisons)
        if (GYRE__OWNER(link, job, link)->key == key || ++count == QUEUE_LIMIT)
            return false;
    return count == 0 || !(has_own_descriptor(compressed) || has_own_descriptor(source));
}

static input hold_input(entry *file)
{
    const gyre__http_content *content = file->content;
    file->holds++;
    if (content->bytes)
        return (input){.entry = file, .unused = {content->bytes, content->version.size}};
    return (input){.entry = file, .unused.data = "", .unread_bytes = content->version.size};
}

static void queue_job(const job *wanted, gyre_cancel *stop, entry *compressed, entry *source)
{
    gyre__http_files *files = wanted->files;
    job *self = gyre_memory_alloc(files->cache.loop, sizeof *self);
    if (!self)
        return;
    *self = *wanted;
    if (gyre_cancel_create(files->cache.loop, stop, &self->cancel) < 0) {
        gyre_memory_free(files->cache.loop, self);
        return;
    }
    self->source = hold_input(source);
    self->compressed = hold_input(compressed);
    bool is_idle = gyre__list_empty(&files->comparisons);
    gyre__list_push(&files->comparisons, &self->link);
    if (is_idle)
        run_queue(files, false);
}

static uint64_t key_of(const gyre__http_content *content)
{
    return gyre__hash_bytes(content->tag, sizeof content->tag) ^ content->version.device;
}

/* A compressed file can be any size and still decompress to nothing, so its own size is limited too. */
gyre__http_match gyre__http_match_source(gyre__http_files *files, gyre_http_request *request, entry *compressed,
                                         gyre__http_coding coding, entry *source)
{
    uint64_t source_key = key_of(source->content);
    if (compressed->match && compressed->source_key == source_key)
        return compressed->match;
    gyre_http_field field = gyre__http_coding_field(coding);
    const gyre__codec *codec = gyre__codec_find(gyre__http_value(&field));
    if (!codec || compressed->content->version.size > 2 * source->content->version.size + HEADER_LIMIT_BYTES)
        return GYRE__HTTP_DIFFERS;
    uint64_t key = gyre__hash_number(gyre__hash_number(source_key + coding) ^ key_of(compressed->content));
    compressed->source_key = source_key;
    compressed->match = (uint8_t)gyre__http_store_recall_match(files->cache.store, key);
    if (!compressed->match && may_queue(files, key, compressed, source))
        queue_job(&(job){.files = files, .key = key, .codec = codec}, request->options->stop, compressed, source);
    return compressed->match;
}
