#include "http/websocket/utf8.h"

#include "http/utf8.h"

ssize_t gyre__utf8_scan(const char *text, size_t size)
{
    size_t ascii_bytes = gyre__ascii_bytes(text, size);
    uint64_t state = gyre__utf8_run(GYRE__UTF8_WHOLE, text + ascii_bytes, size - ascii_bytes);
    if (state == GYRE__UTF8_INVALID)
        return -1;
    /* An unfinished character begins at the last lead byte. */
    while (state != GYRE__UTF8_WHOLE && (uint8_t)text[--size] < 0xc0)
        continue;
    return (ssize_t)size;
}
