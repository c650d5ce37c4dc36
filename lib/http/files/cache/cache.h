/*
 * One loop's index of cached names. The bodies and the budget are in the store, which all loops share.
 *
 * Entries form a tree that mirrors the directories, and each has a watcher on its own inode. So a change is reported
 * whether it is made through the name, through another hard link, or by moving a directory above, and it drops the
 * entry with everything below it. An entry joins the tree before its file is opened and is watched before it is read,
 * so no change can be missed. A file that cannot be watched in this way, because its path has a symlink or it is on a
 * network file system, is loaded for each request as an entry outside the tree.
 */
#ifndef GYRE_HTTP_CACHE_H
#define GYRE_HTTP_CACHE_H

#include "http/files/cache/store.h"
#include "http/files/cache/types.h"
#include "http/text.h"

#include <gyre/watch.h>

#include <time.h>

typedef enum gyre__http_kind {
    GYRE__HTTP_LOADING,
    GYRE__HTTP_FILE,
    GYRE__HTTP_DIRECTORY,
    GYRE__HTTP_BYPASS, /* A symlink or another file system. Paths through it are never cached. */
    GYRE__HTTP_ERROR,
} gyre__http_kind;

typedef struct gyre__http_cache gyre__http_cache;

/* What a hit reads comes last, next to the path, so that it takes few cache lines. */
typedef struct gyre__http_entry {
    gyre__http_cache *cache;
    struct gyre__http_entry *parent;
    gyre__link sibling;
    gyre__list children;
    gyre_watcher *watcher; /* Stays open with `file`, for the downloads that outlast the entry's place in the tree. */
    gyre__http_charge charge;
    uint64_t source_key; /* For a precompressed file, the version of its source to which `match` applies. */

    gyre__entry in_table;
    gyre__http_content *content; /* Part of `charge.body` if there is one, and otherwise the entry's own. */
    const gyre__http_type *type;
    gyre_file *file;          /* Stays open if the content is not in memory. */
    uint32_t checked_seconds; /* The low bits of the time. */
    uint32_t holds;           /* The tree has one, and so has each child. */
    int16_t error;
    uint16_t path_bytes;
    uint8_t kind;
    uint8_t match;          /* A gyre__http_match. */
    uint8_t coding;         /* If set, this entry has no name, and is its parent's content compressed. */
    bool is_attached : 1;   /* It has not been dropped itself, though a directory above it may have been. */
    bool was_written : 1;   /* The watcher has reported a write. */
    bool may_be_mapped : 1; /* It changed with no report, or a writer closed it. Requests bypass the entry. */
    char path[];            /* Below the root, with no slash at either end. */
} gyre__http_entry;

struct gyre__http_cache {
    gyre_loop *loop;
    void *owner; /* The state of a handle, which every entry retains. */
    gyre__http_store *store;
    gyre__table entries;
    gyre__http_entry *top; /* The root directory's entry, while the root is watched. */
    gyre__list dropped;    /* Entries that wait to be removed, a few in each turn. */
    uint64_t misses;
    bool is_enabled, is_sweeping;
    bool cannot_watch; /* The last attempt to watch failed. */
};

/** Sets up a zeroed cache that has its loop and its owner. A limit of 0 means the default. */
int gyre__http_cache_init(gyre__http_cache *cache, size_t limit_bytes, size_t open_limit);

/** Drops every entry, and admits no more. */
void gyre__http_cache_disable(gyre__http_cache *cache);

/** Frees a cache that has no entries left. */
void gyre__http_cache_free(gyre__http_cache *cache);

gyre__http_entry *gyre__http_cache_find(const gyre__http_cache *cache, gyre__span path);

/** Decides whether to cache a name that was not found in the cache, or a file that would stay open. */
bool gyre__http_cache_admits(gyre__http_cache *cache);
bool gyre__http_cache_admits_open_file(gyre__http_cache *cache);

/** @return An entry outside the tree, with one hold and zeroed content, or NULL. */
gyre__http_entry *gyre__http_entry_create(gyre__http_cache *cache, gyre__span path);

/** `entry` may be NULL. */
void gyre__http_entry_release(gyre__http_entry *entry);

/** Puts a new entry into the tree below `parent`, or at its top if that is NULL. */
void gyre__http_entry_insert(gyre__http_entry *entry, gyre__http_entry *parent);

/** Puts a new entry that has no name into the tree below `parent`, so that it is dropped with it. */
void gyre__http_entry_attach(gyre__http_entry *entry, gyre__http_entry *parent);

/** Whether the entry, which may be NULL, is in the tree. */
bool gyre__http_entry_is_cached(const gyre__http_entry *entry);

/** Watches the file of a cached entry, and drops the entry if that fails. */
void gyre__http_entry_watch(gyre__http_entry *entry, gyre_file *file);

/** Watches the open file of an entry that has no watcher, only so that `was_written` tells of writes. */
void gyre__http_entry_watch_writes(gyre__http_entry *entry);

/** Has the whole tree dropped when `file`, a directory or symlink on the way to the root, is moved or removed. */
int gyre__http_cache_watch_ancestor(gyre__http_cache *cache, gyre_file *file);

/** Replaces the entry's own content with a shared body, and takes over the caller's hold on it. */
void gyre__http_entry_set_body(gyre__http_entry *entry, gyre__http_body *body);

/** Counts a loaded entry against the budget, if it is cached. */
void gyre__http_entry_charge(gyre__http_entry *entry);

/** Notes that an entry has been found to be current. */
void gyre__http_entry_confirm(gyre__http_entry *entry);

/** Whether the entry, which may be NULL, was loaded or confirmed in this second. */
static inline bool gyre__http_entry_is_fresh(const gyre__http_entry *entry, int64_t now_seconds)
{
    return entry && entry->kind != GYRE__HTTP_LOADING && entry->checked_seconds == (uint32_t)now_seconds;
}

/** Takes an entry and everything below it out of the tree, in constant time. It may be NULL, or not in the tree. */
void gyre__http_entry_drop(gyre__http_entry *entry);

#endif
