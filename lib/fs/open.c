/* Opening a path. */
#include "fd/descriptor.h"
#include "fs/file.h"

#include <gyre/handle.h>

#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    DEFAULT_MODE = 0666,
    QUICK_TRIES = 16,
    LONGEST_PAUSE_MS = 50,
    /* Some two minutes. The kernel takes a lease away after fs.lease-break-time, which is 45 s by default. */
    MAX_TRIES = 2400,
    LOOKUPS_AFTER_A_CROSSING = 256,
};

/*
 * Older kernels answer every request on a non-blocking file with -EAGAIN if its block device cannot promise not to
 * wait, as dm-crypt cannot. Such a kernel can be recognized only by its lack of a later feature.
 */
static void suit_older_kernel(const gyre_loop *loop, int fd, const gyre__opening *self)
{
    bool on_disk = S_ISBLK(self->info.mode) || (S_ISREG(self->info.mode) && major(self->info.device) != 0);
    if (on_disk && !(self->how.flags & O_PATH) && !gyre__ring_has(loop->ring, GYRE__FTRUNCATE))
        fcntl(fd, F_SETFL, (int)self->how.flags & ~O_NONBLOCK);
}

static void examine(gyre_op *op, int fd)
{
    gyre__opening *self = gyre_op_state(op);
    if (fd >= 0) {
        struct statx info = {0};
        self->base.mount = gyre__stat_cached(fd, &info) == 0 ? gyre__mount_of_stat(op->loop, fd, &info) : NULL;
        self->info = gyre__stat_of(&info);
        /* O_TRUNC does nothing to a file that the same call has created. */
        self->truncated = self->how.flags & O_TRUNC && self->info.modified_ns != self->info.created_ns;
        suit_older_kernel(op->loop, fd, self);
    }
    self->step(op, fd);
}

static void open_on_worker(gyre_op *op);

/* A program that has left one file system for another is likely to again. This counts the opens that assume so. */
static const gyre__extension_type crossings_type = {.size = sizeof(unsigned)};

/**
 * Drops an assumption that the result of an open has disproved. With RESOLVE_CACHED, a mount point gives -EAGAIN.
 *
 * @return Whether there was one.
 */
static bool drop_assumption(gyre_op *op, int result)
{
    gyre__opening *self = gyre_op_state(op);
    if ((result == -EXDEV && self->how.resolve & RESOLVE_NO_XDEV) || (result == -EAGAIN && self->tries_start)) {
        unsigned *lookups = self->tries_start ? gyre__loop_extension(op->loop, &crossings_type) : NULL;
        if (lookups)
            *lookups = LOOKUPS_AFTER_A_CROSSING;
        self->tries_start = false;
        return true;
    }
    /* In a sticky directory, another user's symlink gives -EACCES first. */
    if ((result != -ELOOP && result != -EACCES) || !self->assumes_no_link)
        return false;
    self->follows_link = true;
    return true;
}

static void on_pause_ended(gyre_loop *loop, gyre__timer *timer)
{
    (void)loop;
    gyre_op *op = gyre__op_of(GYRE__OWNER(timer, gyre__opening, retry));
    op->on_cancel = NULL;
    open_on_worker(op);
}

static void on_pause_cancelled(gyre_op *op, int status)
{
    gyre__opening *self = gyre_op_state(op);
    gyre__timer_stop(op->loop, &self->retry);
    self->step(op, status);
}

/*
 * -EAGAIN means that a rename elsewhere made the kernel unsure that ".." stayed beneath the directory, or that another
 * process has a lease on the file and has now been told to give it up. A blocking open would hold a worker meanwhile.
 */
static void on_opened(gyre_op *op, int fd)
{
    gyre__opening *self = gyre_op_state(op);
    if (drop_assumption(op, fd)) {
        gyre__open(op, 0);
    } else if (fd != -EAGAIN || ++self->tries == MAX_TRIES) {
        examine(op, fd);
    } else if (self->tries <= QUICK_TRIES || gyre__op_cancelled(op)) {
        open_on_worker(op);
    } else {
        uint64_t pause_ns = gyre__min(self->tries - QUICK_TRIES, LONGEST_PAUSE_MS) * GYRE_MILLISECOND;
        op->on_cancel = on_pause_cancelled;
        gyre__timer_start(op->loop, &self->retry, gyre__deadline_after(pause_ns), on_pause_ended);
    }
}

