/*
 * Errands: operations on a path that open descriptors for their own use.
 *
 * A loop runs only so many of each kind at once, and the rest wait their turn in order. So a caller may start any
 * number without using up the process's descriptors.
 */
#ifndef GYRE_FS_ERRAND_H
#define GYRE_FS_ERRAND_H

#include "fs/file.h"

/** Each kind has its own queue, so that quick work never waits behind slow. */
typedef enum gyre__errand_kind {
    GYRE__LOOK_UP,
    GYRE__LOAD,
    GYRE__STORE,
    GYRE__ERRAND_KINDS,
} gyre__errand_kind;

enum {
    GYRE__MAX_HELD = 3
};

/** The first member of an errand's state. */
typedef struct gyre__errand {
    gyre__opening opening;
    struct gyre__gate *gate; /* Set once it has been let in. */
    gyre__link waiting;
    gyre__request shielded;
    gyre__step_fn *next;
    gyre_result result;
    int first_flags, held_count;
    struct {
        int fd;
        bool path_only;
    } held[GYRE__MAX_HELD];
} gyre__errand;

/** Waits for the errand's turn, then opens its path as gyre__errand_open() does. */
void gyre__errand_start(gyre_op *op, gyre__errand_kind kind, int flags, gyre__step_fn *step);

/** Opens a path, gives `step` the descriptor, and holds that until the errand ends. */
void gyre__errand_open(gyre_op *op, int dir, const char *path, gyre_open_options options, gyre__step_fn *step);

/** Starts a request that the token does not cancel. */
void gyre__errand_shield(gyre_op *op, const gyre__sqe *sqe, gyre__step_fn *step);

/** Closes the newest descriptor held. */
void gyre__errand_close(gyre_op *op, gyre__step_fn *step);

/** Closes what is held, then completes. */
void gyre__errand_complete(gyre_op *op, gyre_result result);

/** The last step of an errand whose result is only a status. */
void gyre__errand_finish(gyre_op *op, int status);

#endif
