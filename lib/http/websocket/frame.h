/* The frames of RFC 6455, section 5: writing their headers, and parsing them into messages. Nothing here does I/O. */
#ifndef GYRE_WEBSOCKET_FRAME_H
#define GYRE_WEBSOCKET_FRAME_H

#include <gyre/websocket.h>

#include <endian.h>
#include <string.h>

enum {
    GYRE__WS_CONTINUATION = 0,
    GYRE__WS_CLOSE = 8,
    GYRE__WS_PING = 9,
    GYRE__WS_PONG = 10,
    GYRE__WS_OPCODE = 0x0f,
    GYRE__WS_COMPRESSED = 0x40,
    GYRE__WS_FINAL = 0x80,
    GYRE__WS_MASKED = 0x80, /* In the second byte. */

    GYRE__WS_MASK_BYTES = 4,
    GYRE__WS_HEADER_LIMIT_BYTES = 14,
    GYRE__WS_CONTROL_LIMIT_BYTES = 125,
};

/** Why a connection fails. */
typedef struct gyre__ws_fault {
    int status;
    unsigned code; /* What the peer is told, or 0 if the connection is reset instead. */
    const char *cause;
} gyre__ws_fault;

extern const gyre__ws_fault gyre__ws_too_big, gyre__ws_not_utf8, gyre__ws_no_memory;

/** A whole message or a control frame. A NUL follows its data. */
typedef struct gyre__ws_item {
    unsigned opcode;
    bool compressed;
    char *data;
    size_t size;
    char *memory; /* From malloc and now the caller's, or NULL if `data` is in the input. */
} gyre__ws_item;

/** Zero it, and set the first three members. */
typedef struct gyre__ws_parser {
    size_t limit_bytes;
    bool expects_mask, allows_compression;

    /* The message in progress, whose opcode is 0 if there is none. */
    bool compressed, in_frame, final;
    unsigned opcode;
    uint32_t mask;
    size_t frame_bytes; /* Still to come. */
    char *data;
    size_t size, capacity, checked_bytes;

    const gyre__ws_fault *fault;
} gyre__ws_parser;

typedef struct gyre__ws_input {
    char *data;
    size_t size;
} gyre__ws_input;

/**
 * Takes bytes off the front of `input`, and may overwrite them.
 *
 * @return Whether it has filled in `item`. If not, either `fault` is set, or what is left of `input` is part of a
 * header or control frame, and must be given again with more.
 */
bool gyre__ws_parse(gyre__ws_parser *parser, gyre__ws_input *input, gyre__ws_item *item);

/** Writes the header of a final frame, with no mask. `kind` is an opcode and any flags. @return Where it stopped. */
char *gyre__ws_put_header(char *at, unsigned kind, size_t size);

/** Adds a mask to the header that runs from `start` to `end`. @return Its new end. */
static inline char *gyre__ws_put_mask(char *start, char *end, uint32_t mask)
{
    start[1] |= (char)GYRE__WS_MASKED;
    return mempcpy(end, &(uint32_t){htole32(mask)}, GYRE__WS_MASK_BYTES);
}

/** Copies bytes under a mask. `to` may be `from`, or overlap it from before. @return The mask for the next bytes. */
uint32_t gyre__ws_copy_masked(char *to, const char *from, size_t size, uint32_t mask);

/** Whether a close frame may have this code. */
bool gyre__ws_is_close_code(unsigned code);

/** @return The code in a close frame that the parser has given. */
unsigned gyre__ws_close_code_of(const gyre__ws_item *item);

/** @return 0 if a user's message can be sent, or why not. */
int gyre__ws_check_message(gyre_message_type type, const void *data, size_t size, size_t limit_bytes);

#endif
