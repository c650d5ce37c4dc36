#include "http/client/relay/forward.h"

#include "http/client/relay/hop_names.h"
#include "http/client/relay/paths.h"
#include "http/client/words.h"
#include "http/own_headers.h"

#include <gyre/http_request.h>

#include <arpa/inet.h>

enum {
    ADDED_FIELD_COUNT = 6
};

typedef struct forwarding {
    gyre_http_request *request;
    const gyre_http_relay_options *options;
    gyre__http_fields fields;
    gyre_http_pair *headers;
    size_t count;
} forwarding;

static bool is_for_one_hop(gyre__span name)
{
    return gyre__is_hop_by_hop(name) || gyre__span_is(name, "content-length") ||
           gyre__span_is(name, "proxy-authorization") || gyre__span_is(name, "proxy-authenticate");
}

static bool goes_end_to_end(const gyre_http_field *field, const gyre__hop_names *hop_names)
{
    return !is_for_one_hop(gyre__http_name(field)) && !(hop_names->header && gyre__hop_names_include(hop_names, field));
}

static int fold(char c)
{
    return c == '_' ? '-' : gyre__lower(c);
}

/* CGI, WSGI, Rack and PHP give a program "X_User" and "X-User" under one name. It compares up to `size` bytes. */
static bool are_alike(const char *a, const char *b, size_t size)
{
    size_t at = 0;
    while (at < size && a[at] && fold(a[at]) == fold(b[at]))
        at++;
    return at == size || (!a[at] && !b[at]);
}

static bool is_forwarding_field(const gyre_http_field *field)
{
    return are_alike(field->name, "forwarded", SIZE_MAX) || are_alike(field->name, "x-real-ip", SIZE_MAX) ||
           are_alike(field->name, "x-forwarded-", strlen("x-forwarded-"));
}

static bool is_among(const char *names, const gyre_http_field *field)
{
    while (*names && !are_alike(names, field->name, SIZE_MAX))
        names += strlen(names) + 1;
    return *names != '\0';
}

int gyre__forward_trailers(const gyre__http_fields *headers, const gyre__http_fields *trailers, const char *own_names,
                           int (*add)(void *arg, const gyre_http_field *trailer), void *arg)
{
    if (trailers->count == 0)
        return 0;
    gyre__hop_names hop_names = {.header = gyre__http_find(headers, "connection", NULL)};
    if (hop_names.header && gyre__hop_names_parse(headers, &hop_names) < 0)
        return -ENOMEM;
    int status = 0;
    for (const gyre_http_field *field = trailers->items; status == 0 && field < trailers->items + trailers->count;
         field++)
        if (goes_end_to_end(field, &hop_names) && !is_forwarding_field(field) && !is_among(own_names, field))
            status = add(arg, field);
    if (hop_names.index)
        gyre__hop_names_free(&hop_names);
    return status;
}

/*
 * The relay adds its own Host and X-Forwarded-For. Its server answers Expect. A trusted proxy writes no underscores, so
 * a forwarding field that has one came from its client.
 */
static bool is_passed_up(const forwarding *self, const gyre_http_field *field)
{
    gyre__span name = gyre__http_name(field);
    if (gyre__span_is(name, "host") || gyre__span_is(name, "expect") || gyre__span_is(name, "x-forwarded-for"))
        return false;
    return !is_forwarding_field(field) || (self->options->trust_forwarded && !strchr(field->name, '_'));
}

static void add(forwarding *self, const char *name, const char *value)
{
    for (size_t i = 0; i < self->options->header_count; i++)
        if (self->options->headers[i].name && are_alike(self->options->headers[i].name, name, SIZE_MAX))
            return;
    self->headers[self->count++] = (gyre_http_pair){name, value};
}

static void add_unless_trusted(forwarding *self, const char *name, const char *value)
{
    if (*value && !(self->options->trust_forwarded && gyre__http_find(&self->fields, name, NULL)))
        add(self, name, value);
}

static const gyre_http_field *next_trusted_hops(const forwarding *self, const gyre_http_field *after)
{
    return self->options->trust_forwarded ? gyre__http_find(&self->fields, "x-forwarded-for", after) : NULL;
}

