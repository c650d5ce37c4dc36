#include "http/message.h"

#include "base/list.h"
#include "base/util.h"

/* `end` is at the line's LF. */
static bool is_line(const char *line, const char *end)
{
    return memchr(line, '\r', (size_t)(end - line)) == end - 1 && !gyre__is_blank(line[0]);
}

int gyre__http_scan_head(gyre__http_scan *scan, gyre__span input, size_t limit_bytes)
{
    size_t limit = scan->start_line_bytes ? limit_bytes : gyre__min(limit_bytes, GYRE__HTTP_START_LINE_LIMIT_BYTES);
    const char *line = input.data + scan->line_start;
    const char *stop = input.data + gyre__min(input.size, limit);
    for (const char *at = input.data + scan->scanned_bytes; (at = memchr(at, '\n', (size_t)(stop - at))); line = ++at) {
        if (!is_line(line, at))
            return -EBADMSG;
        if (line == input.data) {
            scan->start_line_bytes = (uint16_t)(at + 1 - line);
            limit = limit_bytes;
            stop = input.data + gyre__min(input.size, limit);
        } else if (at == line + 1) {
            return (int)(at + 1 - input.data);
        } else if (++scan->field_count > GYRE__HTTP_FIELD_LIMIT) {
            return -EMSGSIZE;
        }
    }
    scan->line_start = (uint32_t)(line - input.data);
    scan->scanned_bytes = (uint32_t)(stop - input.data);
    return input.size < limit ? 0 : scan->start_line_bytes ? -EMSGSIZE : -ENAMETOOLONG;
}

static gyre__http_message *message_of(llhttp_t *parser)
{
    return GYRE__OWNER(parser, gyre__http_message, parser);
}

/* Once a body has begun these are trailers, which are dropped. */
static int on_name(llhttp_t *parser, const char *at, size_t size)
{
    gyre__http_message *message = message_of(parser);
    if (message->body_end)
        return 0;
    if (size == 0 || at[size] != ':' || memchr(at, ' ', size) || message->field_count == message->field_room)
        return HPE_USER;
    message->fields[message->field_count++] = (gyre_http_field){at, at + size, (uint32_t)size, 0};
    message->name_bits |= gyre__http_name_bit((gyre__span){at, size});
    return 0;
}

static int on_value(llhttp_t *parser, const char *at, size_t size)
{
    gyre__http_message *message = message_of(parser);
    gyre__span value = gyre__span_trim((gyre__span){at, size});
    if (message->body_end || value.size == 0)
        return 0;
    message->fields[message->field_count - 1].value = value.data;
    message->fields[message->field_count - 1].value_bytes = (uint32_t)value.size;
    return 0;
}

static int on_head(llhttp_t *parser)
{
    gyre__http_message *message = message_of(parser);
    message->keep_alive = llhttp_should_keep_alive(parser);
    message->chunked = parser->flags & F_CHUNKED;
    message->declared_bytes = parser->flags & F_CONTENT_LENGTH ? parser->content_length : 0;
    return message->bodiless;
}

/* Checks what lies between the pieces of content: chunk sizes, their extensions and trailers. */
static bool examine_framing(gyre__http_message *message, const char *end)
{
    for (; message->examined < end; message->examined++) {
        bool paired = (message->last_framing == '\r') == (*message->examined == '\n');
        if (!paired || ++message->framing_bytes > GYRE__HTTP_FRAMING_LIMIT_BYTES)
            return false;
        message->last_framing = *message->examined;
    }
    return true;
}

static int on_content(llhttp_t *parser, const char *at, size_t size)
{
    gyre__http_message *message = message_of(parser);
    if (!examine_framing(message, at))
        return HPE_USER;
    if (at != message->body_end)
        memmove(message->body_end, at, size);
    message->body_end += size;
    message->examined = at + size;
    message->framing_bytes = size > 0 ? 0 : message->framing_bytes;
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    message_of(parser)->complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head,
    .on_body = on_content,
    .on_message_complete = on_complete,
};

static bool execute(gyre__http_message *message, const char *data, size_t size)
{
    return llhttp_execute(&message->parser, data, size) == HPE_OK || message->complete;
}

static int check_codings(const gyre__http_message *message)
{
    const gyre_http_field *field = gyre__http_find(message, "transfer-encoding", NULL);
    if (!field)
        return 0;
    if (!message->chunked || message->parser.http_minor == 0 || gyre__http_find(message, "content-length", NULL))
        return -EBADMSG;
    bool alone = gyre__span_is(gyre__http_value(field), "chunked") && !gyre__http_find(message, field->name, field);
    return alone ? 0 : -EPROTONOSUPPORT;
}

/* A start line alone reaches none of the callbacks, and llhttp remembers an error in it. */
void gyre__http_parse_start(llhttp_t *parser, llhttp_type_t type, gyre__span start_line)
{
    llhttp_init(parser, type, &settings);
    llhttp_execute(parser, start_line.data, start_line.size);
}

int gyre__http_parse_fields(gyre__http_message *message, char *lines, size_t size)
{
    bool parsed = execute(message, lines, size);
    for (const gyre_http_field *field = message->fields, *end = field + message->field_count; field < end; field++) {
        ((char *)field->name)[field->name_bytes] = '\0';
        ((char *)field->value)[field->value_bytes] = '\0';
    }
    return parsed && message->field_count == message->field_room ? check_codings(message) : -EBADMSG;
}

ssize_t gyre__http_parse_body(gyre__http_message *message, char *data, size_t size, size_t *used_bytes)
{
    message->examined = message->body_end = data;
    if (!execute(message, data, size))
        return -EBADMSG;
    const char *end = message->complete ? llhttp_get_error_pos(&message->parser) : data + size;
    *used_bytes = (size_t)(end - data);
    return examine_framing(message, end) ? message->body_end - data : -EBADMSG;
}

bool gyre__http_lists(const gyre__http_message *message, const char *name, const char *word)
{
    for (const gyre_http_field *field = NULL; (field = gyre__http_find(message, name, field));)
        for (gyre__span rest = gyre__http_value(field); rest.size > 0;)
            if (gyre__span_is(gyre__span_cut(&rest, ','), word))
                return true;
    return false;
}

bool gyre__http_is_name(const char *name)
{
    const char *at = name;
    while (at && gyre__is_token_char(*at))
        at++;
    return at != name && *at == '\0';
}

bool gyre__http_is_value(const char *value)
{
    while (value && (!gyre__is_control(*value) || *value == '\t'))
        value++;
    return value && *value == '\0';
}
