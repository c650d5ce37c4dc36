/* The served directory: keeping it open while deployments replace it, and opening files below it. */
#ifndef GYRE_HTTP_ROOT_H
#define GYRE_HTTP_ROOT_H

#include "http/files/cache/cache.h"

/** Work that waits for a check of the root or for a descriptor. */
typedef struct gyre__http_waiter {
    gyre__link link;
    void (*resume)(struct gyre__http_waiter *waiter);
} gyre__http_waiter;

typedef struct gyre__http_root {
    gyre__http_cache *cache;
    const char *path;
    bool follows_links;
    gyre_file *directory; /* Or NULL, for the reason in `error`. */
    int error;
    size_t watched_bytes; /* How much of `path` has watchers. */
    gyre__list in_this_check, in_next_check;

    gyre__list lacking_descriptors;
    uint64_t
        lacking_since_ns;   /* When an open first failed for lack of a descriptor, or 0 if the last open succeeded. */
    uint64_t wait_start_ns; /* That time, or the latest time since then at which a file was being sent. */
} gyre__http_root;

void gyre__http_root_init(gyre__http_root *root, gyre__http_cache *cache, const char *path, bool follows_links);
void gyre__http_root_close(gyre__http_root *root);

/** Resumes `waiter`, perhaps inside this call, once the root's path has been opened anew. */
void gyre__http_root_check(gyre__http_root *root, gyre__http_waiter *waiter);

/** Whether the open root has been deleted. No watcher reports that for as long as it is open. */
bool gyre__http_root_is_deleted(const gyre__http_root *root);

/** Opens a path below the root, as gyre_file_open() does. */
int gyre__http_root_open(const gyre__http_root *root, const char *path, int flags, gyre_cb *cb, void *arg);

/** How many open files the loops of the process are sending. Their descriptors will be free afterwards. */
extern _Atomic size_t gyre__http_download_count;

static inline bool gyre__http_lacks_descriptors(int error)
{
    return error == -EMFILE || error == -ENFILE;
}

/**
 * Makes the cache close its files, and resumes `waiter` in a moment so that it can try again to open one.
 *
 * @return false, having done nothing, if no file could be opened for two seconds, or for a minute while files are being
 *   sent.
 */
bool gyre__http_root_wait_for_descriptor(gyre__http_root *root, gyre__http_waiter *waiter);

static inline void gyre__http_root_note_opened(gyre__http_root *root)
{
    root->lacking_since_ns = 0;
}

#endif
