/* The store's budget and its order of eviction. */
#include "base/util.h"
#include "http/files/cache/shared.h"
#include "http/files/cache/system.h"

enum {
    DEFAULT_BYTES = 128 << 20,
    DEFAULT_OPEN_FILES = 1024,
    LISTING_BYTES = 128 << 20,
    RESPONSE_BYTES = 96 << 10, /* The buffers that scan and send a file with no cached body. */
    /* A larger file is kept open instead, so that even the first write through a mapping shows at once. */
    BODY_LIMIT_BYTES = 256 << 10,
};

typedef gyre__http_charge charge;

pthread_mutex_t gyre__http_store_mutex = PTHREAD_MUTEX_INITIALIZER;
static gyre__list all_shared = {&all_shared, &all_shared};
static _Atomic size_t listing_bytes;
static atomic_bool is_compressing;

static void reset_in_child(void)
{
    is_compressing = false;
    unlock();
}

static void hold_lock_across_forks(void)
{
    pthread_atfork(lock, unlock, reset_in_child);
}

/* Up to a sixteenth of the memory is for summaries. Half of the user's inotify watches are left for other programs. */
static void set_limits(shared *self, const gyre__http_system_limits *system)
{
    size_t bytes = self->asked_bytes ?: gyre__min(DEFAULT_BYTES, system->memory_bytes / 4);
    size_t summary_bytes = gyre__min(bytes, DEFAULT_BYTES) / 16;
    self->limit_bytes = bytes - summary_bytes;
    self->summary_sets = gyre__max(summary_bytes / sizeof *self->summaries, 1);
    self->open_limit = self->asked_open_files ?: gyre__min(DEFAULT_OPEN_FILES, system->descriptors / 8);
    self->entry_limit = system->watches / 2;
    self->listing_limit_bytes = gyre__min(LISTING_BYTES, system->memory_bytes / 4);
    self->response_limit = system->memory_bytes / 8 / RESPONSE_BYTES;
}

static shared *find_or_create_shared(size_t limit_bytes, size_t open_limit, const gyre__http_system_limits *system)
{
    GYRE__EACH (link, &all_shared) {
        shared *found = GYRE__OWNER(link, shared, link);
        if (found->asked_bytes == limit_bytes && found->asked_open_files == open_limit)
            return found;
    }
    shared *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (shared){.asked_bytes = limit_bytes, .asked_open_files = open_limit};
    set_limits(self, system);
    self->summaries = calloc(self->summary_sets, sizeof *self->summaries);
    if (!self->summaries) {
        free(self);
        return NULL;
    }
    gyre__list_init(&self->by_use);
    gyre__list_init(&self->open_by_use);
    gyre__list_push(&all_shared, &self->link);
    return self;
}

int gyre__http_store_join(gyre_loop *loop, size_t limit_bytes, size_t open_limit, gyre_fn *on_eviction, void *arg,
                          gyre__http_store **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hold_lock_across_forks);
    gyre__http_system_limits system = gyre__http_read_system_limits("/proc/self");
    gyre__http_store *store = malloc(sizeof *store);
    if (!store)
        return -ENOMEM;
    *store = (gyre__http_store){.mailbox = gyre_loop_mailbox(loop), .on_eviction = on_eviction, .arg = arg};
    gyre__list_init(&store->evicted);
    lock();
    store->shared = find_or_create_shared(limit_bytes, open_limit, &system);
    if (store->shared)
        store->shared->loops++;
    unlock();
    if (!store->shared) {
        free(store);
        return -ENOMEM;
    }
    *out = store;
    return 0;
}

static void destroy_shared(shared *self)
{
    free(self->summaries);
    gyre__table_free(&self->bodies);
    free(self);
}

void gyre__http_store_leave(gyre__http_store *store)
{
    if (!store)
        return;
    lock();
    shared *self = store->shared;
    bool is_last = --self->loops == 0;
    if (is_last)
        gyre__unlink(&self->link);
    unlock();
    if (is_last)
        destroy_shared(self);
    store->shared = NULL;
    if (!store->is_posted)
        free(store);
}

/* The store counts as full at 15/16 of its memory. Eviction begins at 31/32, which leaves enough for any body. */
bool gyre__http_store_is_full(const gyre__http_store *store)
{
    const shared *self = store->shared;
    return self->cached_bytes >= self->limit_bytes - self->limit_bytes / 16 || self->entry_count >= self->entry_limit;
}

static bool is_over_limit(const shared *self)
{
    return self->cached_bytes > self->limit_bytes - self->limit_bytes / 32 || self->entry_count > self->entry_limit;
}

