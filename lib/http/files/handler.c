/* Creating and closing a file handler, and the rules that its responses share. */
#include "http/files/handler.h"

#include "http/files/peer.h"

#include <limits.h>
#include <unistd.h>

enum {
    CACHE_CONTROL_LIMIT_BYTES = 256,
    HEADERS_LIMIT_BYTES = 32 << 10,
};

static void on_close(void *state)
{
    gyre__http_cache_disable(&((gyre__http_files *)state)->cache);
}

static void on_loop_end(void *state)
{
    on_close(state);
    gyre__http_root_close(&((gyre__http_files *)state)->root);
}

static void destroy(void *state)
{
    gyre__http_files *files = state;
    gyre__http_root_close(&files->root);
    gyre__http_cache_free(&files->cache);
    gyre__table_free(&files->connections);
    if (files->socket_queries >= 0)
        close(files->socket_queries);
}

static const gyre_handle_type handle_type = {
    .name = "file handler", .close = on_close, .abort = on_loop_end, .destroy = destroy};

static bool parse_header(const char *line, gyre_http_field *field)
{
    static const char *const refused[] = {"connection",    "content-encoding", "content-length",
                                          "content-range", "content-type",     "date",
                                          "etag",          "last-modified",    "transfer-encoding"};
    gyre__span value = gyre__span_of(line);
    gyre__span name = gyre__span_cut(&value, ':');
    value = gyre__span_trim(value);
    *field = (gyre_http_field){name.data, value.data, (uint32_t)name.size, (uint32_t)value.size};
    for (size_t i = 0; i < GYRE__COUNT(refused); i++)
        if (gyre__span_is(name, refused[i]))
            return false;
    for (size_t i = 0; i < name.size; i++)
        if (!gyre__is_token_char(name.data[i]))
            return false;
    return name.size > 0 && strchr(line, ':') && gyre__http_is_value(line);
}

/* @return How many lines there are, or -EINVAL. */
static int count_headers(const char *const *lines)
{
    int count = 0;
    size_t bytes = 0;
    for (gyre_http_field field; lines && lines[count]; count++)
        if (!parse_header(lines[count], &field) || (bytes += strlen(lines[count])) > HEADERS_LIMIT_BYTES)
            return -EINVAL;
    return count;
}

static bool is_page_name(const char *name)
{
    return !name || (*name && strlen(name) < PATH_MAX && name[strlen(name) - 1] != '/');
}

static int check_options(const char *path, const gyre_http_files_options *options)
{
    const char *control = options->cache_control;
    if (!path || (options->prefix && (options->prefix[0] != '/' || strlen(options->prefix) >= PATH_MAX)) ||
        (control && (!gyre__http_is_value(control) || strlen(control) > CACHE_CONTROL_LIMIT_BYTES)) ||
        !is_page_name(options->fallback) || !is_page_name(options->not_found))
        return -EINVAL;
    struct stat info;
    if (stat(path, &info) < 0)
        return -errno;
    return S_ISDIR(info.st_mode) ? gyre__errno(faccessat(AT_FDCWD, path, X_OK, AT_EACCESS)) : -ENOTDIR;
}

