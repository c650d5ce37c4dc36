/* Watching files and directories, through one inotify instance per loop. */
#ifndef GYRE_WATCH_H
#define GYRE_WATCH_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

typedef struct gyre_watcher gyre_watcher;

/** Bits of gyre_change.kinds. */
enum {
    GYRE_CHANGE_CONTENT = 1 << 0,    /**< Written or truncated. */
    GYRE_CHANGE_ATTRIBUTES = 1 << 1, /**< Permissions, owner, times or link count. */
    GYRE_CHANGE_CREATED = 1 << 2,    /**< The name appeared, also by a move. */
    GYRE_CHANGE_REMOVED = 1 << 3,    /**< The name went away, also by a move. */
    GYRE_CHANGE_RESCAN = 1 << 4,     /**< Changes were lost: anything may have happened. */
    GYRE_CHANGE_CLOSED = 1 << 5,     /**< Closed by a writer. Only gyre_watcher_open_with_closes() reports it. */
};

typedef struct gyre_change {
    unsigned kinds;
    const char *name; /**< The entry of a watched directory, or "" for the watched file or directory itself. */
    int status;       /**< 0, or with GYRE_CHANGE_RESCAN the error that kept the watch from starting. */
} gyre_change;

/** Called for each change. `change` is valid only during the call. The function may close any watcher. */
typedef void gyre_change_fn(void *arg, const gyre_change *change);

/**
 * Calls `fn` for each change to an open file or directory, from now until the watcher is closed. The watcher follows
 * the file itself, not its name, and `file` may be closed at once.
 *
 * The kernel reports a removal only once no process has the file or directory open, so close `file`. Until then a file
 * gets GYRE_CHANGE_ATTRIBUTES for its link count of 0, and a directory gets nothing. If it must stay open, or is a
 * working directory, watch its parent too: that reports the removal of the name at once.
 *
 * If gyre_file_is_local() says 0, the watch starts in the background, and `fn` gets GYRE_CHANGE_RESCAN once it has.
 *
 * @return 0, or -ENOSPC or -EMFILE at the limits fs.inotify.max_user_watches and max_user_instances.
 */
GYRE_MUST_USE int gyre_watcher_open(gyre_file *file, gyre_change_fn *fn, void *arg, gyre_watcher **watcher);

/**
 * As gyre_watcher_open(), but also reports GYRE_CHANGE_CLOSED when a file that was opened for writing has lost its last
 * descriptor and mapping. That is the only report of writes through mmap.
 */
GYRE_MUST_USE int gyre_watcher_open_with_closes(gyre_file *file, gyre_change_fn *fn, void *arg, gyre_watcher **watcher);

/**
 * As gyre_watcher_open(), but reports only that the file, directory or symlink itself was moved or removed. For
 * anything but a directory, losing a name may come as GYRE_CHANGE_ATTRIBUTES.
 */
GYRE_MUST_USE int gyre_watcher_open_self(gyre_file *file, gyre_change_fn *fn, void *arg, gyre_watcher **watcher);

/** Frees a watcher. Its function is not called again. */
int gyre_watcher_close(gyre_watcher *watcher, gyre_cb *cb, void *arg);

/** Chooses whether the watcher keeps the loop running. A new one does. */
int gyre_watcher_ref(gyre_watcher *watcher);
int gyre_watcher_unref(gyre_watcher *watcher);

/**
 * Reports, inside this call, every change that was made before the loop received its latest input. A cache that calls
 * it before each lookup never serves content that was replaced before the request was sent. Only the first call after
 * each batch of input costs a system call.
 */
int gyre_watchers_catch_up(gyre_loop *loop);

GYRE_END_DECLS

#endif