size_t gyre__http_store_compressed_limit(const gyre__http_store *store)
{
    return store->shared->limit_bytes / 33;
}

/* A loop keeps the buffers that it frees for a few seconds, so the loops cannot take turns with one budget. */
size_t gyre__http_store_response_limit(const gyre__http_store *store)
{
    return store->shared->response_limit / store->shared->loops;
}

size_t gyre__http_store_body_limit(const gyre__http_store *store)
{
    return gyre__min(BODY_LIMIT_BYTES, gyre__http_store_compressed_limit(store));
}

bool gyre__http_store_is_full_of_open_files(const gyre__http_store *store)
{
    return store->shared->open_count >= store->shared->open_limit;
}

static void stop_counting(charge *counted)
{
    shared *self = counted->store->shared;
    gyre__unlink(&counted->by_use);
    if (!counted->is_counted)
        return;
    counted->is_counted = false;
    size_t body_bytes = counted->body && --counted->body->charges == 0 ? bytes_of(&counted->body->content.version) : 0;
    self->cached_bytes -= counted->bytes + body_bytes;
    self->uncached_bytes += body_bytes;
    self->open_count -= counted->keeps_file_open;
    self->entry_count--;
}

static void on_post(void *arg)
{
    gyre__http_store *store = arg;
    lock();
    store->is_posted = false;
    unlock();
    if (store->shared)
        store->on_eviction(store->arg);
    else
        free(store);
}

static void evict(charge *counted)
{
    gyre__http_store *store = counted->store;
    stop_counting(counted);
    gyre__list_push(&store->evicted, &counted->by_use);
    if (!store->is_posted)
        store->is_posted = gyre_mailbox_post(store->mailbox, on_post, store) == 0;
}

static void evict_open_files(shared *self, size_t kept)
{
    while (self->open_count > kept)
        evict(GYRE__OWNER(self->open_by_use.next, charge, by_use));
}

static void evict_oldest(shared *self)
{
    evict(GYRE__OWNER(gyre__list_empty(&self->by_use) ? self->open_by_use.next : self->by_use.next, charge, by_use));
}

static void make_newest(charge *used)
{
    shared *self = used->store->shared;
    gyre__unlink(&used->by_use);
    gyre__list_push(used->keeps_file_open ? &self->open_by_use : &self->by_use, &used->by_use);
}

void gyre__http_store_add(gyre__http_store *store, charge *added)
{
    shared *self = store->shared;
    lock();
    added->store = store;
    added->is_counted = true;
    make_newest(added);
    size_t body_bytes = added->body && added->body->charges++ == 0 ? bytes_of(&added->body->content.version) : 0;
    self->cached_bytes += added->bytes + body_bytes;
    self->uncached_bytes -= body_bytes;
    self->open_count += added->keeps_file_open;
    self->entry_count++;
    evict_open_files(self, self->open_limit);
    while (is_over_limit(self))
        evict_oldest(self);
    unlock();
}

void gyre__http_store_touch(charge *used)
{
    if (!used->store)
        return;
    lock();
    if (used->is_counted)
        make_newest(used);
    unlock();
}

void gyre__http_store_remove(charge *removed)
{
    if (!removed->store)
        return;
    lock();
    stop_counting(removed);
    removed->store = NULL;
    unlock();
}

void gyre__http_store_evict_oldest(gyre__http_store *store)
{
    lock();
    if (store->shared->entry_count > 0)
        evict_oldest(store->shared);
    unlock();
}

void gyre__http_store_evict_open_files(gyre__http_store *store)
{
    lock();
    evict_open_files(store->shared, 0);
    unlock();
}

charge *gyre__http_store_take_evicted(gyre__http_store *store)
{
    lock();
    gyre__link *link = gyre__list_pop(&store->evicted);
    unlock();
    return link ? GYRE__OWNER(link, charge, by_use) : NULL;
}

bool gyre__http_store_reserve_for_listing(const gyre__http_store *store, size_t bytes)
{
    if (atomic_fetch_add(&listing_bytes, bytes) + bytes <= store->shared->listing_limit_bytes)
        return true;
    listing_bytes -= bytes;
    return false;
}

void gyre__http_store_release_from_listing(size_t bytes)
{
    listing_bytes -= bytes;
}

bool gyre__http_store_begin_compressing(void)
{
    return !atomic_exchange(&is_compressing, true);
}

void gyre__http_store_end_compressing(void)
{
    is_compressing = false;
}
