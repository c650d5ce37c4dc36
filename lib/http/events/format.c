#include "http/events/format.h"

#include <openssl/evp.h>
#include <string.h>

typedef struct output {
    char *data; /* Or NULL to only count. */
    size_t size;
} output;

static void put(output *out, const char *data, size_t size)
{
    if (out->data)
        memcpy(out->data + out->size, data, size);
    out->size += size;
}

/* A reader drops one space after the colon, so a value keeps any that it begins with. */
static inline void put_field(output *out, const char *name, const char *value, size_t size)
{
    put(out, name, strlen(name));
    put(out, ": ", 2);
    put(out, value, size);
    put(out, "\n", 1);
}

static const char *find(const char *at, const char *end, char wanted)
{
    return at < end && *at != wanted ? memchr(at, wanted, (size_t)(end - at)) ?: end : at;
}

/* A reader ends a line at CR, LF or CRLF. Each becomes a new field, so that data cannot make up fields of its own. */
static void put_lines(output *out, const char *text, size_t size)
{
    const char *end = text + size, *cr = text, *lf = text;
    for (;;) {
        cr = cr > text ? cr : find(text, end, '\r');
        lf = lf > text ? lf : find(text, end, '\n');
        const char *line_end = cr < lf ? cr : lf;
        put_field(out, "data", text, (size_t)(line_end - text));
        if (line_end == end)
            return;
        text = line_end + 1 + (lf == line_end + 1 && lf < end && line_end == cr);
    }
}

/* The encoder's NUL is overwritten by the line's end. */
static void put_base64(output *out, const char *data, size_t size)
{
    put(out, "data: ", strlen("data: "));
    if (out->data)
        EVP_EncodeBlock((unsigned char *)out->data + out->size, (const unsigned char *)data, (int)size);
    out->size += (size + 2) / 3 * 4;
    put(out, "\n", 1);
}

size_t gyre__event_put(char *data, const gyre_event *event, bool in_base64)
{
    output out = {.data = data};
    if (event->id)
        put_field(&out, "id", event->id, strlen(event->id));
    if (event->type)
        put_field(&out, "event", event->type, strlen(event->type));
    if (in_base64)
        put_base64(&out, event->bytes, event->byte_count);
    else
        put_lines(&out, event->bytes, event->byte_count);
    put(&out, "\n", 1);
    return out.size;
}
