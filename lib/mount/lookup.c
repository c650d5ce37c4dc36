/*
 * Finding the file system that a path leads to, without waiting. With RESOLVE_CACHED the kernel uses only the names
 * that it has cached, and a file system is not told about an O_PATH descriptor.
 */
#include "mount/mount.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_SYMLINKS = 40
};

/** Fills in the mount and the attributes. @return The descriptor, or an error. */
static int probe(gyre_loop *loop, int dir, const char *path, int flags, gyre__lookup *found)
{
    struct open_how how = {.flags = (unsigned)(O_PATH | O_CLOEXEC | flags), .resolve = RESOLVE_CACHED};
    int fd = gyre__errno((int)syscall(SYS_openat2, dir, path, &how, sizeof how));
    int status = fd < 0 ? fd : gyre__stat_cached(fd, &found->info);
    if (status == 0)
        found->mount = gyre__mount_of_stat(loop, fd, &found->info);
    else if (fd >= 0)
        close(fd);
    return status < 0 ? status : fd;
}

/** @return The length of what comes before the last name in the first `length` bytes of `path`. */
static size_t parent_length(const char *path, size_t length)
{
    while (length > 0 && path[length - 1] != '/')
        length--;
    return length;
}

static size_t without_slashes(const char *path, size_t length)
{
    while (length > 0 && path[length - 1] == '/')
        length--;
    return length;
}

bool gyre__expand_symlink(int dir, const char *name, char path[PATH_MAX], size_t length)
{
    char text[PATH_MAX];
    ssize_t size = readlinkat(dir, name, text, sizeof text);
    if (size <= 0)
        return false;
    size_t start = text[0] == '/' ? 0 : parent_length(path, length), rest_bytes = strlen(path + length) + 1;
    if (start + (size_t)size + rest_bytes > PATH_MAX)
        return false;
    memmove(path + start + size, path + length, rest_bytes);
    memcpy(path + start, text, (size_t)size);
    return true;
}

static int probe_part(gyre_loop *loop, int dir, char *path, size_t length, int flags, gyre__lookup *found)
{
    char kept = path[length];
    path[length] = '\0';
    int fd = probe(loop, dir, path, flags, found);
    path[length] = kept;
    return fd;
}

static int status_of_probe(int fd)
{
    return fd < 0 ? fd : gyre__errno(close(fd));
}

gyre__mount *gyre__mount_of_root(gyre_loop *loop)
{
    gyre__lookup root = {0};
    status_of_probe(probe(loop, AT_FDCWD, "/", 0, &root));
    return root.mount;
}

/** A search for the longest cached part of a path, which drops one name after another from its end. */
typedef struct search {
    gyre_loop *loop;
    int dir, flags;
    char *path;
    size_t length;
    size_t uncached_length; /* Up to the name that was dropped last, if that is not cached and would be followed. */
    int symlinks;
} search;

static bool is_followed(const search *self)
{
    return !self->flags || self->path[self->length] != '\0';
}

/* Mount points are always cached, so the first name that is not belongs to the file system of the name before it. */
static gyre__frontier end_search(const search *self, gyre__mount *mount)
{
    /* On a remote file system, each name that is looked up in advance would cost another round trip. */
    bool may_leave = mount && mount->kind != GYRE__MOUNT_REMOTE && !mount->in_memory;
    return (gyre__frontier){mount, may_leave ? self->uncached_length : 0, false};
}

/** @return Whether the search goes on, with the symlink `fd` replaced by its text. If not, `end` is filled. */
static bool follow_symlink(search *self, int fd, const gyre__lookup *link, gyre__frontier *end)
{
    gyre__lookup beyond;
    int status = status_of_probe(probe_part(self->loop, self->dir, self->path, self->length, 0, &beyond));
    *end = status == 0 ? end_search(self, beyond.mount) : (gyre__frontier){.mount = link->mount};
    if (status == 0 || !link->mount || link->mount->kind == GYRE__MOUNT_REMOTE || self->symlinks++ >= MAX_SYMLINKS)
        return false;
    /* A long text has a block of its own, which may have to come from the disk. */
    bool text_is_cached = status != -EAGAIN || link->info.stx_blocks == 0 || link->mount->in_memory;
    if (gyre__mount_is_local(link->mount) && text_is_cached)
        return gyre__expand_symlink(fd, "", self->path, self->length);
    *end = (gyre__frontier){link->mount, self->length, true};
    return false;
}

gyre__frontier gyre__find_frontier(gyre_loop *loop, int dir, char path[PATH_MAX], int flags)
{
    search self = {.loop = loop, .dir = dir, .flags = flags, .path = path};
    for (self.length = without_slashes(path, strlen(path)); self.length > 0;) {
        gyre__lookup found;
        int fd = probe_part(loop, dir, path, self.length, O_NOFOLLOW, &found);
        if (fd < 0) {
            self.uncached_length = fd == -EAGAIN && is_followed(&self) ? self.length : 0;
            self.length = without_slashes(path, parent_length(path, self.length));
            continue;
        }
        gyre__frontier end = end_search(&self, found.mount);
        bool expanded = S_ISLNK(found.info.stx_mode) && is_followed(&self) && follow_symlink(&self, fd, &found, &end);
        close(fd);
        if (!expanded)
            return end;
        self.length = without_slashes(path, strlen(path));
        self.uncached_length = 0;
    }
    return end_search(&self, path[0] == '/' ? gyre__mount_of_root(loop) : gyre__mount_of(loop, dir));
}

void gyre__copy_path(char copy[PATH_MAX], const char *path, size_t length)
{
    *(char *)mempcpy(copy, path, gyre__min(length, PATH_MAX - 1)) = '\0';
}

bool gyre__look_up(gyre_loop *loop, gyre__target target, gyre__lookup *found)
{
    found->status = status_of_probe(probe(loop, target.dir, target.path, target.flags, found));
    if (found->status == 0)
        return true;
    char copy[PATH_MAX];
    gyre__copy_path(copy, target.path, strlen(target.path));
    gyre__frontier frontier = gyre__find_frontier(loop, target.dir, copy, target.flags);
    found->mount = frontier.mount;
    return frontier.length == 0;
}

const char *gyre__parent_path(const char *path, char parent[PATH_MAX])
{
    size_t length = parent_length(path, without_slashes(path, strlen(path)));
    gyre__copy_path(parent, path, length);
    return length > 0 ? parent : ".";
}
