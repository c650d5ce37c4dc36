/* Writing a log. Every line is either written whole or counted as lost. */
#include "web/log.h"

#include <gyre.h>
#include <gyre/command.h>

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    OPEN_FLAGS = O_WRONLY | O_CREAT | O_APPEND,
    OPEN_MODE = 0640,
    /* Past this backlog, lines are dropped, so that a slow disk neither uses up memory nor delays responses. */
    BACKLOG_LIMIT_BYTES = 16 << 20,
};

typedef struct lines {
    char *text;
    size_t size, capacity;
} lines;

struct gyre_log {
    int fd; /* It keeps the file open for the last lines, after the loop has ended. -1 for a standard stream. */
    int standard_fd; /* -1 for a file. */
    atomic_size_t lost;
    atomic_bool losing; /* The loss has been reported. */
    atomic_bool wants_reopen;

    pthread_mutex_t lock; /* Guards the next three fields. */
    gyre_mailbox *mailbox;
    lines backlog;
    bool writer_awake;

    /* The rest belongs to the loop that writes. */
    gyre_loop *loop;
    gyre_cancel *deadline;
    gyre_stream *stream;
    gyre_timer *retry;
    lines batch;
    size_t writes_pending, written_bytes;
    int status; /* The first failure on `stream`. */
    bool busy;
    bool mid_line; /* The file ends in a part of a line. */

    char path[];
};

static void start_losing(gyre_log *self, int status)
{
    if (!atomic_exchange(&self->losing, true))
        gyre_command_warn("%s: log lines are being lost: %s", self->path,
                          status == -ENOMEM ? "out of memory or threads" : strerror(-status));
}

static void report_lost(gyre_log *self)
{
    size_t lost = atomic_exchange(&self->lost, 0);
    self->losing = false;
    if (lost > 0)
        gyre_command_warn("%s: %zu log %s lost", self->path, lost, lost == 1 ? "line was" : "lines were");
}

static void discard(gyre_log *self, lines *unwritten, size_t from)
{
    size_t count = 0;
    for (size_t i = from; i < unwritten->size; i++)
        count += unwritten->text[i] == '\n';
    self->lost += count;
    free(unwritten->text);
    *unwritten = (lines){0};
}

static void write_next(gyre_log *self);

static void resume(void *arg)
{
    gyre_log *self = arg;
    self->busy = false;
    write_next(self);
}

/* A stream stays failed, so after a full disk a new one is tried a second later. Lines wait until then. */
static void end_batch(gyre_log *self)
{
    /* The loop is ending, and gyre_log_destroy() goes on from here. */
    if (self->status == -ECANCELED || self->status == -ECONNABORTED || gyre_cancel_status(self->deadline) < 0)
        return;
    if (self->written_bytes > 0)
        self->mid_line = self->batch.text[self->written_bytes - 1] != '\n';
    bool caught_up = self->batch.size < BACKLOG_LIMIT_BYTES / 2;
    discard(self, &self->batch, self->written_bytes);
    self->written_bytes = 0;
    if (self->status < 0) {
        start_losing(self, self->status);
        self->wants_reopen = true;
        gyre_timer_start(self->retry, GYRE_SECOND, 0);
        return;
    }
    if (caught_up)
        report_lost(self);
    resume(self);
}

static void on_written(void *arg, const gyre_result *result)
{
    gyre_log *self = arg;
    self->written_bytes += result->count;
    self->status = self->status < 0 ? self->status : result->status;
    if (--self->writes_pending == 0)
        end_batch(self);
}

/* A pipe write of up to PIPE_BUF bytes is atomic, so another process that shares the pipe cannot split a line. */
static size_t next_write_bytes(const char *text, size_t size)
{
    if (size <= PIPE_BUF)
        return size;
    const char *end = memrchr(text, '\n', PIPE_BUF);
    return (size_t)((end ? end : (const char *)memchr(text, '\n', size)) + 1 - text);
}

static int create_stream(const gyre_log *self, gyre_stream **stream)
{
    if (self->fd < 0)
        return gyre_stdio_open(self->loop, self->standard_fd, stream);
    int copy = fcntl(self->fd, F_DUPFD_CLOEXEC, 0);
    int status = copy < 0 ? -errno : gyre_stream_adopt(self->loop, copy, stream);
    if (status < 0 && copy >= 0)
        close(copy);
    return status;
}

/* The last stream is closed with the loop. */
static int open_stream(const gyre_log *self, gyre_stream **stream)
{
    int status = create_stream(self, stream);
    if (status == 0)
        gyre_loop_keep(self->loop, *stream);
    return status;
}

static void write_batch(gyre_log *self)
{
    self->busy = true;
    int status = self->stream ? 0 : open_stream(self, &self->stream);
    if (status == 0 && self->mid_line && self->written_bytes == 0)
        status = gyre_write(self->stream, "\n", 1, self->deadline, NULL, NULL);
    for (size_t at = self->written_bytes, size = 0; status == 0 && at < self->batch.size; at += size) {
        size = next_write_bytes(self->batch.text + at, self->batch.size - at);
        status = gyre_write(self->stream, self->batch.text + at, size, self->deadline, on_written, self);
        self->writes_pending += status == 0;
    }
    self->status = status;
    if (self->writes_pending == 0)
        end_batch(self);
}

static void use_stream(gyre_log *self, gyre_stream *stream)
{
    if (self->stream)
        gyre_stream_close(self->stream, NULL, NULL);
    self->stream = stream;
}

/* The old descriptor is closed through the ring, since a last close can wait for the disk. */
static void keep_descriptor(gyre_log *self)
{
    int copy = fcntl(gyre_stream_fd(self->stream), F_DUPFD_CLOEXEC, 0);
    gyre_file *old = NULL;
    if (copy < 0)
        return;
    if (gyre_file_adopt(self->loop, self->fd, &old) == 0)
        gyre_file_close(old, NULL, NULL);
    else
        close(self->fd);
    self->fd = copy;
}