static char *put_address(char *at, const gyre_address *address)
{
    if (address->any.sa_family == AF_INET) {
        const uint8_t *bytes = (const uint8_t *)&address->ipv4.sin_addr;
        for (int i = 0; i < 4; i++)
            at = gyre__put_number(gyre__put(at, i ? "." : ""), bytes[i]);
        return at;
    }
    if (address->any.sa_family != AF_INET6)
        return gyre__put(at, "unknown");
    const struct in6_addr *bytes = &address->ipv6.sin6_addr;
    if (IN6_IS_ADDR_V4MAPPED(bytes))
        inet_ntop(AF_INET, bytes->s6_addr + 12, at, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, bytes, at, INET6_ADDRSTRLEN);
    return at + strlen(at);
}

/* All hops go on one line, since some servers read only the first. */
static void add_forwarding_fields(forwarding *self, char *hops)
{
    char *at = hops;
    for (const gyre_http_field *field = NULL; (field = next_trusted_hops(self, field));)
        at = gyre__put(gyre__put(at, field->value), ", ");
    gyre_address peer;
    *(gyre_http_peer(self->request, &peer) == 0 ? put_address(at, &peer) : gyre__put(at, "unknown")) = '\0';
    add(self, "X-Forwarded-For", hops);
    add_unless_trusted(self, "X-Forwarded-Host", gyre_http_host(self->request));
    gyre_tls_info info;
    add_unless_trusted(self, "X-Forwarded-Proto", gyre_http_tls_info(self->request, &info) == 0 ? "https" : "http");
    const char *version = gyre_http_version(self->request);
    add(self, "Via",
        strcmp(version, "HTTP/1.1") == 0   ? "1.1 gyre"
        : strcmp(version, "HTTP/1.0") == 0 ? "1.0 gyre"
                                           : "2 gyre");
}

static int list_headers(forwarding *self)
{
    const gyre_http_relay_options *options = self->options;
    size_t capacity = self->fields.count + options->header_count + ADDED_FIELD_COUNT, hops_bytes = INET6_ADDRSTRLEN;
    for (const gyre_http_field *field = NULL; (field = next_trusted_hops(self, field));)
        hops_bytes += field->value_bytes + strlen(", ");
    self->headers = gyre_memory_alloc(gyre_http_loop(self->request), capacity * sizeof *self->headers + hops_bytes);
    if (!self->headers)
        return -ENOMEM;
    if (options->keep_host && *gyre_http_host(self->request))
        add(self, "Host", gyre_http_host(self->request));
    gyre__hop_names hop_names = {.header = gyre__http_find(&self->fields, "connection", NULL)};
    if (hop_names.header && gyre__hop_names_parse(&self->fields, &hop_names) < 0)
        return -ENOMEM;
    for (const gyre_http_field *field = self->fields.items; field < self->fields.items + self->fields.count; field++)
        if (goes_end_to_end(field, &hop_names) && is_passed_up(self, field))
            add(self, field->name, field->value);
    if (hop_names.index)
        gyre__hop_names_free(&hop_names);
    if (gyre__http_lists(&self->fields, "te", "trailers"))
        add(self, "TE", "trailers");
    add_forwarding_fields(self, (char *)(self->headers + capacity));
    for (size_t i = 0; i < options->header_count; i++)
        self->headers[self->count++] = options->headers[i];
    return 0;
}

/* An upgrade to h2c would let the client send requests that the relay never sees. */
static const char *upgrade_of(const forwarding *self)
{
    const gyre_http_field *upgrade = gyre__http_find(&self->fields, "upgrade", NULL);
    bool asks = upgrade && upgrade->value_bytes > 0 && gyre__http_lists(&self->fields, "connection", "upgrade") &&
                strcmp(gyre_http_version(self->request), "HTTP/1.1") == 0 && gyre_http_body_size(self->request) == 0;
    return asks && !strcasestr(upgrade->value, "h2") ? upgrade->value : NULL;
}

static bool is_grpc(const forwarding *self)
{
    const gyre_http_field *type = gyre__http_find(&self->fields, "content-type", NULL);
    return type && gyre__starts_with(type->value, "application/grpc") && type->value[strlen("application/grpc")] != '-';
}