static size_t bytes_of(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static size_t state_bytes(const char *path, const gyre_http_files_options *options, size_t header_count)
{
    size_t bytes = sizeof(gyre__http_files) + bytes_of(path) + bytes_of(options->prefix) +
                   bytes_of(options->cache_control) + bytes_of(options->fallback) + bytes_of(options->not_found);
    for (size_t i = 0; i < header_count; i++)
        bytes += sizeof(gyre_http_field) + bytes_of(options->headers[i]);
    return bytes;
}

static const char *copy_text(char **space, const char *text)
{
    if (!text)
        return NULL;
    const char *copy = *space;
    *space = stpcpy(*space, text) + 1;
    return copy;
}

/* "/index.html" and "./index.html" both mean the file in the served directory. */
static const char *copy_page_name(char **space, const char *name)
{
    while (name && (name[0] == '/' || (name[0] == '.' && name[1] == '/')))
        name++;
    return copy_text(space, name);
}

/* @return The copy of `path`. */
static const char *copy_texts(gyre__http_files *files, const char *path, const gyre_http_files_options *options)
{
    char *space = (char *)(files->headers + files->header_count);
    const char *prefix = copy_text(&space, options->prefix);
    if (prefix)
        files->prefix = (gyre__span){prefix, strlen(prefix) - (prefix[strlen(prefix) - 1] == '/')};
    if (options->cache_control)
        files->cache_control = gyre__span_of(copy_text(&space, options->cache_control));
    files->fallback = copy_page_name(&space, options->fallback);
    files->not_found = copy_page_name(&space, options->not_found);
    for (size_t i = 0; i < files->header_count; i++)
        parse_header(copy_text(&space, options->headers[i]), &files->headers[i]);
    return copy_text(&space, path);
}

static int set_up(gyre__http_files *files, const char *path, const gyre_http_files_options *options)
{
    gyre__list_init(&files->compressions);
    files->socket_queries = gyre__http_open_socket_queries();
    files->compresses = options->compress;
    files->list = options->list;
    files->show_hidden = options->show_hidden;
    files->precompressed = !options->no_precompressed;
    files->cache =
        (gyre__http_cache){.loop = gyre_handle_loop(files), .owner = files, .is_enabled = !options->no_cache};
    gyre__http_root_init(&files->root, &files->cache, copy_texts(files, path, options), options->follow_links);
    int status = gyre__http_cache_init(&files->cache, options->cache_bytes, options->cache_open_files);
    return status == 0 && !gyre__http_system_types() ? -ENOMEM : status;
}

int gyre_http_files_create(gyre_loop *loop, const char *path, const gyre_http_files_options *options,
                           gyre_http_files **out)
{
    options = options ? options : &(gyre_http_files_options){0};
    int header_count = count_headers(options->headers);
    int status = out && header_count >= 0 ? check_options(path, options) : -EINVAL;
    if (status != 0)
        return status;
    void *files = NULL;
    status = gyre_handle_create(loop, &handle_type, state_bytes(path, options, (size_t)header_count), &files);
    if (status < 0)
        return status;
    ((gyre__http_files *)files)->header_count = (size_t)header_count;
    status = set_up(files, path, options);
    if (status < 0)
        gyre_handle_destroy(files);
    else
        *out = gyre_handle_of(files);
    return status;
}

int gyre_http_files_close(gyre_http_files *handle, gyre_cb *cb, void *arg)
{
    void *files = NULL;
    int status = gyre_handle_state(handle, &handle_type, &files);
    return status < 0 ? status : gyre_handle_close(files, cb, arg);
}

gyre__http_files *gyre__http_files_of(const gyre_http_files *handle)
{
    void *files = NULL;
    return gyre_handle_state(handle, &handle_type, &files) == 0 ? files : NULL;
}

bool gyre__http_files_hide(const gyre__http_files *files, const char *name)
{
    static const char allowed[] = ".well-known";
    return name[0] == '.' && !files->show_hidden &&
           (strcspn(name, "/") != strlen(allowed) || memcmp(name, allowed, strlen(allowed)) != 0);
}

int gyre__http_status_for(int error)
{
    switch (-error) {
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
    case EXDEV:
    case ENODEV:
    case ENXIO:
    case EILSEQ:
        return 404;
    case EACCES:
    case EPERM:
        return 403;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOBUFS:
    case EAGAIN:
    case ENODATA: /* The file shrank while it was being read. */
    case ECANCELED:
        return 503;
    default:
        return 500;
    }
}

void gyre__http_respond_error(gyre_http_request *request, int error)
{
    int status = gyre__http_status_for(error);
    if (status == 503)
        gyre_http_add_header(request, "Retry-After", "1");
    gyre_http_respond_status(request, status);
}
