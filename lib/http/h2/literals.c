/*
 * The usual fields of a response, encoded here as HPACK literals and appended to the block that nghttp2 makes. Copying,
 * hashing and compressing them took nghttp2 a large share of a small response's time. A literal that is not indexed
 * leaves the dynamic table as it is, so nghttp2 need not know of it. Every other field goes through nghttp2.
 */
#include "http/h2/connection.h"

enum {
    /* An index from 15 up continues in a second byte, and a size from 127 up would too (RFC 7541, 5.1 and 6.2.2). */
    INDEX_PREFIX = 15,
    VALUE_LIMIT_BYTES = 126,
    LITERAL_HEAD_BYTES = 3,
    FIELD_FRAMING_BYTES = 12,   /* The most that HPACK adds to a field. */
    ONE_FRAME_BYTES = 15 << 10, /* It leaves space for the status and the literals. */
};

/* Places in the static table (RFC 7541, appendix A). */
enum {
    ACCEPT_RANGES = 18,
    CONTENT_LENGTH = 28,
    CONTENT_TYPE = 31,
    DATE = 33,
    ETAG = 34,
    LAST_MODIFIED = 44,
    VARY = 59,
};

/* @return 0 if the name is not one of these as spelt here. */
static int static_index(gyre__span name)
{
    if (gyre__span_is_exactly(name, "Content-Type"))
        return CONTENT_TYPE;
    if (gyre__span_is_exactly(name, "ETag"))
        return ETAG;
    if (gyre__span_is_exactly(name, "Vary"))
        return VARY;
    if (gyre__span_is_exactly(name, "Accept-Ranges"))
        return ACCEPT_RANGES;
    return gyre__span_is_exactly(name, "Last-Modified") ? LAST_MODIFIED : 0;
}

static char *put_literal(char *text, int index, gyre__span value)
{
    *text++ = INDEX_PREFIX;
    *text++ = (char)(index - INDEX_PREFIX);
    *text++ = (char)value.size;
    return gyre__put_span(text, value);
}

/* A value that is empty or needs trimming is left to gyre__h2_put_fields(). */
static bool suits_a_literal(gyre__span value, size_t space_bytes)
{
    return value.size > 0 && value.size <= VALUE_LIMIT_BYTES && LITERAL_HEAD_BYTES + value.size <= space_bytes &&
           value.data[0] > ' ' && value.data[value.size - 1] > ' ';
}

/* Literals can be added only to a header block that is sure to fit in one frame. */
GYRE__RARE static nghttp2_nv *put_long_head(const gyre_http_request *request, nghttp2_nv *at, gyre__span date,
                                            gyre__span length)
{
    *at++ = gyre__h2_field(gyre__span_of("date"), date);
    if (length.size > 0)
        *at++ = gyre__h2_field(gyre__span_of("content-length"), length);
    return gyre__h2_put_fields(at, request->response_fields, request->response_field_count);
}

nghttp2_nv *gyre__h2_put_head(gyre__h2_request *self, nghttp2_nv *start, gyre__span date, gyre__span length)
{
    char *text = put_literal(self->literals, DATE, date);
    if (length.size > 0)
        text = put_literal(text, CONTENT_LENGTH, length);
    nghttp2_nv *at = start;
    size_t other_bytes = 0;
    const gyre_http_field *field = self->base.response_fields;
    for (const gyre_http_field *end = field + self->base.response_field_count; field < end; field++) {
        int index = static_index(gyre__http_name(field));
        gyre__span value = gyre__http_value(field);
        if (index && suits_a_literal(value, (size_t)(self->literals + sizeof self->literals - text))) {
            text = put_literal(text, index, value);
        } else {
            other_bytes += FIELD_FRAMING_BYTES + field->name_bytes + value.size;
            at = gyre__h2_put_fields(at, field, 1);
        }
    }
    if (other_bytes > ONE_FRAME_BYTES)
        return put_long_head(&self->base, start, date, length);
    self->literal_bytes = (uint32_t)(text - self->literals);
    return at;
}