/* Trailers follow only a body of unknown size. An HTTP/2 client may send them after one of declared size. */
static uint64_t size_to_declare(const forwarding *self)
{
    uint64_t size = gyre_http_body_size(self->request);
    bool has_trailers = size > 0 && gyre__http_find(&self->fields, "trailer", NULL) &&
                        strcmp(gyre_http_version(self->request), "HTTP/2") == 0;
    return has_trailers ? GYRE_HTTP_UNKNOWN_SIZE : size;
}

static bool has_valid_prefix(const gyre_http_relay_options *options)
{
    return !options->strip_prefix || *options->strip_prefix == '/';
}

/* The client sends a method in capitals, so "delete" would pass a handler's check for "DELETE" and then become one. */
static bool has_lower_case(const char *method)
{
    while (*method && !(*method >= 'a' && *method <= 'z'))
        method++;
    return *method != '\0';
}

/* The request's path goes after the URL's, so the URL can have no query. */
static int check_call(const gyre_http_call *call, gyre__plan *plan)
{
    int status = gyre__request_check(call, plan);
    return status == 0 && memchr(plan->url.target.data, '?', plan->url.target.size) ? -EINVAL : status;
}

int gyre_http_relay_check(const gyre_http_relay_options *options)
{
    if (!options || !has_valid_prefix(options))
        return -EINVAL;
    gyre__plan plan;
    return check_call(&(gyre_http_call){options->to, .headers = options->headers, .header_count = options->header_count,
                                        .protocol = options->protocol},
                      &plan);
}

int gyre__forward_request(gyre_http_request *request, const gyre_http_relay_options *options, gyre_http_call *call,
                          gyre__plan *plan)
{
    forwarding self = {request, options, .fields = gyre__http_headers_of(request)};
    int status =
        (options->header_count > 0 && !options->headers) || !has_valid_prefix(options) ? -EINVAL : list_headers(&self);
    *call = (gyre_http_call){options->to,
                             gyre_http_method(request),
                             self.headers,
                             self.count,
                             .body_bytes = size_to_declare(&self),
                             .protocol = options->protocol,
                             .upgrade = upgrade_of(&self)};
    if (call->upgrade)
        call->protocol = GYRE_HTTP_1;
    else if (call->protocol == GYRE_HTTP_ANY && GYRE__CLIENT_HAS_HTTP2 && is_grpc(&self))
        call->protocol = GYRE_HTTP_2;
    status = status ?: has_lower_case(call->method) ? -ENOSYS : check_call(call, plan);
    if (status < 0)
        return status;
    plan->has_agent = true; /* A request with no User-Agent gets none. */
    return gyre__upstream_target(request, options, &plan->raw_target);
}

/* The server writes its own Date. */
static int add_response_header(gyre_http_request *request, const gyre_http_field *field, const char *to,
                               const char *prefix)
{
    gyre__span name = gyre__http_name(field);
    if (gyre__span_is(name, "location"))
        return gyre__add_location(request, field->value, to, prefix);
    if (gyre__span_is(name, "content-type"))
        return gyre__http_replace_header(request, field->name, field->value);
    return gyre__span_is(name, "date") ? 0 : gyre_http_add_header(request, field->name, field->value);
}

int gyre__forward_response(gyre_http_request *request, const gyre_http_response *response, const char *to,
                           const char *prefix)
{
    gyre__http_fields fields = gyre__http_fields_of(response->headers, response->header_count);
    gyre__hop_names hop_names = {.header = gyre__http_find(&fields, "connection", NULL)};
    if (hop_names.header && gyre__hop_names_parse(&fields, &hop_names) < 0)
        return -ENOMEM;
    int status = gyre_http_omit_default_type(request);
    for (const gyre_http_field *field = fields.items; status == 0 && field < fields.items + fields.count; field++)
        if (goes_end_to_end(field, &hop_names))
            status = add_response_header(request, field, to, prefix);
    if (hop_names.index)
        gyre__hop_names_free(&hop_names);
    return status;
}
