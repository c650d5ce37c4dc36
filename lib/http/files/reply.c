#include "http/files/reply.h"

#include "http/files/transfer.h"

#include <sys/random.h>

#define MULTIPART "multipart/byteranges; boundary="

enum {
    FIELD_LIMIT = 8,
    RANGE_BYTES = 16 + 3 * GYRE__NUMBER_BYTES,
    BOUNDARY_BYTES = 40,
    PART_HEAD_BYTES = 64 + BOUNDARY_BYTES + GYRE__HTTP_TYPE_BYTES + RANGE_BYTES,
};

typedef struct reply {
    const gyre__http_files *files;
    gyre_http_request *request;
    gyre__span type;
    gyre__http_variant variant;
    const gyre__http_content *content;
    gyre__http_validators validators;
    size_t field_count;
    gyre_http_field fields[FIELD_LIMIT];
    char date[GYRE__HTTP_DATE_BYTES];
    char range[RANGE_BYTES];
} reply;

static inline void add_field(reply *self, const char *name, gyre__span value)
{
    self->fields[self->field_count++] = gyre__http_field(name, value);
}

/* A type that the caller of the handler has set is kept. */
static inline void add_type(reply *self, gyre__span type)
{
    if (!self->request->has_type)
        add_field(self, "Content-Type", type);
    self->request->has_type = true;
    if (self->variant.coding)
        self->fields[self->field_count++] = gyre__http_coding_field(self->variant.coding);
}

/*
 * Without Cache-Control, a browser keeps a file for a tenth of its apparent age. For a backdated file that age is
 * false, so the browser is told to ask each time. Vary is sent whether or not a precompressed file exists, so that only
 * clients that accept one cause a search for it.
 */
static inline void add_caching_fields(reply *self)
{
    const gyre__http_content *content = self->content;
    int64_t modified = self->validators.modified_seconds;
    if (!self->variant.entry->coding)
        add_field(self, "Accept-Ranges", gyre__span_of("bytes"));
    add_field(self, "ETag", self->validators.tag);
    const char *date = content->date;
    if (modified != content->modified_seconds) {
        gyre__http_put_date(self->date, modified);
        date = self->date;
    }
    if (modified)
        add_field(self, "Last-Modified", (gyre__span){date, sizeof self->date});
    if (self->files->precompressed || self->files->compresses)
        add_field(self, "Vary", gyre__span_of("Accept-Encoding"));
    gyre__span control = self->files->cache_control;
    if (!control.data && content->is_backdated && !gyre__http_response_has(self->request, "expires"))
        control = gyre__span_of("no-cache");
    if (control.data && !gyre__http_response_has(self->request, "cache-control"))
        add_field(self, "Cache-Control", control);
}

/* @return false if that failed, and has ended the request. */
static bool lend_fields(reply *self)
{
    int status = gyre__http_lend_fields(self->request, self->fields, self->field_count);
    if (status < 0)
        gyre__http_respond_error(self->request, status);
    return status == 0;
}

/* With no range, this says only how large the file is. */
static gyre__span format_range(reply *self, const gyre__http_range *range)
{
    char *at = gyre__put(self->range, range ? "bytes " : "bytes *");
    if (range)
        at = gyre__put_number(gyre__put(gyre__put_number(at, range->offset), "-"), range->offset + range->size - 1);
    at = gyre__put_number(gyre__put(at, "/"), self->content->version.size);
    return (gyre__span){self->range, (size_t)(at - self->range)};
}

static void release_entry(void *entry)
{
    gyre__http_entry_release(entry);
}

static void send_range(reply *self, int status, gyre__http_range range)
{
    gyre_http_request *request = self->request;
    gyre__http_entry *entry = self->variant.entry;
    const char *bytes = self->content->bytes;
    add_type(self, self->type);
    if (status < 400)
        add_caching_fields(self);
    if (!lend_fields(self))
        return;
    if (bytes) {
        entry->holds++;
        request->lent_body = (gyre__http_lent_body){bytes + range.offset, release_entry, entry};
        gyre_http_respond(request, status, bytes + range.offset, range.size);
    } else if (gyre_http_begin(request, status, range.size) < 0 || request->is_head || range.size == 0) {
        gyre_http_end(request);
    } else {
        gyre__http_end_with_parts(request, entry, &(gyre__http_part){.range = range}, 1);
    }
}

/* With no range, this is the end of the last part. */
static size_t format_part_head(reply *self, char *text, const char *boundary, const gyre__http_range *range)
{
    char *at = gyre__put(gyre__put(text, "\r\n--"), boundary);
    if (range) {
        at = gyre__put_span(gyre__put(at, "\r\nContent-Type: "), self->type);
        at = gyre__put_span(gyre__put(at, "\r\nContent-Range: "), format_range(self, range));
    }
    return (size_t)(gyre__put(at, range ? "\r\n\r\n" : "--\r\n") - text);
}

