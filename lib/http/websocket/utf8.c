/*
 * A state machine that takes no branch for a byte. Each byte has a row of bits, which holds the next state for every
 * state. A state is the position of its own field in a row, so a step is one load and one shift.
 */
#include "http/websocket/utf8.h"

#include <stdint.h>
#include <string.h>

enum {
    STATE_BITS = 6,
    STATE_MASK = (1 << STATE_BITS) - 1,
    STRIDE_BYTES = 16,
};

/* A step that a row does not list leads to INVALID, and no step leaves it. */
enum {
    INVALID = 0,
    WHOLE = 1 * STATE_BITS,
    NEEDS_1 = 2 * STATE_BITS,
    NEEDS_2 = 3 * STATE_BITS,
    NEEDS_3 = 4 * STATE_BITS,
    AFTER_E0 = 5 * STATE_BITS,
    AFTER_ED = 6 * STATE_BITS,
    AFTER_F0 = 7 * STATE_BITS,
    AFTER_F4 = 8 * STATE_BITS,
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

/* The result has other bits above the state. The mask is free here, since processors mask a shift amount anyway. */
static uint64_t step(uint64_t state, uint8_t byte)
{
    return rows[byte] >> (state & STATE_MASK);
}

static bool is_ascii_stride(const uint8_t *text)
{
    uint64_t words[2];
    memcpy(words, text, STRIDE_BYTES);
    return ((words[0] | words[1]) & UINT64_C(0x8080808080808080)) == 0;
}

static size_t skip_ascii(const uint8_t *text, size_t size)
{
    size_t at = 0;
    while (size - at >= STRIDE_BYTES && is_ascii_stride(text + at))
        at += STRIDE_BYTES;
    while (at < size && text[at] < 0x80)
        at++;
    return at;
}

/* One ASCII byte has the same effect on the state as a run of them. */
static uint64_t run(const uint8_t *text, size_t at, size_t size)
{
    uint64_t state = WHOLE;
    for (; size - at >= STRIDE_BYTES; at += STRIDE_BYTES) {
        state = step(state, text[at]);
        if (is_ascii_stride(text + at))
            continue;
#pragma GCC unroll 16
        for (size_t i = 1; i < STRIDE_BYTES; i++)
            state = step(state, text[at + i]);
    }
    for (; at < size; at++)
        state = step(state, text[at]);
    return state & STATE_MASK;
}

ssize_t gyre__utf8_scan(const char *text, size_t size)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t ascii_bytes = skip_ascii(bytes, size);
    uint64_t state = ascii_bytes == size ? WHOLE : run(bytes, ascii_bytes, size);
    if (state == INVALID)
        return -1;
    /* An unfinished character begins at the last lead byte. */
    while (state != WHOLE && bytes[--size] < 0xc0) {
    }
    return (ssize_t)size;
}
