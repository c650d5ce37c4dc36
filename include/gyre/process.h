/*
 * Child processes. Starting one copies none of the parent's memory, and the loop reaps it as soon as it ends.
 *
 * A child gets the descriptors that it is given and no others, and the CPUs that its parent had before any pinning. It
 * starts with no signal blocked or ignored.
 */
#ifndef GYRE_PROCESS_H
#define GYRE_PROCESS_H

#include <gyre/result.h>

#include <sys/types.h>

GYRE_BEGIN_DECLS

typedef struct gyre_process gyre_process;

typedef enum gyre_child_fd_kind {
    GYRE_CHILD_DEFAULT, /**< The parent's own for 0, 1 and 2. The rest are closed. */
    GYRE_CHILD_NULL,    /**< /dev/null. */
    GYRE_CHILD_READS,   /**< A new pipe that the child reads. The parent's end goes to `*made`. */
    GYRE_CHILD_WRITES,  /**< A new pipe that the child writes. Likewise. */
    GYRE_CHILD_SOCKET,  /**< A new Unix socket, for both directions and for passing descriptors. Likewise. */
    GYRE_CHILD_FD,      /**< A copy of the parent's `fd`. If that is a stream's, it is made blocking as below. */
    GYRE_CHILD_STREAM,  /**< A copy of gyre_stream_share() of `stream`, made blocking if it becomes 0, 1 or 2. */
    GYRE_CHILD_SAME,    /**< The same as the child's lower descriptor `fd`, like the shell's 2>&1. */
} gyre_child_fd_kind;

/** What one of a child's descriptors is. */
typedef struct gyre_child_fd {
    gyre_child_fd_kind kind;
    int fd;
    gyre_stream *stream;
    gyre_stream **made; /**< Set only on success. The caller closes the stream, before or after the process. */
} gyre_child_fd;

#define GYRE_CHILD_FDS_LIMIT 64

/** Zero means the default in every field. */
typedef struct gyre_process_options {
    const char *program;            /**< What to run, if not `argv[0]`. */
    const char *const *environment; /**< All of it, as "NAME=value" up to a NULL: the parent's. */
    const char *folder;             /**< Where it starts, and where a relative program is looked up: the parent's. */
    unsigned descriptor_limit;      /**< Its soft RLIMIT_NOFILE: the parent's. */
    bool detached;                  /**< Gives it a session of its own, and lets it outlive its handle and the loop. */
    bool change_identity;           /**< Runs it as `user` and `group`, with no supplementary groups. */
    uid_t user;                     /**< Needs `change_identity`. 0 is root. */
    gid_t group;                    /**< Needs `change_identity`. Only root may have group 0. */
    gyre_child_fd fds[GYRE_CHILD_FDS_LIMIT]; /**< By their numbers in the child. */
} gyre_process_options;

/**
 * Starts a program with the arguments `argv`, which end in a NULL. No shell reads them. A name without a slash is
 * looked up in the child's PATH, or in the parent's if the child has none. `options` may be NULL.
 *
 * The call waits for the child's exec, so that it can report a failure. The loop is therefore blocked while the kernel
 * finds and loads the program, which takes long on a slow file system. If SIGCHLD is ignored, the call gives it its
 * default disposition, since the exit status would otherwise be lost.
 *
 * A GYRE_CHILD_STREAM must have no writes queued, since the child's output would overtake them. Wait in gyre_drain()
 * first.
 *
 * @return 0 once the program runs; the error of exec, such as -ENOENT, -EACCES or -ENOEXEC; -ENOTDIR if `folder` is
 *   missing; -EBUSY if a stream has writes queued; or -EINVAL if `user` or `group` is -1 or breaks its rule. After an
 *   error there is no child.
 */
GYRE_MUST_USE int gyre_process_spawn(gyre_loop *loop, const char *const *argv, const gyre_process_options *options,
                                     gyre_process **process);

/**
 * Waits until the child has ended, which it may have already. The result's `count` is its exit status, or as in a shell
 * 128 plus the signal that killed it. Its pipes may still hold output. Cancelling ends only the wait.
 *
 * The status is -ECHILD if the program has reaped the child by itself.
 *
 * @return 0, or -EBUSY while another wait is pending.
 */
int gyre_process_wait(gyre_process *process, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** @return The signal that killed the child, or 0 if it exited or still runs. */
int gyre_process_killed_by(const gyre_process *process);

/**
 * Sends a signal. It cannot reach another process that has reused the ID.
 *
 * @return 0, or -ESRCH once the child has been reaped.
 */
int gyre_process_kill(gyre_process *process, int signal);

/**
 * Cancels a pending wait, waits for the child to end, and frees the handle. A child that still runs after the loop's
 * `linger_ns` is killed, and the callback gets -ETIMEDOUT. Destroying the loop kills the children whose handles are
 * open.
 *
 * A detached child is neither waited for nor killed. It is reaped when it ends, even after the loop has.
 */
int gyre_process_close(gyre_process *process, gyre_cb *cb, void *arg);

/** @return The child's process ID. A handle that is not open gives a negative errno, which must not reach kill(). */
pid_t gyre_process_id(const gyre_process *process);

/** Chooses whether a pending wait keeps the loop running. On a new process it does. */
int gyre_process_ref(gyre_process *process);
int gyre_process_unref(gyre_process *process);

GYRE_END_DECLS

#endif
