/* Reading and writing the text of HTTP, with no locale and no format strings. A `put` returns where it stopped. */
#ifndef GYRE_HTTP_TEXT_H
#define GYRE_HTTP_TEXT_H

#include "base/ascii.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    GYRE__NUMBER_BYTES = 20 /* The most that any number takes. */
};

typedef struct gyre__span {
    const char *data;
    size_t size;
} gyre__span;

static inline gyre__span gyre__span_of(const char *text)
{
    return (gyre__span){text, strlen(text)};
}

static inline bool gyre__is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool gyre__is_letter(char c)
{
    return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}

static inline bool gyre__is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline bool gyre__is_control(char c)
{
    return (unsigned char)c < ' ' || c == 0x7f;
}

static inline bool gyre__is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c);
}

/** Where in a request a byte may stand. */
enum {
    GYRE__IN_TOKEN = 1,
    GYRE__IN_HOST = 2,
};

static inline bool gyre__may_stand(char c, unsigned place)
{
    enum {
        TOKEN = GYRE__IN_TOKEN,
        HOST = GYRE__IN_HOST,
        BOTH = TOKEN | HOST
    };
    static const uint8_t places[256] = {
        ['0' ... '9'] = BOTH, ['A' ... 'Z'] = BOTH, ['a' ... 'z'] = BOTH, ['!'] = BOTH,  ['$'] = BOTH,  ['%'] = BOTH,
        ['&'] = BOTH,         ['\''] = BOTH,        ['*'] = BOTH,         ['+'] = BOTH,  ['-'] = BOTH,  ['.'] = BOTH,
        ['_'] = BOTH,         ['~'] = BOTH,         ['#'] = TOKEN,        ['^'] = TOKEN, ['`'] = TOKEN, ['|'] = TOKEN,
        ['('] = HOST,         [')'] = HOST,         [';'] = HOST,         ['='] = HOST,
    };
    return places[(unsigned char)c] & place;
}

static inline bool gyre__is_token_char(char c)
{
    return gyre__may_stand(c, GYRE__IN_TOKEN);
}

static inline bool gyre__span_equals(gyre__span span, gyre__span word)
{
    return span.size == word.size && memcmp(span.data, word.data, span.size) == 0;
}

/** For a constant word, this takes a few instructions. */
static inline bool gyre__span_is_exactly(gyre__span span, const char *word)
{
    return gyre__span_equals(gyre__span_of(word), span);
}

/** Compares in any letter case. */
static inline bool gyre__span_is(gyre__span span, const char *word)
{
    if (span.size != strlen(word))
        return false;
    for (size_t i = 0; i < span.size; i++)
        if (span.data[i] != word[i] && ((span.data[i] ^ word[i]) != 'a' - 'A' || !gyre__is_letter(word[i])))
            return false;
    return true;
}

static inline bool gyre__span_starts_with(gyre__span span, const char *word)
{
    return span.size >= strlen(word) && gyre__span_is((gyre__span){span.data, strlen(word)}, word);
}

static inline bool gyre__starts_with(const char *text, const char *word)
{
    return gyre__span_is((gyre__span){text, strnlen(text, strlen(word))}, word);
}

static inline gyre__span gyre__span_trim(gyre__span span)
{
    for (; span.size > 0 && gyre__is_blank(span.data[0]); span.size--)
        span.data++;
    while (span.size > 0 && gyre__is_blank(span.data[span.size - 1]))
        span.size--;
    return span;
}

/** Takes what comes before `separator` off the front of `rest`, and trims it. */
static inline gyre__span gyre__span_cut(gyre__span *rest, char separator)
{
    const char *found = memchr(rest->data, separator, rest->size);
    gyre__span item = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t taken = item.size + (found != NULL);
    *rest = (gyre__span){rest->data + taken, rest->size - taken};
    return gyre__span_trim(item);
}

static inline char *gyre__put_span(char *at, gyre__span span)
{
    return mempcpy(at, span.data, span.size);
}

static inline char *gyre__put(char *at, const char *text)
{
    return gyre__put_span(at, gyre__span_of(text));
}

static inline char *gyre__put_digits(char *at, uint64_t number, unsigned base)
{
    size_t size = 1;
    for (uint64_t rest = number / base; rest > 0; rest /= base)
        size++;
    for (size_t i = size; i-- > 0; number /= base)
        at[i] = "0123456789abcdef"[number % base];
    return at + size;
}

static inline char *gyre__put_number(char *at, uint64_t number)
{
    return gyre__put_digits(at, number, 10);
}

static inline char *gyre__put_hex(char *at, uint64_t number)
{
    return gyre__put_digits(at, number, 16);
}

#endif
