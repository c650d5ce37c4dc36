/* Parsing an HTTP/1 response as leniently as curl does, and the memory of a response. Nothing here does any I/O. */
#ifndef GYRE_HTTP_CLIENT_RESPONSE_H
#define GYRE_HTTP_CLIENT_RESPONSE_H

#include "http/chunks.h"
#include "http/text.h"

#include <gyre/http_client.h>

/** It starts zeroed, apart from the first three members. */
typedef struct gyre__response_parser {
    size_t head_limit_bytes;
    bool answers_head; /* The request's method was HEAD. */
    bool upgrades;     /* The request asked to switch protocols. */

    size_t interim_bytes, scanned_bytes, line_count;
    gyre_http_response *response; /* From the end of the final head. */
    size_t body_capacity;
    enum {
        GYRE__BODY_OF_LENGTH,
        GYRE__BODY_IN_CHUNKS,
        GYRE__BODY_UNTIL_CLOSE,
    } framing;
    uint64_t declared_bytes, received_bytes;
    gyre__http_chunks chunks;
    char *trailer_text;
    size_t trailer_bytes;
    bool begun, complete, keeps_alive;
    bool is_decoded;   /* The body is decompressed before it is gathered, so `declared_bytes` is not its size. */
    const char *fault; /* Why the response was refused. */
} gyre__response_parser;

/**
 * Parses heads until `response` is set, or the bytes run out.
 *
 * @return How many are left: part of a head, to be given again with more after it, or what follows the final head. Or
 *   -EBADMSG, -EMSGSIZE or -ENOMEM.
 */
ssize_t gyre__response_parse_head(gyre__response_parser *parser, gyre__span input);

/** Parses bytes of the body, and moves their `content` together. @return How many follow the response, or an error. */
ssize_t gyre__response_parse_body(gyre__response_parser *parser, char *data, size_t size, gyre__span *content);

/** Gives the response its trailers, from lines that end in a blank one. Malformed lines are skipped. */
int gyre__response_parse_trailers(gyre__response_parser *parser, gyre__span text);

/** Adds to the response's own body. @return 0, -EMSGSIZE or -ENOMEM. */
int gyre__response_gather(gyre__response_parser *parser, gyre__span content, uint64_t limit_bytes);

/** Records why the response is refused. @return `status`. */
int gyre__response_refuse(gyre__response_parser *parser, int status, const char *fault);

void gyre__response_free(gyre_http_response *response);

/** Moves the response into a result that owns it. */
gyre_result gyre__response_result(gyre__response_parser *parser);

/** Frees what has been parsed, and makes the parser ready for another response to the same request. */
void gyre__response_reset(gyre__response_parser *parser);

#endif
