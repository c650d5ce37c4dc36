/* The field names that a message's Connection header lists. Those fields are meant for the next hop alone. */
#ifndef GYRE_HTTP_CLIENT_HOP_NAMES_H
#define GYRE_HTTP_CLIENT_HOP_NAMES_H

#include "http/fields.h"

/** It borrows the text of the message. The caller sets `header`, and makes the calls below only if there is one. */
typedef struct gyre__hop_names {
    const gyre_http_field *header; /* The first Connection header. */
    struct gyre__hop_index *index; /* NULL if that header is short and the only one. */
} gyre__hop_names;

/** @return 0, or -ENOMEM, which leaves nothing to free. */
int gyre__hop_names_parse(const gyre__http_fields *fields, gyre__hop_names *names);

/** Compares in any letter case. */
bool gyre__hop_names_include(const gyre__hop_names *names, const gyre_http_field *field);

/** The caller makes this call only if `index` is set. */
void gyre__hop_names_free(gyre__hop_names *names);

#endif
