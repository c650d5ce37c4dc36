#include "stress/faults/sweep.h"
#include "support/program.h"

#include <gyre/http_compress.h>
#include <gyre/http_files.h>

#include <stdio.h>
#include <sys/mman.h>

SUITE(compress);

static gyre_http_files *files;

static void route(void *arg, gyre_http_request *request)
{
    (void)arg;
    if (strcmp(gyre_http_path(request), "/large.txt") == 0)
        gyre_http_compress(request);
    gyre_http_files_serve(files, request);
}

static int read_reply(gyre_stream *client, char *reply, size_t capacity, size_t *size)
{
    for (;;) {
        gyre_result in = gyre_await(gyre_read, client);
        if (in.status < 0 || in.count == 0)
            return in.status;
        EXPECT(*size + in.count < capacity);
        memcpy(reply + *size, in.data, in.count);
        *size += in.count;
    }
}

/* A gzip stream ends in the size of its content, so a response that looks whole can be checked for being so. */
static int ask(gyre_http_server *server, const char *name, const char *coding, uint32_t file_bytes)
{
    static char reply[2 * PATTERN_BYTES];
    gyre_stream *client = NULL, *served = NULL;
    TRY(connect_pair(&client, &served));
    CLOSE_LATER(gyre_stream_close, client);
    int status = gyre_http_server_adopt(server, served, NULL);
    if (status < 0)
        gyre_stream_close(served, NULL, NULL);
    TRY(status);
    size_t size = (size_t)sprintf(reply, "GET /%s HTTP/1.0\r\nAccept-Encoding: %s\r\n\r\n", name, coding);
    AWAIT(gyre_write, client, reply, size);
    size = 0;
    TRY(read_reply(client, reply, sizeof reply, &size));
    reply[size] = '\0';
    if (size == 0 || strncmp(reply, "HTTP/1.1 5", 10) == 0)
        return -EPIPE;
    EXPECT(strncmp(reply, "HTTP/1.1 200 ", 13) == 0);
    if (strstr(reply, "Content-Encoding: gzip") && !strstr(reply, "Content-Length"))
        EXPECT(memcmp(reply + size - sizeof file_bytes, &file_bytes, sizeof file_bytes) == 0);
    return 0;
}

static int compress_files_and_responses(void)
{
    gyre_http_server *server = NULL;
    TRY(gyre_http_files_create(loop, "site", &(gyre_http_files_options){.compress = true, .follow_links = true},
                               &files));
    CLOSE_LATER(gyre_http_files_close, files);
    TRY(gyre_http_server_create(loop, &(gyre_http_server_options){.handler = route}, &server));
    CLOSE_LATER(gyre_http_server_close, server);
    TRY(ask(server, "ready.txt", "gzip", 2000));
    TRY(ask(server, "uncached.txt", "gzip", 70000));
    TRY(ask(server, "small.txt", "br", 2000));
    TRY(ask(server, "large.txt", "gzip", 70000));
    return ask(server, "large.txt", "br", 70000);
}

/* On a disk the handler would sync a new file and ignore a failure, which the sweep takes for lost data. */
static int link_to_memory(const char *path)
{
    char target[64];
    int fd = memfd_create("file", MFD_CLOEXEC);
    snprintf(target, sizeof target, "/proc/%d/fd/%d", getpid(), fd);
    OK(symlink(target, path));
    return fd;
}

Test(compress, a_compressed_response_is_whole_or_visibly_cut_after_each_fault)
{
    OK(mkdir("site", 0777));
    write_pattern_file("site/small.txt", 2000);
    write_pattern_file("site/large.txt", 70000);
    OK(run_shell("cp site/small.txt site/ready.txt && gzip -k site/ready.txt").status);
    int source_fd = link_to_memory("site/uncached.txt"), gzip_fd = link_to_memory("site/uncached.txt.gz");
    OK(run_shell("cd site && cat large.txt >uncached.txt && gzip <large.txt >uncached.txt.gz").status);
    OK(gyre_pool_start(0));
    sweep(compress_files_and_responses, NULL, NULL);
    OK(close(source_fd) | close(gzip_fd));
}
