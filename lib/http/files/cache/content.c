#include "http/files/cache/content.h"

#include "http/text.h"

#include <gyre/timer.h>

enum {
    YEAR_1990_SECONDS = 631152000,
    YEAR_2000_SECONDS = 946684800,
    YEAR_2010_SECONDS = 1262304000,
    BACKDATED_SECONDS = 60,
};

/* Reproducible builds give every file one time: 1970 in Nix, 1980 in ZIP files, 1985 in npm, 2000 or 2010 in Bazel. */
static bool is_placeholder(int64_t seconds)
{
    return seconds < YEAR_1990_SECONDS || seconds == YEAR_2000_SECONDS || seconds == YEAR_2010_SECONDS;
}

/* The tag's top bit is set so that it always has sixteen digits. */
void gyre__http_set_validators(gyre__http_content *content)
{
    uint64_t tag = gyre__http_hash_version(&content->version, content->summary.hash) | UINT64_C(1) << 63;
    gyre__put(gyre__put_hex(gyre__put(content->tag, "\""), tag), "\"");
    int64_t seconds = content->version.modified_ns / (int64_t)GYRE_SECOND;
    content->modified_seconds = is_placeholder(seconds) ? 0 : seconds;
    content->is_backdated = content->version.changed_ns / (int64_t)GYRE_SECOND - seconds > BACKDATED_SECONDS;
    gyre__http_put_date(content->date, content->modified_seconds);
}
