/* Asking what a file is. */
#include "fs/file.h"

#include <sys/sysmacros.h>

typedef struct inquiry {
    gyre__file_op base;
    gyre_stat *info;
    struct statx answer;
} inquiry;

static int64_t nanoseconds(struct statx_timestamp time)
{
    int64_t ns = 0;
    if (__builtin_mul_overflow(time.tv_sec, (int64_t)GYRE_SECOND, &ns) || __builtin_add_overflow(ns, time.tv_nsec, &ns))
        return time.tv_sec < 0 ? INT64_MIN : INT64_MAX;
    return ns;
}

static void on_answer(gyre_op *op, int status)
{
    const inquiry *self = gyre_op_state(op);
    const struct statx *answer = &self->answer;
    if (status == 0)
        *self->info = (gyre_stat){
            .device = makedev(answer->stx_dev_major, answer->stx_dev_minor),
            .inode = answer->stx_ino,
            .size_bytes = answer->stx_size,
            .allocated_bytes = answer->stx_blocks * 512,
            .mode = answer->stx_mode,
            .links = answer->stx_nlink,
            .uid = answer->stx_uid,
            .gid = answer->stx_gid,
            .accessed_ns = nanoseconds(answer->stx_atime),
            .modified_ns = nanoseconds(answer->stx_mtime),
            .changed_ns = nanoseconds(answer->stx_ctime),
        };
    gyre__file_op_complete(op, (gyre_result){.status = status});
}

static void ask(gyre_op *op, gyre_stat *info)
{
    inquiry *self = gyre_op_state(op);
    self->info = info;
    gyre__sqe stat_entry = {
        .opcode = IORING_OP_STATX,
        .fd = gyre__file_op_fd(op),
        .addr = (uintptr_t)(self->base.path ? self->base.path : ""),
        .statx_flags = self->base.path ? 0 : AT_EMPTY_PATH,
        .len = STATX_BASIC_STATS,
        .off = (uintptr_t)&self->answer,
    };
    gyre__op_submit(op, &stat_entry, on_answer);
}

int gyre_file_stat(gyre_file *file, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = info ? gyre__file_op_begin(file, sizeof(inquiry), cancel, cb, arg, &op) : -EINVAL;
    if (status == 0)
        ask(op, info);
    return status;
}

int gyre_path_stat(gyre_loop *loop, gyre_file *dir, const char *path, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg)
{
    gyre_op *op = NULL;
    int status = info ? gyre__path_op_begin(loop, dir, path, sizeof(inquiry), cancel, cb, arg, &op) : -EINVAL;
    if (status == 0)
        ask(op, info);
    return status;
}
