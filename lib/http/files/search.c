/* From a request's path to a file, a compressed variant of it, a redirect, a listing or a page for missing files. */
#include "http/body.h"
#include "http/files/admission.h"
#include "http/files/cache/load.h"
#include "http/files/cache/read.h"
#include "http/files/compressed.h"
#include "http/files/conditions.h"
#include "http/files/listing.h"
#include "http/files/precompressed.h"
#include "http/files/reply.h"
#include "http/path.h"

#include <limits.h>

enum {
    NAME_BYTES = PATH_MAX + sizeof "index.html.br"
};

static const char *const suffixes[] = {[GYRE__HTTP_BROTLI] = ".br", [GYRE__HTTP_GZIP] = ".gz"};

/* What a search looks for. Each stage follows when the file of the one before is missing. */
typedef enum stage {
    REQUESTED_PATH,
    FALLBACK_PAGE,
    NOT_FOUND_PAGE,
} stage;

typedef gyre__http_entry entry;

/* A search begins on the stack, and moves to the heap only if it has to wait. */
typedef struct search {
    gyre__http_files *files;
    gyre_http_request *request;
    entry *entries[GYRE__HTTP_CODINGS];
    gyre__http_waiter waiter;
    size_t loading;
    gyre__http_asked asked;
    stage stage;
    bool is_on_heap;
    uint8_t compared; /* A bit for each coding whose comparison the search has waited for. It does not wait twice. */
} search;

static inline void end_search(search *self)
{
    gyre__http_files *files = self->files;
    for (size_t i = 0; i < GYRE__COUNT(self->entries); i++)
        if (self->entries[i])
            gyre__http_entry_release(self->entries[i]);
    if (self->is_on_heap) {
        gyre_memory_free(files->cache.loop, self);
        gyre_handle_release(files);
    }
}

static void fail_search(search *self, int error)
{
    gyre__http_respond_error(self->request, error);
    end_search(self);
}

/* @return NULL if memory ran out. */
static search *move_to_heap(search *self)
{
    if (self->is_on_heap)
        return self;
    search *moved = gyre_memory_alloc(self->request->loop, sizeof *moved);
    if (!moved)
        return NULL;
    *moved = *self;
    moved->is_on_heap = true;
    gyre_handle_retain(moved->files);
    return moved;
}

/* @return NULL if memory ran out, which has ended the search. */
static search *move_or_fail(search *self)
{
    search *moved = move_to_heap(self);
    if (!moved)
        fail_search(self, -ENOMEM);
    return moved;
}

/* The clean path never starts with two slashes, and a backslash is escaped, so this cannot name another host. */
static void redirect_to_directory(gyre_http_request *request)
{
    gyre_loop *loop = request->loop;
    const char *query = request->query;
    char *location = gyre_memory_alloc(loop, 3 * (strlen(request->decoded_path) + strlen(query)) + sizeof "/?");
    int status = -ENOMEM;
    if (location) {
        char *at = gyre__http_put_encoded(location, request->decoded_path, "/!$&'()*+,;=:@");
        *gyre__http_put_encoded(gyre__put(at, *query ? "/?" : "/"), query, "/!$&'()*+,;=:@?%[]") = '\0';
        status = gyre_http_add_header(request, "Location", location);
    }
    gyre_memory_free(loop, location);
    if (status < 0)
        gyre__http_respond_error(request, status);
    else
        gyre_http_respond_status(request, 301);
}

static void continue_search(search *self);

static void on_loaded(void *arg, entry *loaded)
{
    search *self = arg;
    self->entries[self->loading] = loaded;
    if (loaded)
        continue_search(self);
    else
        fail_search(self, -ENOMEM);
}

static void on_admitted(gyre__http_waiter *waiter)
{
    continue_search(GYRE__OWNER(waiter, search, waiter));
}

static void wait_for_admission(search *self)
{
    self->waiter.resume = on_admitted;
    int status = gyre__http_admit(self->files, self->request, &self->waiter);
    if (status < 0)
        fail_search(self, status);
}

