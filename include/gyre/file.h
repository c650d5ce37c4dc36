/*
 * Files, on the ring. A path is relative to the open folder `dir`, or to the working folder if that is NULL.
 * Paths are copied; other memory is borrowed until the callback runs.
 */
#ifndef GYRE_FILE_H
#define GYRE_FILE_H

#include <gyre/result.h>

#include <fcntl.h>
#include <sys/stat.h>

GYRE_BEGIN_DECLS

/** Zero means the default in every field: reading only. */
typedef struct gyre_open_options {
    int flags;     /**< As for open(2). O_CLOEXEC is always added. */
    unsigned mode; /**< Permissions of a new file, before the umask: 0666. */
    bool beneath;  /**< Refuses, with -EXDEV, a path or link that leads out of `dir`. */
} gyre_open_options;

/** What is known of a file. Times count from 1970. */
typedef struct gyre_stat {
    uint64_t device, inode;
    uint64_t size_bytes, allocated_bytes;
    uint32_t mode; /**< Type and permissions, for S_ISREG() and its kin. */
    uint32_t links, uid, gid;
    int64_t accessed_ns, modified_ns, changed_ns;
} gyre_stat;

/** Opens a file or folder. The result owns `file`. `options` may be NULL. */
int gyre_file_open(gyre_loop *loop, gyre_file *dir, const char *path, const gyre_open_options *options,
                   gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Makes a file of an open descriptor, and on success owns `fd`. */
int gyre_file_adopt(gyre_loop *loop, int fd, gyre_file **file);

/** Closes a file and frees it, once the operations already started on it have ended. */
int gyre_file_close(gyre_file *file, gyre_cb *cb, void *arg);

/** @return The descriptor, for what gyre has no call for. */
int gyre_file_fd(const gyre_file *file);

/** Fills `info` for an open file. */
int gyre_file_stat(gyre_file *file, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Fills `info` for a path, following a symbolic link. */
int gyre_path_stat(gyre_loop *loop, gyre_file *dir, const char *path, gyre_stat *info, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg);

/** Reads `size` bytes at `offset` into `data`. The result counts fewer only at the end of the file. */
int gyre_file_read(gyre_file *file, void *data, size_t size, uint64_t offset, gyre_cancel *cancel, gyre_cb *cb,
                   void *arg);

/**
 * Writes `size` bytes of a file, from `offset`, to a stream, as gyre_write() does. The file may be closed at once. If
 * it ends too soon, the write fails with -ENODATA and a short count.
 */
int gyre_write_file(gyre_stream *stream, gyre_file *file, uint64_t offset, uint64_t size, gyre_cancel *cancel,
                    gyre_cb *cb, void *arg);

GYRE_END_DECLS

#endif
