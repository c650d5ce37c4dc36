#include "http/files/cache/load.h"

#include "http/files/cache/read.h"

#include <gyre/memory.h>

typedef gyre__http_entry entry;

typedef struct load {
    gyre__http_waiter waiter;
    gyre__http_root *root;
    gyre__http_cache *cache;
    gyre__http_load_options options;
    bool is_admitted, has_rechecked_root, may_be_mapped;
    entry *current; /* What is being opened: the path, or a directory above it. */
    entry *known;   /* The cached entry for the path, which may still be current. */
    gyre__http_reader reader;
    size_t path_bytes;
    char path[];
} load;

static void open_next(load *self);

static void deliver(load *self, entry *result)
{
    gyre__http_load_options options = self->options;
    gyre__http_entry_release(self->known);
    gyre_memory_free(self->cache->loop, self);
    options.fn(options.arg, result);
}

static void deliver_known(load *self)
{
    gyre__http_entry_release(self->current);
    gyre__http_entry_confirm(self->known);
    self->known->holds++;
    deliver(self, self->known);
}

/* If a directory above the path does not exist, then the path does not either. */
static void finish_entry(load *self, gyre__http_kind kind)
{
    entry *done = self->current;
    done->kind = (uint8_t)kind;
    if (done->file && (kind != GYRE__HTTP_FILE || done->content->bytes)) {
        gyre_file_close(done->file, NULL, NULL);
        done->file = NULL;
    }
    gyre__http_entry_charge(done);
    bool is_whole_path = done->path_bytes == self->path_bytes;
    if (is_whole_path ? kind != GYRE__HTTP_BYPASS : done->error == -ENOENT) {
        deliver(self, done);
        return;
    }
    self->is_admitted = gyre__http_entry_is_cached(done);
    gyre__http_entry_release(done);
    open_next(self);
}

static void fail_entry(load *self, int error)
{
    entry *failed = self->current;
    if (error != -ENOENT || !self->options.is_optional || failed->path_bytes != self->path_bytes)
        gyre__http_entry_drop(failed);
    if (self->known && self->known->error == error)
        gyre__http_entry_confirm(self->known);
    else
        gyre__http_entry_drop(self->known);
    failed->error = (int16_t)error;
    finish_entry(self, GYRE__HTTP_ERROR);
}

static bool has_same_tag(const entry *a, const entry *b)
{
    return memcmp(a->content->tag, b->content->tag, GYRE__HTTP_TAG_BYTES) == 0;
}

/*
 * A cached file that has changed with no report is being written through a mapping. It bypasses the cache until its
 * watcher reports anything, at the latest that the mapping has ended.
 */
static void discard_known(load *self)
{
    entry *known = self->known;
    if (known && known->kind == GYRE__HTTP_FILE &&
        gyre__http_same_inode(&known->content->version, &self->current->content->version)) {
        known->may_be_mapped = self->current->may_be_mapped = true;
    } else {
        gyre__http_entry_drop(known);
    }
    gyre__http_entry_release(known);
    self->known = NULL;
}

static void on_content(void *arg, const gyre_result *result)
{
    load *self = arg;
    entry *known = self->known;
    if (result->status < 0) {
        fail_entry(self, result->status);
    } else if (gyre__http_entry_is_cached(known) && has_same_tag(known, self->current)) {
        if (!known->charge.body)
            known->content->summary = self->current->content->summary;
        deliver_known(self);
    } else {
        discard_known(self);
        finish_entry(self, GYRE__HTTP_FILE);
    }
}

static void read_content(load *self)
{
    entry *file = self->current;
    file->type = gyre__http_types_find(gyre__http_system_types(), file->path);
    self->reader = (gyre__http_reader){
        .entry = file,
        .may_share = gyre__http_entry_is_cached(file) || gyre__http_entry_is_cached(self->known),
        .is_conditional = self->options.is_conditional,
        .info = self->reader.info,
        .cb = on_content,
        .arg = self,
    };
    gyre__http_read_content(&self->reader);
}

/* A change made before the watcher existed is not reported, so the version is read again. */
static void watch_if_cached(entry *opened)
{
    gyre__http_version *version = &opened->content->version;
    if (!gyre__http_entry_is_cached(opened))
        return;
    bool stays_open = S_ISREG(version->mode) && version->size > gyre__http_store_body_limit(opened->cache->store);
    if (stays_open && !gyre__http_cache_admits_open_file(opened->cache)) {
        gyre__http_entry_drop(opened);
        return;
    }
    gyre__http_entry_watch(opened, opened->file);
    *version = gyre__http_local_version(opened->file);
}

static bool matches_known(const load *self)
{
    const entry *known = self->known;
    const gyre__http_version *version = &self->current->content->version;
    if (!gyre__http_entry_is_cached(known))
        return false;
    if (known->kind == GYRE__HTTP_DIRECTORY)
        return gyre__http_same_inode(version, &known->content->version);
    return known->kind == GYRE__HTTP_FILE && gyre__http_same_version(version, &known->content->version);
}

