#include "http/client/response.h"

#include "base/util.h"
#include "http/fields.h"

#include <gyre/memory.h>

#include <stdlib.h>

typedef gyre__response_parser parser;

static const char not_http[] = "the response is not HTTP/1";

int gyre__response_refuse(parser *self, int status, const char *fault)
{
    self->fault = fault;
    return status;
}

/* @return The size of the head that `input` begins with, 0 if more is needed, or an error. */
static int find_head(parser *self, gyre__span input)
{
    for (size_t i = 0; i < gyre__min(input.size, strlen("http")); i++)
        if (gyre__lower(input.data[i]) != "http"[i])
            return gyre__response_refuse(self, -EBADMSG, not_http);
    size_t limit_bytes = self->head_limit_bytes - self->interim_bytes, size = gyre__min(input.size, limit_bytes);
    for (const char *end; (end = memchr(input.data + self->scanned_bytes, '\n', size - self->scanned_bytes));) {
        self->scanned_bytes = (size_t)(end + 1 - input.data);
        while (end[-1] == '\r')
            end--;
        if (end[-1] == '\n')
            return (int)self->scanned_bytes;
        self->line_count++;
    }
    self->scanned_bytes = size;
    return size < limit_bytes ? 0 : gyre__response_refuse(self, -EMSGSIZE, "the response's head is past the limit");
}

/*
 * Takes the next line of a head, which ends in a blank line. A line that starts with a blank continues the one before,
 * and is joined to it with one space. A stray CR becomes a space, as RFC 9110 says.
 */
static gyre__span take_line(char **text)
{
    char *start = *text, *end = start, *at = start;
    do {
        at += end > start ? strspn(at, " \t") : 0;
        size_t size = strcspn(at, "\n");
        if (end > start)
            *end++ = ' ';
        end = (char *)memmove(end, at, size) + size;
        at += size + 1;
        while (end > start && (end[-1] == '\r' || gyre__is_blank(end[-1])))
            end--;
    } while (gyre__is_blank(*at));
    *end = '\0';
    for (char *stray = start; (stray = strchr(stray, '\r'));)
        *stray = ' ';
    *text = at;
    return gyre__span_trim((gyre__span){start, (size_t)(end - start)});
}

/* Some servers that speak HTTP/1 call it "HTTP/2" or "HTTP". */
static int parse_status_line(parser *self, const char *line)
{
    const char *version = line + strlen("HTTP");
    const char *code = version + (*version == '/' ? 1 + strspn(version + 1, "0123456789.") : 0);
    self->keeps_alive = strncmp(version, "/1.0", strlen("/1.0")) != 0;
    code += strspn(code, " \t");
    if (strspn(code, "0123456789") != 3 || *code == '0')
        return gyre__response_refuse(self, -EBADMSG, not_http);
    self->response->status = (int)strtol(code, NULL, 10);
    self->response->reason = code + 3 + strspn(code + 3, " \t");
    if (self->response->status == 101 && !self->upgrades)
        return gyre__response_refuse(self, -EBADMSG, "the server switched protocols unasked");
    return 0;
}

/* @return Whether every line was a field. */
static bool parse_fields(char *text, gyre__http_fields *fields)
{
    bool valid = true;
    while (text[strspn(text, "\r")] != '\n') {
        gyre__span line = take_line(&text);
        char *colon = memchr(line.data, ':', line.size);
        valid &= colon != NULL;
        if (!colon)
            continue;
        gyre__span name = gyre__span_trim((gyre__span){line.data, (size_t)(colon - line.data)});
        gyre__span value = gyre__span_trim((gyre__span){colon + 1, (size_t)(line.data + line.size - colon - 1)});
        ((char *)name.data)[name.size] = ((char *)value.data)[value.size] = '\0';
        gyre__http_append(fields, name, value);
    }
    return valid;
}

/* Text after the number is ignored, unless it has digits: reading "1e3" as 1 would truncate the body. */
static bool parse_length(gyre__span text, uint64_t *length)
{
    size_t sign = text.size > 0 && text.data[0] == '+', at = sign;
    for (*length = 0; at < text.size && gyre__is_digit(text.data[at]); at++)
        *length = *length > INT64_MAX / 10 ? UINT64_MAX : *length * 10 + (unsigned)(text.data[at] - '0');
    bool valid = at > sign;
    for (; at < text.size; at++)
        valid &= !gyre__is_digit(text.data[at]);
    return valid;
}