static gyre__sqe open_entry(const gyre__opening *self)
{
    return (gyre__sqe){
        .opcode = IORING_OP_OPENAT2,
        .fd = self->dir,
        .addr = (uintptr_t)self->path,
        .off = (uintptr_t)&self->how,
        .len = sizeof self->how,
    };
}

static void open_on_worker(gyre_op *op)
{
    gyre__sqe entry = open_entry(gyre_op_state(op));
    gyre__file_op_submit(op, &entry, on_opened);
}

static bool creates(uint64_t flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

static bool changes_file(const gyre__opening *self)
{
    return creates(self->how.flags) || self->how.flags & O_TRUNC;
}

static void on_tried_cache(gyre_op *op, int fd)
{
    ((gyre__opening *)gyre_op_state(op))->how.resolve &= ~(uint64_t)RESOLVE_CACHED;
    on_opened(op, fd);
}

/* The ring tries the cached names, which cannot wait, and a worker does the rest. */
static void open_locally(gyre_op *op)
{
    gyre__opening *self = gyre_op_state(op);
    if (changes_file(self)) {
        open_on_worker(op);
        return;
    }
    self->how.resolve |= RESOLVE_CACHED;
    gyre__sqe entry = open_entry(self);
    gyre__op_submit(op, &entry, on_tried_cache);
}

/*
 * A path that starts in a local directory and crosses no mount point is local too, and needs no lookup. It may cross
 * one after all, so the open must not wait its turn on the file system where it starts.
 */
static bool assume_start(gyre_op *op)
{
    gyre__opening *self = gyre_op_state(op);
    unsigned *lookups = self->tries_start ? gyre__loop_extension(op->loop, &crossings_type) : NULL;
    if (!lookups)
        return false;
    if (*lookups > 0) {
        --*lookups;
        return false;
    }
    const gyre__mount *mount = self->base.mount = gyre__mount_of_start(op->loop, self->base.at);
    return gyre__mount_is_local(mount) && (!changes_file(self) || mount->calls.used < GYRE__MOUNT_SHARE) &&
           (!self->admit || self->admit(op, NULL));
}

/* Opening a device runs its driver, which may wait. */
static bool is_device(const struct statx *info)
{
    return S_ISCHR(info->stx_mode) || S_ISBLK(info->stx_mode);
}

/* A new name is never cached. Looking it up in advance, in case it is a symlink, would cost each new file a hop. */
static void look_up_and_open(gyre_op *op)
{
    gyre__opening *self = gyre_op_state(op);
    self->assumes_no_link = (self->how.flags & (O_CREAT | O_NOFOLLOW)) == O_CREAT && !self->follows_link;
    if (self->assumes_no_link)
        self->how.flags |= O_NOFOLLOW;
    gyre__lookup found;
    gyre__target target = {self->dir, self->path, (int)self->how.flags & O_NOFOLLOW};
    if (!gyre__file_op_look_up(op, target, &found, gyre__open) || (self->admit && !self->admit(op, gyre__open)))
        return;
    bool cached = found.status == -ENOENT || (found.status == 0 && !is_device(&found.info));
    if (cached && gyre__mount_is_local(found.mount))
        open_locally(op);
    else
        open_on_worker(op);
}

void gyre__open(gyre_op *op, int status)
{
    gyre__opening *self = gyre_op_state(op);
    self->how.resolve &= ~(uint64_t)RESOLVE_NO_XDEV;
    if (self->assumes_no_link)
        self->how.flags &= ~(uint64_t)O_NOFOLLOW;
    self->tries_start = status == 0 && assume_start(op);
    if (status < 0) {
        self->step(op, status);
    } else if (!self->tries_start) {
        look_up_and_open(op);
    } else {
        self->how.resolve |= RESOLVE_NO_XDEV;
        open_locally(op);
    }
}

/*
 * With O_NONBLOCK a FIFO or device cannot hold up the open, and cached reads on tmpfs need no worker.
 * openat2(2) refuses flags that O_PATH has no use for.
 */
void gyre__open_prepare(gyre_op *op, int dir, const char *path, gyre_open_options options, gyre__step_fn *step)
{
    gyre__opening *self = gyre_op_state(op);
    int flags = options.flags & O_PATH ? options.flags & (O_PATH | O_DIRECTORY | O_NOFOLLOW)
                                       : options.flags | O_NOCTTY | O_NONBLOCK;
    unsigned mode = options.mode ? options.mode & ALLPERMS : DEFAULT_MODE;
    self->how = (struct open_how){
        .flags = (unsigned)flags | O_CLOEXEC,
        .mode = creates((unsigned)flags) ? mode : 0,
        .resolve = options.beneath ? RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS : 0,
    };
    self->dir = dir;
    self->path = path;
    self->step = step;
    self->tries = 0;
    self->tries_start = self->assumes_no_link = self->follows_link = false;
}

static void open_below_handle(gyre_op *op, int status)
{
    gyre__opening *self = gyre_op_state(op);
    if (status < 0) {
        self->step(op, status);
        return;
    }
    self->base.mount = self->base.at.file->source.mount;
    self->how.resolve |= RESOLVE_NO_XDEV;
    open_locally(op);
}

void gyre__open_start(gyre_op *op, gyre_open_options options, gyre__step_fn *step)
{
    gyre__opening *self = gyre_op_state(op);
    gyre__place at = self->base.at;
    gyre__open_prepare(op, gyre__place_fd(at), at.path, options, step);
    bool below_local_handle = at.file && at.path[0] != '/' && gyre__mount_is_local(at.file->source.mount);
    self->tries_start = !below_local_handle || changes_file(self) || self->admit;
    if (self->tries_start)
        gyre__file_op_start(op, gyre__open);
    else
        gyre__file_op_pace(op, 0, open_below_handle);
}

static void finish_open(gyre_op *op, int fd, gyre_result result)
{
    if (result.status < 0 && fd >= 0)
        gyre__close_in_background(op->loop, fd);
    gyre__file_op_complete(op, result.status < 0 ? (gyre_result){.status = result.status} : result);
}

static void release_file(const gyre_result *result)
{
    if (gyre_handle_is_open(result->file))
        gyre_file_close(result->file, NULL, NULL);
}

void gyre__finish_with_file(gyre_op *op, int fd)
{
    const gyre__opening *self = gyre_op_state(op);
    gyre_result result = {.status = fd, .release = release_file};
    if (fd >= 0)
        result.status =
            gyre__file_create(op->loop, fd, self->info.mode, self->base.mount, self->truncated, &result.file);
    finish_open(op, fd, result);
}

static void finish_with_stream(gyre_op *op, int fd)
{
    gyre_result result = gyre_result_of_stream(NULL);
    result.status = fd < 0 ? fd : gyre__descriptor_adopt(op->loop, fd, false, &result.stream);
    finish_open(op, fd, result);
}

static int start_open(gyre_loop *loop, gyre__place at, const gyre_open_options *options, gyre__step_fn *step,
                      gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, at, NULL, sizeof(gyre__opening), cancel, cb, arg, &op);
    if (status == 0)
        gyre__open_start(op, options ? *options : (gyre_open_options){0}, step);
    return status;
}

int gyre_file_open(gyre_loop *loop, gyre_file *dir, const char *path, const gyre_open_options *options,
                   gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return start_open(loop, (gyre__place){dir, path}, options, gyre__finish_with_file, cancel, cb, arg);
}

int gyre_file_open_stream(gyre_loop *loop, gyre_file *dir, const char *path, const gyre_open_options *options,
                          gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return start_open(loop, (gyre__place){dir, path}, options, finish_with_stream, cancel, cb, arg);
}
