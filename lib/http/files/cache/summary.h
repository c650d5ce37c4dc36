/* What the handler learns from a file's bytes: a hash for its ETag, whether it is UTF-8, and how it ends. */
#ifndef GYRE_HTTP_SUMMARY_H
#define GYRE_HTTP_SUMMARY_H

#include <gyre/file.h>

enum {
    GYRE__HTTP_HASH_LIMIT_BYTES = 4 << 20,  /* On a disk, the ETag of a larger file comes from its version alone. */
    GYRE__HTTP_TEXT_LIMIT_BYTES = 64 << 20, /* A larger text file is sent without a charset. */
    GYRE__HTTP_TAIL_BYTES = 4096,
};

typedef struct gyre__http_summary {
    uint64_t hash;      /* Of all the bytes, or 0 if they were not hashed. */
    uint64_t tail_hash; /* Of the last GYRE__HTTP_TAIL_BYTES. Only a scan sets it. */
    int64_t read_seconds;
    bool is_utf8;
    bool is_on_tmpfs; /* Or on ramfs. The reader sets this. */
    bool is_complete; /* Every byte was read, and not only the tail. */
    uint8_t match;    /* A gyre__http_match, where the store remembers a comparison in place of a summary. */
} gyre__http_summary;

uint64_t gyre__http_hash_content(const void *data, size_t size);

gyre__http_summary gyre__http_summarize(const void *data, size_t size);

typedef enum gyre__http_scan_depth {
    GYRE__HTTP_SCAN_TAIL,
    GYRE__HTTP_SCAN_TEXT, /* Every byte is read, but not hashed. */
    GYRE__HTTP_SCAN_HASH,
} gyre__http_scan_depth;

/**
 * Fills `summary` for the first `size` bytes of a file, which it reads in pieces. It fails with -ENODATA if the file is
 * shorter. The file must stay open until the callback.
 */
int gyre__http_scan_file(gyre_loop *loop, gyre_file *file, uint64_t size, gyre__http_scan_depth depth,
                         gyre__http_summary *summary, gyre_cb *cb, void *arg);

#endif