static void on_reopened(void *arg, const gyre_result *result)
{
    gyre_log *self = arg;
    if (result->status == 0) {
        gyre_loop_keep(self->loop, result->stream);
        use_stream(self, result->stream);
        keep_descriptor(self);
    } else if (result->status != -ECANCELED && !self->losing) {
        gyre_command_warn("%s: cannot open the log again, so the old file stays in use: %s", self->path,
                          strerror(-result->status));
    }
    resume(self);
}

/* @return Whether on_reopened() will be called. */
static bool start_reopen(gyre_log *self)
{
    gyre_open_options options = {.flags = OPEN_FLAGS, .mode = OPEN_MODE};
    self->wants_reopen = false;
    if (self->fd >= 0)
        return gyre_file_open_stream(self->loop, NULL, self->path, &options, NULL, on_reopened, self) == 0;
    use_stream(self, NULL);
    return false;
}

static void write_next(gyre_log *self)
{
    if (self->busy)
        return;
    self->busy = true;
    if (self->wants_reopen && start_reopen(self))
        return;
    pthread_mutex_lock(&self->lock);
    self->batch = self->backlog;
    self->backlog = (lines){0};
    self->busy = self->writer_awake = self->batch.size > 0;
    pthread_mutex_unlock(&self->lock);
    if (self->busy)
        write_batch(self);
}

static void on_wake(void *arg)
{
    write_next(arg);
}

/* The caller holds the lock. */
static void wake_writer(gyre_log *self)
{
    if (!self->writer_awake && self->mailbox)
        self->writer_awake = gyre_mailbox_post(self->mailbox, on_wake, self) == 0;
}

static int add(lines *to, const char *line, size_t size)
{
    if (to->size + size > BACKLOG_LIMIT_BYTES)
        return -ENOBUFS;
    if (to->size + size > to->capacity) {
        char *grown = realloc(to->text, 2 * (to->size + size));
        if (!grown)
            return -ENOMEM;
        *to = (lines){grown, to->size, 2 * (to->size + size)};
    }
    memcpy(to->text + to->size, line, size);
    to->size += size;
    return 0;
}

void gyre__log_append(gyre_log *self, const char *line, size_t size)
{
    pthread_mutex_lock(&self->lock);
    int status = line ? add(&self->backlog, line, size) : -ENOMEM;
    wake_writer(self);
    pthread_mutex_unlock(&self->lock);
    if (status < 0) {
        self->lost++;
        start_losing(self, status);
    }
}

void gyre_log_reopen(gyre_log *self)
{
    if (self->standard_fd >= 0)
        return;
    self->wants_reopen = true;
    pthread_mutex_lock(&self->lock);
    wake_writer(self);
    pthread_mutex_unlock(&self->lock);
}

int gyre_log_open(const char *path, gyre_log **out)
{
    if (!out)
        return -EINVAL;
    const char *name = path ?: "standard error";
    gyre_log *self = malloc(sizeof *self + strlen(name) + 1);
    if (!self)
        return -ENOMEM;
    *self = (gyre_log){.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    stpcpy(self->path, name);
    self->standard_fd = !path ? STDERR_FILENO : strcmp(path, "-") == 0 ? STDOUT_FILENO : -1;
    tzset();
    if (self->standard_fd < 0 && (self->fd = open(name, OPEN_FLAGS | O_CLOEXEC, OPEN_MODE)) < 0) {
        int error = errno;
        free(self);
        return -error;
    }
    *out = self;
    return 0;
}

/* A standard stream is opened with the first line, so a log that stays empty holds no descriptor. */
static int use_loop(gyre_log *self, gyre_loop *loop)
{
    self->loop = loop;
    self->stream = NULL;
    self->busy = false;
    int status = gyre_timer_create(loop, resume, self, &self->retry) ?: gyre_timer_unref(self->retry);
    gyre_loop_keep(loop, status == 0 ? self->retry : NULL);
    return status < 0 || self->fd < 0 ? status : open_stream(self, &self->stream);
}

int gyre_log_start(gyre_log *self, gyre_loop *loop)
{
    int status = !self ? -EINVAL : self->mailbox ? -EALREADY : use_loop(self, loop);
    if (status < 0)
        return status;
    pthread_mutex_lock(&self->lock);
    self->mailbox = gyre_mailbox_retain(gyre_loop_mailbox(loop));
    pthread_mutex_unlock(&self->lock);
    write_next(self);
    return 0;
}

/* Lines may come after the writing loop has ended, such as those of requests that the grace period cut off. */
static void write_last_lines(gyre_log *self)
{
    gyre_loop *loop = NULL;
    if (gyre_loop_create(NULL, &loop) < 0)
        return;
    self->wants_reopen = false;
    if (use_loop(self, loop) == 0 && gyre_cancel_create(loop, NULL, &self->deadline) == 0) {
        gyre_loop_keep(loop, self->deadline);
        gyre_cancel_after(self->deadline, GYRE_SECOND);
        (self->batch.size > 0 ? write_batch : write_next)(self);
        gyre_loop_run(loop);
    }
    gyre_loop_destroy(loop);
}

void gyre_log_destroy(gyre_log *self)
{
    if (!self)
        return;
    if (self->batch.size > 0 || self->backlog.size > 0)
        write_last_lines(self);
    discard(self, &self->batch, self->written_bytes);
    discard(self, &self->backlog, 0);
    report_lost(self);
    gyre_mailbox_release(self->mailbox);
    if (self->fd >= 0)
        close(self->fd);
    free(self);
}
