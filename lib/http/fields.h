/* Header fields, whatever protocol carried them. */
#ifndef GYRE_HTTP_FIELDS_H
#define GYRE_HTTP_FIELDS_H

#include "http/text.h"

#include <gyre/http.h>

enum {
    GYRE__HTTP_FIELD_LIMIT = 256,
    GYRE__HTTP_MAX_HEAD_BYTES = 256 << 10, /* The highest that a limit on heads can be set. */
};

typedef struct gyre__http_fields {
    gyre_http_field *items;
    uint32_t count;
} gyre__http_fields;

/** Wraps an array that the caller only reads. */
static inline gyre__http_fields gyre__http_fields_of(const gyre_http_field *items, size_t count)
{
    return (gyre__http_fields){(gyre_http_field *)items, (uint32_t)count};
}

static inline gyre__http_fields gyre__http_headers_of(const gyre_http_request *request)
{
    size_t count = 0;
    const gyre_http_field *items = gyre_http_headers(request, &count);
    return gyre__http_fields_of(items, count);
}

static inline gyre_http_field gyre__http_field(const char *name, gyre__span value)
{
    return (gyre_http_field){name, value.data, (uint32_t)strlen(name), (uint32_t)value.size};
}

static inline gyre__span gyre__http_name(const gyre_http_field *field)
{
    return (gyre__span){field->name, field->name_bytes};
}

static inline gyre__span gyre__http_value(const gyre_http_field *field)
{
    return (gyre__span){field->value, field->value_bytes};
}

/** Appends a field. The caller has made sure that `items` is large enough. */
static inline void gyre__http_append(gyre__http_fields *fields, gyre__span name, gyre__span value)
{
    fields->items[fields->count++] =
        (gyre_http_field){name.data, value.data, (uint32_t)name.size, (uint32_t)value.size};
}

/** Finds the first field from `field` to `end` with this name. */
static inline const gyre_http_field *gyre__http_search_fields(const gyre_http_field *field, const gyre_http_field *end,
                                                              const char *name)
{
    for (; field < end; field++)
        if (gyre__span_is(gyre__http_name(field), name))
            return field;
    return NULL;
}

/** Finds the first field with this name, or the next one after `after` unless that is NULL. */
static inline const gyre_http_field *gyre__http_find(const gyre__http_fields *fields, const char *name,
                                                     const gyre_http_field *after)
{
    return gyre__http_search_fields(after ? after + 1 : fields->items, fields->items + fields->count, name);
}

/** Whether `word` is in the comma-separated list that the fields with this name make up. */
static inline bool gyre__http_lists(const gyre__http_fields *fields, const char *name, const char *word)
{
    for (const gyre_http_field *field = NULL; (field = gyre__http_find(fields, name, field));)
        for (gyre__span rest = gyre__http_value(field); rest.size > 0;)
            if (gyre__span_is(gyre__span_cut(&rest, ','), word))
                return true;
    return false;
}

/** Whether a byte may stand in a field's value: any but a control character other than tab. */
static inline bool gyre__http_is_text(char c)
{
    static const bool is_refused[256] = {[0 ... '\t' - 1] = true, ['\t' + 1 ... ' ' - 1] = true, [0x7f] = true};
    return !is_refused[(unsigned char)c];
}

/** Whether a user's text can be sent as a field's name without changing the message around it. */
static inline bool gyre__http_is_name(const char *name)
{
    const char *at = name;
    while (at && gyre__is_token_char(*at))
        at++;
    return at != name && *at == '\0';
}

/** The same for a field's value. */
static inline bool gyre__http_is_value(const char *value)
{
    while (value && gyre__http_is_text(*value))
        value++;
    return value && *value == '\0';
}

#endif
