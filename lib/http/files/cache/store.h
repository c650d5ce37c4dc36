/*
 * The part of the file cache that all loops share: one budget, one order of eviction, and one copy of each body.
 *
 * Handlers with equal limits share a store. A request for a cached file does not touch the store, apart from once a
 * second for each file, so one lock is enough. A loop never frees another loop's entries: eviction hands them back to
 * their own loop through its mailbox.
 */
#ifndef GYRE_HTTP_STORE_H
#define GYRE_HTTP_STORE_H

#include "base/list.h"
#include "base/table.h"
#include "http/compress/codings.h"
#include "http/files/cache/content.h"

/** One loop's access to a store. */
typedef struct gyre__http_store gyre__http_store;

/** The bytes of one version of a file, as they are or compressed. They never change once the body has been shared. */
typedef struct gyre__http_body {
    gyre__entry entry;
    gyre__http_content content;
    _Atomic int64_t compared_seconds; /* When the bytes were last seen to be those of the file. */
    uint32_t holds, charges;
    bool is_shared;
    uint8_t coding;
    char bytes[];
} gyre__http_body;

/** What one cache entry takes from the budget. The owner sets the first three fields before it adds the charge. */
typedef struct gyre__http_charge {
    gyre__http_body *body;
    uint32_t bytes; /* Without the body, which is counted once for all loops. */
    bool keeps_file_open;

    bool is_counted;
    gyre__http_store *store;
    gyre__link by_use;
} gyre__http_charge;

/**
 * Joins the store with these limits, where 0 means the default. `on_eviction` runs on `loop` when there are charges for
 * gyre__http_store_take_evicted(). This call reads the system's limits, so it is meant for start-up.
 */
int gyre__http_store_join(gyre_loop *loop, size_t limit_bytes, size_t open_limit, gyre_fn *on_eviction, void *arg,
                          gyre__http_store **store);

/** Leaves a store, which may be NULL. The loop must have no charges or bodies left in it. */
void gyre__http_store_leave(gyre__http_store *store);

/* The budget. */

bool gyre__http_store_is_full(const gyre__http_store *store);
bool gyre__http_store_is_full_of_open_files(const gyre__http_store *store);

/** Counts a charge, and evicts the least recently used ones if the store is then over a limit. */
void gyre__http_store_add(gyre__http_store *store, gyre__http_charge *charge);

/** These mark a charge as the most recently used, and take it out of its store. Both accept a charge never added. */
void gyre__http_store_touch(gyre__http_charge *charge);
void gyre__http_store_remove(gyre__http_charge *charge);

void gyre__http_store_evict_oldest(gyre__http_store *store);
void gyre__http_store_evict_open_files(gyre__http_store *store);

/** @return The next of this loop's charges that has been evicted, or NULL. */
gyre__http_charge *gyre__http_store_take_evicted(gyre__http_store *store);

/** Takes memory from the process's budget for directory listings, or gives it back. */
bool gyre__http_store_reserve_for_listing(const gyre__http_store *store, size_t bytes);
void gyre__http_store_release_from_listing(size_t bytes);

/** How many responses this loop has memory for, if each holds a piece of its file. */
size_t gyre__http_store_response_limit(const gyre__http_store *store);

/* Bodies. Each call that returns one gives the caller a reference to it. */

size_t gyre__http_store_body_limit(const gyre__http_store *store);

gyre__http_body *gyre__http_body_find(gyre__http_store *store, const gyre__http_version *version);

/** @return A body to read the file into, or NULL if the budget or the system has no memory for it. */
gyre__http_body *gyre__http_body_create(gyre__http_store *store, const gyre__http_version *version);

/** Exchanges a body that has its bytes and summary for an equal shared one, which it becomes if there is none. */
gyre__http_body *gyre__http_body_share(gyre__http_store *store, gyre__http_body *body);

/* Compressed bodies. An empty one records that compression gains too little. */

size_t gyre__http_store_compressed_limit(const gyre__http_store *store);

gyre__http_body *gyre__http_body_find_compressed(gyre__http_store *store, const gyre__http_content *source,
                                                 gyre__http_coding coding);

/** Shares a body that has been filled with the compressed form of `source`, and has its validators. */
void gyre__http_body_share_compressed(gyre__http_store *store, gyre__http_body *body, const gyre__http_content *source,
                                      gyre__http_coding coding);

/** One loop of the process compresses a file at a time, so that none is compressed twice and the pool stays free. */
bool gyre__http_store_begin_compressing(void);
void gyre__http_store_end_compressing(void);

/** `body` may be NULL. */
void gyre__http_body_release(gyre__http_store *store, gyre__http_body *body);

/* Summaries of files that have no shared body, so that those files need not be scanned for every request. */

bool gyre__http_store_recall(gyre__http_store *store, const gyre__http_version *version, gyre__http_summary *summary);
void gyre__http_store_remember(gyre__http_store *store, const gyre__http_version *version,
                               const gyre__http_summary *summary);

/* Results of comparing precompressed files with their sources. They share the space of the summaries. */

typedef enum gyre__http_match {
    GYRE__HTTP_NOT_COMPARED,
    GYRE__HTTP_MATCHES,
    GYRE__HTTP_DIFFERS,
    GYRE__HTTP_CLAIMED, /* A comparison is under way. This lapses unless it is renewed, in case its loop has stalled. */
} gyre__http_match;

/** A claim gives GYRE__HTTP_NOT_COMPARED, and sets `is_claimed`. */
gyre__http_match gyre__http_store_recall_match(gyre__http_store *store, uint64_t key, bool *is_claimed);
void gyre__http_store_remember_match(gyre__http_store *store, uint64_t key, gyre__http_match match);

#endif
