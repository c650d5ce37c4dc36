/* Asking what a file is. The ring's statx always goes to a kernel worker, so what is cached is asked for directly. */
#include "fs/file.h"

#include <sys/sysmacros.h>

enum {
    CROWD_SIZE = 8
};

/** What only a request to a worker needs. */
typedef struct gyre__worker_stat {
    struct statx answer;
    gyre_stat *info;
} worker_stat;

typedef struct stat_op {
    gyre__file_op base;
    gyre_stat *info;
    int flags;
    struct crowd *crowd;
} stat_op;

static int64_t nanoseconds(struct statx_timestamp time)
{
    int64_t ns = 0;
    if (__builtin_mul_overflow(time.tv_sec, (int64_t)GYRE_SECOND, &ns) || __builtin_add_overflow(ns, time.tv_nsec, &ns))
        return time.tv_sec < 0 ? INT64_MIN : INT64_MAX;
    return ns;
}

gyre_stat gyre__stat_of(const struct statx *answer)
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

static int read_cached(int fd, gyre_stat *info)
{
    struct statx answer;
    int status = gyre__stat_cached(fd, &answer);
    if (status == 0)
        *info = gyre__stat_of(&answer);
    return status;
}

static void on_answer(gyre_op *op, int status)
{
    gyre__file_op *self = gyre__file_op_of(op);
    if (status == 0)
        *self->stat->info = gyre__stat_of(&self->stat->answer);
    gyre__give(op->loop, self->stat, sizeof *self->stat);
    self->next(op, status);
}

/* A target with no path stands for its descriptor. */
static void ask_worker(gyre_op *op, gyre__target target, gyre_stat *info, gyre__step_fn *step)
{
    gyre__file_op *self = gyre__file_op_of(op);
    self->stat = gyre__take(op->loop, sizeof *self->stat);
    if (!self->stat) {
        step(op, -ENOMEM);
        return;
    }
    self->stat->info = info;
    self->next = step;
    gyre__sqe stat_entry = {
        .opcode = IORING_OP_STATX,
        .fd = target.dir,
        .addr = (uintptr_t)(target.path ? target.path : ""),
        .statx_flags = AT_NO_AUTOMOUNT | (target.path ? 0 : AT_EMPTY_PATH) | (target.flags ? AT_SYMLINK_NOFOLLOW : 0),
        .len = STATX_BASIC_STATS | STATX_BTIME,
        .off = (uintptr_t)&self->stat->answer,
    };
    gyre__file_op_submit(op, &stat_entry, on_answer);
}

void gyre__stat_fd(gyre_op *op, int fd, gyre_stat *info, gyre__step_fn *step)
{
    if (gyre__mount_is_local(gyre__file_op_of(op)->mount))
        step(op, read_cached(fd, info));
    else
        ask_worker(op, (gyre__target){.dir = fd}, info, step);
}

void gyre__stat_path(gyre_op *op, gyre__target target, gyre_stat *info, gyre__step_fn *again, gyre__step_fn *step)
{
    gyre__lookup found;
    if (!gyre__file_op_look_up(op, target, &found, again))
        return;
    if (!gyre__mount_is_local(found.mount) || (found.status < 0 && found.status != -ENOENT)) {
        ask_worker(op, target, info, step);
        return;
    }
    if (found.status == 0)
        *info = gyre__stat_of(&found.info);
    step(op, found.status);
}

int gyre_file_stat_cached(const gyre_file *file, gyre_stat *info)
{
    GYRE__RESOLVE(file);
    int status = info ? gyre__handle_check(file) : -EINVAL;
    return status < 0 ? status : read_cached(file->source.fd, info);
}

static void stat_own_file(gyre_op *op, int status)
{
    const stat_op *self = gyre_op_state(op);
    if (status < 0)
        gyre__file_op_finish(op, status);
    else
        gyre__stat_fd(op, gyre__place_fd(self->base.at), self->info, gyre__file_op_finish);
}

int gyre_file_stat(gyre_file *file, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(file);
    gyre_op *op = NULL;
    int status = info && cb ? gyre__file_op_begin(file, sizeof(stat_op), cancel, cb, arg, &op) : -EINVAL;
    if (status < 0)
        return status;
    ((stat_op *)gyre_op_state(op))->info = info;
    gyre__file_op_pace(op, 0, stat_own_file);
    return 0;
}

/*
 * A lookup takes three system calls, which is more than a worker's one when many calls share the hop. So some of a
 * crowd go to a worker with their file system unknown. They have a share of their own and never queue for it, so those
 * that hang only make the others use lookups.
 */
typedef struct crowd {
    size_t under_way;
    gyre__mount unknown;
} crowd;

static void init_crowd(gyre_loop *loop, void *self)
{
    (void)loop;
    gyre__mount_init(&((crowd *)self)->unknown);
}

static const gyre__extension_type crowd_type = {.size = sizeof(crowd), .init = init_crowd};

static void finish_path(gyre_op *op, int status)
{
    ((stat_op *)gyre_op_state(op))->crowd->under_way--;
    gyre__file_op_finish(op, status);
}

static gyre__target target_of(const stat_op *self)
{
    return (gyre__target){gyre__place_fd(self->base.at), self->base.at.path, self->flags};
}

static void look_up_own_path(gyre_op *op, int status)
{
    const stat_op *self = gyre_op_state(op);
    if (status < 0)
        finish_path(op, status);
    else
        gyre__stat_path(op, target_of(self), self->info, look_up_own_path, finish_path);
}

/* If no worker can be started, a lookup may still have the answer. */
static void on_crowd_answer(gyre_op *op, int status)
{
    if (status == -ENOMEM)
        look_up_own_path(op, 0);
    else
        finish_path(op, status);
}

static void stat_own_path(gyre_op *op, int status)
{
    stat_op *self = gyre_op_state(op);
    if (status < 0 || self->crowd->under_way <= CROWD_SIZE || self->crowd->unknown.calls.used >= GYRE__MOUNT_SHARE) {
        look_up_own_path(op, status);
        return;
    }
    self->base.mount = &self->crowd->unknown;
    ask_worker(op, target_of(self), self->info, on_crowd_answer);
}

static int ask_path(gyre_loop *loop, gyre__place at, int flags, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg)
{
    gyre_op *op = NULL;
    int status = info && cb ? gyre__path_op_begin(loop, at, NULL, sizeof(stat_op), cancel, cb, arg, &op) : -EINVAL;
    if (status < 0)
        return status;
    stat_op *self = gyre_op_state(op);
    self->info = info;
    self->flags = flags;
    self->crowd = gyre__loop_extension(loop, &crowd_type);
    if (!self->crowd) {
        gyre__file_op_finish(op, -ENOMEM);
        return 0;
    }
    self->crowd->under_way++;
    gyre__file_op_start(op, stat_own_path);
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
