/* Checking that a message, or the part of it that has arrived, is UTF-8. */
#ifndef GYRE_WEBSOCKET_UTF8_H
#define GYRE_WEBSOCKET_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/** @return How many bytes are whole characters, if the rest could begin one more; or -1. */
ssize_t gyre__utf8_scan(const char *text, size_t size);

static inline bool gyre__is_utf8(const char *text, size_t size)
{
    return gyre__utf8_scan(text, size) == (ssize_t)size;
}

#endif
