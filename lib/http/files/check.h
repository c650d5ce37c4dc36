/* Finding out whether an open file still has the bytes that its entry describes. */
#ifndef GYRE_HTTP_CHECK_H
#define GYRE_HTTP_CHECK_H

#include "http/files/cache/cache.h"

/** The caller sets the first three fields, and zeroes the rest. */
typedef struct gyre__http_check {
    gyre__http_entry *entry;
    gyre_cb *cb;
    void *arg;

    void *tail;
    gyre_stat info;
    gyre__http_summary summary;
} gyre__http_check;

/** Whether a check can tell a rename from an overwrite that restores the file's size and modification time. */
static inline bool gyre__http_check_is_decisive(const gyre__http_entry *entry)
{
    return entry->watcher || entry->content->summary.hash;
}

/**
 * Calls `cb`, perhaps inside this call. The status is 0 if the bytes are unchanged, -ESTALE if they have changed, and
 * -EAGAIN if only comparing them with what was sent can tell.
 */
void gyre__http_check_file(gyre__http_check *check);

#endif
