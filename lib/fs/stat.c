/*
 * Asking what a file is. The ring's statx always goes to a kernel worker, and its open of a cached name does not. So
 * the ring opens the path, which brings the inode into memory, and the question is put to the descriptor. That is
 * more work in all, so questions that come in a crowd go to a worker, and share the hop.
 */
#include "fs/errand.h"

#include <sys/sysmacros.h>

enum {
    WANTED = STATX_BASIC_STATS | STATX_BTIME,
    CROWD = 8,
};

typedef struct inquiry {
    gyre__errand errand;
    gyre_stat *info;
    size_t *under_way; /* The loop's count of these. */
    struct statx answer;
} inquiry;

static const gyre__part_type count_type = {.size = sizeof(size_t)};

static int64_t nanoseconds(struct statx_timestamp time)
{
    int64_t ns = 0;
    if (__builtin_mul_overflow(time.tv_sec, (int64_t)GYRE_SECOND, &ns) || __builtin_add_overflow(ns, time.tv_nsec, &ns))
        return time.tv_sec < 0 ? INT64_MIN : INT64_MAX;
    return ns;
}

static gyre_stat translate(const struct statx *answer)
{
    return (gyre_stat){
        .device = makedev(answer->stx_dev_major, answer->stx_dev_minor),
        .inode = answer->stx_ino,
        .size_bytes = answer->stx_size,
        .allocated_bytes = answer->stx_blocks * S_BLKSIZE,
        .mode = answer->stx_mode,
        .links = answer->stx_nlink,
        .uid = answer->stx_uid,
        .gid = answer->stx_gid,
        .accessed_ns = nanoseconds(answer->stx_atime),
        .modified_ns = nanoseconds(answer->stx_mtime),
        .changed_ns = nanoseconds(answer->stx_ctime),
        .created_ns = answer->stx_mask & STATX_BTIME ? nanoseconds(answer->stx_btime) : 0,
        .special_device = makedev(answer->stx_rdev_major, answer->stx_rdev_minor),
    };
}

static int ask_descriptor(int fd, gyre_stat *info)
{
    struct statx answer;
    if (statx(fd, "", AT_EMPTY_PATH, WANTED, &answer) < 0)
        return -errno;
    *info = translate(&answer);
    return 0;
}

int gyre_file_stat(gyre_file *file, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = info && cb ? gyre__file_op_begin(file, sizeof(gyre__file_op), cancel, cb, arg, &op) : -EINVAL;
    if (status < 0)
        return status;
    status = ask_descriptor(file->source.fd, info);
    file->has_offsets |= status == 0 && S_ISREG(info->mode);
    gyre__file_op_finish(op, status);
    return 0;
}

static void finish(gyre_op *op, int status)
{
    --*((inquiry *)gyre_op_state(op))->under_way;
    gyre__errand_finish(op, status);
}

static void on_answer(gyre_op *op, int status)
{
    const inquiry *self = gyre_op_state(op);
    if (status == 0)
        *self->info = translate(&self->answer);
    finish(op, status);
}

static void ask_worker(gyre_op *op)
{
    inquiry *self = gyre_op_state(op);
    gyre__place at = gyre__file_op_of(op)->at;
    gyre__sqe stat_entry = {
        .opcode = IORING_OP_STATX,
        .fd = gyre__place_fd(at),
        .addr = (uintptr_t)at.path,
        .statx_flags = AT_NO_AUTOMOUNT | (self->errand.first_flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0),
        .len = WANTED,
        .off = (uintptr_t)&self->answer,
    };
    gyre__file_op_submit(op, &stat_entry, on_answer);
}

static void on_found(gyre_op *op, int fd)
{
    const inquiry *self = gyre_op_state(op);
    if (fd == -EMFILE || fd == -ENFILE)
        ask_worker(op);
    else
        finish(op, fd < 0 ? fd : ask_descriptor(fd, self->info));
}

static int ask_path(gyre_loop *loop, gyre__place at, int flags, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg)
{
    gyre_op *op = NULL;
    int status = info && cb ? gyre__path_op_begin(loop, at, NULL, sizeof(inquiry), cancel, cb, arg, &op) : -EINVAL;
    if (status < 0)
        return status;
    inquiry *self = gyre_op_state(op);
    self->info = info;
    self->errand.first_flags = O_PATH | flags;
    self->under_way = gyre__loop_part(loop, &count_type);
    if (!self->under_way)
        gyre__errand_finish(op, -ENOMEM);
    else if (++*self->under_way > CROWD)
        ask_worker(op);
    else
        gyre__errand_start(op, GYRE__LOOK_UP, self->errand.first_flags, on_found);
    return 0;
}

int gyre_path_stat(gyre_loop *loop, gyre_file *dir, const char *path, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg)
{
    return ask_path(loop, (gyre__place){dir, path}, 0, info, cancel, cb, arg);
}

int gyre_path_lstat(gyre_loop *loop, gyre_file *dir, const char *path, gyre_stat *info, gyre_cancel *cancel,
                    gyre_cb *cb, void *arg)
{
    return ask_path(loop, (gyre__place){dir, path}, O_NOFOLLOW, info, cancel, cb, arg);
}
