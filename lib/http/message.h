/*
 * What requests and responses share: finding the end of a head, and parsing its fields and the body.
 *
 * A head is parsed only once it is whole, so how its bytes were split cannot matter. llhttp reads bodies, and the
 * fields that say where one ends. The rest is read here: llhttp's versions and builds differ on line ends, folding and
 * spaces before a colon, and it takes more instructions.
 */
#ifndef GYRE_HTTP_MESSAGE_H
#define GYRE_HTTP_MESSAGE_H

#include "http/text.h"

#include <gyre/http.h>

#include <llhttp.h>
#include <sys/types.h>

enum {
    GYRE__HTTP_START_LINE_LIMIT_BYTES = 8192 + 64,
    GYRE__HTTP_FIELD_LIMIT = 256,
    GYRE__HTTP_MAX_HEAD_BYTES = 256 << 10,     /* The highest that a limit on heads can be set. */
    GYRE__HTTP_FRAMING_LIMIT_BYTES = 32 << 10, /* Between the chunks of a body, or behind them. */
};

/** How far the search for the end of a head has come. It starts zeroed. */
typedef struct gyre__http_scan {
    uint32_t scanned_bytes, line_start;
    uint16_t start_line_bytes; /* With its CRLF. */
    uint16_t field_count;
} gyre__http_scan;

/**
 * Looks for the end of the head that `input` begins with, going on from the last call. A head has no control character
 * but tabs, and a CRLF at the end of each line.
 *
 * @return The head's size, 0 if more is needed, -EBADMSG, -ENAMETOOLONG for its first line, or -EMSGSIZE.
 */
int gyre__http_scan_head(gyre__http_scan *scan, gyre__span input, size_t limit_bytes);

typedef struct gyre__http_message {
    llhttp_t parser;
    gyre_http_field *fields; /* The user's array, with room for the count that the scan found. */
    uint32_t field_count, field_room;
    uint64_t name_bits; /* The gyre__http_name_bit() of each field, so that most absent names need no search. */
    bool is_response, is_version_1_0;
    bool bodiless; /* A response that has no body, whatever its fields say. */
    bool complete; /* The body has ended, or there is none. */
    bool chunked, until_close;
    uint64_t declared_bytes; /* Content-Length, or 0. */

    char *body_end;       /* While a body is parsed: where its next bytes are moved to, */
    const char *examined; /* and how far its framing has been checked. */
    uint32_t framing_bytes;
    char last_framing;
} gyre__http_message;

/**
 * Parses all that follows the start line of a scanned head. The message is zeroed, but for `fields`, `field_room` and
 * what the start line told. The fields point into `lines`, and NULs are written to it.
 *
 * @return 0, -EBADMSG, or -EPROTONOSUPPORT for a transfer coding beside chunked.
 */
int gyre__http_parse_fields(gyre__http_message *message, char *lines, size_t size);

/**
 * Parses `size` bytes of a body, or as many as belong to it, and tells in `used_bytes` how many that was. The content
 * is moved together at `data`.
 *
 * @return The size of the content, or -EBADMSG.
 */
ssize_t gyre__http_parse_body(gyre__http_message *message, char *data, size_t size, size_t *used_bytes);

/** The same for any letter case. For a literal name it is a constant. */
static inline uint64_t gyre__http_name_bit(gyre__span name)
{
    return name.size ? UINT64_C(1) << (name.size * 5 + ((unsigned char)name.data[0] | 0x20U)) % 64 : 0;
}

/** Finds the first field from `field` to `end` with this name. */
static inline const gyre_http_field *gyre__http_search_fields(const gyre_http_field *field, const gyre_http_field *end,
                                                              const char *name)
{
    for (; field < end; field++)
        if (gyre__span_is((gyre__span){field->name, field->name_bytes}, name))
            return field;
    return NULL;
}

/** Finds the first field with this name, or the next one behind `after` unless that is NULL. */
static inline const gyre_http_field *gyre__http_find(const gyre__http_message *message, const char *name,
                                                     const gyre_http_field *after)
{
    if (!(message->name_bits & gyre__http_name_bit(gyre__span_of(name))))
        return NULL;
    return gyre__http_search_fields(after ? after + 1 : message->fields, message->fields + message->field_count, name);
}

static inline gyre__span gyre__http_value(const gyre_http_field *field)
{
    return (gyre__span){field->value, field->value_bytes};
}

/** Whether `word` is in the comma-separated list that the fields with this name make up. */
bool gyre__http_lists(const gyre__http_message *message, const char *name, const char *word);

/** Whether the sender is willing to go on with the connection after this message. */
bool gyre__http_keeps_alive(const gyre__http_message *message);

/** Whether a user's texts can be sent as the name and the value of a field without changing the message around them. */
bool gyre__http_is_name(const char *name);
bool gyre__http_is_value(const char *value);

#endif