static bool has_changed(const entry *open_file)
{
    gyre__http_version version = gyre__http_local_version(open_file->file);
    return !gyre__http_same_version(&version, &open_file->content->version);
}

/* A change that no watcher reports would make the transfer of an open file fail at its end, so it is looked for now. */
static bool is_open_file_current(const search *self, const entry *found)
{
    return !has_changed(found) && !gyre__http_needs_rereading(found, self->asked.has_condition);
}

static bool is_usable(const search *self, const entry *found, bool is_optional)
{
    if (!gyre__http_entry_is_fresh(found, time(NULL)) || found->kind == GYRE__HTTP_BYPASS || found->may_be_mapped)
        return false;
    return found->file ? is_open_file_current(self, found) : !found->error || is_optional;
}

/* @return The entry, or NULL if the search has to wait. The caller must then leave the search alone. */
static entry *get_entry(search *self, size_t coding, gyre__span name)
{
    if (self->entries[coding])
        return self->entries[coding];
    entry *found = gyre__http_cache_find(&self->files->cache, name);
    bool is_optional = coding != GYRE__HTTP_IDENTITY || self->stage == NOT_FOUND_PAGE;
    if (is_usable(self, found, is_optional) &&
        !(found->file && gyre__http_needs_admission(self->files, self->request))) {
        found->holds++;
        return self->entries[coding] = found;
    }
    self->loading = coding;
    self = move_or_fail(self);
    if (self && gyre__http_needs_admission(self->files, self->request))
        wait_for_admission(self);
    else if (self)
        gyre__http_load(
            &self->files->root, name,
            (gyre__http_load_options){
                .is_optional = is_optional, .is_conditional = self->asked.has_condition, .fn = on_loaded, .arg = self});
    return NULL;
}

/*
 * A range may continue a download that began uncompressed. A client that has the uncompressed file's ETag gains more
 * from 304 than from compression.
 */
static bool needs_identity(const search *self, const entry *file)
{
    gyre__span tag = {file->content->tag, sizeof file->content->tag};
    return self->asked.has_range || (self->asked.has_condition && gyre__http_names_tag(&self->request->fields, tag));
}

static gyre__http_accepted accepted_codings(gyre__http_files *files, const gyre__http_fields *fields)
{
    const gyre_http_field *field = gyre__http_find_single(fields, "accept-encoding");
    if (!field || field->value_bytes > sizeof files->accepted_text)
        return gyre__http_accepted_codings(fields);
    if (!gyre__span_equals(gyre__http_value(field), (gyre__span){files->accepted_text, files->accepted_bytes})) {
        gyre__put_span(files->accepted_text, gyre__http_value(field));
        files->accepted_bytes = (uint8_t)field->value_bytes;
        files->accepted = gyre__http_accepted_codings(fields);
    }
    return files->accepted;
}

/* An open file that was written during the wait can no longer be sent, so it is loaded again. */
static void on_compared(void *arg)
{
    search *self = arg;
    for (size_t i = 0; i < GYRE__COUNT(self->entries); i++) {
        entry *held = self->entries[i];
        if (held && held->file && has_changed(held)) {
            gyre__http_entry_release(held);
            self->entries[i] = NULL;
        }
    }
    continue_search(self);
}

/* @return Whether the search waits. The caller must then leave it alone. */
static bool wait_for_comparison(search *self, gyre__http_coding coding)
{
    if (self->compared & 1 << coding || !(self = move_to_heap(self)))
        return false;
    self->compared |= (uint8_t)(1 << coding);
    gyre__http_pair pair = {self->files, self->entries[coding], self->entries[GYRE__HTTP_IDENTITY], coding};
    gyre__http_compare(pair, self->request, on_compared, self);
    return true;
}

