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
};

/* @return The name's place in the static table (RFC 7541, appendix A), or 0 if it is not one of these as spelt here. */
static inline int static_index(gyre__span name)
{
    if (gyre__span_is_exactly(name, "Accept-Ranges"))
        return 18;
    if (gyre__span_is_exactly(name, "Content-Length"))
        return 28;
    if (gyre__span_is_exactly(name, "Content-Type"))
        return 31;
    if (gyre__span_is_exactly(name, "Date"))
        return 33;
    if (gyre__span_is_exactly(name, "ETag"))
        return 34;
    if (gyre__span_is_exactly(name, "Last-Modified"))
        return 44;
    return gyre__span_is_exactly(name, "Vary") ? 59 : 0;
}

nghttp2_nv *gyre__h2_put_literals(gyre__h2_request *self, nghttp2_nv *at, const gyre_http_field *fields, size_t count)
{
    char *text = self->literals + self->literal_bytes;
    const char *end = self->literals + sizeof self->literals;
    for (const gyre_http_field *field = fields; field < fields + count; field++) {
        int index = static_index(gyre__http_name(field));
        gyre__span value = gyre__span_trim(gyre__http_value(field));
        if (index == 0 || value.size > VALUE_LIMIT_BYTES || 3 + value.size > (size_t)(end - text)) {
            at = gyre__h2_put_fields(at, field, 1);
            continue;
        }
        *text++ = INDEX_PREFIX;
        *text++ = (char)(index - INDEX_PREFIX);
        *text++ = (char)value.size;
        text = gyre__put_span(text, value);
    }
    self->literal_bytes = (uint32_t)(text - self->literals);
    return at;
}
