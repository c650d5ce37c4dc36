#include "http/websocket/frame.h"

#include "base/util.h"
#include "http/websocket/utf8.h"

#include <gyre/memory.h>

#include <endian.h>
#include <string.h>

enum {
    LENGTH_BITS = 0x7f,
    LENGTH_IN_2_BYTES = 126,
    LENGTH_IN_8_BYTES = 127,
    RESERVED_BITS = 0x70,
    CONTROL_BIT = 0x08,
};

#define PROTOCOL_FAULT(name, cause) static const gyre__ws_fault name = {-EPROTO, GYRE_WEBSOCKET_PROTOCOL_ERROR, cause}

PROTOCOL_FAULT(reserved_bit, "a frame has a reserved bit set");
PROTOCOL_FAULT(reserved_opcode, "a frame has a reserved opcode");
PROTOCOL_FAULT(wrong_mask, "a client's frames must be masked, and a server's must not");
PROTOCOL_FAULT(bad_length, "a frame's length is malformed");
PROTOCOL_FAULT(bad_control, "a control frame is fragmented or too long");
PROTOCOL_FAULT(bad_fragment, "a fragment is out of order");
PROTOCOL_FAULT(bad_close, "a close frame has an invalid code");

const gyre__ws_fault gyre__ws_too_big = {-EMSGSIZE, GYRE_WEBSOCKET_TOO_BIG, "a message is past the size limit"};
const gyre__ws_fault gyre__ws_not_utf8 = {-EILSEQ, GYRE_WEBSOCKET_INVALID_DATA, "text is not valid UTF-8"};
const gyre__ws_fault gyre__ws_no_memory = {-ENOMEM, GYRE_WEBSOCKET_INTERNAL_ERROR, "out of memory"};

typedef struct header {
    unsigned opcode, reserved;
    bool final, masked, minimal;
    uint32_t mask;
    uint64_t payload_bytes;
    size_t size;
} header;

char *gyre__ws_put_header(char *at, unsigned kind, size_t size)
{
    *at++ = (char)(GYRE__WS_FINAL | kind);
    size_t length_bytes = size < LENGTH_IN_2_BYTES ? 0 : size <= UINT16_MAX ? 2 : 8;
    *at++ = (char)(length_bytes == 0 ? size : length_bytes == 2 ? LENGTH_IN_2_BYTES : LENGTH_IN_8_BYTES);
    while (length_bytes-- > 0)
        *at++ = (char)((uint64_t)size >> (8 * length_bytes));
    return at;
}

/* A mask is kept with its first byte lowest. */
uint32_t gyre__ws_copy_masked(char *to, const char *from, size_t size, uint32_t mask)
{
    typedef uint32_t words __attribute__((vector_size(16)));
    size_t at = 0;
    for (words block; size - at >= sizeof block; at += sizeof block) {
        memcpy(&block, from + at, sizeof block);
        block ^= htole32(mask);
        memcpy(to + at, &block, sizeof block);
    }
    for (; at < size; at++, mask = mask >> 8 | mask << 24)
        to[at] = (char)(from[at] ^ (char)mask);
    return mask;
}

bool gyre__ws_is_close_code(unsigned code)
{
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) || (code >= 3000 && code <= 4999);
}

unsigned gyre__ws_close_code_of(const gyre__ws_item *item)
{
    return item->size < 2 ? GYRE_WEBSOCKET_NO_CODE : (unsigned)(uint8_t)item->data[0] << 8 | (uint8_t)item->data[1];
}

int gyre__ws_check_message(gyre_message_type type, const void *data, size_t size, size_t limit_bytes)
{
    if ((type != GYRE_MESSAGE_TEXT && type != GYRE_MESSAGE_BINARY) || (!data && size > 0))
        return -EINVAL;
    if (size > limit_bytes)
        return -EMSGSIZE;
    return type == GYRE_MESSAGE_TEXT && !gyre__is_utf8(data, size) ? -EILSEQ : 0;
}

/* @return Whether the whole header has arrived. */
static bool read_header(gyre__ws_input input, header *out)
{
    const uint8_t *bytes = (const uint8_t *)input.data;
    if (input.size < 2)
        return false;
    unsigned length = bytes[1] & LENGTH_BITS;
    size_t length_bytes = length < LENGTH_IN_2_BYTES ? 0 : length == LENGTH_IN_2_BYTES ? 2 : 8;
    *out = (header){.opcode = bytes[0] & GYRE__WS_OPCODE,
                    .reserved = bytes[0] & RESERVED_BITS,
                    .final = bytes[0] & GYRE__WS_FINAL,
                    .masked = bytes[1] & GYRE__WS_MASKED,
                    .payload_bytes = length_bytes ? 0 : length};
    out->size = 2 + length_bytes + (out->masked ? GYRE__WS_MASK_BYTES : 0);
    if (input.size < out->size)
        return false;
    for (size_t i = 0; i < length_bytes; i++)
        out->payload_bytes = out->payload_bytes << 8 | bytes[2 + i];
    out->minimal = length_bytes == 0 || out->payload_bytes > (length_bytes == 2 ? LENGTH_IN_2_BYTES - 1 : UINT16_MAX);
    if (out->masked)
        memcpy(&out->mask, bytes + 2 + length_bytes, GYRE__WS_MASK_BYTES);
    out->mask = le32toh(out->mask);
    return true;
}

