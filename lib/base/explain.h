/* The last resort of the calls that put a status in words. */
#ifndef GYRE_BASE_EXPLAIN_H
#define GYRE_BASE_EXPLAIN_H

#include <string.h>

/** @return The C library's words for a negative errno, which are never freed. */
static inline const char *gyre__explain(int status)
{
    const char *text = status < 0 && status > -4096 ? strerrordesc_np(-status) : NULL;
    return text ? text : "no known cause";
}

#endif
