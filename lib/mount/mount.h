/*
 * The one place that decides how a call on a file system runs, so that none of them blocks the loop:
 *
 * 1. Inline, if it cannot wait: cached names and data on a local file system.
 * 2. On a kernel worker, if it has an opcode.
 * 3. On a stand-in thread otherwise, and for the close of a program that may have been written.
 *
 * Each file system runs only GYRE__MOUNT_SHARE calls of the last two kinds at once. The rest wait in a queue here,
 * where gyre__ring_cancel() ends them without the kernel's help.
 */
#ifndef GYRE_MOUNT_MOUNT_H
#define GYRE_MOUNT_MOUNT_H

#include "base/table.h"
#include "loop/loop.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    GYRE__MOUNT_SHARE = 16
};

typedef enum gyre__mount_kind {
    GYRE__MOUNT_REMOTE,   /* Any call may wait: FUSE, network file systems, /proc, /sys and whatever is not known. */
    GYRE__MOUNT_BLOCKING, /* On this machine, but even a read may wait: overlayfs, which can be on anything, or ZFS. */
    GYRE__MOUNT_LOCAL,    /* Cached names and data can be used without waiting. */
    GYRE__MOUNT_SIMPLE,   /* Local, with no reflinks and no work to do when a written file is closed: ext4 and tmpfs. */
} gyre__mount_kind;

/** Counts the calls or operations that are running, and queues those that wait for one to end. */
typedef struct gyre__quota {
    gyre__list waiting;
    unsigned used;
} gyre__quota;

/** A file system, which all of its bind mounts share. It lasts as long as its loop. NULL stands for an unknown one. */
typedef struct gyre__mount {
    gyre__entry entry;
    gyre__mount_kind kind;
    uint64_t ids[8]; /* The mounts for which `kind` was last looked up. */
    unsigned next_id;
    uint64_t checked_ns;

    gyre__quota calls;
    gyre__quota readers, writers; /* Operations that open descriptors for their own use. See fs/compound.h. */
    bool has_workers;
    bool in_memory; /* The kernel has every name cached, as in tmpfs. */
} gyre__mount;

static inline bool gyre__mount_is_local(const gyre__mount *mount)
{
    return mount && mount->kind >= GYRE__MOUNT_LOCAL;
}

/* mount.c. None of these waits. */

/** Takes the place of fstat(). On a file system that is not local, only the file's type is sure to be current. */
int gyre__stat_cached(int fd, struct statx *info);

/** @return The file system of an open file. */
gyre__mount *gyre__mount_of(gyre_loop *loop, int fd);

/** As gyre__mount_of(), given what gyre__stat_cached() said of `fd`. */
gyre__mount *gyre__mount_of_stat(gyre_loop *loop, int fd, const struct statx *info);

/** Prepares a zeroed record. By itself it stands for a remote file system with a share of its own. */
void gyre__mount_init(gyre__mount *mount);

/* lookup.c. None of these waits either. */

typedef struct gyre__lookup {
    gyre__mount *mount; /* Where the path ends, or else where the kernel's cache of names ends. */
    int status;         /* 0 if the whole path is cached, and then `info` is filled. */
    struct statx info;
} gyre__lookup;

/** A path as a call uses it. `flags` is O_NOFOLLOW if the call does not follow a symlink at its end, or else 0. */
typedef struct gyre__target {
    int dir;
    const char *path;
    int flags;
} gyre__target;

/**
 * Finds the file system that a call on a path would wait for.
 *
 * @return Whether that is certain. It is not if the path goes on beyond what is cached, and may meet a symlink there.
 */
bool gyre__look_up(gyre_loop *loop, gyre__target target, gyre__lookup *found);

/** @return The file system of the root directory. */
gyre__mount *gyre__mount_of_root(gyre_loop *loop);

/** Copies the directory part of a path, with its last slash. A call that makes or removes a name waits for that. */
const char *gyre__parent_path(const char *path, char parent[PATH_MAX]);

/** Where the cached part of a path ends. */
typedef struct gyre__frontier {
    gyre__mount *mount;
    size_t length;   /* Of the path up to the end of a name that could lead to another file system, or 0. */
    bool is_symlink; /* That name is cached, but reading its text may wait. */
} gyre__frontier;

/** Replaces the symlinks in `path` with their text as it goes. */
gyre__frontier gyre__find_frontier(gyre_loop *loop, int dir, char path[PATH_MAX], int flags);

/** Replaces a symlink, which the first `length` bytes of `path` name and so do `dir` and `name`, with its text. */
bool gyre__expand_symlink(int dir, const char *name, char path[PATH_MAX], size_t length);

void gyre__copy_path(char copy[PATH_MAX], const char *path, size_t length);

/* walk.c */

/** What gyre__find() keeps between two calls. It starts zeroed. */
typedef struct gyre__finding {
    gyre__mount *mount;
    bool walked;
} gyre__finding;

/**
 * As gyre__look_up(), but where that is not certain it first has the rest of the path looked up off the loop.
 *
 * @return Whether `found` is filled. If not, `complete` is called, perhaps at once, and unless it gets an error the
 *   caller repeats this call. Until then `request` is busy, and can be cancelled.
 */
bool gyre__find(gyre_loop *loop, gyre__target target, gyre__finding *finding, gyre__lookup *found,
                gyre__request *request, gyre__complete_fn *complete);

/* dispatch.c. A request is busy from each of these calls until `complete`, and gyre__ring_cancel() applies to it. */

/**
 * Takes the place of gyre__ring_start() for every request that names a file or path: read, write, sync, splice from a
 * file, close, connect to a Unix path, and so on. If no kernel worker can be started, the result is -ENOMEM.
 */
void gyre__mount_start(gyre_loop *loop, gyre__mount *mount, gyre__request *request, const gyre__sqe *sqe,
                       gyre__complete_fn *complete);

/** Takes memory, and a place in the request table. */
void *gyre__take_with_request(gyre_loop *loop, size_t size);
void gyre__give_with_request(gyre_loop *loop, void *object, size_t size);

/** Runs on a stand-in thread, so it may block and may not touch the loop. @return The request's result. */
typedef int gyre__blocking_fn(gyre__request *request);

/** Runs a call that has no opcode. Once it has begun, a cancel does not stop it. @return 0 or -ENOMEM. */
int gyre__mount_call(gyre_loop *loop, gyre__mount *mount, gyre__request *request, gyre__blocking_fn *fn,
                     gyre__complete_fn *complete);

/** Whether close(2) cannot wait. `truncated` says whether the file may have been truncated while it was open. */
bool gyre__close_is_quick(const gyre__mount *mount, int fd, bool truncated);

/** Takes the place of close(2) for a descriptor of any kind, when nobody needs the result. */
void gyre__close_in_background(gyre_loop *loop, int fd);

#endif
