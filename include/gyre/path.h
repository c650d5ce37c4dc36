/*
 * Files by name. The rules of gyre/file.h for paths, memory, errors and order apply here too.
 *
 * A call follows a symlink at the end of its path where the system call of its name does.
 */
#ifndef GYRE_PATH_H
#define GYRE_PATH_H

#include <gyre/file.h>

GYRE_BEGIN_DECLS

/** These fill `info`: stat for a file, lstat for a symlink itself, and statfs for the file's file system. */
GYRE_MUST_USE int gyre_path_stat(gyre_loop *loop, gyre_file *dir, const char *path, gyre_stat *info,
                                 gyre_cancel *cancel, gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_path_lstat(gyre_loop *loop, gyre_file *dir, const char *path, gyre_stat *info,
                                  gyre_cancel *cancel, gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_path_statfs(gyre_loop *loop, gyre_file *dir, const char *path, gyre_statfs *info,
                                   gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Succeeds if the effective user may do all of `wanted`: F_OK, or any of R_OK, W_OK and X_OK. */
GYRE_MUST_USE int gyre_path_access(gyre_loop *loop, gyre_file *dir, const char *path, int wanted, gyre_cancel *cancel,
                                   gyre_cb *cb, void *arg);

/**
 * Readlink finds a symlink's target, and realpath finds a file's absolute path with all symlinks resolved. The result
 * owns a string of `count` bytes at `data`, from malloc.
 */
GYRE_MUST_USE int gyre_path_readlink(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel,
                                     gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_path_realpath(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel,
                                     gyre_cb *cb, void *arg);

/** Lists a whole directory, with the result of gyre_file_list(). It fails with -ENOBUFS past 1 GiB of entries. */
GYRE_MUST_USE int gyre_path_list(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb,
                                 void *arg);

/* These match the calls of the same name in gyre/file.h. lchown and lutimes change a symlink itself. */
GYRE_MUST_USE int gyre_path_truncate(gyre_loop *loop, gyre_file *dir, const char *path, uint64_t size,
                                     gyre_cancel *cancel, gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_path_chmod(gyre_loop *loop, gyre_file *dir, const char *path, unsigned mode, gyre_cancel *cancel,
                                  gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_path_chown(gyre_loop *loop, gyre_file *dir, const char *path, uint32_t uid, uint32_t gid,
                                  gyre_cancel *cancel, gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_path_lchown(gyre_loop *loop, gyre_file *dir, const char *path, uint32_t uid, uint32_t gid,
                                   gyre_cancel *cancel, gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_path_utimes(gyre_loop *loop, gyre_file *dir, const char *path, int64_t accessed_ns,
                                   int64_t modified_ns, gyre_cancel *cancel, gyre_cb *cb, void *arg);
GYRE_MUST_USE int gyre_path_lutimes(gyre_loop *loop, gyre_file *dir, const char *path, int64_t accessed_ns,
                                    int64_t modified_ns, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Makes a directory. `mode` is its permissions before the umask, and 0 means 0777. */
GYRE_MUST_USE int gyre_path_mkdir(gyre_loop *loop, gyre_file *dir, const char *path, unsigned mode, gyre_cancel *cancel,
                                  gyre_cb *cb, void *arg);

/** Rmdir removes an empty directory, and unlink removes any other kind of file. */
int gyre_path_rmdir(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg);
int gyre_path_unlink(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Renames or moves a file. `flags` is 0, or a RENAME_ flag of renameat2(2). */
GYRE_MUST_USE int gyre_path_rename(gyre_loop *loop, gyre_file *dir, const char *path, gyre_file *to_dir,
                                   const char *to_path, unsigned flags, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Makes `to_path` a hard link to the file at `path`. */
GYRE_MUST_USE int gyre_path_link(gyre_loop *loop, gyre_file *dir, const char *path, gyre_file *to_dir,
                                 const char *to_path, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Makes `path` a symlink to `target`. */
GYRE_MUST_USE int gyre_path_symlink(gyre_loop *loop, const char *target, gyre_file *dir, const char *path,
                                    gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Makes a file or directory that only its owner can use, with a new, unique name. `pattern` ends in "XXXXXX", is
 * borrowed, and on success holds the path. The result of gyre_path_mkstemp() owns `file`, open to read and write.
 */
GYRE_MUST_USE int gyre_path_mkstemp(gyre_loop *loop, gyre_file *dir, char *pattern, gyre_cancel *cancel, gyre_cb *cb,
                                    void *arg);
GYRE_MUST_USE int gyre_path_mkdtemp(gyre_loop *loop, gyre_file *dir, char *pattern, gyre_cancel *cancel, gyre_cb *cb,
                                    void *arg);

/**
 * Reads a whole file, also one that does not know its size, as in /proc. The result owns `count` bytes at `data`, from
 * malloc and followed by a zero byte.
 *
 * It fails with -EFBIG past `limit_bytes`, where 0 means 2 GiB, and with -ESPIPE for a pipe or terminal.
 */
GYRE_MUST_USE int gyre_path_read(gyre_loop *loop, gyre_file *dir, const char *path, size_t limit_bytes,
                                 gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Zero means the default in every field. */
typedef struct gyre_write_options {
    unsigned mode;  /**< Permissions of a new file, before the umask: 0666. */
    bool exclusive; /**< Fails with -EEXIST if the name is taken. */
} gyre_write_options;

/**
 * Creates or truncates a file and writes `data` to it, as Node's writeFile does. `options` may be NULL. The result
 * counts the bytes written, also after a failure. A pipe or terminal gives -ESPIPE.
 *
 * A reader or a crash can find the file partly written. Where that matters, use gyre_path_replace().
 */
GYRE_MUST_USE int gyre_path_write(gyre_loop *loop, gyre_file *dir, const char *path, const void *data, size_t size,
                                  const gyre_write_options *options, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Zero means the default in every field. */
typedef struct gyre_replace_options {
    /** Exact permissions, with no ACL. Else those of a copy's source, or of the old file, or 0666 less the umask. */
    unsigned mode;
    bool exclusive; /**< Fails with -EEXIST where the name is taken. */
} gyre_replace_options;

/**
 * Makes `data` the whole content of a file, atomically and durably: readers and a crash see the old file or the new,
 * and success means that the new one is on disk. `options` may be NULL.
 *
 * A symlink is followed, and gives -ENOENT if its target does not exist. The file keeps its owner and permissions as
 * far as the user and the file system allow. Where they cannot be kept, the new file grants less access than the old
 * one, never more. Anything but a regular file is refused, with -EISDIR or -EINVAL. A failure or cancel leaves the old
 * file and no temporary one, unless it was the last step, syncing the directory, that failed.
 */
GYRE_MUST_USE int gyre_path_replace(gyre_loop *loop, gyre_file *dir, const char *path, const void *data, size_t size,
                                    const gyre_replace_options *options, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Copies a regular file, with its rwx permissions, its ACL and its holes. As in gyre_path_replace(), the copy appears
 * atomically once it is complete, but it is not synced. The result counts its size. Where the file system can, as Btrfs
 * and XFS do, a copy of more than 512 KiB shares the source's blocks.
 */
GYRE_MUST_USE int gyre_path_copy(gyre_loop *loop, gyre_file *dir, const char *path, gyre_file *to_dir,
                                 const char *to_path, const gyre_replace_options *options, gyre_cancel *cancel,
                                 gyre_cb *cb, void *arg);

GYRE_END_DECLS

#endif