/* A length may be repeated or listed. If two differ, using either might truncate the body. */
static int read_lengths(parser *self, const gyre__http_fields *fields)
{
    for (const gyre_http_field *field = NULL; (field = gyre__http_find(fields, "content-length", field));) {
        gyre__span rest = gyre__http_value(field);
        do {
            uint64_t length = 0;
            if (!parse_length(gyre__span_cut(&rest, ','), &length) ||
                (self->framing == GYRE__BODY_OF_LENGTH && length != self->declared_bytes))
                return gyre__response_refuse(self, -EBADMSG, "the response's length is unclear");
            self->framing = GYRE__BODY_OF_LENGTH;
            self->declared_bytes = length;
        } while (rest.size > 0);
    }
    return 0;
}

/* The client asks for no other transfer coding, and the bytes of one must not be mistaken for the content. */
static int read_codings(parser *self, const gyre__http_fields *fields)
{
    for (const gyre_http_field *field = NULL; (field = gyre__http_find(fields, "transfer-encoding", field));)
        for (gyre__span rest = gyre__http_value(field); rest.size > 0;) {
            gyre__span coding = gyre__span_cut(&rest, ',');
            if (gyre__span_is(coding, "chunked"))
                self->framing = GYRE__BODY_IN_CHUNKS;
            else if (coding.size > 0 && !gyre__span_is(coding, "identity"))
                return gyre__response_refuse(self, -EBADMSG,
                                             "the response has a transfer coding that was not asked for");
        }
    return 0;
}

/* A connection is not used again if the server may disagree about where the response ends. */
static int choose_framing(parser *self, const gyre__http_fields *fields)
{
    const gyre_http_field *length = gyre__http_find(fields, "content-length", NULL);
    const gyre_http_field *coding = gyre__http_find(fields, "transfer-encoding", NULL);
    int code = self->response->status;
    bool unclear = (length && coding) || (code == 204 && (coding || (length && strcmp(length->value, "0") != 0)));
    self->keeps_alive = !unclear && !gyre__http_lists(fields, "connection", "close") &&
                        (self->keeps_alive || gyre__http_lists(fields, "connection", "keep-alive"));
    int status = 0;
    if (!self->answers_head && code != 101 && code != 204 && code != 304) {
        self->framing = GYRE__BODY_UNTIL_CLOSE;
        self->chunks.lenient = true;
        status = read_codings(self, fields);
        if (status == 0 && self->framing != GYRE__BODY_IN_CHUNKS)
            status = read_lengths(self, fields);
    }
    self->complete = self->framing == GYRE__BODY_OF_LENGTH && self->declared_bytes == 0;
    return status;
}

/* One allocation holds the response, its fields and their text. An empty body is the NUL after that text. */
static int parse_head(parser *self, gyre__span head)
{
    if (memchr(head.data, '\0', head.size))
        return gyre__response_refuse(self, -EBADMSG, "the response has a malformed header");
    gyre_http_response *response =
        malloc(sizeof *response + self->line_count * sizeof(gyre_http_field) + head.size + 1);
    if (!response)
        return -ENOMEM;
    gyre__http_fields fields = {.items = (gyre_http_field *)(response + 1)};
    char *text = (char *)(fields.items + self->line_count);
    *response =
        (gyre_http_response){.headers = fields.items, .body = gyre__put_span(text, head), .protocol = GYRE_HTTP_1};
    *response->body = '\0';
    self->response = response;
    /* Nothing continues the status line, so an indented line after it is a field. */
    for (char *at = strchr(text, '\n') + 1; gyre__is_blank(*at); at++)
        *at = '\r';
    int status = parse_status_line(self, take_line(&text).data);
    if (status == 0 && !parse_fields(text, &fields))
        status = gyre__response_refuse(self, -EBADMSG, "the response has a malformed header");
    response->header_count = fields.count;
    if (status < 0 || response->status >= 200 || response->status == 101)
        return status ?: choose_framing(self, &fields);
    size_t interim_bytes = self->interim_bytes + head.size;
    gyre__response_reset(self);
    self->interim_bytes = interim_bytes;
    self->begun = true;
    return 0;
}

ssize_t gyre__response_parse_head(parser *self, gyre__span input)
{
    self->begun = true;
    while (!self->response) {
        int head_bytes = find_head(self, input);
        int status = head_bytes > 0 ? parse_head(self, (gyre__span){input.data, (size_t)head_bytes}) : head_bytes;
        if (status < 0 || head_bytes == 0)
            return status ?: (ssize_t)input.size;
        input = (gyre__span){input.data + head_bytes, input.size - (size_t)head_bytes};
    }
    return (ssize_t)input.size;
}

