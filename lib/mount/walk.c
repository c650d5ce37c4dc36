/*
 * Following a path beyond the kernel's cache of names. Any name there may be a symlink into another file system, and a
 * call that hung in that one must not count against the one that holds the symlink. So the names are looked up first,
 * one at a time and without following them, which can wait only for the file system that each is in.
 */
#include "mount/mount.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    /* The kernel may drop a name again, so a walk needs a bound. */
    MAX_STEPS = 256
};

typedef struct walk {
    gyre_loop *loop;
    gyre__request request, *owner;
    gyre__complete_fn *complete;
    gyre__finding *finding;
    int dir, flags;
    unsigned steps;
    bool cancelled;
    char *path; /* With the symlinks so far replaced by their text. */
    char *name; /* The part of it that is being looked up. */
    struct statx unused;
} walk;

static void finish(walk *self, int status)
{
    gyre__request *owner = self->owner;
    gyre__complete_fn *complete = self->complete;
    free(self->path);
    free(self->name);
    gyre__ring_end_diversion(self->loop->ring, owner);
    gyre__give_with_request(self->loop, self, sizeof *self);
    complete(owner, status, 0);
}

static bool replace_text(char **text, const char *with, size_t length)
{
    free(*text);
    *text = strndup(with, length);
    return *text != NULL;
}

static int read_symlink(gyre__request *request)
{
    walk *self = GYRE__OWNER(request, walk, request);
    char path[PATH_MAX];
    gyre__copy_path(path, self->path, strlen(self->path));
    if (!gyre__expand_symlink(self->dir, self->name, path, strlen(self->name)))
        return -ELOOP;
    self->name[0] = '\0';
    return replace_text(&self->path, path, PATH_MAX) ? 0 : -ENOMEM;
}

static void on_step(gyre__request *request, int result, unsigned flags);

static int start_step(walk *self, const char *path, gyre__frontier frontier)
{
    if (!replace_text(&self->path, path, PATH_MAX) || !replace_text(&self->name, path, frontier.length))
        return -ENOMEM;
    if (frontier.is_symlink)
        return gyre__mount_call(self->loop, frontier.mount, &self->request, read_symlink, on_step);
    gyre__sqe entry = {
        .opcode = IORING_OP_STATX,
        .fd = self->dir,
        .addr = (uintptr_t)self->name,
        .statx_flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
        .off = (uintptr_t)&self->unused,
    };
    gyre__mount_start(self->loop, frontier.mount, &self->request, &entry, on_step);
    return 0;
}

static bool is_same_name(const walk *self, const char *path, gyre__frontier frontier)
{
    return self->name && !frontier.is_symlink && strlen(self->name) == frontier.length &&
           memcmp(self->name, path, frontier.length) == 0;
}

/* A name that stays out of the cache, as a security module can make it, ends the walk. */
static void advance(walk *self, const char *path_so_far)
{
    char path[PATH_MAX];
    gyre__copy_path(path, path_so_far, strlen(path_so_far));
    gyre__frontier frontier = gyre__find_frontier(self->loop, self->dir, path, self->flags);
    self->finding->mount = frontier.mount;
    bool ended = frontier.length == 0 || is_same_name(self, path, frontier) || ++self->steps > MAX_STEPS;
    int status = ended ? 0 : start_step(self, path, frontier);
    if (ended || status < 0)
        finish(self, status);
}

/* If a name cannot be looked up, the call itself will fail there, and say why. */
static void on_step(gyre__request *request, int result, unsigned flags)
{
    (void)flags;
    walk *self = GYRE__OWNER(request, walk, request);
    if (self->cancelled)
        finish(self, -ECANCELED);
    else if (result < 0)
        finish(self, result == -ENOMEM ? result : 0);
    else
        advance(self, self->path);
}

static void on_cancel(gyre__request *proxy, int status, unsigned flags)
{
    (void)status, (void)flags;
    walk *self = GYRE__OWNER(proxy, walk, request);
    self->cancelled = true;
    gyre__ring_cancel(self->loop->ring, &self->request);
}

static void start_walk(const walk *wanted, const char *path)
{
    walk *self = gyre__take_with_request(wanted->loop, sizeof *self);
    if (!self) {
        wanted->complete(wanted->owner, -ENOMEM, 0);
        return;
    }
    *self = *wanted;
    gyre__ring_divert(self->loop->ring, self->owner, &self->request, on_cancel);
    advance(self, path);
}

bool gyre__find(gyre_loop *loop, gyre__target target, gyre__finding *finding, gyre__lookup *found,
                gyre__request *request, gyre__complete_fn *complete)
{
    bool sure = gyre__look_up(loop, target, found), walked = finding->walked;
    finding->walked = !sure && !walked;
    if (!sure && walked)
        found->mount = finding->mount;
    if (sure || walked)
        return true;
    walk wanted = {.loop = loop, .owner = request, .complete = complete, .finding = finding};
    wanted.dir = target.dir;
    wanted.flags = target.flags;
    start_walk(&wanted, target.path);
    return false;
}