static const gyre__ws_fault *check_header(const gyre__ws_parser *parser, const header *frame)
{
    bool begins = frame->opcode == GYRE_MESSAGE_TEXT || frame->opcode == GYRE_MESSAGE_BINARY;
    if (frame->reserved && !(frame->reserved == GYRE__WS_COMPRESSED && begins && parser->allows_compression))
        return &reserved_bit;
    if ((frame->opcode & ~(unsigned)CONTROL_BIT) > GYRE_MESSAGE_BINARY)
        return &reserved_opcode;
    if (frame->masked != parser->expects_mask)
        return &wrong_mask;
    if (!frame->minimal || frame->payload_bytes > INT64_MAX)
        return &bad_length;
    if (frame->opcode & CONTROL_BIT)
        return frame->final && frame->payload_bytes <= GYRE__WS_CONTROL_LIMIT_BYTES ? NULL : &bad_control;
    if (begins == (parser->opcode != 0))
        return &bad_fragment;
    return frame->payload_bytes > parser->limit_bytes - parser->size ? &gyre__ws_too_big : NULL;
}

static const gyre__ws_fault *check_payload(const gyre__ws_item *item)
{
    if (item->opcode == GYRE_MESSAGE_TEXT && !item->compressed)
        return gyre__is_utf8(item->data, item->size) ? NULL : &gyre__ws_not_utf8;
    if (item->opcode != GYRE__WS_CLOSE || item->size == 0)
        return NULL;
    if (!gyre__ws_is_close_code(gyre__ws_close_code_of(item)))
        return &bad_close;
    return gyre__is_utf8(item->data + 2, item->size - 2) ? NULL : &gyre__ws_not_utf8;
}

static void consume(gyre__ws_input *input, size_t size)
{
    input->data += size;
    input->size -= size;
}

/* The payload moves over its header as it is unmasked, which leaves space for the NUL. */
static bool take_in_place(gyre__ws_parser *parser, const header *frame, gyre__ws_input *input, gyre__ws_item *item)
{
    *item = (gyre__ws_item){frame->opcode, frame->reserved != 0, input->data, frame->payload_bytes, NULL};
    gyre__ws_copy_masked(item->data, input->data + frame->size, item->size, frame->mask);
    item->data[item->size] = '\0';
    consume(input, frame->size + item->size);
    parser->fault = check_payload(item);
    return !parser->fault;
}

static void begin_frame(gyre__ws_parser *parser, const header *frame)
{
    if (frame->opcode != GYRE__WS_CONTINUATION) {
        parser->opcode = frame->opcode;
        parser->compressed = frame->reserved != 0;
    }
    parser->in_frame = true;
    parser->final = frame->final;
    parser->mask = frame->mask;
    parser->frame_bytes = frame->payload_bytes;
}

/* Memory grows with the bytes that have arrived, and not with the length that a header claims. */
static bool reserve(gyre__ws_parser *parser, size_t more_bytes)
{
    size_t needed = parser->size + more_bytes + 1;
    if (needed <= parser->capacity)
        return true;
    size_t capacity = parser->final ? gyre__next_capacity(needed, parser->size + parser->frame_bytes + 1)
                                    : gyre__min(2 * (uint64_t)needed, parser->limit_bytes + 1);
    char *data = gyre_heap_resize(parser->data, capacity);
    if (!data)
        return false;
    parser->data = data;
    parser->capacity = capacity;
    return true;
}

/* Text is checked as it arrives, so that a bad message fails early and a long one is checked in short steps. */
static const gyre__ws_fault *gather(gyre__ws_parser *parser, gyre__ws_input *input)
{
    size_t size = gyre__min(input->size, parser->frame_bytes);
    if (!reserve(parser, size))
        return &gyre__ws_no_memory;
    parser->mask = gyre__ws_copy_masked(parser->data + parser->size, input->data, size, parser->mask);
    consume(input, size);
    parser->size += size;
    parser->frame_bytes -= size;
    parser->in_frame = parser->frame_bytes > 0;
    if (parser->opcode != GYRE_MESSAGE_TEXT || parser->compressed)
        return NULL;
    ssize_t valid = gyre__utf8_scan(parser->data + parser->checked_bytes, parser->size - parser->checked_bytes);
    if (valid < 0)
        return &gyre__ws_not_utf8;
    parser->checked_bytes += (size_t)valid;
    return parser->final && !parser->in_frame && parser->checked_bytes < parser->size ? &gyre__ws_not_utf8 : NULL;
}

static void take_gathered(gyre__ws_parser *parser, gyre__ws_item *item)
{
    parser->data[parser->size] = '\0';
    *item = (gyre__ws_item){parser->opcode, parser->compressed, parser->data, parser->size, parser->data};
    parser->opcode = 0;
    parser->data = NULL;
    parser->size = parser->capacity = parser->checked_bytes = 0;
}

bool gyre__ws_parse(gyre__ws_parser *parser, gyre__ws_input *input, gyre__ws_item *item)
{
    while (input->size > 0 && !parser->fault) {
        if (!parser->in_frame) {
            header frame;
            if (!read_header(*input, &frame) || (parser->fault = check_header(parser, &frame)))
                return false;
            bool arrived = frame.payload_bytes <= input->size - frame.size;
            if (arrived && frame.final && frame.opcode != GYRE__WS_CONTINUATION)
                return take_in_place(parser, &frame, input, item);
            if (frame.opcode & CONTROL_BIT)
                return false;
            begin_frame(parser, &frame);
            consume(input, frame.size);
        }
        if ((parser->fault = gather(parser, input)))
            return false;
        if (parser->final && !parser->in_frame) {
            take_gathered(parser, item);
            return true;
        }
    }
    return false;
}
