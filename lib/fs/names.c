/* Making, moving and removing names: one request each. */
#include "fs/file.h"

enum {
    DEFAULT_FOLDER_MODE = 0777
};

static int change_name(gyre_loop *loop, gyre__place at, const gyre__place *to, gyre__sqe entry, gyre_cancel *cancel,
                       gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, at, to, sizeof(gyre__file_op), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    const gyre__file_op *self = gyre__file_op_of(op);
    entry.addr = (uintptr_t)self->at.path;
    entry.addr2 = (uintptr_t)self->to.path;
    /* The first path of a symbolic link is only text, so the request names one folder, that of the second. */
    entry.fd = gyre__place_fd(entry.opcode == IORING_OP_SYMLINKAT ? self->to : self->at);
    if (to && entry.opcode != IORING_OP_SYMLINKAT)
        entry.len = (uint32_t)gyre__place_fd(self->to);
    gyre__op_submit(op, &entry, gyre__file_op_finish);
    return 0;
}

int gyre_path_mkdir(gyre_loop *loop, gyre_file *dir, const char *path, unsigned mode, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_MKDIRAT, .len = mode ? mode : DEFAULT_FOLDER_MODE};
    return change_name(loop, (gyre__place){dir, path}, NULL, entry, cancel, cb, arg);
}

int gyre_path_rmdir(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_UNLINKAT, .unlink_flags = AT_REMOVEDIR};
    return change_name(loop, (gyre__place){dir, path}, NULL, entry, cancel, cb, arg);
}

int gyre_path_unlink(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_UNLINKAT};
    return change_name(loop, (gyre__place){dir, path}, NULL, entry, cancel, cb, arg);
}

int gyre_path_rename(gyre_loop *loop, gyre_file *dir, const char *path, gyre_file *to_dir, const char *to_path,
                     unsigned flags, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_RENAMEAT, .rename_flags = flags};
    return change_name(loop, (gyre__place){dir, path}, &(gyre__place){to_dir, to_path}, entry, cancel, cb, arg);
}

int gyre_path_link(gyre_loop *loop, gyre_file *dir, const char *path, gyre_file *to_dir, const char *to_path,
                   gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_LINKAT};
    return change_name(loop, (gyre__place){dir, path}, &(gyre__place){to_dir, to_path}, entry, cancel, cb, arg);
}

int gyre_path_symlink(gyre_loop *loop, const char *target, gyre_file *dir, const char *path, gyre_cancel *cancel,
                      gyre_cb *cb, void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_SYMLINKAT};
    return change_name(loop, (gyre__place){.path = target}, &(gyre__place){dir, path}, entry, cancel, cb, arg);
}
