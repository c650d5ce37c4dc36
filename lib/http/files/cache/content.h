/* One version of a file's content, with the validators by which clients recognize it. */
#ifndef GYRE_HTTP_CONTENT_H
#define GYRE_HTTP_CONTENT_H

#include "http/date.h"
#include "http/files/cache/summary.h"
#include "http/files/cache/version.h"

enum {
    GYRE__HTTP_TAG_BYTES = 18
};

typedef struct gyre__http_content {
    const char *bytes;        /* NULL if the content is sent from an open file. */
    int64_t modified_seconds; /* 0 if the file's time is a placeholder, and so tells no versions apart. */
    bool is_backdated;        /* The file got its content long after the time that it claims. */
    char tag[GYRE__HTTP_TAG_BYTES];
    char date[GYRE__HTTP_DATE_BYTES];
    gyre__http_version version;
    gyre__http_summary summary;
} gyre__http_content;

/** Fills in the other fields from the version and the summary. */
void gyre__http_set_validators(gyre__http_content *content);

#endif
