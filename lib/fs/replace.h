/* Replacing and copying. The content goes into a temporary file beside the destination, which is then renamed. */
#ifndef GYRE_FS_REPLACE_H
#define GYRE_FS_REPLACE_H

#include "fs/compound.h"

#define GYRE__TEMPORARY_PATTERN ".gyre-XXXXXX"

/** The first member of the state of a replace or a copy. Its `writing` is to the temporary file. */
typedef struct gyre__replacement {
    gyre__writing writing;
    gyre_replace_options options;
    bool durable;
    void (*fill)(gyre_op *op); /* Writes the content, and then calls gyre__replacement_finish(). */

    gyre__place destination; /* Once its directory is open, the path is only the last name. */
    char *real_path;         /* Where a symlink led. */
    gyre__mount *mount;
    int directory, tries, status;
    char temporary_name[sizeof GYRE__TEMPORARY_PATTERN];
    bool temporary_exists;
    gid_t first_gid; /* The group that the temporary file gets when it is created. */

    gyre_stat old;
    bool has_old;

    bool sets_mode;         /* The permissions come from the options, a copy's source or the old file. */
    bool keeps_permissions; /* They are the old file's. */
    bool inherits_acl;      /* The temporary file may get an ACL from its directory, which must be removed. */
    mode_t mode;
    struct gyre__acl *acl; /* Of the file that `mode` is from, or NULL. */
    gyre__step_fn *after_acl;
    gyre__descriptor_path directory_path;
} gyre__replacement;

/** Creates the temporary file and calls `fill`, unless `status` is an error. */
void gyre__replacement_start(gyre_op *op, int status);

/** As gyre__replacement_start(). Unless the options have a mode, the new file gets `mode` and the ACL of `source`. */
void gyre__replacement_start_like(gyre_op *op, int source, mode_t mode);

/** Puts the new file in place, or removes it if `status` is an error, and completes the operation. */
void gyre__replacement_finish(gyre_op *op, int status);

static inline int gyre__check_regular(const gyre_stat *info)
{
    if (S_ISREG(info->mode))
        return 0;
    return S_ISDIR(info->mode) ? -EISDIR : -EINVAL;
}

#endif
