/* Copying: a replacement whose content is cloned or read from another file. */
#include "fs/replace.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MIN_CHUNK_BYTES = 4096,
    MAX_CHUNK_BYTES = 512 << 10,
    CLONE_SLICE_BYTES = 64 << 20,
};

typedef struct copy {
    gyre__replacement replacement;
    int source;
    gyre__mount *source_mount;
    uint64_t source_bytes;
    uint64_t data_end; /* The source has no hole from the offset up to here. */
    gyre__buffer *chunk;
    size_t chunk_bytes;
    gyre__mount *destination_mount;
} copy;

static gyre__writing *writing_of(copy *self)
{
    return &self->replacement.writing;
}

static void finish(gyre_op *op, int status)
{
    gyre__buffer_release(&op->loop->buffers, ((copy *)gyre_op_state(op))->chunk);
    gyre__replacement_finish(op, status);
}

static void copy_next(gyre_op *op, int status);

static void on_chunk_read(gyre_op *op, int result)
{
    copy *self = gyre_op_state(op);
    if (result <= 0) {
        finish(op, result);
        return;
    }
    writing_of(self)->data = self->chunk->data;
    writing_of(self)->size = (size_t)result;
    gyre__file_op_of(op)->mount = self->replacement.mount;
    gyre__write_all(op, copy_next);
}

static void read_chunk(gyre_op *op, int status)
{
    copy *self = gyre_op_state(op);
    uint64_t offset = writing_of(self)->offset;
    gyre__sqe read_entry = {
        .opcode = IORING_OP_READ,
        .fd = self->source,
        .addr = (uintptr_t)self->chunk->data,
        .len = (uint32_t)gyre__min(self->chunk_bytes, self->data_end - offset),
        .off = offset,
    };
    if (status < 0)
        finish(op, status);
    else
        gyre__file_op_submit(op, &read_entry, on_chunk_read);
}

/* Where a file ends in a hole, copying the last byte gives the copy its size. */
static int skip_hole(gyre_op *op)
{
    copy *self = gyre_op_state(op);
    uint64_t *offset = &writing_of(self)->offset;
    off_t data = lseek(self->source, (off_t)*offset, SEEK_DATA);
    if (data >= 0)
        *offset = (uint64_t)data;
    else if (errno == ENXIO)
        *offset = gyre__max(*offset, self->source_bytes - 1);
    off_t hole = lseek(self->source, (off_t)*offset, SEEK_HOLE);
    self->data_end = hole > (off_t)*offset ? (uint64_t)hole : UINT64_MAX;
    return 0;
}

static void copy_next(gyre_op *op, int status)
{
    copy *self = gyre_op_state(op);
    gyre__file_op_of(op)->mount = self->source_mount;
    if (status < 0)
        finish(op, status);
    else if (writing_of(self)->offset >= self->data_end)
        gyre__file_op_call(op, skip_hole, read_chunk);
    else
        gyre__file_op_pace(op, self->chunk_bytes, read_chunk);
}

/**
 * Clones one slice, so that the token is checked between slices. If the file system refuses, the rest is copied.
 *
 * @return 1 if there is more to clone.
 */
static int clone_slice(gyre_op *op)
{
    copy *self = gyre_op_state(op);
    uint64_t *offset = &writing_of(self)->offset;
    struct file_clone_range range = {
        .src_fd = self->source,
        .src_offset = *offset,
        .src_length = gyre__min(self->source_bytes - *offset, CLONE_SLICE_BYTES),
        .dest_offset = *offset,
    };
    if (ioctl(writing_of(self)->fd, FICLONERANGE, &range) < 0)
        return 0;
    *offset += range.src_length;
    return *offset < self->source_bytes;
}

static void on_cloned(gyre_op *op, int result)
{
    if (result > 0)
        gyre__file_op_call(op, clone_slice, on_cloned);
    else
        copy_next(op, result);
}

/* One chunk is quicker to copy than to clone. */
static void fill(gyre_op *op)
{
    copy *self = gyre_op_state(op);
    self->chunk_bytes = gyre__min(gyre__max(self->source_bytes, MIN_CHUNK_BYTES), MAX_CHUNK_BYTES);
    self->chunk = gyre__buffer_take(&op->loop->buffers, self->chunk_bytes);
    const gyre__mount *mount = self->replacement.mount;
    if (self->chunk)
        on_cloned(op, self->source_bytes > MAX_CHUNK_BYTES && mount && mount->kind != GYRE__MOUNT_SIMPLE);
    else
        gyre__replacement_finish(op, -ENOMEM);
}

/* The size of a small file is not trusted, since /proc and /sys report false sizes. */
static void on_source_measured(gyre_op *op, int status)
{
    copy *self = gyre_op_state(op);
    const gyre_stat *info = &writing_of(self)->compound.opening.info;
    bool sparse = info->allocated_bytes + (uint64_t)getpagesize() < info->size_bytes;
    self->source_bytes = info->size_bytes;
    self->data_end = sparse ? 0 : UINT64_MAX;
    if (status == 0 && S_ISREG(info->mode))
        gyre__replacement_start_like(op, self->source, info->mode);
    else
        gyre__replacement_start(op, status < 0 ? status : gyre__check_regular(info));
}

static void on_source_opened(gyre_op *op, int fd)
{
    copy *self = gyre_op_state(op);
    self->source = fd;
    self->source_mount = gyre__file_op_of(op)->mount;
    if (fd < 0)
        gyre__compound_finish(op, fd);
    else
        gyre__stat_fd(op, fd, &writing_of(self)->compound.opening.info, on_source_measured);
}

static void open_source(gyre_op *op, int status)
{
    gyre__place at = gyre__file_op_of(op)->at;
    if (status < 0)
        gyre__compound_finish(op, status);
    else
        gyre__compound_open(op, gyre__place_fd(at), at.path, (gyre_open_options){0}, on_source_opened);
}

static void enter(gyre_op *op, int status)
{
    gyre__file_op *base = gyre__file_op_of(op);
    if (status == 0 && !gyre__file_op_find(op, base->at, 0, enter))
        return;
    base->mount = gyre__slower_mount(((copy *)gyre_op_state(op))->destination_mount, base->mount);
    if (status < 0 || gyre__compound_enter(op, true, open_source))
        open_source(op, status);
}

static void find_destination(gyre_op *op, int status)
{
    if (status == 0 && !gyre__file_op_find(op, gyre__file_op_of(op)->to, 0, find_destination))
        return;
    ((copy *)gyre_op_state(op))->destination_mount = gyre__file_op_of(op)->mount;
    enter(op, status);
}

int gyre_path_copy(gyre_loop *loop, gyre_file *dir, const char *path, gyre_file *to_dir, const char *to_path,
                   const gyre_replace_options *options, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    gyre__place from = {dir, path}, to = {to_dir, to_path};
    int status = gyre__path_op_begin(loop, from, &to, sizeof(copy), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    gyre__replacement *self = gyre_op_state(op);
    self->options = options ? *options : (gyre_replace_options){0};
    self->fill = fill;
    self->destination = gyre__file_op_of(op)->to;
    gyre__file_op_pace(op, 0, find_destination);
    return 0;
}
