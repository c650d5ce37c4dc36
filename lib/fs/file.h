/* Open files, and what every file operation shares. */
#ifndef GYRE_FS_FILE_H
#define GYRE_FS_FILE_H

#include "fd/range.h"
#include "mount/mount.h"

#include <gyre/path.h>

#include <limits.h>
#include <linux/openat2.h>

/*
 * A request holds only a descriptor's number, so each operation holds a reference to its file, as the owner does until
 * close.
 */
struct gyre_file {
    gyre__handle handle;
    gyre__source source;
    gyre__request closing;
    uint32_t type;  /* The S_IFMT bits of its mode. */
    bool truncated; /* It may have been truncated while it was open. */
};

/** A path under an open directory, or under the working directory if `file` is NULL. With no path, the file itself. */
typedef struct gyre__place {
    gyre_file *file;
    const char *path;
} gyre__place;

/**
 * The first member of a file operation's state. It holds references to its files, and has its own copy of the paths.
 */
typedef struct gyre__file_op {
    gyre__place at, to;
    gyre__mount *mount; /* The file system that its next call is for. */
    gyre__finding finding;
    gyre__link waiting;
    gyre__step_fn *next;
    union {
        size_t paced_bytes;
        int (*blocking)(gyre_op *op);
        struct gyre__worker_stat *stat;
    };
} gyre__file_op;

/** The most that one request moves. A cached read is copied on the loop's own thread, so it must be short. */
enum {
    GYRE__MAX_TRANSFER_BYTES = 4 << 20
};

/* file.c */

/** Makes a file of `fd`, whose type and file system are known. */
int gyre__file_create(gyre_loop *loop, int fd, uint32_t mode, gyre__mount *mount, bool truncated, gyre_file **file);

/** Whether a file can be read and written at offsets. The ring would ignore them, and wait for a pipe's input. */
bool gyre__has_offsets(int fd, uint32_t mode);

typedef struct gyre__descriptor_path {
    char text[40];
} gyre__descriptor_path;

/** A path that leads to an open file, for the system calls that take no descriptor. */
gyre__descriptor_path gyre__path_of(int fd);

/** Finds the absolute path, with no symlink in it, of a file. It blocks. @return Its length, or an error. */
int gyre__real_path(int dir, const char *path, char real_path[PATH_MAX]);

/* operation.c. Once the token has fired, each call that takes a `step` gives it the token's status instead. */

/** Begins an operation on an open file. */
int gyre__file_op_begin(gyre_file *file, size_t state_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre_op **op);

/** Begins an operation on a path, and on a second one unless `to` is NULL. */
int gyre__path_op_begin(gyre_loop *loop, gyre__place at, const gyre__place *to, size_t state_bytes, gyre_cancel *cancel,
                        gyre_cb *cb, void *arg, gyre_op **op);

static inline gyre__file_op *gyre__file_op_of(gyre_op *op)
{
    return (gyre__file_op *)op->state;
}

static inline int gyre__place_fd(gyre__place place)
{
    return place.file ? place.file->source.fd : AT_FDCWD;
}

/**
 * Runs `step`, which copies `bytes` or does like work on the loop's thread. A turn has a budget for such work, so
 * `step` runs either at once or in a later turn.
 */
void gyre__file_op_pace(gyre_op *op, size_t bytes, gyre__step_fn *step);

/**
 * Runs the first step of an operation on a path, under the same budget. The steps of a turn run together, just before
 * its submission. No user's code can change the working directory between them, so they share one look at that.
 */
void gyre__file_op_start(gyre_op *op, gyre__step_fn *step);

/** @return The file system of the directory where a place's path starts. */
gyre__mount *gyre__mount_of_start(gyre_loop *loop, gyre__place place);

/** Makes an operation wait in `queue` until gyre__file_op_resume() or its token. */
void gyre__file_op_wait(gyre_op *op, gyre__list *queue, gyre__step_fn *step);

/** Moves an operation from the queue that it waits in to the queue of those that wait for a later turn's budget. */
void gyre__file_op_resume(gyre_op *op);

/** Starts a request on the operation's `mount`. */
void gyre__file_op_submit(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step);

/** Runs `blocking` on a stand-in thread, as a call on the operation's `mount`, and gives `step` its result. */
void gyre__file_op_call(gyre_op *op, int (*blocking)(gyre_op *op), gyre__step_fn *step);

/*
 * These set the operation's `mount` to the file system that a call on a path would wait for, and return true. If part
 * of the path must first be looked up off the loop, they return false, and later call `again`, which repeats the call.
 */

bool gyre__file_op_look_up(gyre_op *op, gyre__target target, gyre__lookup *found, gyre__step_fn *again);

/** `flags` is 0 or O_NOFOLLOW. */
bool gyre__file_op_find(gyre_op *op, gyre__place place, int flags, gyre__step_fn *again);

/** For a call that makes or removes the last name of the path. */
bool gyre__file_op_find_parent(gyre_op *op, gyre__place place, gyre__step_fn *again);

/** @return Whichever file system is more likely to block a call that uses both, or the first if they are alike. */
static inline gyre__mount *gyre__slower_mount(gyre__mount *first, gyre__mount *second)
{
    return first && second && second->kind < first->kind && !gyre__mount_is_local(second) ? second : first;
}

void gyre__file_op_complete(gyre_op *op, gyre_result result);

/** The last step of an operation whose result is only a status. */
void gyre__file_op_finish(gyre_op *op, int status);

/* stat.c */

gyre_stat gyre__stat_of(const struct statx *answer);

/** Fills `info` for a path. `again` is as for gyre__file_op_look_up(). */
void gyre__stat_path(gyre_op *op, gyre__target target, gyre_stat *info, gyre__step_fn *again, gyre__step_fn *step);

/** Fills `info` for a descriptor on the operation's `mount`. */
void gyre__stat_fd(gyre_op *op, int fd, gyre_stat *info, gyre__step_fn *step);

/* open.c */

/** The first member of the state of an operation that opens files. */
typedef struct gyre__opening {
    gyre__file_op base;
    int dir;
    unsigned tries;
    const char *path;
    struct open_how how;
    gyre__step_fn *step;
    gyre__timer retry;
    gyre_stat info; /* Of the file that was opened, as gyre__stat_cached() gives it. */
    bool truncated;
    bool tries_start;     /* The path is `at`, and is first assumed to stay on the file system where it starts. */
    bool assumes_no_link; /* O_NOFOLLOW is gyre's own, and goes if the last name turns out to be a symlink. */
    bool follows_link;    /* It has. */
    bool (*admit)(gyre_op *op, gyre__step_fn *again); /* As gyre__compound_enter(). May be NULL. */
} gyre__opening;

/** Says what to open next. `path` must stay valid. */
void gyre__open_prepare(gyre_op *op, int dir, const char *path, gyre_open_options options, gyre__step_fn *step);

/** Opens the prepared path, and gives its step the descriptor. It is itself a step, and passes on an error. */
void gyre__open(gyre_op *op, int status);

/** Prepares and opens the operation's own path, as its first step. */
void gyre__open_start(gyre_op *op, gyre_open_options options, gyre__step_fn *step);

/** The last step of an operation that yields a file. */
void gyre__finish_with_file(gyre_op *op, int fd);

/* temporary.c */

enum {
    GYRE__RANDOM_LETTERS = 6,
    GYRE__MAX_NAME_TRIES = 100
};

/** Overwrites the end of `name` with random letters. */
void gyre__randomize_name(char *name);

#endif
