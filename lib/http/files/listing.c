#include "http/files/listing.h"

#include "http/files/page.h"

#include <limits.h>

enum {
    NAME_LIMIT = 200000,
    LOOKUPS_AT_ONCE = 8,
    BATCH_BYTES = 16 << 10,
};

/* Names are kept in blocks, since freeing them one by one would hold the loop. */
typedef struct block {
    struct block *next;
    size_t used_bytes;
    char text[BATCH_BYTES - 2 * sizeof(size_t)];
} block;

/* Finds the size and time of one name after another. */
typedef struct lookup {
    gyre__http_waiter waiter;
    struct listing *listing;
    const char *name;
    gyre_file *file;
    gyre_stat info;
} lookup;

typedef struct listing {
    gyre__http_waiter waiter;
    gyre__http_files *files;
    gyre_http_request *request;
    const char *path;
    gyre__http_missing_fn *on_missing;
    gyre_file *directory;
    block *names;
    size_t reserved_bytes;
    /* A heap of the rows that are ready, then a gap, then from `next` the names still to be looked up. */
    gyre__http_row *rows;
    size_t heap_count, next, count, capacity;
    size_t busy_lookups;
    int error;
    lookup lookups[LOOKUPS_AT_ONCE];
} listing;

static void destroy(listing *self)
{
    if (self->directory)
        gyre_file_close(self->directory, NULL, NULL);
    free(self->rows);
    for (block *names = self->names, *next; names; names = next) {
        next = names->next;
        free(names);
    }
    gyre__http_store_release_from_listing(self->reserved_bytes);
    gyre__http_files *files = self->files;
    gyre_memory_free(files->cache.loop, self);
    gyre_handle_release(files);
}

static void fail(listing *self, int error)
{
    if (self->request->failure)
        gyre_http_abort(self->request);
    else if (!self->directory && gyre__http_status_for(error) == 404)
        self->on_missing(self->files, self->request);
    else
        gyre__http_respond_error(self->request, error);
    destroy(self);
}

/* The heap spreads the sorting over the turns in which rows arrive and leave. `at` is an empty slot. */
static void place_row(listing *self, size_t at, gyre__http_row row)
{
    for (; at > 0 && gyre__http_row_precedes(&row, &self->rows[(at - 1) / 2]); at = (at - 1) / 2)
        self->rows[at] = self->rows[(at - 1) / 2];
    self->rows[at] = row;
}

static gyre__http_row take_first_row(listing *self)
{
    gyre__http_row *rows = self->rows;
    gyre__http_row first = rows[0];
    size_t last = --self->heap_count;
    size_t at = 0;
    for (size_t child = 1; child < last; at = child, child = 2 * at + 1) {
        child += child + 1 < last && gyre__http_row_precedes(&rows[child + 1], &rows[child]);
        rows[at] = rows[child];
    }
    if (last > 0)
        place_row(self, at, rows[last]);
    return first;
}

static void send_batch(void *arg, const gyre_result *result)
{
    listing *self = arg;
    char text[BATCH_BYTES];
    char *at = text;
    while (self->heap_count > 0 && at + GYRE__HTTP_ROW_BYTES <= text + sizeof text) {
        gyre__http_row row = take_first_row(self);
        at = gyre__http_put_row(at, &row);
    }
    int status = result->status;
    if (status == 0)
        status = gyre_http_write(self->request, text, (size_t)(at - text), NULL, NULL, NULL);
    /* An empty write calls back when those before it have left. */
    if (status == 0 && self->heap_count > 0)
        status = gyre_http_write(self->request, "", 0, NULL, send_batch, self);
    if (status == 0 && self->heap_count > 0)
        return;
    if (status == 0)
        gyre__http_end_page(self->request);
    else
        gyre_http_abort(self->request);
    destroy(self);
}

static bool waits_for_descriptor(listing *self, int error, gyre__http_waiter *waiter)
{
    if (error == 0)
        gyre__http_root_note_opened(&self->files->root);
    return gyre__http_lacks_descriptors(error) && gyre__http_root_wait_for_descriptor(&self->files->root, waiter);
}

static void open_row(gyre__http_waiter *waiter);

static void look_up_next(lookup *worker)
{
    listing *self = worker->listing;
    if (self->error == 0)
        self->error = self->request->failure;
    if (self->error == 0 && self->next < self->count) {
        worker->name = self->rows[self->next++].name;
        open_row(&worker->waiter);
        return;
    }
    if (--self->busy_lookups > 0)
        return;
    if (self->error < 0)
        fail(self, self->error);
    else
        send_batch(self, &(gyre_result){.status = gyre__http_begin_page(self->request, *self->path != '\0')});
}

/* A name that cannot be served is left out. Any other failure ends the listing, which would not be whole. */
static void on_row_checked(void *arg, const gyre_result *result)
{
    lookup *worker = arg;
    listing *self = worker->listing;
    const gyre_stat *info = &worker->info;
    if (result->status == 0 && (S_ISREG(info->mode) || S_ISDIR(info->mode)))
        place_row(self, self->heap_count++,
                  (gyre__http_row){worker->name, info->size_bytes, info->modified_ns, info->mode});
    if (gyre__http_status_for(result->status) == 503)
        self->error = result->status;
    if (worker->file)
        gyre_file_close(worker->file, NULL, NULL);
    look_up_next(worker);
}

