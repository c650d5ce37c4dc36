/* Parsing a request. A head is parsed only once it is whole, so it cannot matter how its bytes were split. */
#include "http/h1/connection.h"

#include "http/trailers.h"

#include <endian.h>

enum {
    START_LINE_LIMIT_BYTES = 8192 + 64
};

/* @return The first byte from `at` on that is not text, or `end`. It tests 16 bytes at a time while it can. */
static const char *skip_text(const char *at, const char *end)
{
    typedef unsigned char bytes __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t halves __attribute__((vector_size(16)));
    for (; end - at >= (ptrdiff_t)sizeof(bytes); at += sizeof(bytes)) {
        bytes text = *(const bytes *)at;
        halves refused = (halves)(((text < ' ') & (text != '\t')) | (text == 0x7f));
        if (refused[0] | refused[1])
            return at + (refused[0] ? 0 : 8) + __builtin_ctzll(le64toh(refused[0] ?: refused[1])) / 8;
    }
    while (at < end && gyre__http_is_text(*at))
        at++;
    return at;
}

/* A head has no control character but tabs, and a CRLF at the end of each line. */
int gyre__h1_scan_head(gyre__h1_scan *scan, gyre__span input, size_t limit_bytes)
{
    size_t limit = scan->start_line_bytes ? limit_bytes : gyre__min(limit_bytes, START_LINE_LIMIT_BYTES);
    const char *line = input.data + scan->line_start;
    const char *stop = input.data + gyre__min(input.size, limit);
    const char *at = input.data + scan->scanned_bytes;
    for (; (at = skip_text(at, stop)) < stop; line = at += 2) {
        if (*at != '\r' || gyre__is_blank(*line))
            return -400;
        if (at + 1 == stop)
            break;
        if (at[1] != '\n')
            return -400;
        if (line == input.data) {
            scan->start_line_bytes = (uint16_t)(at + 2 - line);
            limit = limit_bytes;
            stop = input.data + gyre__min(input.size, limit);
        } else if (at == line) {
            return (int)(at + 2 - input.data);
        } else if (++scan->field_count > GYRE__HTTP_FIELD_LIMIT) {
            return -431;
        }
    }
    scan->line_start = (uint32_t)(line - input.data);
    scan->scanned_bytes = (uint32_t)(at - input.data);
    return input.size < limit ? 0 : scan->start_line_bytes ? -431 : -414;
}

/* The target may hold raw UTF-8, which curl and wget send. */
static int parse_request_line(gyre__h1_request *self, char *line)
{
    gyre_http_request *request = &self->base;
    char *method_end = line;
    while (gyre__is_token_char(*method_end))
        method_end++;
    char *target_end = method_end + 1;
    while ((unsigned char)*target_end > ' ' && *target_end != 0x7f && *target_end != '#')
        target_end++;
    if (*method_end != ' ' || *target_end != ' ' || target_end == method_end + 1)
        return 400;
    *method_end = *target_end = '\0';
    request->method = line;
    request->target = method_end + 1;
    gyre__span method = {line, (size_t)(method_end - line)};
    request->is_get = gyre__span_equals(method, gyre__span_of("GET"));
    request->is_connect = gyre__span_equals(method, gyre__span_of("CONNECT"));

    /* The head's last four bytes are still to come. */
    const char *version = target_end + 1;
    if (memcmp(version, "HTTP", 4) != 0 || version[4] != '/' || !gyre__is_digit(version[5]) || version[6] != '.' ||
        !gyre__is_digit(version[7]) || version[8] != '\r')
        return 400;
    if (version[5] != '1')
        return 505;
    self->is_version_1_0 = version[7] == '0';
    request->version = self->is_version_1_0 ? "HTTP/1.0" : "HTTP/1.1";
    return 0;
}

/* @return The next line, or NULL if this one is not a field. */
static char *parse_field(gyre__http_fields *fields, char *line, const char *end)
{
    char *colon = line;
    while (gyre__is_token_char(*colon))
        colon++;
    if (colon == line || *colon != ':')
        return NULL;
    char *line_end = memchr(colon, '\r', (size_t)(end - colon));
    gyre__span value = gyre__span_trim((gyre__span){colon + 1, (size_t)(line_end - colon - 1)});
    *colon = ((char *)value.data)[value.size] = '\0';
    gyre__http_append(fields, (gyre__span){line, (size_t)(colon - line)}, value);
    return line_end + 2;
}

static int parse_length(gyre_http_request *request, const gyre_http_field *length)
{
    if (length->value_bytes == 0 || gyre__http_find(&request->fields, "content-length", length))
        return 400;
    uint64_t size = 0;
    for (const char *at = length->value; *at; at++)
        if (!gyre__is_digit(*at) || __builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, *at - '0', &size))
            return 400;
    request->declared_bytes = size;
    return 0;
}

