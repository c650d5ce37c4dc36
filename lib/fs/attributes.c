/*
 * The calls that have no opcode. The ring opens the path, which is the part that waits for a disk, and the loop makes
 * the call on the descriptor.
 */
#include "fs/errand.h"

#include <sys/vfs.h>
#include <unistd.h>

typedef struct call {
    gyre_result (*make)(int fd, const struct call *self);
    int open_flags;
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

typedef struct path_call {
    gyre__errand errand;
    call call;
} path_call;

static int call_on_file(gyre_file *file, call what, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__file_op_begin(file, sizeof(gyre__file_op), cancel, cb, arg, &op);
    if (status == 0)
        gyre__file_op_complete(op, what.make(file->source.fd, &what));
    return status;
}

static void on_found(gyre_op *op, int fd)
{
    const path_call *self = gyre_op_state(op);
    gyre__errand_complete(op, fd < 0 ? (gyre_result){.status = fd} : self->call.make(fd, &self->call));
}

static int call_on_path(gyre_loop *loop, gyre_file *dir, const char *path, call what, gyre_cancel *cancel, gyre_cb *cb,
                        void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, (gyre__place){dir, path}, NULL, sizeof(path_call), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    ((path_call *)gyre_op_state(op))->call = what;
    gyre__errand_start(op, GYRE__LOOK_UP, O_PATH | what.open_flags, on_found);
    return 0;
}

static gyre_result result_of(int returned)
{
    return (gyre_result){.status = gyre__errno(returned)};
}

static gyre_result ask_file_system(int fd, const call *self)
{
    struct statfs answer;
    if (fstatfs(fd, &answer) < 0)
        return result_of(-1);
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
    return result_of(0);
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

static gyre_result check_access(int fd, const call *self)
{
    return result_of(faccessat(fd, "", self->wanted, AT_EMPTY_PATH | AT_EACCESS));
}

int gyre_path_access(gyre_loop *loop, gyre_file *dir, const char *path, int wanted, gyre_cancel *cancel, gyre_cb *cb,
                     void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = check_access, .wanted = wanted}, cancel, cb, arg);
}

static gyre_result result_of_text(const char *text, int length)
{
    if (length < 0)
        return (gyre_result){.status = length};
    return gyre_result_of_memory(strndup(text, (size_t)length), (size_t)length);
}

/* Given an empty path, the kernel's word for a file that is no link is ENOENT. */
static gyre_result read_link(int fd, const call *self)
{
    (void)self;
    char text[PATH_MAX];
    int length = gyre__errno((int)readlinkat(fd, "", text, sizeof text));
    return result_of_text(text, length == -ENOENT ? -EINVAL : length);
}

int gyre_path_readlink(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = read_link, .open_flags = O_NOFOLLOW}, cancel, cb, arg);
}

static gyre_result resolve(int fd, const call *self)
{
    (void)self;
    char path[PATH_MAX];
    return result_of_text(path, gyre__real_path(fd, path));
}

int gyre_path_realpath(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = resolve}, cancel, cb, arg);
}

static gyre_result set_file_mode(int fd, const call *self)
{
    return result_of(fchmod(fd, self->mode));
}

int gyre_file_chmod(gyre_file *file, unsigned mode, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return call_on_file(file, (call){.make = set_file_mode, .mode = mode}, cancel, cb, arg);
}

/* No form of chmod takes an O_PATH descriptor before Linux 6.6. */
static gyre_result set_path_mode(int fd, const call *self)
{
    return result_of(chmod(gyre__path_of(fd).text, self->mode));
}

int gyre_path_chmod(gyre_loop *loop, gyre_file *dir, const char *path, unsigned mode, gyre_cancel *cancel, gyre_cb *cb,
                    void *arg)
{
    return call_on_path(loop, dir, path, (call){.make = set_path_mode, .mode = mode}, cancel, cb, arg);
}

static gyre_result set_owner(int fd, const call *self)
{
    return result_of(fchownat(fd, "", self->owner.uid, self->owner.gid, AT_EMPTY_PATH));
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
    call what = {.make = set_owner, .open_flags = O_NOFOLLOW, .owner = {uid, gid}};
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

static gyre_result set_times(int fd, const call *self)
{
    struct timespec times[] = {timespec_of(self->times_ns[0]), timespec_of(self->times_ns[1])};
    return result_of(utimensat(fd, "", times, AT_EMPTY_PATH));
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
    call what = {.make = set_times, .open_flags = O_NOFOLLOW, .times_ns = {accessed_ns, modified_ns}};
    return call_on_path(loop, dir, path, what, cancel, cb, arg);
}
