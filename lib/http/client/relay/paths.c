#include "http/client/relay/paths.h"

#include "http/path.h"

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

/*
 * Servers differ on whether they resolve dot segments and take "%2F" for a slash. With either, the upstream could serve
 * another path than the one that the handler has checked.
 */
static bool is_ambiguous(gyre__span path, bool allows_encoded_slashes)
{
    size_t segment_bytes = 0, dots = 0;
    for (const char *at = path.data, *end = at + path.size; at <= end; at++) {
        int escaped = at < end && *at == '%' ? gyre__http_unescape(at, end) : -1;
        int byte = at == end ? '/' : escaped >= 0 ? escaped : *at;
        at += escaped >= 0 ? 2 : 0;
        if (byte != '/') {
            segment_bytes++;
            dots += byte == '.';
        } else if ((escaped == '/' && !allows_encoded_slashes) || (dots > 0 && dots <= 2 && dots == segment_bytes)) {
            return true;
        } else {
            segment_bytes = dots = 0;
        }
    }
    return false;
}

static gyre__span without_final_slash(gyre__span path)
{
    path.size -= path.size > 0 && path.data[path.size - 1] == '/';
    return path;
}

/* @return What follows `prefix` in `path`, or NULL unless the path begins with those whole segments. */
static const char *after_prefix(const char *path, gyre__span prefix)
{
    prefix = without_final_slash(prefix);
    return strncmp(path, prefix.data, prefix.size) == 0 && strchr("/?#", path[prefix.size]) ? path + prefix.size : NULL;
}

/* The prefix is compared with the decoded path, as a route is. */
static int strip_prefix(gyre__span path, const char *prefix, char *space, gyre__span *target)
{
    const char *rest = gyre__http_clean_path(path, true, space) ? after_prefix(space, gyre__span_of(prefix)) : NULL;
    if (!rest || (*rest && *rest != '/'))
        return -ENOENT;
    char *start = space + path.size + 2;
    char *end = gyre__put(gyre__http_put_encoded(start, rest, PATH_PUNCTUATION), path.data + path.size);
    *target = (gyre__span){start, (size_t)(end - start)};
    return 0;
}

int gyre__upstream_target(gyre_http_request *request, const gyre_http_relay_options *options, gyre__span *target,
                          char **memory)
{
    *target = gyre__span_of(target_of(request));
    gyre__span path = {target->data, (size_t)(strchrnul(target->data, '?') - target->data)};
    if (is_ambiguous(path, options->allow_encoded_slashes))
        return -EACCES;
    if (!options->strip_prefix)
        return 0;
    *memory = gyre_memory_alloc(gyre_http_loop(request), 4 * (target->size + 2));
    return *memory ? strip_prefix(path, options->strip_prefix, *memory, target) : -ENOMEM;
}

/* @return The path and all after it, or NULL if `location` is neither an absolute path nor a URL on `upstream`. */
static const char *path_on(const gyre__url *upstream, const char *location)
{
    if (*location == '/')
        return location[1] != '/' ? location : NULL;
    gyre__url url;
    bool is_absolute = gyre__starts_with(location, upstream->secure ? "https://" : "http://");
    if (!is_absolute || gyre__url_parse(location, &url) < 0 || url.port != upstream->port ||
        strcmp(url.host, upstream->host) != 0)
        return NULL;
    const char *authority = strchr(location, '/') + 2;
    return authority + strcspn(authority, "/?#");
}

int gyre__add_location(gyre_http_request *request, const char *location, const char *to, const char *prefix)
{
    gyre__url upstream;
    const char *path = gyre__url_parse(to, &upstream) == 0 ? path_on(&upstream, location) : NULL;
    const char *rest = path ? after_prefix(path, upstream.target) : NULL;
    /* A browser would take what follows two slashes, or a slash and a backslash, for a host. */
    if (!rest || (rest[0] == '/' && gyre__is_one_of(rest[1], "/\\\t")))
        return gyre_http_add_header(request, "Location", location);
    char *text = gyre_memory_alloc(gyre_http_loop(request), 3 * strlen(prefix) + strlen(rest) + 2);
    if (!text)
        return -ENOMEM;
    char *at = gyre__http_put_encoded(text, prefix, PATH_PUNCTUATION);
    at -= at > text && at[-1] == '/';
    *gyre__put(gyre__put(at, at == text && *rest != '/' ? "/" : ""), rest) = '\0';
    int status = gyre_http_add_header(request, "Location", text);
    gyre_memory_free(gyre_http_loop(request), text);
    return status;
}