/* A failed write fails the request, and the call that ends it then cuts the response off. */
static void end_with_copies(gyre_http_request *request, const char *bytes, const gyre__http_part *parts, size_t count)
{
    for (const gyre__http_part *part = parts; part < parts + count; part++) {
        gyre_http_write(request, part->text.data, part->text.size, NULL, NULL, NULL);
        gyre_http_write(request, bytes + part->range.offset, part->range.size, NULL, NULL, NULL);
    }
    gyre_http_end(request);
}

static void write_parts(reply *self, const char *boundary, const gyre__http_range *ranges, size_t range_count)
{
    gyre_http_request *request = self->request;
    size_t count = range_count + 1;
    gyre__http_part *parts = gyre_memory_alloc(request->loop, count * (sizeof *parts + PART_HEAD_BYTES));
    if (!parts) {
        gyre_http_abort(request);
        return;
    }
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        char *head = (char *)(parts + count) + i * PART_HEAD_BYTES;
        const gyre__http_range *range = i < range_count ? &ranges[i] : NULL;
        parts[i] = (gyre__http_part){{head, format_part_head(self, head, boundary, range)},
                                     range ? *range : (gyre__http_range){0}};
        size += parts[i].text.size + parts[i].range.size;
    }
    gyre_loop *loop = request->loop;
    gyre_http_begin(request, 206, size);
    if (self->content->bytes)
        end_with_copies(request, self->content->bytes, parts, count);
    else
        gyre__http_end_with_parts(request, self->variant.entry, parts, count);
    gyre_memory_free(loop, parts);
}

static void send_parts(reply *self, const gyre__http_range *ranges, int count)
{
    uint64_t random[2] = {0};
    getentropy(random, sizeof random);
    char type[sizeof MULTIPART + BOUNDARY_BYTES];
    char *boundary = gyre__put(type, MULTIPART);
    *gyre__put_hex(gyre__put_hex(boundary, random[0]), random[1]) = '\0';
    add_type(self, gyre__span_of(type));
    add_caching_fields(self);
    if (lend_fields(self))
        write_parts(self, boundary, ranges, (size_t)count);
}

static void send_status(reply *self, int status)
{
    if (lend_fields(self))
        gyre_http_respond_status(self->request, status);
}

static void send_ranges(reply *self)
{
    gyre_http_request *request = self->request;
    uint64_t size = self->content->version.size;
    gyre__http_range ranges[GYRE__HTTP_RANGE_LIMIT];
    int count = gyre__http_select_ranges(&request->fields, &self->validators, size, ranges);
    if (count < 0 || count == 1)
        add_field(self, "Content-Range", format_range(self, count == 1 ? ranges : NULL));
    if (count < 0) {
        send_status(self, 416);
    } else if (count == 1) {
        send_range(self, 206, ranges[0]);
    } else if (count > 1 && !self->variant.coding && !request->has_type) {
        /* A coding or type in the head would be taken for that of the parts together. */
        send_parts(self, ranges, count);
    } else {
        send_range(self, 200, (gyre__http_range){0, size});
    }
}

static gyre__span type_of(const gyre__http_entry *file)
{
    return (gyre__span){file->type->text, file->content->summary.is_utf8 ? file->type->bytes : file->type->name_bytes};
}

void gyre__http_reply_with_error_page(const gyre__http_files *files, gyre_http_request *request, gyre__http_entry *file,
                                      int status)
{
    reply self = {
        .files = files, .request = request, .type = type_of(file), .variant.entry = file, .content = file->content};
    send_range(&self, status, (gyre__http_range){0, file->content->version.size});
}

void gyre__http_reply(const gyre__http_files *files, gyre_http_request *request, const gyre__http_entry *file,
                      gyre__http_variant variant, gyre__http_asked asked, int64_t now_seconds)
{
    const gyre__http_content *content = variant.entry->content;
    int64_t modified = content->modified_seconds;
    reply self; /* The arrays are left as they are, since clearing them for every request would cost time. */
    self.files = files;
    self.request = request;
    self.type = type_of(file);
    self.variant = variant;
    self.content = content;
    self.validators = (gyre__http_validators){{content->tag, sizeof content->tag},
                                              modified < now_seconds ? modified : now_seconds,
                                              modified && modified < now_seconds};
    self.field_count = 0;
    int status = asked.has_condition ? gyre__http_check_conditions(&request->fields, &self.validators) : 200;
    if (status == 304)
        add_caching_fields(&self);
    if (status != 200)
        send_status(&self, status);
    else if (asked.has_range && !request->is_head)
        send_ranges(&self);
    else
        send_range(&self, 200, (gyre__http_range){0, content->version.size});
}
