#include "http/client/relay/paths.h"

#include "http/path.h"

enum {
    HTTPS_PORT = 443,
    SEPARATOR = -1,
};

#define PATH_PUNCTUATION "/%:@!$&'()*+,;="

/* A target in absolute form loses its scheme and host, and "*" stands for the upstream's own path. */
static const char *target_of(const gyre_http_request *request)
{
    const char *target = gyre_http_target(request);
    if (*target == '/')
        return target;
    const char *authority = strstr(target, "//");
    return authority ? authority + 2 + strcspn(authority + 2, "/?") : "";
}

/* Takes one byte or escape of a path. */
static int take_byte(const char **at, const char *end)
{
    int escaped = **at == '%' ? gyre__http_unescape(*at, end) : -1;
    *at += escaped >= 0 ? strlen("%00") : 1;
    return escaped >= 0 ? escaped : (unsigned char)(*at)[-1];
}

/*
 * Some servers resolve dot segments, take "%2F" or a backslash for a slash, or ignore what follows a semicolon in a
 * segment. Such an upstream could serve a different path from the one that the handler has checked.
 */
static bool is_ambiguous(gyre__span path, bool allows_encoded_slashes)
{
    size_t dots = 0; /* The dots in the segment so far. Any other byte raises this above 2. */
    for (const char *at = path.data, *end = at + path.size; at < end;) {
        bool is_plain_slash = *at == '/';
        int byte = take_byte(&at, end);
        bool separates = byte == '/' || byte == '\\';
        if ((separates && !is_plain_slash && !allows_encoded_slashes) ||
            ((separates || byte == ';') && (dots == 1 || dots == 2)))
            return true;
        dots = separates ? 0 : byte == '.' ? dots + 1 : 3;
    }
    return dots == 1 || dots == 2;
}

/* Takes one byte or escape as a route does: slashes in a row count as one, and differ from an encoded slash. */
static int take_symbol(const char **at, const char *end)
{
    if (**at != '/')
        return take_byte(at, end);
    while (*at < end && **at == '/')
        ++*at;
    return SEPARATOR;
}

/* @return What follows `prefix` in `target`, or NULL unless the target's path begins with those whole segments. */
static const char *after_prefix(const char *target, gyre__span prefix)
{
    while (prefix.size > 0 && prefix.data[prefix.size - 1] == '/')
        prefix.size--;
    const char *at = target, *end = at + strcspn(at, "?#");
    for (const char *wanted = prefix.data, *prefix_end = wanted + prefix.size; wanted < prefix_end;)
        if (at == end || take_symbol(&at, end) != take_symbol(&wanted, prefix_end))
            return NULL;
    return at == end || *at == '/' ? at : NULL;
}

int gyre__upstream_target(gyre_http_request *request, const gyre_http_relay_options *options, gyre__span *target)
{
    const char *rest = target_of(request);
    gyre__span path = {rest, (size_t)(strchrnul(rest, '?') - rest)};
    if (is_ambiguous(path, options->allow_encoded_slashes))
        return -EACCES;
    if (options->strip_prefix && !(rest = after_prefix(rest, gyre__span_of(options->strip_prefix))))
        return -ENOENT;
    *target = gyre__span_of(rest);
    return 0;
}

/*
 * An upstream that was sent the request's Host may redirect to that name at its own port. If the port is the one in
 * Host, or is 443, which Host leaves out, the client can already reach the URL.
 */
static bool names_request_host_at_other_port(const gyre_http_request *request, const gyre__url *url)
{
    gyre__url own;
    return gyre__url_parse(gyre_http_host(request), &own) == 0 && strcmp(own.host, url->host) == 0 &&
           url->port != own.port && url->port != HTTPS_PORT;
}

/* @return The path and all after it, or NULL if `location` is neither an absolute path nor a URL on `upstream`. */
static const char *path_on(const gyre_http_request *request, const gyre__url *upstream, const char *location)
{
    if (*location == '/')
        return location[1] != '/' ? location : NULL;
    gyre__url url;
    bool is_absolute = gyre__starts_with(location, upstream->secure ? "https://" : "http://");
    if (!is_absolute || gyre__url_parse(location, &url) < 0 || url.port != upstream->port ||
        (strcmp(url.host, upstream->host) != 0 && !names_request_host_at_other_port(request, &url)))
        return NULL;
    const char *authority = strchr(location, '/') + 2;
    return authority + strcspn(authority, "/?#");
}

int gyre__add_location(gyre_http_request *request, const char *location, const char *to, const char *prefix)
{
    gyre__url upstream;
    const char *path = gyre__url_parse(to, &upstream) == 0 ? path_on(request, &upstream, location) : NULL;
    const char *rest = path ? after_prefix(path, upstream.target) : NULL;
    /* A browser would take what follows two slashes, or a slash and a backslash, for a host. */
    if (!rest || (rest[0] == '/' && gyre__is_one_of(rest[1], "/\\\t")))
        return gyre_http_add_header(request, "Location", location);
    char *text = gyre_memory_alloc(gyre_http_loop(request), 3 * strlen(prefix) + strlen(rest) + 2);
    if (!text)
        return -ENOMEM;
    char *at = gyre__http_put_encoded(text, prefix, PATH_PUNCTUATION);
    while (at > text && at[-1] == '/')
        at--;
    *gyre__put(gyre__put(at, at == text && *rest != '/' ? "/" : ""), rest) = '\0';
    int status = gyre_http_add_header(request, "Location", text);
    gyre_memory_free(gyre_http_loop(request), text);
    return status;
}
