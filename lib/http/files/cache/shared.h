/* The inside of the store, for store.c and bodies.c. */
#ifndef GYRE_HTTP_SHARED_H
#define GYRE_HTTP_SHARED_H

#include "http/files/cache/store.h"

#include <gyre/mailbox.h>

#include <pthread.h>

enum {
    SUMMARY_WAYS = 4
};

typedef struct remembered {
    uint64_t key;
    gyre__http_summary summary;
} remembered;

/* What the loops of one store have in common. The atomic counters may be read without the lock. */
typedef struct shared {
    gyre__link link;
    _Atomic size_t loops;
    size_t asked_bytes, asked_open_files;
    size_t limit_bytes, open_limit, entry_limit, summary_sets, listing_limit_bytes, response_limit;
    _Atomic size_t cached_bytes, open_count, entry_count;
    size_t uncached_bytes;          /* In bodies that are still being read, or that only a slow client still needs. */
    gyre__list by_use, open_by_use; /* A charge is in the second list if it keeps a file open. */
    gyre__table bodies;
    remembered (*summaries)[SUMMARY_WAYS]; /* A set-associative cache, so that a lookup reads one place in memory. */
} shared;

struct gyre__http_store {
    shared *shared; /* NULL once the loop has left, while a post is still on its way. */
    gyre_mailbox *mailbox;
    gyre_fn *on_eviction;
    void *arg;
    gyre__list evicted;
    bool is_posted;
};

extern pthread_mutex_t gyre__http_store_mutex;

static inline void lock(void)
{
    pthread_mutex_lock(&gyre__http_store_mutex);
}

static inline void unlock(void)
{
    pthread_mutex_unlock(&gyre__http_store_mutex);
}

static inline size_t bytes_of(const gyre__http_version *version)
{
    return sizeof(gyre__http_body) + version->size;
}

#endif
