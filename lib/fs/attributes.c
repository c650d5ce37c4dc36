/* The calls on a file's attributes. None has an opcode, so each runs on a stand-in thread. */
#include "fs/file.h"

#include <sys/vfs.h>
#include <unistd.h>

typedef struct call {
    /** An open file comes as `dir`, with an empty path. @return The status, or the length of `text`. */
    int (*make)(int dir, const char *path, struct call *self);
    int flags; /* For the system calls that end in "at". */
    char *text;
    union {
        unsigned mode;
        int wanted;
        gyre_statfs *info;
        struct {
            uint32_t uid, gid;
        } owner;
        int64_t times_ns[2];
    };
} call;

typedef struct call_op {
    gyre__file_op base;
    call call;
} call_op;

static int make_call(gyre_op *op)
{
    call_op *self = gyre_op_state(op);
    return self->call.make(gyre__place_fd(self->base.at), self->base.at.path ? self->base.at.path : "", &self->call);
}

static void on_called(gyre_op *op, int result)
{
    const call_op *self = gyre_op_state(op);
    if (self->call.text)
        gyre__file_op_complete(op, gyre_result_of_memory(self->call.text, (size_t)result));
    else
        gyre__file_op_finish(op, result);
}

static int call_on_file(gyre_file *file, call what, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(file);
    gyre_op *op = NULL;
    int status = gyre__file_op_begin(file, sizeof(call_op), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    what.flags = AT_EMPTY_PATH;
    ((call_op *)gyre_op_state(op))->call = what;
    gyre__file_op_call(op, make_call, on_called);
    return 0;
}

static void locate_and_call(gyre_op *op, int status)
{
    const call_op *self = gyre_op_state(op);
    if (status < 0) {
        gyre__file_op_finish(op, status);
        return;
    }
    if (gyre__file_op_find(op, self->base.at, self->call.flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0, locate_and_call))
        gyre__file_op_call(op, make_call, on_called);
}

static int call_on_path(gyre_loop *loop, gyre_file *dir, const char *path, call what, gyre_cancel *cancel, gyre_cb *cb,
                        void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, (gyre__place){dir, path}, NULL, sizeof(call_op), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    ((call_op *)gyre_op_state(op))->call = what;
    gyre__file_op_pace(op, 0, locate_and_call);
    return 0;
}

static int ask_file_system(int dir, const char *path, call *self)
{
    struct statfs answer;
    int fd = self->flags & AT_EMPTY_PATH ? dir : openat(dir, path, O_PATH | O_CLOEXEC);
    int status = fd < 0 ? -errno : gyre__errno(fstatfs(fd, &answer));
    if (fd >= 0 && fd != dir)
        close(fd);
    if (fd < 0 || status < 0)
        return status;
    uint64_t unit_bytes = (uint64_t)answer.f_frsize;
    *self->info = (gyre_statfs){
        .type = (uint64_t)answer.f_type,
        .block_bytes = (uint64_t)answer.f_bsize,
        .total_bytes = answer.f_blocks * unit_bytes,
        .free_bytes = answer.f_bfree * unit_bytes,
        .available_bytes = answer.f_bavail * unit_bytes,
        .total_files = answer.f_files,
        .free_files = answer.f_ffree,
    };
    return 0;
}

int gyre_file_statfs(gyre_file *file, gyre_statfs *info, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return info && cb ? call_on_file(file, (call){.make = ask_file_system, .info = info}, cancel, cb, arg) : -EINVAL;
}

int gyre_path_statfs(gyre_loop *loop, gyre_file *dir, const char *path, gyre_statfs *info, gyre_cancel *cancel,
                     gyre_cb *cb, void *arg)
{
    call what = {.make = ask_file_system, .info = info};
    return info && cb ? call_on_path(loop, dir, path, what, cancel, cb, arg) : -EINVAL;
}

static int check_access(int dir, const char *path, call *self)
{
    return gyre__errno(faccessat(dir, path, self->wanted, AT_EACCESS));
}

int gyre_path_access(gyre_loop *loop, gyre_file *dir, const char *path, int wanted, gyre_cancel *cancel, gyre_cb *cb,
                     void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = check_access, .wanted = wanted}, cancel, cb, arg);
}

