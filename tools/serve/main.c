/* gyre-serve: serves a directory over HTTP or HTTPS, with a loop on every core. */
#include <gyre/http_files.h>
#include <gyre/web.h>

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum {
    HEADER_LIMIT = 64
};

static const char *directory = ".";
static const char *headers[HEADER_LIMIT + 1];
static gyre_http_files_options options = {.not_found = "404.html", .headers = headers};
static bool no_compress;
static unsigned cache_mib = UINT_MAX;

static const gyre_flag flags[] = {
    {"list", NULL, "list directories that have no index.html", .on = &options.list},
    {"hidden", NULL, "serve names that begin with a dot", .on = &options.show_hidden},
    {"follow-links", NULL, "follow links that are absolute or leave DIR", .on = &options.follow_links},
    {"fallback", "FILE", "page in DIR for missing paths, as a single-page app needs", .text = &options.fallback},
    {"header", "LINE", "add 'Name: value' to responses; may be repeated", .texts = headers, .max = HEADER_LIMIT},
    {"no-compress", NULL, "never compress files on demand", .on = &no_compress},
    {"no-precompressed", NULL, "never send NAME.br or NAME.gz for NAME", .on = &options.no_precompressed},
    {"cache-control", "TEXT", "Cache-Control header for files", .text = &options.cache_control},
    {"cache", "MIB", "file cache for all loops; 0 for none (128, or less)", .number = &cache_mib, .max = 1 << 20},
    {0},
};

static void prepare(void *arg)
{
    (void)arg;
    options.cache_bytes = cache_mib == UINT_MAX ? 0 : (size_t)cache_mib << 20;
    options.no_cache = cache_mib == 0;
    options.compress = !no_compress;
}

static bool is_refused(gyre_loop *loop, gyre_http_files_options one)
{
    gyre_http_files *files = NULL;
    return gyre_http_files_create(loop, directory, &one, &files) == -EINVAL;
}

/* The handler does not say which option is bad, so each is tried alone. */
static _Noreturn void fail_on_bad_option(gyre_loop *loop)
{
    if (is_refused(loop, (gyre_http_files_options){.cache_control = options.cache_control}))
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--cache-control takes one line of at most 256 bytes");
    if (is_refused(loop, (gyre_http_files_options){.fallback = options.fallback}))
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--fallback takes a file in DIR, such as index.html");
    for (const char **line = headers; *line; line++)
        if (is_refused(loop, (gyre_http_files_options){.headers = (const char *[]){*line, NULL}}))
            gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT,
                              "--header takes one 'Name: value' that the server does not set itself, not '%s'", *line);
    gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--header takes at most 32 KiB in all");
}

/* A lack of memory or descriptors is not the fault of an argument. */
static void fail_on_shortage(int status)
{
    if (status == -ENOMEM || status == -EMFILE || status == -ENFILE)
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot start: %s", strerror(-status));
}

/* This opens the page as the handler does. @return NULL, or why it cannot be served. */
static const char *find_fallback_fault(gyre_loop *loop, const char *name)
{
    gyre_result root =
        gyre_await_with(NULL, gyre_file_open, loop, NULL, directory, &(gyre_open_options){.flags = O_PATH});
    fail_on_shortage(root.status);
    if (root.status < 0)
        return strerror(-root.status);
    gyre_open_options how = {.beneath = !options.follow_links};
    gyre_result page = gyre_await_with(NULL, gyre_file_open, loop, root.file, name, &how);
    gyre_stat info = {0};
    int status = page.status ?: gyre_await_with(NULL, gyre_file_stat, page.file, &info).status;
    gyre_result_release(&page);
    gyre_result_release(&root);
    fail_on_shortage(status);
    if (status == -EXDEV)
        return "It leaves DIR or follows an absolute link, which needs --follow-links";
    if (status < 0)
        return strerror(-status);
    return S_ISREG(info.mode) ? NULL : S_ISDIR(info.mode) ? strerror(EISDIR) : "Not a regular file";
}

/* A bad name would only show later, as a 404 for every page. */
static void check_fallback(gyre_loop *loop)
{
    const char *name = options.fallback;
    while (name[0] == '/' || (name[0] == '.' && name[1] == '/'))
        name++;
    const char *fault = find_fallback_fault(loop, name);
    if (fault)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--fallback takes a file in DIR: '%s/%s': %s", directory, name,
                          fault);
}

static int start(void *arg, gyre_core *core)
{
    (void)arg;
    gyre_http_files *files = NULL;
    int status = gyre_http_files_create(core->loop, directory, &options, &files);
    fail_on_shortage(status);
    if (status == -EINVAL)
        fail_on_bad_option(core->loop);
    if (status < 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "cannot serve '%s': %s", directory, strerror(-status));
    if (options.fallback && core->index == 0)
        check_fallback(core->loop);
    core->user = files;
    return 0;
}

static void serve(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_http_files_serve(gyre_core_self()->user, request);
}

int main(int argc, char **argv)
{
    gyre_web_options web = {
        .handler = serve,
        .prepare = prepare,
        .start = start,
        .command = {"Serves the directory DIR, or the working directory, over HTTP.", "DIR", &directory, flags, NULL},
    };
    return gyre_web_main(argc, argv, &web);
}
