/* The request headers that choose what is sent of a file: preconditions and ranges (RFC 9110, 13 and 14). */
#ifndef GYRE_HTTP_CONDITIONS_H
#define GYRE_HTTP_CONDITIONS_H

#include "http/fields.h"

enum {
    GYRE__HTTP_RANGE_LIMIT = 128
};

typedef struct gyre__http_validators {
    gyre__span tag;
    int64_t modified_seconds; /* 0 if the file has no usable date. Conditions on dates are then ignored. */
    bool date_is_strong;      /* The second that it names is over. */
} gyre__http_validators;

/** Which kinds of header a request has, so that most requests need only one pass over their fields. */
typedef struct gyre__http_asked {
    bool has_condition, has_range, has_codings;
} gyre__http_asked;

static inline gyre__http_asked gyre__http_asked_by(const gyre__http_fields *fields)
{
    gyre__http_asked asked = {0};
    for (const gyre_http_field *field = fields->items; field < fields->items + fields->count; field++) {
        gyre__span name = gyre__http_name(field);
        switch (name.data[0] | ('a' - 'A')) {
        case 'a':
            asked.has_codings |= gyre__span_is(name, "accept-encoding");
            break;
        case 'i':
            asked.has_condition |= name.size > 3 && gyre__span_is((gyre__span){name.data, 3}, "if-");
            break;
        case 'r':
            asked.has_range |= gyre__span_is(name, "range");
            break;
        default:
            break;
        }
    }
    return asked;
}

/** A field that may come only once means nothing if it is repeated. */
static inline const gyre_http_field *gyre__http_find_single(const gyre__http_fields *fields, const char *name)
{
    const gyre_http_field *field = gyre__http_find(fields, name, NULL);
    return field && !gyre__http_find(fields, name, field) ? field : NULL;
}

/** Whether If-Match or If-None-Match has this ETag. */
bool gyre__http_names_tag(const gyre__http_fields *fields, gyre__span tag);

/** @return 412, 304, or 200 if the request is to be carried out. */
int gyre__http_check_conditions(const gyre__http_fields *fields, const gyre__http_validators *validators);

typedef struct gyre__http_range {
    uint64_t offset, size;
} gyre__http_range;

/** @return How many ranges of `size` bytes are asked for and exist, 0 to send everything, or -ERANGE if none exists. */
int gyre__http_select_ranges(const gyre__http_fields *fields, const gyre__http_validators *validators, uint64_t size,
                             gyre__http_range ranges[GYRE__HTTP_RANGE_LIMIT]);

#endif
