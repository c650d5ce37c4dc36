#include "http/files/compressed.h"

#include "http/compress/encoder.h"

#include <stdlib.h>

enum {
    SMALLEST_BYTES = 256,
    LARGEST_BYTES = 16 << 20,
    /* A source is read whole. Above this many times the largest result, its result would rarely be small enough. */
    LARGEST_RATIO = 16,
    RETRY_DELAY_NS = 5000000,
};

typedef gyre__http_entry entry;

typedef struct job {
    gyre__link link;
    gyre__http_files *files;
    entry *target; /* Its parent is the source. */
    bool has_turn;
    char *read_bytes; /* The source's bytes, if it is an open file. */

    /* The pool uses only these. */
    gyre__http_content source;
    gyre__http_encoder encoder;
    uint64_t output_hash;
} job;

static void fill(entry *target, gyre__http_body *body)
{
    gyre__http_entry_set_body(target, body);
    target->kind = GYRE__HTTP_FILE;
    gyre__http_entry_charge(target);
}

static bool fill_from_store(entry *target)
{
    gyre__http_body *body =
        gyre__http_body_find_compressed(target->cache->store, target->parent->content, target->coding);
    if (body)
        fill(target, body);
    return body != NULL;
}

/* After a failure the entry is dropped, so that a later request tries again. */
static void end_job(job *self)
{
    entry *target = self->target;
    if (self->has_turn)
        gyre__http_store_end_compressing();
    if (target->kind == GYRE__HTTP_LOADING)
        gyre__http_entry_drop(target);
    gyre__unlink(&self->link);
    gyre__http_encoder_free(&self->encoder);
    free(self->read_bytes);
    gyre_memory_free(target->cache->loop, self);
    gyre__http_entry_release(target);
}

static void start_next(void *files, const gyre_result *result);

static void end_and_start_next(job *self)
{
    gyre__http_files *files = self->files;
    gyre_handle_retain(files);
    end_job(self);
    start_next(files, NULL);
    gyre_handle_release(files);
}

/* A file that was read for this job may no longer have the bytes from which its ETag was made. */
static gyre_result compress_source(void *arg)
{
    job *self = arg;
    gyre__span input = {self->source.bytes, self->source.version.size};
    uint64_t hash = self->source.summary.hash;
    if (self->read_bytes && hash && gyre__http_summarize(input.data, input.size).hash != hash)
        return (gyre_result){.status = -ESTALE};
    int status = gyre__http_encode(&self->encoder, input, GYRE__HTTP_FINISH);
    if (status == 0)
        self->output_hash = gyre__http_hash_content(self->encoder.output, self->encoder.output_bytes);
    return (gyre_result){.status = status};
}

static void keep_output(job *self)
{
    gyre__http_store *store = self->target->cache->store;
    gyre__http_version version = self->source.version;
    size_t limit_bytes = gyre__min(version.size - version.size / 10, gyre__http_store_compressed_limit(store));
    version.size = self->encoder.output_bytes <= limit_bytes ? self->encoder.output_bytes : 0;
    gyre__http_body *body = gyre__http_body_create(store, &version);
    if (!body)
        return;
    memcpy(body->bytes, self->encoder.output, version.size);
    body->content.summary.hash = self->output_hash;
    gyre__http_set_validators(&body->content);
    gyre__http_body_share_compressed(store, body, &self->source, self->encoder.coding);
    fill(self->target, body);
}

static void on_compressed(void *arg, const gyre_result *result)
{
    job *self = arg;
    if (result->status == 0 && gyre__http_entry_is_cached(self->target))
        keep_output(self);
    end_and_start_next(self);
}

static int run_on_pool(job *self)
{
    return gyre_pool_run(self->files->cache.loop, compress_source, self, NULL, on_compressed, self);
}

static void on_read(void *arg, const gyre_result *result)
{
    job *self = arg;
    gyre__http_version version = gyre__http_local_version(self->target->parent->file);
    if (result->status < 0 || result->count < version.size ||
        !gyre__http_same_version(&version, &self->source.version) || run_on_pool(self) < 0)
        end_and_start_next(self);
}

static int start(job *self)
{
    const entry *source = self->target->parent;
    size_t size = source->content->version.size;
    self->source = *source->content;
    self->encoder = (gyre__http_encoder){.coding = self->target->coding, .file_bytes = size};
    if (self->source.bytes)
        return run_on_pool(self);
    self->source.bytes = self->read_bytes = malloc(size);
    return self->read_bytes ? gyre_file_read(source->file, self->read_bytes, size, 0, NULL, on_read, self) : -ENOMEM;
}

/* While another loop is compressing, perhaps the same file, this loop polls. @return Whether a callback will come. */
static bool start_or_wait(job *self)
{
    if (!gyre__http_entry_is_cached(self->target))
        return false;
    self->has_turn = gyre__http_store_begin_compressing();
    if (fill_from_store(self->target))
        return false;
    if (self->has_turn)
        return start(self) == 0;
    return gyre_sleep(self->files->cache.loop, RETRY_DELAY_NS, NULL, start_next, self->files) == 0;
}

static void start_next(void *arg, const gyre_result *result)
{
    (void)result;
    gyre__http_files *files = arg;
    gyre_handle_retain(files);
    for (gyre__link *first;
         (first = gyre__list_first(&files->compressions)) && !start_or_wait(GYRE__OWNER(first, job, link));)
        end_job(GYRE__OWNER(first, job, link));
    gyre_handle_release(files);
}

static void queue_job(gyre__http_files *files, entry *target)
{
    job *self = gyre_memory_alloc(files->cache.loop, sizeof *self);
    if (!self) {
        gyre__http_entry_drop(target);
        return;
    }
    *self = (job){.files = files, .target = target};
    target->holds++;
    bool is_idle = gyre__list_empty(&files->compressions);
    gyre__list_push(&files->compressions, &self->link);
    if (is_idle)
        start_next(files, NULL);
}

static void add_form(gyre__http_files *files, entry *file, gyre__http_coding coding)
{
    entry *target = gyre__http_entry_create(&files->cache, gyre__span_of(""));
    if (!target)
        return;
    target->coding = (uint8_t)coding;
    gyre__http_entry_attach(target, file);
    if (!fill_from_store(target))
        queue_job(files, target);
    gyre__http_entry_release(target);
}

static entry *find_form(entry *file, gyre__http_coding coding)
{
    GYRE__EACH (link, &file->children)
        if (GYRE__OWNER(link, entry, sibling)->coding == coding)
            return GYRE__OWNER(link, entry, sibling);
    return NULL;
}

entry *gyre__http_find_compressed(gyre__http_files *files, entry *file, gyre__http_accepted accepted)
{
    uint64_t size = file->content->version.size;
    if (!file->type->is_compressible || size < SMALLEST_BYTES || size > LARGEST_BYTES ||
        size / LARGEST_RATIO > gyre__http_store_compressed_limit(files->cache.store) ||
        !gyre__http_entry_is_cached(file))
        return NULL;
    accepted = gyre__http_encodable(accepted);
    gyre__http_coding coding = gyre__http_next_coding(&accepted);
    if (coding && !find_form(file, coding))
        add_form(files, file, coding);
    for (; coding; coding = gyre__http_next_coding(&accepted)) {
        entry *found = find_form(file, coding);
        if (!found || found->kind != GYRE__HTTP_FILE)
            continue;
        if (!gyre__http_entry_is_fresh(found, time(NULL)))
            gyre__http_entry_confirm(found);
        if (found->content->version.size > 0)
            return found;
    }
    return NULL;
}
