/* Sets of words that several parts of the client look for. */
#ifndef GYRE_HTTP_CLIENT_WORDS_H
#define GYRE_HTTP_CLIENT_WORDS_H

#include "http/text.h"

/** Whether `text` is, in any letter case, one of `words`, which have single spaces between them. */
static inline bool gyre__span_is_any(gyre__span text, const char *words)
{
    for (gyre__span rest = gyre__span_of(words); rest.size > 0;) {
        gyre__span word = gyre__span_cut(&rest, ' ');
        if (word.size == text.size && gyre__same_letters(word.data, text.data, text.size))
            return true;
    }
    return false;
}

/** Whether a field always describes one connection, and not the message. */
static inline bool gyre__is_hop_by_hop(gyre__span name)
{
    return gyre__span_is(name, "connection") || gyre__span_is(name, "keep-alive") || gyre__span_is(name, "te") ||
           gyre__span_is(name, "transfer-encoding") || gyre__span_is(name, "upgrade") ||
           gyre__span_is(name, "proxy-connection");
}

#endif