/* `name` has space for a suffix after `end`. @return A variant with no entry if the search has to wait. */
static gyre__http_variant choose_variant(search *self, entry *file, char *name, char *end)
{
    if (!self->asked.has_codings)
        return (gyre__http_variant){file, GYRE__HTTP_IDENTITY};
    gyre__http_accepted accepted = accepted_codings(self->files, &self->request->fields);
    gyre__http_accepted left = accepted;
    for (gyre__http_coding coding; self->files->precompressed && (coding = gyre__http_next_coding(&left));) {
        entry *found = get_entry(self, coding, (gyre__span){name, (size_t)(gyre__put(end, suffixes[coding]) - name)});
        if (!found)
            return (gyre__http_variant){0};
        if (found->kind != GYRE__HTTP_FILE)
            continue;
        gyre__http_match match = gyre__http_known_match(found, file);
        if (match == GYRE__HTTP_MATCHES)
            return (gyre__http_variant){found, coding};
        if (match == GYRE__HTTP_NOT_COMPARED && wait_for_comparison(self, coding))
            return (gyre__http_variant){0};
    }
    entry *compressed = self->files->compresses ? gyre__http_find_compressed(self->files, file, accepted) : NULL;
    if (!compressed || needs_identity(self, file))
        return (gyre__http_variant){file, GYRE__HTTP_IDENTITY};
    return (gyre__http_variant){compressed, compressed->coding};
}

static void begin_stage(gyre__http_files *files, gyre_http_request *request, stage next)
{
    if (next == NOT_FOUND_PAGE && !files->not_found)
        gyre_http_respond_status(request, 404);
    else
        continue_search(&(search){
            .files = files, .request = request, .asked = gyre__http_asked_by(&request->fields), .stage = next});
}

/* "/users/7" is a page, and "/app.js" is an asset. For "/users/j.doe", what the client asks for decides. */
static bool is_for_page(gyre_http_request *request)
{
    const char *name = strrchr(request->decoded_path, '/');
    if (!strchr(name, '.'))
        return !strstr(request->decoded_path, "/.");
    return gyre__http_types_find(gyre__http_system_types(), name) == &gyre__http_unknown_type &&
           gyre_http_add_header(request, "Vary", "Accept") == 0 &&
           gyre__http_lists(&request->fields, "accept", "text/html");
}

static void serve_missing(gyre__http_files *files, gyre_http_request *request)
{
    begin_stage(files, request, files->fallback && is_for_page(request) ? FALLBACK_PAGE : NOT_FOUND_PAGE);
}

static const char *path_of(const search *self)
{
    if (self->stage == REQUESTED_PATH)
        return self->request->decoded_path + self->files->prefix.size + 1;
    return self->stage == FALLBACK_PAGE ? self->files->fallback : self->files->not_found;
}

static void respond_without_file(const search *self, const entry *found, bool wants_index)
{
    bool is_directory = found->kind == GYRE__HTTP_DIRECTORY;
    if (self->stage == NOT_FOUND_PAGE)
        gyre_http_respond_status(self->request, 404);
    else if (!is_directory && gyre__http_status_for(found->error) != 404)
        gyre__http_respond_error(self->request, found->error);
    else if (self->stage == FALLBACK_PAGE)
        begin_stage(self->files, self->request, NOT_FOUND_PAGE);
    else if (is_directory && !wants_index)
        redirect_to_directory(self->request);
    else if (wants_index && self->files->list)
        gyre__http_list(self->files, self->request, path_of(self), serve_missing);
    else
        serve_missing(self->files, self->request);
}

static void continue_search(search *self)
{
    char name[NAME_BYTES];
    char *end = gyre__put(name, path_of(self));
    bool wants_index = end == name || end[-1] == '/';
    if (wants_index)
        end = gyre__put(end, "index.html");
    entry *found = get_entry(self, GYRE__HTTP_IDENTITY, (gyre__span){name, (size_t)(end - name)});
    if (!found)
        return;
    if (found->kind != GYRE__HTTP_FILE) {
        respond_without_file(self, found, wants_index);
    } else if (self->stage == NOT_FOUND_PAGE) {
        gyre__http_reply_with_error_page(self->files, self->request, found, 404);
    } else {
        gyre__http_variant variant = choose_variant(self, found, name, end);
        if (!variant.entry)
            return;
        gyre__http_reply(self->files, self->request, found, variant, self->asked, time(NULL));
    }
    end_search(self);
}

