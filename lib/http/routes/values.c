#include "http/routes/values.h"

#include "base/util.h"
#include "http/path.h"

#include <gyre/memory.h>

#include <stdlib.h>

typedef gyre__http_values values;

static bool reserve_text(values *self, size_t size)
{
    if (self->status == 0 && self->size + size > self->capacity) {
        size_t capacity = gyre__max(self->size + size + 64, 2 * self->capacity);
        char *text = gyre_heap_resize(self->text, capacity);
        self->status = text ? 0 : -ENOMEM;
        self->text = text ?: self->text;
        self->capacity = text ? capacity : self->capacity;
    }
    return self->status == 0;
}

static bool reserve_field(values *self)
{
    if (self->fields.count == (self->field_limit ?: GYRE__HTTP_VALUE_LIMIT)) {
        self->status = -EMSGSIZE;
    } else if (self->fields.count == self->field_capacity) {
        self->field_capacity = 2 * self->field_capacity + 8;
        gyre_http_field *items = reallocarray(self->fields.items, self->field_capacity, sizeof *items);
        self->status = items ? 0 : -ENOMEM;
        self->fields.items = items ?: self->fields.items;
    }
    return self->status == 0;
}

void gyre__http_values_add(values *self, gyre__span piece)
{
    if (piece.size > 0 && reserve_text(self, piece.size))
        self->size = (size_t)(gyre__put_span(self->text + self->size, piece) - self->text);
}

void gyre__http_values_end_text(values *self)
{
    if (!reserve_text(self, 1) || (!self->in_value && !reserve_field(self)))
        return;
    uint32_t size = (uint32_t)(self->size - self->start);
    if (self->in_value)
        self->fields.items[self->fields.count++].value_bytes = size;
    else
        self->fields.items[self->fields.count].name_bytes = size;
    self->in_value = !self->in_value;
    self->text[self->size++] = '\0';
    self->start = self->size;
    self->escape_bytes = 0;
}

static void end_field(values *self)
{
    if (!self->in_value && self->size > self->start)
        gyre__http_values_end_text(self);
    if (self->in_value)
        gyre__http_values_end_text(self);
}

/* An escape may span two pieces, so it is copied like other text and replaced once it is complete. */
static void add_decoded(values *self, gyre__span text)
{
    if (text.size == 0 || !reserve_text(self, text.size))
        return;
    char *out = self->text + self->size;
    unsigned escape_bytes = self->escape_bytes;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        *out++ = (char)(c == '+' ? ' ' : c);
        escape_bytes = c == '%' ? 1 : escape_bytes + (escape_bytes > 0);
        if (escape_bytes < 3)
            continue;
        escape_bytes = 0;
        int byte = gyre__http_unescape(out - 3, out);
        if (byte >= 0) {
            out -= 2;
            out[-1] = (char)byte;
        }
    }
    self->escape_bytes = (uint8_t)escape_bytes;
    self->size = (size_t)(out - self->text);
}

void gyre__http_values_add_encoded(values *self, gyre__span piece)
{
    for (const char *at = piece.data, *end = at + piece.size; self->status == 0 && at < end;) {
        const char *ampersand = memchr(at, '&', (size_t)(end - at));
        const char *stop = ampersand ?: end;
        const char *equals = self->in_value ? NULL : memchr(at, '=', (size_t)(stop - at));
        if (equals) {
            add_decoded(self, (gyre__span){at, (size_t)(equals - at)});
            gyre__http_values_end_text(self);
            at = equals + 1;
        }
        add_decoded(self, (gyre__span){at, (size_t)(stop - at)});
        if (ampersand)
            end_field(self);
        at = ampersand ? ampersand + 1 : end;
    }
}

/* Browsers send a cookie that was set without a name as its value alone. */
void gyre__http_values_add_cookies(values *self, gyre__span header)
{
    while (header.size > 0) {
        gyre__span value = gyre__span_cut(&header, ';');
        if (value.size == 0)
            continue;
        if (memchr(value.data, '=', value.size))
            gyre__http_values_add(self, gyre__span_cut(&value, '='));
        gyre__http_values_end_text(self);
        value = gyre__span_trim(value);
        if (value.size >= 2 && value.data[0] == '"' && value.data[value.size - 1] == '"')
            value = (gyre__span){value.data + 1, value.size - 2};
        gyre__http_values_add(self, value);
        gyre__http_values_end_text(self);
    }
}

int gyre__http_values_finish(values *self)
{
    end_field(self);
    self->finished = true;
    if (self->status != 0)
        self->fields.count = 0;
    const char *at = self->text;
    for (uint32_t i = 0; i < self->fields.count; i++) {
        gyre_http_field *field = &self->fields.items[i];
        field->name = at;
        field->value = at + field->name_bytes + 1;
        at = field->value + field->value_bytes + 1;
    }
    return self->status;
}

void gyre__http_values_drop_index(values *self)
{
    if (!self->index)
        return;
    gyre__table_free(&self->index->table);
    free(self->index);
    self->index = NULL;
}

void gyre__http_values_free(values *self)
{
    gyre__http_values_drop_index(self);
    gyre_heap_free(self->text);
    free(self->fields.items);
}
