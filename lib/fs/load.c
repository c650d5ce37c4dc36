/* Reading a whole file. A cached one takes an open, an fstat, one read and a close, and no worker. */
#include "fs/errand.h"

#include <unistd.h>

#define DEFAULT_LIMIT_BYTES ((size_t)2 << 30)

enum {
    FIRST_GUESS_BYTES = 4096
};

typedef struct load {
    gyre__errand errand;
    int fd;
    char *data;
    size_t size, capacity, limit_bytes;
    size_t stated_bytes; /* What fstat said, or 0 for a file that does not know. */
} load;

static void finish(gyre_op *op, int status)
{
    load *self = gyre_op_state(op);
    if (status < 0) {
        free(self->data);
        gyre__errand_finish(op, status);
        return;
    }
    self->data[self->size] = '\0';
    gyre__errand_complete(op, gyre_result_of_memory(self->data, self->size));
}

/* There is room for one byte more than is expected, which shows a file that goes on, or else takes the zero. */
static int make_room(load *self)
{
    if (self->size > self->limit_bytes || self->stated_bytes > self->limit_bytes)
        return -EFBIG;
    if (self->size < self->capacity)
        return 0;
    size_t expected =
        self->size == 0 && self->stated_bytes > 0 ? self->stated_bytes : gyre__max(2 * self->size, FIRST_GUESS_BYTES);
    size_t capacity = gyre__min(expected, self->limit_bytes) + 1;
    char *data = realloc(self->data, capacity);
    if (!data)
        return -ENOMEM;
    self->data = data;
    self->capacity = capacity;
    return 0;
}

static void on_read(gyre_op *op, int result);

static void read_more(gyre_op *op)
{
    load *self = gyre_op_state(op);
    int status = make_room(self);
    if (status < 0) {
        finish(op, status);
        return;
    }
    gyre__sqe read_entry = {
        .opcode = IORING_OP_READ,
        .fd = self->fd,
        .addr = (uintptr_t)(self->data + self->size),
        .len = (uint32_t)gyre__min(self->capacity - self->size, GYRE__MAX_TRANSFER_BYTES),
        .off = self->size,
    };
    gyre__file_op_submit(op, &read_entry, on_read);
}

static void on_read(gyre_op *op, int result)
{
    load *self = gyre_op_state(op);
    self->size += result > 0 ? (size_t)result : 0;
    if (result <= 0 || self->size == self->stated_bytes)
        finish(op, result < 0 ? result : 0);
    else
        read_more(op);
}

static int measure(load *self)
{
    struct stat info;
    if (fstat(self->fd, &info) < 0)
        return -errno;
    if (S_ISDIR(info.st_mode))
        return -EISDIR;
    if (!S_ISREG(info.st_mode) && lseek(self->fd, 0, SEEK_CUR) < 0)
        return -errno;
    /* A file of /sys claims a page, whatever it holds. */
    bool nominal = info.st_blocks == 0 && info.st_size <= getpagesize();
    self->stated_bytes = nominal ? 0 : (size_t)info.st_size;
    return 0;
}

static void on_opened(gyre_op *op, int fd)
{
    load *self = gyre_op_state(op);
    self->fd = fd;
    int status = fd < 0 ? fd : measure(self);
    if (status < 0)
        finish(op, status);
    else
        read_more(op);
}

int gyre_path_read(gyre_loop *loop, gyre_file *dir, const char *path, size_t limit_bytes, gyre_cancel *cancel,
                   gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, (gyre__place){dir, path}, NULL, sizeof(load), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    ((load *)gyre_op_state(op))->limit_bytes = limit_bytes ? limit_bytes : DEFAULT_LIMIT_BYTES;
    gyre__errand_start(op, GYRE__LOAD, O_RDONLY, on_opened);
    return 0;
}
