/*
 * Checking UTF-8 as RFC 3629 defines it: no overlong forms, no surrogates, and nothing past U+10FFFF.
 *
 * The state machine takes no branch for a byte. Each byte has a row of bits, which holds the next state for every
 * state. A state is the position of its own field in a row, so a step is one load and one shift.
 */
#ifndef GYRE_HTTP_UTF8_H
#define GYRE_HTTP_UTF8_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    GYRE__UTF8_INVALID = 0, /* A step that a row does not list leads here, and no step leaves. */
    GYRE__UTF8_WHOLE = 6,   /* No character is under way. */
    GYRE__UTF8_STATE_MASK = 63,
    GYRE__UTF8_STRIDE_BYTES = 16,
};

/* The result has other bits above the state. The mask is free here, since processors mask a shift amount anyway. */
static inline uint64_t gyre__utf8_step(uint64_t state, char byte)
{
    enum {
        WHOLE = GYRE__UTF8_WHOLE,
        NEEDS_1 = 12,
        NEEDS_2 = 18,
        NEEDS_3 = 24,
        AFTER_E0 = 30,
        AFTER_ED = 36,
        AFTER_F0 = 42,
        AFTER_F4 = 48,
    };
#define STEP(from, to) ((uint64_t)(to) << (from))
#define CONTINUATION (STEP(NEEDS_1, WHOLE) | STEP(NEEDS_2, NEEDS_1) | STEP(NEEDS_3, NEEDS_2))
    /* This is the grammar of RFC 3629, section 4. */
    static const uint64_t rows[256] = {
        [0x00 ... 0x7f] = STEP(WHOLE, WHOLE),
        [0x80 ... 0x8f] = CONTINUATION | STEP(AFTER_ED, NEEDS_1) | STEP(AFTER_F4, NEEDS_2),
        [0x90 ... 0x9f] = CONTINUATION | STEP(AFTER_ED, NEEDS_1) | STEP(AFTER_F0, NEEDS_2),
        [0xa0 ... 0xbf] = CONTINUATION | STEP(AFTER_E0, NEEDS_1) | STEP(AFTER_F0, NEEDS_2),
        [0xc2 ... 0xdf] = STEP(WHOLE, NEEDS_1),
        [0xe0] = STEP(WHOLE, AFTER_E0),
        [0xe1 ... 0xec] = STEP(WHOLE, NEEDS_2),
        [0xed] = STEP(WHOLE, AFTER_ED),
        [0xee ... 0xef] = STEP(WHOLE, NEEDS_2),
        [0xf0] = STEP(WHOLE, AFTER_F0),
        [0xf1 ... 0xf3] = STEP(WHOLE, NEEDS_3),
        [0xf4] = STEP(WHOLE, AFTER_F4),
    };
#undef STEP
#undef CONTINUATION
    return rows[(uint8_t)byte] >> (state & GYRE__UTF8_STATE_MASK);
}

static inline bool gyre__is_ascii_stride(const char *text)
{
    uint64_t words[2];
    memcpy(words, text, GYRE__UTF8_STRIDE_BYTES);
    return ((words[0] | words[1]) & UINT64_C(0x8080808080808080)) == 0;
}

/** @return How many bytes at the start are ASCII. */
static inline size_t gyre__ascii_bytes(const char *text, size_t size)
{
    size_t at = 0;
    while (size - at >= GYRE__UTF8_STRIDE_BYTES && gyre__is_ascii_stride(text + at))
        at += GYRE__UTF8_STRIDE_BYTES;
    while (at < size && (uint8_t)text[at] < 0x80)
        at++;
    return at;
}

/** @return The state after these bytes. One ASCII byte has the same effect on it as a run of them. */
static inline uint64_t gyre__utf8_run(uint64_t state, const char *text, size_t size)
{
    size_t at = 0;
    for (; size - at >= GYRE__UTF8_STRIDE_BYTES && (state & GYRE__UTF8_STATE_MASK); at += GYRE__UTF8_STRIDE_BYTES) {
        state = gyre__utf8_step(state, text[at]);
        if (gyre__is_ascii_stride(text + at))
            continue;
#pragma GCC unroll 16
        for (size_t i = 1; i < GYRE__UTF8_STRIDE_BYTES; i++)
            state = gyre__utf8_step(state, text[at + i]);
    }
    for (; at < size && (state & GYRE__UTF8_STATE_MASK); at++)
        state = gyre__utf8_step(state, text[at]);
    return state & GYRE__UTF8_STATE_MASK;
}

#endif
