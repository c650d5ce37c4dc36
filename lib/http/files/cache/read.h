/* Reading a regular file that has just been opened: into memory if it is small, and otherwise only its summary. */
#ifndef GYRE_HTTP_READ_H
#define GYRE_HTTP_READ_H

#include "http/files/cache/cache.h"

enum {
    /* The most of an uncached file that one response holds in memory. It fills a TCP packet, along with the head. */
    GYRE__HTTP_PIECE_BYTES = 63 << 10
};

/** The caller sets the first six fields. */
typedef struct gyre__http_reader {
    gyre__http_entry *entry; /* It has its file, its type and its version. */
    bool may_share;          /* The content is for the cache. */
    bool is_conditional;     /* The request compares validators, so they have to be exact. */
    gyre_stat info;          /* From which the version was made. */
    gyre_cb *cb;
    void *arg;

    gyre__http_body *body;
    bool is_on_tmpfs;
    size_t read_bytes;
} gyre__http_reader;

/** Fills in the entry's content, and then calls `cb`, perhaps inside this call. */
void gyre__http_read_content(gyre__http_reader *reader);

/** Whether an entry's bytes should be read again, in case they were written through a mapping that left no trace. */
bool gyre__http_needs_rereading(const gyre__http_entry *entry, bool is_conditional);

#endif
