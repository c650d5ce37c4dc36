#include "serve/log.h"

#include "common/cli.h"

#include <gyre.h>

#include <arpa/inet.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    OPEN_FLAGS = O_WRONLY | O_CREAT | O_APPEND,
    OPEN_MODE = 0640,
    /* Past this, a disk that does not keep up costs lines, and not memory or answers. */
    BACKLOG_LIMIT_BYTES = 8 << 20,
    FIELD_LIMIT_BYTES = 8192,
    LINE_BYTES = 4 * 4 * FIELD_LIMIT_BYTES + 256,
};

struct access_log {
    gyre_loop *loop;
    const char *path;
    access_log *writer; /* This one, or the first loop's. */
    gyre_mailbox *writer_mailbox;
    gyre_stream *stream;
    gyre_signal *hang_up;
    bool reopening, flushing, losing;
    time_t stamp_seconds, retry_seconds;
    char stamp[40];
    char line[LINE_BYTES];
};

/* A line on its way to another loop's log. */
typedef struct letter {
    access_log *to;
    size_t size;
    char text[];
} letter;

static bool is_output(const char *path)
{
    return strcmp(path, "-") == 0;
}

static int open_file(const char *path)
{
    int fd = open(path, OPEN_FLAGS | O_CLOEXEC, OPEN_MODE);
    return fd < 0 ? -errno : fd;
}

void access_log_check(const char *path)
{
    tzset();
    if (is_output(path))
        return;
    int fd = open_file(path);
    if (fd < 0)
        cli_fail(CLI_BAD_ARGUMENT, "cannot write the log '%s': %s", path, strerror(-fd));
    close(fd);
}

static void complain(const access_log *self, const char *what, int status)
{
    cli_warn("%s: %s: %s", self->path, what, strerror(-status));
}

static void on_reopened(void *arg, const gyre_result *result)
{
    access_log *self = arg;
    self->reopening = false;
    if (result->status == 0) {
        gyre_stream_close(self->stream, NULL, NULL);
        self->stream = result->stream;
    } else if (result->status != -ECANCELED && !self->losing) {
        complain(self, "cannot open the log again, so the old file stays in use", result->status);
    }
}

static void reopen(access_log *self)
{
    gyre_open_options options = {.flags = OPEN_FLAGS, .mode = OPEN_MODE};
    if (!is_output(self->path))
        self->reopening = gyre_file_open_stream(self->loop, NULL, self->path, &options, NULL, on_reopened, self) == 0;
}

static void on_hang_up(void *arg, const gyre_result *result)
{
    access_log *self = arg;
    if (result->status < 0)
        return;
    reopen(self);
    gyre_signal_wait(self->hang_up, NULL, on_hang_up, self);
}

static int open_stream(access_log *self)
{
    if (is_output(self->path))
        return gyre_stdio_open(self->loop, STDOUT_FILENO, &self->stream);
    int fd = open_file(self->path);
    int status = fd < 0 ? fd : gyre_stream_adopt(self->loop, fd, &self->stream);
    if (status < 0 && fd >= 0)
        close(fd);
    return status;
}

static bool is_regular(gyre_stream *stream)
{
    struct stat info;
    return fstat(gyre_stream_fd(stream), &info) == 0 && S_ISREG(info.st_mode);
}

static int start(access_log *self)
{
    int status = open_stream(self);
    if (status == 0)
        status = gyre_signal_open(self->loop, SIGHUP, &self->hang_up);
    if (status == 0)
        status = gyre_signal_unref(self->hang_up);
    return status < 0 ? status : gyre_signal_wait(self->hang_up, NULL, on_hang_up, self);
}