/* One allocation holds the fields and their text. */
int gyre__response_parse_trailers(parser *self, gyre__span text)
{
    size_t line_count = 0;
    for (size_t i = 0; i < text.size; i++)
        line_count += text.data[i] == '\n';
    if (line_count < 2)
        return 0;
    gyre__http_fields fields = {.items = malloc(line_count * sizeof(gyre_http_field) + text.size + 1)};
    if (!fields.items)
        return -ENOMEM;
    char *copy = (char *)(fields.items + line_count);
    for (size_t i = 0; i < text.size; i++)
        copy[i] = (char)(text.data[i] ?: ' ');
    copy[text.size] = '\0';
    parse_fields(copy, &fields);
    self->response->trailers = fields.items;
    self->response->trailer_count = fields.count;
    return 0;
}

/* The bytes that the decoder has counted as trailers since the last call are those just before `end`. */
static int keep_trailers(parser *self, const char *end)
{
    size_t total = self->chunks.trailer_bytes, added = total - self->trailer_bytes;
    if (added == 0)
        return 0;
    if (self->complete && added == total)
        return gyre__response_parse_trailers(self, (gyre__span){end - added, added});
    self->trailer_text = self->trailer_text ?: malloc(GYRE__HTTP_CHUNK_FRAMING_LIMIT_BYTES);
    if (!self->trailer_text)
        return -ENOMEM;
    memcpy(self->trailer_text + self->trailer_bytes, end - added, added);
    self->trailer_bytes = total;
    return self->complete ? gyre__response_parse_trailers(self, (gyre__span){self->trailer_text, total}) : 0;
}

ssize_t gyre__response_parse_body(parser *self, char *data, size_t size, gyre__span *content)
{
    size_t used_bytes = size;
    ssize_t content_bytes = (ssize_t)size;
    if (self->framing == GYRE__BODY_IN_CHUNKS) {
        content_bytes = gyre__http_decode_chunks(&self->chunks, data, size, &used_bytes);
        self->complete = self->chunks.complete;
    } else if (self->framing == GYRE__BODY_OF_LENGTH) {
        used_bytes = gyre__min(size, self->declared_bytes - self->received_bytes);
        content_bytes = (ssize_t)used_bytes;
        self->received_bytes += used_bytes;
        self->complete = self->received_bytes == self->declared_bytes;
    }
    if (content_bytes < 0)
        return gyre__response_refuse(self, -EBADMSG, "the response has a malformed chunk");
    *content = (gyre__span){data, (size_t)content_bytes};
    return keep_trailers(self, data + used_bytes) ?: (ssize_t)(size - used_bytes);
}

/* A declared length that is past the limit is refused before its bytes come. */
int gyre__response_gather(parser *self, gyre__span content, uint64_t limit_bytes)
{
    gyre_http_response *response = self->response;
    size_t size = response->body_bytes + content.size;
    uint64_t expected_bytes = self->is_decoded ? 0 : self->declared_bytes;
    if (gyre__max(size, expected_bytes) > limit_bytes)
        return gyre__response_refuse(self, -EMSGSIZE, "the response's body is past the limit");
    if (size > self->body_capacity) {
        size_t capacity = size <= expected_bytes ? gyre__next_capacity(size, expected_bytes)
                                                 : gyre__min(gyre__max(size, 2 * self->body_capacity), limit_bytes);
        char *body = gyre_heap_resize(self->body_capacity ? response->body : NULL, capacity + 1);
        if (!body)
            return -ENOMEM;
        response->body = body;
        self->body_capacity = capacity;
    }
    *gyre__put_span(response->body + response->body_bytes, content) = '\0';
    response->body_bytes = size;
    return 0;
}

void gyre__response_free(gyre_http_response *response)
{
    if (!response)
        return;
    if (response->body_bytes > 0)
        gyre_heap_free(response->body);
    if (response->stream)
        gyre_stream_close(response->stream, NULL, NULL);
    free((void *)response->trailers);
    free((void *)response->url);
    free(response);
}

static void release_response(const gyre_result *result)
{
    gyre__response_free(result->data);
}

gyre_result gyre__response_result(parser *self)
{
    gyre_http_response *response = self->response;
    self->response = NULL;
    return (gyre_result){.data = response, .count = response->body_bytes, .release = release_response};
}

void gyre__response_reset(parser *self)
{
    gyre__response_free(self->response);
    free(self->trailer_text);
    parser fresh = {self->head_limit_bytes, self->answers_head, .upgrades = self->upgrades};
    memcpy(self, &fresh, sizeof fresh);
}

const char *gyre_http_response_header(const gyre_http_response *response, const char *name)
{
    if (!response || !name)
        return NULL;
    const gyre_http_field *field =
        gyre__http_search_fields(response->headers, response->headers + response->header_count, name);
    return field ? field->value : NULL;
}
