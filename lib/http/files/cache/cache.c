/* The cache's tree: what is admitted, what a change drops, and how dropped entries are freed. */
#include "http/files/cache/cache.h"

#include <gyre.h>

#include <limits.h>

enum {
    /*
     * A full cache admits one miss in this many. A popular file soon gets in, while a scan evicts little and pays for
     * few watches.
     */
    ADMISSION_ODDS = 128,
    /* An estimate of what the allocator, the watcher and the kernel's watch add to an entry. */
    OVERHEAD_BYTES = 512,
    /* Removing a watch is a system call, so a large tree is freed over many turns. */
    SWEEP_LIMIT = 128,
};

typedef gyre__http_entry entry;

entry *gyre__http_entry_create(gyre__http_cache *cache, gyre__span path)
{
    entry *self = gyre_memory_alloc(cache->loop, gyre__max(offsetof(entry, path) + path.size + 1, sizeof *self));
    gyre__http_content *content = self ? gyre_memory_alloc_zeroed(cache->loop, sizeof *content) : NULL;
    if (!content) {
        gyre_memory_free(cache->loop, self);
        return NULL;
    }
    *self = (entry){.holds = 1, .path_bytes = (uint16_t)path.size, .content = content, .cache = cache};
    *gyre__put_span(self->path, path) = '\0';
    gyre__list_init(&self->children);
    gyre_handle_retain(cache->owner);
    return self;
}

static void release_content(entry *self)
{
    if (self->charge.body) {
        gyre__http_body_release(self->cache->store, self->charge.body);
        return;
    }
    if (self->content->bytes)
        gyre_buffer_release(self->cache->loop, self->content->bytes);
    gyre_memory_free(self->cache->loop, self->content);
}

void gyre__http_entry_set_body(entry *self, gyre__http_body *body)
{
    release_content(self);
    self->charge.body = body;
    self->content = &body->content;
}

void gyre__http_entry_release(entry *self)
{
    while (self && --self->holds == 0) {
        gyre__http_cache *cache = self->cache;
        entry *parent = self->parent;
        if (self->watcher)
            gyre_watcher_close(self->watcher, NULL, NULL);
        if (self->file)
            gyre_file_close(self->file, NULL, NULL);
        release_content(self);
        gyre_memory_free(cache->loop, self);
        gyre_handle_release(cache->owner);
        self = parent;
    }
}

bool gyre__http_entry_is_cached(const entry *self)
{
    while (self && self->is_attached && self->parent)
        self = self->parent;
    return self && self->is_attached;
}

entry *gyre__http_cache_find(const gyre__http_cache *cache, gyre__span path)
{
    uint64_t hash = gyre__hash_bytes(path.data, path.size);
    for (gyre__entry *found = NULL; (found = gyre__table_find(&cache->entries, hash, found));) {
        entry *self = GYRE__OWNER(found, entry, in_table);
        if (gyre__span_equals((gyre__span){self->path, self->path_bytes}, path) &&
            (gyre__list_empty(&cache->dropped) || gyre__http_entry_is_cached(self)))
            return self;
    }
    return NULL;
}

static void remove_dropped(entry *self)
{
    gyre__http_cache *cache = self->cache;
    self->is_attached = false;
    gyre__list_append(&cache->dropped, &self->children);
    if (self->path_bytes > 0)
        gyre__table_remove(&cache->entries, &self->in_table);
    if (self->watcher && !self->file) {
        gyre_watcher_close(self->watcher, NULL, NULL);
        self->watcher = NULL;
    }
    gyre__http_store_remove(&self->charge);
    gyre__http_entry_release(self);
}

static void sweep(void *arg, const gyre_result *result);

/* An ending loop starts no timer, so the work is then done at once. */
static void sweep_soon(gyre__http_cache *cache)
{
    if (cache->is_sweeping)
        return;
    cache->is_sweeping = true;
    gyre_handle_retain(cache->owner);
    if (gyre_sleep(cache->loop, 0, NULL, sweep, cache) < 0)
        sweep(cache, &(gyre_result){.status = -ECANCELED});
}

static void sweep(void *arg, const gyre_result *result)
{
    gyre__http_cache *cache = arg;
    for (size_t count = 0; (count < SWEEP_LIMIT || result->status < 0) && !gyre__list_empty(&cache->dropped); count++)
        remove_dropped(GYRE__OWNER(gyre__list_pop(&cache->dropped), entry, sibling));
    cache->is_sweeping = false;
    if (!gyre__list_empty(&cache->dropped))
        sweep_soon(cache);
    gyre_handle_release(cache->owner);
}

void gyre__http_entry_drop(entry *self)
{
    if (!gyre__http_entry_is_cached(self))
        return;
    gyre__http_cache *cache = self->cache;
    if (self == cache->top)
        cache->top = NULL;
    self->is_attached = false;
    gyre__unlink(&self->sibling);
    gyre__list_push(&cache->dropped, &self->sibling);
    sweep_soon(cache);
}

static void on_eviction(void *arg)
{
    gyre__http_cache *cache = arg;
    gyre_handle_retain(cache->owner);
    for (gyre__http_charge *charge; (charge = gyre__http_store_take_evicted(cache->store));)
        gyre__http_entry_drop(GYRE__OWNER(charge, entry, charge));
    gyre_handle_release(cache->owner);
}