/* The list must end in chunked, and no other coding is implemented. Empty items count for nothing (RFC 9110, 5.6.1). */
static int check_codings(const gyre__http_fields *fields, const gyre_http_field *field)
{
    bool chunked = false, others = false;
    for (; field; field = gyre__http_find(fields, "transfer-encoding", field)) {
        for (gyre__span rest = gyre__http_value(field); rest.size > 0;) {
            gyre__span coding = gyre__span_cut(&rest, ',');
            if (coding.size == 0)
                continue;
            if (chunked)
                return 400;
            chunked = gyre__span_is(coding, "chunked");
            others |= !chunked;
        }
    }
    return !chunked ? 400 : others ? 501 : 0;
}

static int parse_framing(gyre__h1_request *self)
{
    gyre_http_request *request = &self->base;
    const gyre_http_field *length = gyre__http_find(&request->fields, "content-length", NULL);
    const gyre_http_field *coding = gyre__http_find(&request->fields, "transfer-encoding", NULL);
    request->body_size_unknown = coding != NULL;
    if (coding)
        return length || self->is_version_1_0 ? 400 : check_codings(&request->fields, coding);
    int refusal = length ? parse_length(request, length) : 0;
    request->body_complete = request->declared_bytes == 0;
    return refusal;
}

static bool keeps_alive(const gyre__h1_request *self)
{
    const gyre__http_fields *fields = &self->base.fields;
    return !gyre__http_lists(fields, "connection", "close") &&
           (!self->is_version_1_0 || gyre__http_lists(fields, "connection", "keep-alive"));
}

size_t gyre__h1_request_bytes(const gyre_http_server_options *options, const gyre__h1_scan *scan, size_t head_bytes)
{
    return sizeof(gyre__h1_request) + scan->field_count * sizeof(gyre_http_field) + head_bytes +
           gyre__http_path_space(options, scan->start_line_bytes);
}

int gyre__h1_parse_head(gyre__h1_request *self, const gyre__h1_scan *scan, gyre__span head)
{
    gyre_http_request *request = &self->base;
    char *text = (char *)(self->fields + scan->field_count);
    char *end = gyre__put_span(text, head);
    int refusal = parse_request_line(self, text);
    if (refusal)
        return refusal;
    request->fields.items = self->fields;
    for (char *line = text + scan->start_line_bytes; request->fields.count < scan->field_count;)
        if (!(line = parse_field(&request->fields, line, end)))
            return 400;
    /* What follows a CONNECT may be meant for the tunnel. */
    request->closes = !keeps_alive(self) || request->is_connect;
    return parse_framing(self) ?: gyre__http_request_interpret(request, self->is_version_1_0, end);
}

/* The decoder has checked the syntax. The section ends with an empty line. */
static int parse_trailers(gyre_http_request *request, gyre__span rest)
{
    int status = 0;
    while (status == 0 && rest.size > strlen("\r\n")) {
        gyre__span value = gyre__span_cut(&rest, '\r');
        gyre__span name = gyre__span_cut(&value, ':');
        status = gyre__http_keep_field(request, &request->trailers, name, gyre__span_trim(value));
        rest = (gyre__span){rest.data + 1, rest.size - 1};
    }
    return status;
}

/* `piece` is the latest part of the trailer section. Only a section that comes in several parts is gathered. */
static int take_trailers(gyre__h1_request *self, gyre__span piece)
{
    gyre__span whole = {piece.data, self->chunks.trailer_bytes};
    if (!self->chunks.complete || self->trailer_text) {
        if (!self->trailer_text)
            self->trailer_text = gyre__http_request_alloc(&self->base, GYRE__HTTP_CHUNK_FRAMING_LIMIT_BYTES);
        if (!self->trailer_text)
            return -ENOMEM;
        gyre__put_span(self->trailer_text + whole.size - piece.size, piece);
        whole.data = self->trailer_text;
    }
    return self->chunks.complete ? parse_trailers(&self->base, whole) : 0;
}

static ssize_t parse_chunks(gyre__h1_request *self, char *data, size_t size, size_t *used_bytes)
{
    uint32_t earlier_bytes = self->chunks.trailer_bytes;
    ssize_t content_bytes = gyre__http_decode_chunks(&self->chunks, data, size, used_bytes);
    size_t new_bytes = self->chunks.trailer_bytes - earlier_bytes;
    if (content_bytes >= 0 && new_bytes > 0 &&
        take_trailers(self, (gyre__span){data + *used_bytes - new_bytes, new_bytes}) < 0)
        return -EBADMSG;
    self->base.body_complete = self->chunks.complete;
    return content_bytes;
}

ssize_t gyre__h1_parse_body(gyre__h1_request *self, char *data, size_t size, size_t *used_bytes)
{
    gyre_http_request *request = &self->base;
    if (request->body_size_unknown)
        return parse_chunks(self, data, size, used_bytes);
    uint64_t left_bytes = request->declared_bytes - request->received_bytes;
    *used_bytes = gyre__min(size, left_bytes);
    request->body_complete = size >= left_bytes;
    return (ssize_t)*used_bytes;
}
