/* HTTP's dates, as seconds since 1970. */
#ifndef GYRE_HTTP_DATE_H
#define GYRE_HTTP_DATE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    GYRE__HTTP_DATE_BYTES = sizeof "Sun, 06 Nov 1994 08:49:37 GMT" - 1
};

/** Writes a time from the years 1000 to 9999, with no NUL. @return Where it stopped. */
char *gyre__http_put_date(char *at, int64_t seconds);

/** Reads any of the three formats. @return false for anything else. */
bool gyre__http_parse_date(const char *text, int64_t *seconds);

#endif
