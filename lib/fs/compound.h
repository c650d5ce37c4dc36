/*
 * Compound operations: those on a path that open descriptors for their own use, such as reading a whole file.
 *
 * A loop runs only so many at once on each file system, and the rest wait their turn in order. So a caller may start
 * any number without using up the process's descriptors.
 */
#ifndef GYRE_FS_COMPOUND_H
#define GYRE_FS_COMPOUND_H

#include "fs/file.h"

enum {
    GYRE__MAX_HELD = 3
};

/** The first member of a compound operation's state. */
typedef struct gyre__compound {
    gyre__opening opening;
    gyre__quota *quota; /* Set while the operation counts against a quota. */
    gyre__request shielded;
    gyre__step_fn *next;
    gyre_result result;
    int held_count;
    struct {
        int fd;
        bool truncated;
        gyre__mount *mount;
    } held[GYRE__MAX_HELD];
} gyre__compound;

/**
 * Asks to run on the operation's `mount`. Readers have their own queue, so that they never wait behind writers.
 * An operation that has moved to another file system gives up its place on the last one.
 *
 * @return Whether it may go on at once. If not, `step` is called when it may, unless it is NULL.
 */
bool gyre__compound_enter(gyre_op *op, bool writes, gyre__step_fn *step);

/** Waits until the operation may run, then opens the operation's own path as gyre__compound_open() does. */
void gyre__compound_start(gyre_op *op, gyre_open_options options, gyre__step_fn *step);

/** Opens a path, gives `step` the descriptor, and holds that until the operation ends. */
void gyre__compound_open(gyre_op *op, int dir, const char *path, gyre_open_options options, gyre__step_fn *step);

/** Starts a request that the token does not cancel. */
void gyre__compound_shield(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step);

/** Closes the newest descriptor held. */
void gyre__compound_close(gyre_op *op, gyre__step_fn *step);

/** Closes what is held, then completes. */
void gyre__compound_complete(gyre_op *op, gyre_result result);

/** The last step of a compound operation whose result is only a status. */
void gyre__compound_finish(gyre_op *op, int status);

/** The first member of the state of a compound operation that writes a file. */
typedef struct gyre__writing {
    gyre__compound compound;
    int fd;
    const char *data; /* What is still to be written, at `offset`. */
    size_t size;
    uint64_t offset;
    gyre__step_fn *step;
} gyre__writing;

/** Begins an operation that writes `data` to a path. Without a callback it copies the data. */
int gyre__writing_begin(gyre_loop *loop, gyre__place at, const void *data, size_t size, size_t state_bytes,
                        gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre_op **op);

/** Writes all that is still to be written, and gives `step` the status. */
void gyre__write_all(gyre_op *op, gyre__step_fn *step);

#endif
