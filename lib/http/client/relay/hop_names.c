/* A peer chooses both the number of fields and the length of the list, so a long list goes into a hash table. */
#include "http/client/relay/hop_names.h"

#include "base/list.h"
#include "base/table.h"
#include "base/util.h"

enum {
    SHORT_LIST_BYTES = 32
};

typedef struct hop_name {
    gyre__entry entry;
    gyre__span text;
} hop_name;

typedef struct gyre__hop_index {
    gyre__table table;
    hop_name names[];
} hop_index;

static uint64_t hash_in_lower_case(gyre__span text)
{
    uint64_t hash = 0;
    char lower[64];
    for (size_t at = 0; at < text.size; at += sizeof lower) {
        size_t size = gyre__min(text.size - at, sizeof lower);
        for (size_t i = 0; i < size; i++)
            lower[i] = gyre__lower(text.data[at + i]);
        hash = gyre__hash_number(hash) ^ gyre__hash_bytes(lower, size);
    }
    return hash;
}

static bool has_name(const hop_index *self, gyre__span text, uint64_t hash)
{
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&self->table, hash, entry));) {
        gyre__span known = GYRE__OWNER(entry, hop_name, entry)->text;
        if (known.size == text.size && gyre__same_letters(known.data, text.data, text.size))
            return true;
    }
    return false;
}

static int add_name(hop_index *self, gyre__span text)
{
    uint64_t hash = hash_in_lower_case(text);
    if (text.size == 0 || has_name(self, text, hash))
        return 0;
    hop_name *added = &self->names[self->table.count];
    added->text = text;
    return gyre__table_insert(&self->table, &added->entry, hash);
}

/* Each name but the last of a header takes at least two bytes, with its comma. */
GYRE__RARE static int build_index(const gyre__http_fields *fields, gyre__hop_names *names)
{
    size_t capacity = 0;
    for (const gyre_http_field *field = names->header; field; field = gyre__http_find(fields, "connection", field))
        capacity += field->value_bytes / 2 + 1;
    names->index = malloc(sizeof *names->index + capacity * sizeof(hop_name));
    if (!names->index)
        return -ENOMEM;
    names->index->table = (gyre__table){0};
    int status = 0;
    for (const gyre_http_field *field = names->header; field; field = gyre__http_find(fields, "connection", field))
        for (gyre__span rest = gyre__http_value(field); status == 0 && rest.size > 0;)
            status = add_name(names->index, gyre__span_cut(&rest, ','));
    if (status < 0)
        gyre__hop_names_free(names);
    return status;
}

int gyre__hop_names_parse(const gyre__http_fields *fields, gyre__hop_names *names)
{
    bool is_long =
        names->header->value_bytes > SHORT_LIST_BYTES || gyre__http_find(fields, "connection", names->header);
    return is_long ? build_index(fields, names) : 0;
}

bool gyre__hop_names_include(const gyre__hop_names *names, const gyre_http_field *field)
{
    if (names->index)
        return has_name(names->index, gyre__http_name(field), hash_in_lower_case(gyre__http_name(field)));
    for (gyre__span rest = gyre__http_value(names->header); rest.size > 0;)
        if (gyre__span_is(gyre__span_cut(&rest, ','), field->name))
            return true;
    return false;
}

void gyre__hop_names_free(gyre__hop_names *names)
{
    gyre__table_free(&names->index->table);
    free(names->index);
}
