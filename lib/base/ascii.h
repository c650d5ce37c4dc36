/* Letter case in protocols and keywords. strcasecmp() follows the locale, and in Turkish "I" is not "i". */
#ifndef GYRE_BASE_ASCII_H
#define GYRE_BASE_ASCII_H

#include <stdbool.h>
#include <stddef.h>

static inline char gyre__lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

/** Compares up to `size` bytes in any case, and stops at a NUL. */
static inline bool gyre__same_letters(const char *a, const char *b, size_t size)
{
    for (size_t i = 0; i < size && (a[i] || b[i]); i++)
        if (gyre__lower(a[i]) != gyre__lower(b[i]))
            return false;
    return true;
}

#endif