static int keep_text(call *self, const char *text, int length)
{
    if (length < 0)
        return length;
    self->text = strndup(text, (size_t)length);
    return self->text ? length : -ENOMEM;
}

static int read_link(int dir, const char *path, call *self)
{
    char text[PATH_MAX];
    return keep_text(self, text, gyre__errno((int)readlinkat(dir, path, text, sizeof text)));
}

int gyre_path_readlink(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = read_link, .flags = AT_SYMLINK_NOFOLLOW}, cancel, cb, arg);
}

static int resolve(int dir, const char *path, call *self)
{
    char text[PATH_MAX];
    return keep_text(self, text, gyre__real_path(dir, path, text));
}

int gyre_path_realpath(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = resolve}, cancel, cb, arg);
}

static int set_mode(int dir, const char *path, call *self)
{
    return gyre__errno(self->flags & AT_EMPTY_PATH ? fchmod(dir, self->mode) : fchmodat(dir, path, self->mode, 0));
}

int gyre_file_chmod(gyre_file *file, unsigned mode, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return call_on_file(file, (call){.make = set_mode, .mode = mode}, cancel, cb, arg);
}

int gyre_path_chmod(gyre_loop *loop, gyre_file *dir, const char *path, unsigned mode, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = set_mode, .mode = mode}, cancel, cb, arg);
}

static int set_owner(int dir, const char *path, call *self)
{
    return gyre__errno(fchownat(dir, path, self->owner.uid, self->owner.gid, self->flags));
}

int gyre_file_chown(gyre_file *file, uint32_t uid, uint32_t gid, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return call_on_file(file, (call){.make = set_owner, .owner = {uid, gid}}, cancel, cb, arg);
}

int gyre_path_chown(gyre_loop *loop, gyre_file *dir, const char *path, uint32_t uid, uint32_t gid, gyre_cancel *cancel,
                    gyre_cb *cb, void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = set_owner, .owner = {uid, gid}}, cancel, cb, arg);
}

int gyre_path_lchown(gyre_loop *loop, gyre_file *dir, const char *path, uint32_t uid, uint32_t gid, gyre_cancel *cancel,
                     gyre_cb *cb, void *arg)
{
    call what = {.make = set_owner, .flags = AT_SYMLINK_NOFOLLOW, .owner = {uid, gid}};
    return call_on_path(loop, dir, path, what, cancel, cb, arg);
}

static struct timespec timespec_of(int64_t ns)
{
    if (ns == GYRE_TIME_NOW || ns == GYRE_TIME_KEEP)
        return (struct timespec){.tv_nsec = ns == GYRE_TIME_NOW ? UTIME_NOW : UTIME_OMIT};
    const int64_t second = (int64_t)GYRE_SECOND;
    bool borrows = ns % second < 0;
    return (struct timespec){.tv_sec = ns / second - borrows, .tv_nsec = ns % second + (borrows ? second : 0)};
}

static int set_times(int dir, const char *path, call *self)
{
    struct timespec times[] = {timespec_of(self->times_ns[0]), timespec_of(self->times_ns[1])};
    return gyre__errno(utimensat(dir, path, times, self->flags));
}

int gyre_file_utimes(gyre_file *file, int64_t accessed_ns, int64_t modified_ns, gyre_cancel *cancel, gyre_cb *cb,
                     void *arg)
{
    return call_on_file(file, (call){.make = set_times, .times_ns = {accessed_ns, modified_ns}}, cancel, cb, arg);
}

int gyre_path_utimes(gyre_loop *loop, gyre_file *dir, const char *path, int64_t accessed_ns, int64_t modified_ns,
                     gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    call what = {.make = set_times, .times_ns = {accessed_ns, modified_ns}};
    return call_on_path(loop, dir, path, what, cancel, cb, arg);
}

int gyre_path_lutimes(gyre_loop *loop, gyre_file *dir, const char *path, int64_t accessed_ns, int64_t modified_ns,
                      gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    call what = {.make = set_times, .flags = AT_SYMLINK_NOFOLLOW, .times_ns = {accessed_ns, modified_ns}};
    return call_on_path(loop, dir, path, what, cancel, cb, arg);
}