static void on_stat(void *arg, const gyre_result *result)
{
    load *self = arg;
    uint32_t mode = self->reader.info.mode;
    if (result->status < 0 || !(S_ISREG(mode) || S_ISDIR(mode))) {
        fail_entry(self, result->status < 0 ? result->status : -ENODEV);
        return;
    }
    self->current->content->version = gyre__http_version_of(&self->reader.info);
    watch_if_cached(self->current);
    if (!matches_known(self)) {
        discard_known(self);
    } else if (S_ISDIR(mode) || !gyre__http_needs_rereading(self->known, self->options.is_conditional)) {
        deliver_known(self);
        return;
    }
    if (S_ISDIR(mode))
        finish_entry(self, GYRE__HTTP_DIRECTORY);
    else
        read_content(self);
}

/* Watchers do not report what other machines, or the server behind a FUSE mount, change. */
static void take_file(load *self, gyre_file *file)
{
    gyre__http_root_note_opened(self->root);
    self->current->file = file;
    if (self->is_admitted && gyre_file_is_local(file) <= 0)
        finish_entry(self, GYRE__HTTP_BYPASS);
    else
        gyre__http_stat(file, &self->reader.info, on_stat, self);
}

static void discard_current(load *self)
{
    gyre__http_entry_drop(self->current);
    gyre__http_entry_release(self->current);
}

static void check_root_and_begin(gyre__http_waiter *waiter);

/* A cached entry is still watched, so it can be served without the check that needs a descriptor. */
static void handle_lack_of_descriptors(load *self, int error)
{
    self->waiter.resume = check_root_and_begin;
    if (gyre__http_entry_is_cached(self->known))
        deliver_known(self);
    else if (gyre__http_root_wait_for_descriptor(self->root, &self->waiter))
        discard_current(self);
    else
        fail_entry(self, error);
}

static void on_opened(void *arg, const gyre_result *result)
{
    load *self = arg;
    if (result->status == 0) {
        take_file(self, result->file);
    } else if (result->status == -ELOOP && self->is_admitted) {
        finish_entry(self, GYRE__HTTP_BYPASS);
    } else if (gyre__http_lacks_descriptors(result->status)) {
        handle_lack_of_descriptors(self, result->status);
    } else if (result->status == -ENOENT && !self->options.is_optional && !self->has_rechecked_root &&
               gyre__http_root_is_deleted(self->root)) {
        self->has_rechecked_root = true;
        gyre__http_entry_drop(self->cache->top);
        discard_current(self);
        check_root_and_begin(&self->waiter);
    } else {
        fail_entry(self, result->status);
    }
}

/* Opens the first `size` bytes of the path, to be cached below `parent` unless that is NULL. */
static void open_entry(load *self, size_t size, entry *parent)
{
    self->current = gyre__http_entry_create(self->cache, (gyre__span){self->path, size});
    if (!self->current) {
        deliver(self, NULL);
        return;
    }
    self->is_admitted = parent != NULL;
    self->current->may_be_mapped = self->may_be_mapped;
    if (parent)
        gyre__http_entry_insert(self->current, parent);
    int status = gyre__http_root_open(self->root, self->current->path, parent ? O_NOFOLLOW : 0, on_opened, self);
    if (status < 0)
        on_opened(self, &(gyre_result){.status = status});
}

/* Opens the first component that the tree lacks. The cache is bypassed if a component is a symlink or still loading. */
static void open_next(load *self)
{
    entry *directory = self->is_admitted ? self->cache->top : NULL;
    for (size_t size = 0; directory && directory->kind == GYRE__HTTP_DIRECTORY && size < self->path_bytes;) {
        size = (size_t)(strchrnul(self->path + size + 1, '/') - self->path);
        entry *below = gyre__http_cache_find(self->cache, (gyre__span){self->path, size});
        if (!below) {
            open_entry(self, size, directory);
            return;
        }
        directory = below;
    }
    open_entry(self, self->path_bytes, NULL);
}

static void begin(gyre__http_waiter *waiter)
{
    load *self = GYRE__OWNER(waiter, load, waiter);
    entry *found = gyre__http_cache_find(self->cache, (gyre__span){self->path, self->path_bytes});
    gyre__http_entry_release(self->known);
    self->may_be_mapped = found && found->may_be_mapped;
    bool is_loaded = found && found->kind != GYRE__HTTP_LOADING && found->kind != GYRE__HTTP_BYPASS;
    self->known = is_loaded && !self->may_be_mapped ? found : NULL;
    if (self->known)
        self->known->holds++;
    self->is_admitted = !found && self->cache->top && gyre__http_cache_admits(self->cache);
    open_next(self);
}

static void check_root_and_begin(gyre__http_waiter *waiter)
{
    load *self = GYRE__OWNER(waiter, load, waiter);
    waiter->resume = begin;
    if (gyre__http_entry_is_fresh(self->cache->top, time(NULL)))
        begin(waiter);
    else
        gyre__http_root_check(self->root, waiter);
}

void gyre__http_load(gyre__http_root *root, gyre__span path, gyre__http_load_options options)
{
    load *self = gyre_memory_alloc(root->cache->loop, sizeof *self + path.size + 1);
    if (!self) {
        options.fn(options.arg, NULL);
        return;
    }
    *self = (load){.root = root, .cache = root->cache, .options = options, .path_bytes = path.size};
    *gyre__put_span(self->path, path) = '\0';
    check_root_and_begin(&self->waiter);
}