/* Only a regular file takes each write whole. A full pipe would mix the lines of several loops, so it gets one. */
int access_log_open(gyre_loop *loop, const char *path, access_log **out)
{
    static access_log *sole_writer;
    access_log *self = calloc(1, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->loop = loop;
    self->path = path;
    self->writer = sole_writer ? sole_writer : self;
    self->writer_mailbox = gyre_loop_mailbox(self->writer->loop);
    int status = sole_writer ? 0 : start(self);
    if (status == 0 && !sole_writer && !is_regular(self->stream))
        sole_writer = self;
    if (status < 0)
        access_log_close(self);
    else
        *out = self;
    return status;
}

void access_log_close(access_log *self)
{
    if (self && self->stream)
        gyre_stream_close(self->stream, NULL, NULL);
    free(self);
}

static void report_loss(access_log *self, int status)
{
    if (!self->losing && status != -ECANCELED)
        complain(self, "log lines are being lost", status);
    self->losing = true;
}

/* A stream stays failed, so after a full disk a new one is tried, once a second at most. */
static void recover(access_log *self, int status)
{
    report_loss(self, status);
    time_t now = time(NULL);
    if (!self->reopening && self->retry_seconds != now)
        reopen(self);
    self->retry_seconds = now;
}

static void on_flushed(void *arg, const gyre_result *result)
{
    access_log *self = arg;
    self->flushing = false;
    if (result->status < 0)
        recover(self, result->status);
    else if (gyre_stream_queued_bytes(self->stream) < BACKLOG_LIMIT_BYTES / 2)
        self->losing = false;
}

static char *put_escaped(char *at, const char *text)
{
    static const char digits[] = "0123456789ABCDEF";
    text = text && *text ? text : "-";
    for (size_t i = 0; text[i] && i < FIELD_LIMIT_BYTES; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c >= ' ' && c < 0x7f && c != '"' && c != '\\')
            *at++ = (char)c;
        else
            at = mempcpy(at, (const char[]){'\\', 'x', digits[c / 16], digits[c % 16]}, 4);
    }
    return at;
}

static char *put_peer(char *at, const gyre_http_request *request)
{
    gyre_address peer;
    int family = gyre_http_peer(request, &peer) == 0 ? peer.any.sa_family : AF_UNSPEC;
    if (family == AF_INET)
        inet_ntop(AF_INET, &peer.ipv4.sin_addr, at, INET6_ADDRSTRLEN);
    else if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&peer.ipv6.sin6_addr))
        inet_ntop(AF_INET, &peer.ipv6.sin6_addr.s6_addr[12], at, INET6_ADDRSTRLEN);
    else if (family == AF_INET6)
        inet_ntop(AF_INET6, &peer.ipv6.sin6_addr, at, INET6_ADDRSTRLEN);
    else
        return stpcpy(at, "-");
    return at + strlen(at);
}

static const char *stamp(access_log *self)
{
    time_t now = time(NULL);
    struct tm local;
    if (now != self->stamp_seconds)
        strftime(self->stamp, sizeof self->stamp, "%d/%b/%Y:%H:%M:%S %z", localtime_r(&now, &local));
    self->stamp_seconds = now;
    return self->stamp;
}

static size_t format_line(access_log *self, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    char *at = stpcpy(stpcpy(stpcpy(put_peer(self->line, request), " - - ["), stamp(self)), "] \"");
    at = put_escaped(at, gyre_http_method(request));
    if (*gyre_http_method(request))
        at = stpcpy(stpcpy(put_escaped(stpcpy(at, " "), gyre_http_target(request)), " "), gyre_http_version(request));
    at += sprintf(at, "\" %d %" PRIu64 " \"", status, body_bytes);
    at = stpcpy(put_escaped(at, gyre_http_header(request, "Referer")), "\" \"");
    at = stpcpy(put_escaped(at, gyre_http_header(request, "User-Agent")), "\"\n");
    return (size_t)(at - self->line);
}

static void append(access_log *self, const char *line, size_t size)
{
    if (gyre_stream_queued_bytes(self->stream) > BACKLOG_LIMIT_BYTES) {
        report_loss(self, -ENOBUFS);
        return;
    }
    int error = gyre_write(self->stream, line, size, NULL, NULL, NULL);
    if (error < 0)
        recover(self, error);
    else if (!self->flushing)
        self->flushing = gyre_drain(self->stream, 0, NULL, on_flushed, self) == 0;
}

static void on_letter(void *arg)
{
    letter *arrived = arg;
    append(arrived->to, arrived->text, arrived->size);
    free(arrived);
}

static int send_to_writer(const access_log *self, size_t size)
{
    letter *copy = malloc(sizeof *copy + size);
    if (!copy)
        return -ENOMEM;
    *copy = (letter){self->writer, size};
    memcpy(copy->text, self->line, size);
    int status = gyre_mailbox_post(self->writer_mailbox, on_letter, copy);
    if (status < 0)
        free(copy);
    return status;
}

void access_log_write(void *log, const gyre_http_request *request, int status, uint64_t body_bytes)
{
    access_log *self = log;
    size_t size = format_line(self, request, status, body_bytes);
    if (self->writer == self) {
        append(self, self->line, size);
        return;
    }
    int error = send_to_writer(self, size);
    if (error < 0)
        report_loss(self, error);
}
