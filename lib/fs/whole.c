/* Reading and writing whole files. Reading one that is cached on a local file system takes no worker. */
#include "fs/compound.h"

#include <gyre/memory.h>

#include <unistd.h>

#define DEFAULT_LIMIT_BYTES ((size_t)2 << 30)

enum {
    FIRST_GUESS_BYTES = 4096
};

typedef struct load {
    gyre__compound compound;
    int fd;
    char *data;
    size_t size, capacity, limit_bytes;
    size_t stated_bytes; /* What stat said, or 0 for a file that does not know. */
} load;

static void finish(gyre_op *op, int status)
{
    load *self = gyre_op_state(op);
    if (status < 0) {
        gyre_heap_free(self->data);
        gyre__compound_finish(op, status);
        return;
    }
    self->data[self->size] = '\0';
    gyre__compound_complete(op, gyre_result_of_memory(self->data, self->size));
}

/* The buffer has one byte more than is expected. That byte reveals a longer file, or else holds the final NUL. */
static int grow_buffer(load *self)
{
    if (self->size > self->limit_bytes || self->stated_bytes > self->limit_bytes)
        return -EFBIG;
    if (self->size < self->capacity)
        return 0;
    size_t expected =
        self->size == 0 && self->stated_bytes > 0 ? self->stated_bytes : gyre__max(2 * self->size, FIRST_GUESS_BYTES);
    size_t capacity = gyre__min(expected, self->limit_bytes) + 1;
    char *data = gyre_heap_resize(self->data, capacity);
    if (!data)
        return -ENOMEM;
    self->data = data;
    self->capacity = capacity;
    return 0;
}

static void on_read(gyre_op *op, int result);

static size_t next_read_bytes(const load *self)
{
    return gyre__min(self->capacity - self->size, GYRE__MAX_TRANSFER_BYTES);
}

static void submit_read(gyre_op *op, int status)
{
    const load *self = gyre_op_state(op);
    if (status < 0) {
        finish(op, status);
        return;
    }
    gyre__sqe read_entry = {
        .opcode = IORING_OP_READ,
        .fd = self->fd,
        .addr = (uintptr_t)(self->data + self->size),
        .len = (uint32_t)next_read_bytes(self),
        .off = self->size,
    };
    gyre__file_op_submit(op, &read_entry, on_read);
}

static void read_more(gyre_op *op)
{
    load *self = gyre_op_state(op);
    int status = grow_buffer(self);
    if (status < 0)
        finish(op, status);
    else
        gyre__file_op_pace(op, next_read_bytes(self), submit_read);
}

/* A short read that stops at the stated size has reached the end, so no further read is needed. */
static void on_read(gyre_op *op, int result)
{
    load *self = gyre_op_state(op);
    bool fell_short = (size_t)result < next_read_bytes(self);
    self->size += result > 0 ? (size_t)result : 0;
    if (result <= 0 || (fell_short && self->size == self->stated_bytes))
        finish(op, result < 0 ? result : 0);
    else
        read_more(op);
}

static void on_measured(gyre_op *op, int status)
{
    load *self = gyre_op_state(op);
    const gyre_stat *info = &self->compound.opening.info;
    /* A file in /sys claims a page, whatever it holds. */
    bool nominal = info->allocated_bytes == 0 && info->size_bytes <= (uint64_t)getpagesize();
    self->stated_bytes = nominal ? 0 : info->size_bytes;
    if (status < 0)
        finish(op, status);
    else
        read_more(op);
}

/** @return 0 if what has just been opened can be read or written whole. */
static int check_opened(const gyre__opening *opening, int fd)
{
    if (fd < 0)
        return fd;
    if (S_ISDIR(opening->info.mode))
        return -EISDIR;
    return gyre__has_offsets(fd, opening->info.mode) ? 0 : -ESPIPE;
}

static void on_opened_to_read(gyre_op *op, int fd)
{
    load *self = gyre_op_state(op);
    gyre__opening *opening = &self->compound.opening;
    self->fd = fd;
    int status = check_opened(opening, fd);
    if (status < 0 || gyre__mount_is_local(opening->base.mount))
        on_measured(op, status);
    else
        gyre__stat_fd(op, fd, &opening->info, on_measured);
}

int gyre_path_read(gyre_loop *loop, gyre_file *dir, const char *path, size_t limit_bytes, gyre_cancel *cancel,
                   gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, (gyre__place){dir, path}, NULL, sizeof(load), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    ((load *)gyre_op_state(op))->limit_bytes = limit_bytes ? limit_bytes : DEFAULT_LIMIT_BYTES;
    gyre__compound_start(op, (gyre_open_options){.flags = O_RDONLY}, on_opened_to_read);
    return 0;
}

static void on_closed(gyre_op *op, int status)
{
    const gyre__writing *self = gyre_op_state(op);
    gyre__compound_complete(op, (gyre_result){.status = status, .count = self->offset});
}

/* A network file system may report a failed write only on close. */
static void on_written(gyre_op *op, int status)
{
    if (status < 0)
        on_closed(op, status);
    else
        gyre__compound_close(op, on_closed);
}

static void on_opened_to_write(gyre_op *op, int fd)
{
    gyre__writing *self = gyre_op_state(op);
    self->fd = fd;
    int status = check_opened(&self->compound.opening, fd);
    if (status < 0)
        on_closed(op, status);
    else
        gyre__write_all(op, on_written);
}

int gyre_path_write(gyre_loop *loop, gyre_file *dir, const char *path, const void *data, size_t size,
                    const gyre_write_options *options, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status =
        gyre__writing_begin(loop, (gyre__place){dir, path}, data, size, sizeof(gyre__writing), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    gyre_write_options given = options ? *options : (gyre_write_options){0};
    int flags = O_WRONLY | O_CREAT | (given.exclusive ? O_EXCL : O_TRUNC);
    gyre__compound_start(op, (gyre_open_options){.flags = flags, .mode = given.mode}, on_opened_to_write);
    return 0;
}
