#include "http/routes/search.h"

#include "base/util.h"

enum {
    SHORT_LIST_COUNT = 32,
    /* An index costs about as much as this many scans, so a handler that wants only a few values never builds one. */
    SCANS_BEFORE_INDEX = 16,
};

static const char *text_of(const gyre_http_field *field)
{
    return !field || memchr(field->value, '\0', field->value_bytes) ? NULL : field->value;
}

const char *gyre__http_value_named(const gyre__http_fields *fields, const char *name)
{
    if (!name)
        return NULL;
    gyre__span wanted = gyre__span_of(name);
    for (uint32_t i = 0; i < fields->count; i++)
        if (gyre__span_equals(gyre__http_name(&fields->items[i]), wanted))
            return text_of(&fields->items[i]);
    return NULL;
}

static const gyre_http_field *find(const gyre__http_values *values, gyre__span name, uint64_t hash)
{
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&values->index->table, hash, entry));) {
        const gyre_http_field *field = &values->fields.items[entry - values->index->entries];
        if (gyre__span_equals(gyre__http_name(field), name))
            return field;
    }
    return NULL;
}

/* If memory runs out, the list stays without an index and is scanned. */
GYRE__RARE static void build_index(gyre__http_values *values)
{
    values->index = calloc(1, sizeof *values->index + values->fields.count * sizeof(gyre__entry));
    for (uint32_t i = 0; values->index && i < values->fields.count; i++) {
        gyre__span name = gyre__http_name(&values->fields.items[i]);
        uint64_t hash = gyre__hash_bytes(name.data, name.size);
        if (!find(values, name, hash) &&
            gyre__table_insert(&values->index->table, &values->index->entries[i], hash) < 0)
            gyre__http_values_drop_index(values);
    }
}

GYRE__RARE static const char *search_long_list(gyre__http_values *values, const char *name)
{
    if (!values->index && values->scan_count++ == SCANS_BEFORE_INDEX)
        build_index(values);
    if (!values->index || !name)
        return gyre__http_value_named(&values->fields, name);
    gyre__span wanted = gyre__span_of(name);
    return text_of(find(values, wanted, gyre__hash_bytes(wanted.data, wanted.size)));
}

const char *gyre__http_values_search(gyre__http_values *values, const char *name)
{
    if (!values)
        return NULL;
    return values->fields.count > SHORT_LIST_COUNT ? search_long_list(values, name)
                                                   : gyre__http_value_named(&values->fields, name);
}
