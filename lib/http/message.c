#include "http/message.h"

#include "base/list.h"
#include "base/util.h"

#include <endian.h>

static bool is_text(char c)
{
    return !gyre__is_control(c) || c == '\t';
}

/* @return The first byte from `at` on that is no text, or `end`. */
static const char *skip_text(const char *at, const char *end)
{
    typedef unsigned char bytes __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t halves __attribute__((vector_size(16)));
    for (; end - at >= (ptrdiff_t)sizeof(bytes); at += sizeof(bytes)) {
        bytes text = *(const bytes *)at;
        halves controls = (halves)(((text < ' ') & (text != '\t')) | (text == 0x7f));
        if (controls[0])
            return at + __builtin_ctzll(le64toh(controls[0])) / 8;
        if (controls[1])
            return at + 8 + __builtin_ctzll(le64toh(controls[1])) / 8;
    }
    while (at < end && is_text(*at))
        at++;
    return at;
}

int gyre__http_scan_head(gyre__http_scan *scan, gyre__span input, size_t limit_bytes)
{
    size_t limit = scan->start_line_bytes ? limit_bytes : gyre__min(limit_bytes, GYRE__HTTP_START_LINE_LIMIT_BYTES);
    const char *line = input.data + scan->line_start;
    const char *stop = input.data + gyre__min(input.size, limit);
    const char *at = input.data + scan->scanned_bytes;
    for (; (at = skip_text(at, stop)) < stop; line = at += 2) {
        if (*at != '\r' || gyre__is_blank(*line))
            return -EBADMSG;
        if (at + 1 == stop)
            break;
        if (at[1] != '\n')
            return -EBADMSG;
        if (line == input.data) {
            scan->start_line_bytes = (uint16_t)(at + 2 - line);
            limit = limit_bytes;
            stop = input.data + gyre__min(input.size, limit);
        } else if (at == line) {
            return (int)(at + 2 - input.data);
        } else if (++scan->field_count > GYRE__HTTP_FIELD_LIMIT) {
            return -EMSGSIZE;
        }
    }
    scan->line_start = (uint32_t)(line - input.data);
    scan->scanned_bytes = (uint32_t)(at - input.data);
    return input.size < limit ? 0 : scan->start_line_bytes ? -EMSGSIZE : -ENAMETOOLONG;
}

static gyre__http_message *message_of(llhttp_t *parser)
{
    return GYRE__OWNER(parser, gyre__http_message, parser);
}

static int on_head(llhttp_t *parser)
{
    gyre__http_message *message = message_of(parser);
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
    .on_headers_complete = on_head,
    .on_body = on_content,
    .on_message_complete = on_complete,
};

static bool execute(gyre__http_message *message, const char *data, size_t size)
{
    return llhttp_execute(&message->parser, data, size) == HPE_OK || message->complete;
}

/* @return The next line, or NULL if this one is no field. */
static char *parse_field(gyre__http_message *message, char *line, const char *end)
{
    char *colon = line;
    while (gyre__is_token_char(*colon))
        colon++;
    if (colon == line || *colon != ':')
        return NULL;
    char *line_end = memchr(colon, '\r', (size_t)(end - colon));
    gyre__span name = {line, (size_t)(colon - line)};
    gyre__span value = gyre__span_trim((gyre__span){colon + 1, (size_t)(line_end - colon - 1)});
    *colon = ((char *)value.data)[value.size] = '\0';
    message->fields[message->field_count++] =
        (gyre_http_field){name.data, value.data, (uint32_t)name.size, (uint32_t)value.size};
    message->name_bits |= gyre__http_name_bit(name);
    return line_end + 2;
}

static bool feed(gyre__http_message *message, const char *text)
{
    return execute(message, text, strlen(text));
}

/* Feeds `field`, which may be NULL, and each later one of its name. */
static bool feed_fields(gyre__http_message *message, const gyre_http_field *field)
{
    for (; field; field = gyre__http_find(message, field->name, field))
        if (!feed(message, field->name) || !feed(message, ":") || !feed(message, field->value) ||
            !feed(message, "\r\n"))
            return false;
    return true;
}

/* The parser gets a start line that it takes, and the fields that say where the body ends. */
static bool start_parser(gyre__http_message *message, const gyre_http_field *length, const gyre_http_field *coding)
{
    llhttp_init(&message->parser, message->is_response ? HTTP_RESPONSE : HTTP_REQUEST, &settings);
    return feed(message, message->is_response ? "HTTP/1.1 200 OK\r\n" : "PUT / HTTP/1.1\r\n") &&
           feed_fields(message, length) && feed_fields(message, coding) && feed(message, "\r\n");
}

static int begin_body(gyre__http_message *message)
{
    const gyre_http_field *length = gyre__http_find(message, "content-length", NULL);
    const gyre_http_field *coding = gyre__http_find(message, "transfer-encoding", NULL);
    message->until_close = !length && !coding && message->is_response && !message->bodiless;
    message->complete = !length && !coding && !message->until_close;
    if (!message->complete && !start_parser(message, length, coding))
        return -EBADMSG;
    if (!coding)
        return 0;
    if (!message->chunked || message->is_version_1_0 || length)
        return -EBADMSG;
    bool alone = gyre__span_is(gyre__http_value(coding), "chunked") && !gyre__http_find(message, coding->name, coding);
    return alone ? 0 : -EPROTONOSUPPORT;
}

int gyre__http_parse_fields(gyre__http_message *message, char *lines, size_t size)
{
    const char *end = lines + size;
    while (lines && message->field_count < message->field_room)
        lines = parse_field(message, lines, end);
    return lines ? begin_body(message) : -EBADMSG;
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

bool gyre__http_keeps_alive(const gyre__http_message *message)
{
    return !gyre__http_lists(message, "connection", "close") &&
           (!message->is_version_1_0 || gyre__http_lists(message, "connection", "keep-alive"));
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
    while (value && is_text(*value))
        value++;
    return value && *value == '\0';
}