static bool is_served(const gyre__http_files *files, const char *path)
{
    if (!path || (files->prefix.size > 0 && strncmp(path, files->prefix.data, files->prefix.size) != 0))
        return false;
    path += files->prefix.size;
    for (const char *dot = path; (dot = strchr(dot, '.')); dot++)
        if (dot > path && dot[-1] == '/' && gyre__http_files_hide(files, dot))
            return false;
    return path[0] == '\0' || (path[0] == '/' && strlen(path) <= PATH_MAX);
}

/* Most requests name a body that is in memory, and need no search. @return Whether this one did. */
static bool reply_from_memory(const search *self)
{
    int64_t now_seconds = time(NULL);
    entry *found = gyre__http_cache_find(&self->files->cache, gyre__span_of(path_of(self)));
    if (!gyre__http_entry_is_fresh(found, now_seconds) || !found->content->bytes || found->may_be_mapped)
        return false;
    gyre__http_reply(self->files, self->request, found, (gyre__http_variant){found, GYRE__HTTP_IDENTITY}, self->asked,
                     now_seconds);
    return true;
}

/* A Cache-Control that the caller has added takes the place of the one among the options. */
static int add_extra_headers(const gyre__http_files *files, gyre_http_request *request)
{
    if (!gyre__http_response_has(request, "cache-control"))
        return gyre__http_lend_fields(request, files->headers, files->header_count);
    int status = 0;
    for (size_t i = 0; status == 0 && i < files->header_count; i++)
        if (!gyre__span_is(gyre__http_name(&files->headers[i]), "cache-control"))
            status = gyre__http_lend_fields(request, &files->headers[i], 1);
    return status;
}

static void start_search(search *self)
{
    gyre_http_request *request = self->request;
    const gyre__http_files *files = self->files;
    self->asked = gyre__http_asked_by(&request->fields);
    gyre_watchers_catch_up(request->loop);
    if (files->header_count > 0 && add_extra_headers(files, request) < 0) {
        gyre__http_respond_error(request, -ENOMEM);
    } else if (!request->is_get && !request->is_head) {
        gyre_http_add_header(request, "Allow", "GET, HEAD");
        gyre_http_respond_status(request, 405);
    } else if (!is_served(files, request->decoded_path)) {
        begin_stage(self->files, request, NOT_FOUND_PAGE);
    } else if (request->decoded_path[files->prefix.size] == '\0') {
        redirect_to_directory(request);
    } else if (self->asked.has_codings || !reply_from_memory(self)) {
        continue_search(self);
        return;
    }
    end_search(self);
}

/* A body of unknown size is read before the response begins, so that a malformed one still gets 400. */
static void skip_body(void *arg, const gyre_result *result)
{
    search *self = arg;
    if (result->status == 0 && self->request->body_complete) {
        start_search(self);
    } else if (result->status < 0 || gyre__http_read_internally(self->request, NULL, skip_body, self) < 0) {
        gyre_http_abort(self->request);
        end_search(self);
    }
}

void gyre_http_files_serve(void *handle, gyre_http_request *request)
{
    request = gyre_stamp_object(request);
    if (gyre__http_request_check(request) < 0 || request->handler_state)
        return;
    gyre__http_files *files = gyre__http_files_of(handle);
    if (!files || files->cache.loop != request->loop || request->status) {
        gyre_http_respond_status(request, 500);
        return;
    }
    gyre__http_take_over(request, files);
    search *self = &(search){.files = files, .request = request};
    if (!request->body_size_unknown || request->awaits_continue)
        start_search(self);
    else if ((self = move_or_fail(self)))
        skip_body(self, &(gyre_result){0});
}
