/* Making, moving and removing names: one request each. */
#include "fs/file.h"

enum {
    DEFAULT_DIRECTORY_MODE = 0777
};

typedef struct name_change {
    gyre__file_op base;
    gyre__sqe entry;
    gyre__mount *first_mount;
} name_change;

static void submit_change(gyre_op *op, int status)
{
    name_change *self = gyre_op_state(op);
    gyre__place to = self->base.to;
    if (status < 0) {
        gyre__file_op_finish(op, status);
        return;
    }
    if (to.path && self->entry.opcode != IORING_OP_SYMLINKAT) {
        if (!gyre__file_op_find_parent(op, to, submit_change))
            return;
        self->entry.len = (uint32_t)gyre__place_fd(to);
        self->base.mount = gyre__slower_mount(self->first_mount, self->base.mount);
    }
    self->entry.addr = (uintptr_t)self->base.at.path;
    self->entry.addr2 = (uintptr_t)to.path;
    gyre__file_op_submit(op, &self->entry, gyre__file_op_finish);
}

/* The first path of a symlink is only text, so the request names one directory, that of the second. */
static void find_first(gyre_op *op, int status)
{
    name_change *self = gyre_op_state(op);
    gyre__place first = self->entry.opcode == IORING_OP_SYMLINKAT ? self->base.to : self->base.at;
    if (status == 0 && !gyre__file_op_find_parent(op, first, find_first))
        return;
    self->entry.fd = gyre__place_fd(first);
    self->first_mount = self->base.mount;
    submit_change(op, status);
}

static int change_name(gyre_loop *loop, gyre__place at, const gyre__place *to, gyre__sqe entry, gyre_cancel *cancel,
                       gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, at, to, sizeof(name_change), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    ((name_change *)gyre_op_state(op))->entry = entry;
    gyre__file_op_start(op, find_first);
    return 0;
}

int gyre_path_mkdir(gyre_loop *loop, gyre_file *dir, const char *path, unsigned mode, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg)
{
    gyre__sqe entry = {.opcode = IORING_OP_MKDIRAT, .len = mode ? mode : DEFAULT_DIRECTORY_MODE};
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