static void on_row_opened(void *arg, const gyre_result *result)
{
    lookup *worker = arg;
    worker->file = result->file;
    if (waits_for_descriptor(worker->listing, result->status, &worker->waiter))
        return;
    if (result->status == 0)
        gyre__http_stat(worker->file, &worker->info, on_row_checked, worker);
    else
        on_row_checked(worker, result);
}

/* A name is opened as a request for it would be, so the page shows nothing of what lies outside the root. */
static void open_row(gyre__http_waiter *waiter)
{
    lookup *worker = GYRE__OWNER(waiter, lookup, waiter);
    listing *self = worker->listing;
    char path[PATH_MAX + NAME_MAX + 1];
    *gyre__put(gyre__put(path, self->path), worker->name) = '\0';
    int status = gyre__http_root_open(&self->files->root, path, O_PATH, on_row_opened, worker);
    if (status < 0) {
        self->error = status;
        look_up_next(worker);
    }
}

static void look_up_rows(listing *self)
{
    gyre_file_close(self->directory, NULL, NULL);
    self->directory = NULL;
    self->next = self->request->is_head ? self->count : 0;
    self->busy_lookups = LOOKUPS_AT_ONCE;
    for (size_t i = 0; i < LOOKUPS_AT_ONCE; i++) {
        self->lookups[i] = (lookup){.waiter.resume = open_row, .listing = self};
        look_up_next(&self->lookups[i]);
    }
}

static const char *keep_name(listing *self, const char *name)
{
    size_t size = strnlen(name, NAME_MAX);
    if (!self->names || self->names->used_bytes + size >= sizeof self->names->text) {
        block *names = malloc(sizeof *names);
        if (!names)
            return NULL;
        names->next = self->names;
        names->used_bytes = 0;
        self->names = names;
    }
    char *kept = self->names->text + self->names->used_bytes;
    *gyre__put_span(kept, (gyre__span){name, size}) = '\0';
    self->names->used_bytes += size + 1;
    return kept;
}

static int add_row(listing *self, const char *name)
{
    size_t bytes = sizeof *self->rows + strlen(name) + 1;
    if (self->count == NAME_LIMIT)
        return -E2BIG;
    if (!gyre__http_store_reserve_for_listing(self->files->cache.store, bytes))
        return -ENOBUFS;
    self->reserved_bytes += bytes;
    if (self->count == self->capacity) {
        gyre__http_row *rows = reallocarray(self->rows, 2 * self->capacity + 64, sizeof *rows);
        if (!rows)
            return -ENOMEM;
        self->rows = rows;
        self->capacity = 2 * self->capacity + 64;
    }
    self->rows[self->count] = (gyre__http_row){.name = keep_name(self, name)};
    return self->rows[self->count++].name ? 0 : -ENOMEM;
}

static void on_names(void *arg, const gyre_result *result)
{
    static const char too_large[] = "403 Forbidden: this directory has too many entries to list\n";
    listing *self = arg;
    const gyre_entry *entries = result->data;
    int status = result->status ?: self->request->failure;
    for (size_t i = 0; status == 0 && i < result->count; i++)
        status = gyre__http_files_hide(self->files, entries[i].name) ? 0 : add_row(self, entries[i].name);
    if (status == 0 && result->count > 0)
        status = gyre_file_list(self->directory, NULL, on_names, self);
    if (status == -E2BIG) {
        gyre_http_respond(self->request, 403, too_large, sizeof too_large - 1);
        destroy(self);
    } else if (status < 0) {
        fail(self, status);
    } else if (result->count == 0) {
        look_up_rows(self);
    }
    gyre_result_release(result);
}

static void on_directory_opened(void *arg, const gyre_result *result)
{
    listing *self = arg;
    if (waits_for_descriptor(self, result->status, &self->waiter))
        return;
    self->directory = result->file;
    int status = result->status < 0 ? result->status : gyre_file_list(self->directory, NULL, on_names, self);
    if (status < 0)
        fail(self, status);
}

static void open_directory(gyre__http_waiter *waiter)
{
    listing *self = GYRE__OWNER(waiter, listing, waiter);
    int status = gyre__http_root_open(&self->files->root, *self->path ? self->path : ".", O_DIRECTORY,
                                      on_directory_opened, self);
    if (status < 0)
        fail(self, status);
}

void gyre__http_list(gyre__http_files *files, gyre_http_request *request, const char *path,
                     gyre__http_missing_fn *on_missing)
{
    listing *self = gyre_memory_alloc(request->loop, sizeof *self);
    if (!self) {
        gyre__http_respond_error(request, -ENOMEM);
        return;
    }
    *self = (listing){
        .waiter.resume = open_directory, .files = files, .request = request, .path = path, .on_missing = on_missing};
    gyre_handle_retain(files);
    open_directory(&self->waiter);
}
