/* A list of names and values that is built in pieces, and the parsers of queries, forms and cookies that fill it. */
#ifndef GYRE_HTTP_ROUTES_VALUES_H
#define GYRE_HTTP_ROUTES_VALUES_H

#include "base/table.h"
#include "http/fields.h"

enum {
    GYRE__HTTP_VALUE_LIMIT = 10000
};

/** It holds the first field with each name. An entry has the same position as its field. */
typedef struct gyre__http_value_index {
    gyre__table table;
    gyre__entry entries[];
} gyre__http_value_index;

/** A zeroed list is empty. After a failure the calls that add to it do nothing. */
typedef struct gyre__http_values {
    gyre__http_fields fields; /* Only the sizes are set until the list is finished, since `text` moves as it grows. */
    uint32_t field_capacity;
    uint32_t field_limit; /* 0 for GYRE__HTTP_VALUE_LIMIT. */
    int status;           /* 0, -ENOMEM, or -EMSGSIZE past the limit. */
    bool finished;
    bool in_value;
    uint8_t escape_bytes; /* How many of the last bytes of `text` may be the start of an escape. */
    uint8_t scan_count;   /* Searches that were made without an index. */
    gyre__http_value_index *index;
    char *text; /* Each name and value, with a NUL after it. */
    size_t size, capacity;
    size_t start; /* Of the name or value under way. */
} gyre__http_values;

/** To make a field, add its name and end it, then add its value in any number of pieces and end that. */
void gyre__http_values_add(gyre__http_values *values, gyre__span piece);
void gyre__http_values_end_text(gyre__http_values *values);

/** Adds the next piece of application/x-www-form-urlencoded text. */
void gyre__http_values_add_encoded(gyre__http_values *values, gyre__span piece);

/** Adds the cookies of one Cookie header. */
void gyre__http_values_add_cookies(gyre__http_values *values, gyre__span header);

/** Ends the field under way, and makes `fields` usable. @return The list's status. */
int gyre__http_values_finish(gyre__http_values *values);

void gyre__http_values_drop_index(gyre__http_values *values);
void gyre__http_values_free(gyre__http_values *values);

#endif
