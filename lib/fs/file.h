/* Open files, and what every file operation shares. */
#ifndef GYRE_FS_FILE_H
#define GYRE_FS_FILE_H

#include "io/writer.h"

#include <gyre/file.h>

/* A request holds only a descriptor's number, so each operation is a user of its file, as the owner is until close. */
struct gyre_file {
    gyre__handle handle;
    gyre__source source;
    gyre__request closing;
};

/** The first member of a file operation's state. */
typedef struct gyre__file_op {
    gyre_file *file; /* What it works on or in; NULL for the working folder. */
    char *path;      /* Its own copy, or NULL. */
} gyre__file_op;

/** Begins an operation on an open file. */
int gyre__file_op_begin(gyre_file *file, size_t state_bytes, gyre_cancel *cancel, gyre_cb *cb, void *arg, gyre_op **op);

/** Begins an operation on a path under `dir`, which may be NULL. */
int gyre__path_op_begin(gyre_loop *loop, gyre_file *dir, const char *path, size_t state_bytes, gyre_cancel *cancel,
                        gyre_cb *cb, void *arg, gyre_op **op);

/** @return The descriptor of the operation's file or folder, or AT_FDCWD. */
int gyre__file_op_fd(gyre_op *op);

void gyre__file_op_complete(gyre_op *op, gyre_result result);

typedef struct gyre__descriptor_path {
    char text[40];
} gyre__descriptor_path;

/** A path that leads to an open file, for the system calls that take no descriptor. */
gyre__descriptor_path gyre__path_of(int fd);

#endif
