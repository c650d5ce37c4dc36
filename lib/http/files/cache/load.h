/* Loading an entry: the directories above it if it is to be cached, and then the file itself. */
#ifndef GYRE_HTTP_LOAD_H
#define GYRE_HTTP_LOAD_H

#include "http/files/cache/root.h"

/** Gets the entry, and a hold on it. The entry is NULL when memory has run out. */
typedef void gyre__http_loaded_fn(void *arg, gyre__http_entry *entry);

typedef struct gyre__http_load_options {
    bool is_optional;    /* If the name does not exist, that result is cached too. */
    bool is_conditional; /* The request compares validators. */
    gyre__http_loaded_fn *fn;
    void *arg;
} gyre__http_load_options;

/** Loads or confirms the entry at `path`, which is then a file, a directory or an error. `fn` may run inside this call.
 */
void gyre__http_load(gyre__http_root *root, gyre__span path, gyre__http_load_options options);

#endif