int gyre__http_cache_init(gyre__http_cache *cache, size_t limit_bytes, size_t open_limit)
{
    gyre__list_init(&cache->dropped);
    return gyre__http_store_join(cache->loop, limit_bytes, open_limit, on_eviction, cache, &cache->store);
}

void gyre__http_cache_disable(gyre__http_cache *cache)
{
    cache->is_enabled = false;
    gyre__http_entry_drop(cache->top);
}

void gyre__http_cache_free(gyre__http_cache *cache)
{
    gyre__table_free(&cache->entries);
    gyre__http_store_leave(cache->store);
}

static bool is_picked(gyre__http_cache *cache)
{
    return gyre__hash_number(gyre__hash_number(++cache->misses)) % ADMISSION_ODDS == 0;
}

bool gyre__http_cache_admits(gyre__http_cache *cache)
{
    return cache->is_enabled && (!(cache->cannot_watch || gyre__http_store_is_full(cache->store)) || is_picked(cache));
}

bool gyre__http_cache_admits_open_file(gyre__http_cache *cache)
{
    return !gyre__http_store_is_full_of_open_files(cache->store) || is_picked(cache);
}

/* Use is noted once a second, so a hit costs nothing. A directory stays more recent than everything in it. */
void gyre__http_entry_confirm(entry *self)
{
    self->checked_seconds = (uint32_t)time(NULL);
    for (; self; self = self->parent)
        gyre__http_store_touch(&self->charge);
}

void gyre__http_entry_attach(entry *self, entry *parent)
{
    if (parent) {
        gyre__list_push(&parent->children, &self->sibling);
        parent->holds++;
    }
    self->parent = parent;
    self->is_attached = true;
    self->checked_seconds = (uint32_t)time(NULL);
    self->holds++;
}

void gyre__http_entry_insert(entry *self, entry *parent)
{
    gyre__http_cache *cache = self->cache;
    uint64_t hash = gyre__hash_bytes(self->path, self->path_bytes);
    if (parent && gyre__table_insert(&cache->entries, &self->in_table, hash) < 0)
        return;
    if (!parent)
        cache->top = self;
    gyre__http_entry_attach(self, parent);
}

void gyre__http_entry_charge(entry *self)
{
    if (!gyre__http_entry_is_cached(self))
        return;
    size_t own_bytes = self->charge.body ? 0 : sizeof *self->content;
    self->charge.bytes = (uint32_t)(sizeof *self + self->path_bytes + own_bytes + OVERHEAD_BYTES);
    self->charge.keeps_file_open = self->file != NULL;
    gyre__http_store_add(self->cache->store, &self->charge);
    for (entry *above = self->parent; above; above = above->parent)
        gyre__http_store_touch(&above->charge);
}

static void on_change(void *arg, const gyre_change *change)
{
    entry *self = arg;
    if (!*change->name || change->kinds & GYRE_CHANGE_RESCAN) {
        self->was_written |= (change->kinds & (GYRE_CHANGE_CONTENT | GYRE_CHANGE_RESCAN)) != 0;
        self->may_be_mapped |= (change->kinds & GYRE_CHANGE_CLOSED) != 0;
        gyre__http_entry_drop(self);
        return;
    }
    char path[PATH_MAX + NAME_MAX + 1];
    char *end = gyre__put(gyre__put(gyre__put(path, self->path), self->parent ? "/" : ""), change->name);
    gyre__http_entry_drop(gyre__http_cache_find(self->cache, (gyre__span){path, (size_t)(end - path)}));
}

/* A write through a mapping is not reported, but the end of the mapping counts as closing the file. */
static int open_watcher(entry *self, gyre_file *file)
{
    int status = S_ISDIR(self->content->version.mode)
                     ? gyre_watcher_open(file, on_change, self, &self->watcher)
                     : gyre_watcher_open_with_closes(file, on_change, self, &self->watcher);
    return status < 0 ? status : gyre_watcher_unref(self->watcher);
}

void gyre__http_entry_watch(entry *self, gyre_file *file)
{
    gyre__http_cache *cache = self->cache;
    if (!gyre__http_entry_is_cached(self))
        return;
    cache->cannot_watch = open_watcher(self, file) < 0;
    if (!cache->cannot_watch)
        return;
    gyre__http_entry_drop(self);
    gyre__http_store_evict_oldest(cache->store);
}

void gyre__http_entry_watch_writes(entry *self)
{
    if (self->watcher || gyre_file_is_local(self->file) <= 0 || open_watcher(self, self->file) < 0)
        return;
    gyre__http_version version = gyre__http_local_version(self->file);
    self->was_written = !gyre__http_same_version(&version, &self->content->version);
}

static void on_ancestor_change(void *arg, const gyre_change *change)
{
    (void)change;
    gyre__http_entry_drop(((entry *)arg)->parent);
}

/* The watcher belongs to a child of the top entry that has no name, and so it is closed with the tree. */
int gyre__http_cache_watch_ancestor(gyre__http_cache *cache, gyre_file *file)
{
    entry *self = gyre__http_entry_create(cache, gyre__span_of(""));
    if (!self)
        return -ENOMEM;
    int status = gyre_watcher_open_self(file, on_ancestor_change, self, &self->watcher);
    if (status == 0) {
        gyre_watcher_unref(self->watcher);
        gyre__http_entry_attach(self, cache->top);
    }
    gyre__http_entry_release(self);
    return status;
}
