/*
 * The steps are in the order that they run: look at the old file, open the directory, read the old file's ACL, look for
 * a default ACL, create the temporary file, fill it, set its attributes, sync it, close it, rename it, sync the
 * directory.
 */
#include "fs/replace.h"

#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char acl_name[] = "system.posix_acl_access";
static const char default_acl_name[] = "system.posix_acl_default";

/* With an ACL, the mode's group bits are its mask. The mode alone would give those rights to the file's whole group. */
typedef struct gyre__acl {
    char path[sizeof(gyre__descriptor_path) + NAME_MAX + 1]; /* Of the file whose ACL is being read. */
    uint32_t size;
    char value[4 + 8 * 1024]; /* A header and 1,024 entries. */
} gyre__acl;

static void end(gyre_op *op, int ignored)
{
    (void)ignored;
    gyre__replacement *self = gyre_op_state(op);
    free(self->real_path);
    free(self->acl);
    gyre__compound_complete(
        op, (gyre_result){.status = self->status, .count = self->status < 0 ? 0 : self->writing.offset});
}

static void unlink_temporary(gyre_op *op, gyre__step_fn *step)
{
    const gyre__replacement *self = gyre_op_state(op);
    gyre__sqe entry = {.opcode = IORING_OP_UNLINKAT, .fd = self->directory, .addr = (uintptr_t)self->temporary_name};
    gyre__compound_shield(op, &entry, step);
}

static void clean_up(gyre_op *op, int status)
{
    gyre__replacement *self = gyre_op_state(op);
    self->status = status;
    if (self->temporary_exists)
        unlink_temporary(op, end);
    else
        end(op, 0);
}

/** Ends the operation if a step has failed. */
static bool failed(gyre_op *op, int result)
{
    if (result < 0)
        clean_up(op, result);
    return result < 0;
}

static void on_old_found(gyre_op *op, int status);
static void open_directory(gyre_op *op);
static void on_directory_opened(gyre_op *op, int fd);
static void on_temporary_created(gyre_op *op, int fd);
static void sync_temporary(gyre_op *op, int status);
static void close_temporary(gyre_op *op, int status);
static void rename_temporary(gyre_op *op, int status);
static void on_renamed(gyre_op *op, int status);
static void on_named(gyre_op *op, int status);

static void choose_mode(gyre__replacement *self, mode_t mode)
{
    self->mode = mode;
    self->sets_mode = true;
}

static bool has_acl(const gyre__replacement *self)
{
    return self->acl && self->acl->size > 0;
}

static void on_acl_read(gyre_op *op, int size)
{
    gyre__replacement *self = gyre_op_state(op);
    self->acl->size = size > 0 ? (uint32_t)size : 0;
    bool absent = size == -ENODATA || size == -EOPNOTSUPP;
    self->after_acl(op, size >= 0 || absent ? 0 : size);
}

/* Reads the ACL of `fd`, or of `name` in that directory unless `name` is NULL. */
static void read_acl(gyre_op *op, int fd, const char *name, gyre__step_fn *step)
{
    gyre__replacement *self = gyre_op_state(op);
    gyre__acl *acl = self->acl = self->acl ?: malloc(sizeof *acl);
    if (!acl) {
        step(op, -ENOMEM);
        return;
    }
    gyre__sqe entry = {
        .opcode = name ? IORING_OP_GETXATTR : IORING_OP_FGETXATTR,
        .fd = fd,
        .addr = (uintptr_t)acl_name,
        .addr2 = (uintptr_t)acl->value,
        .len = sizeof acl->value,
    };
    if (name) {
        snprintf(acl->path, sizeof acl->path, "%s/%s", gyre__path_of(fd).text, name);
        entry.addr3 = (uintptr_t)acl->path;
    }
    self->after_acl = step;
    gyre__file_op_submit(op, &entry, on_acl_read);
}

void gyre__replacement_start_like(gyre_op *op, int source, mode_t mode)
{
    gyre__replacement *self = gyre_op_state(op);
    if (self->options.mode) {
        gyre__replacement_start(op, 0);
        return;
    }
    choose_mode(self, mode & ACCESSPERMS);
    read_acl(op, source, NULL, gyre__replacement_start);
}

void gyre__replacement_start(gyre_op *op, int status)
{
    gyre__replacement *self = gyre_op_state(op);
    if (self->options.mode)
        choose_mode(self, self->options.mode & ALLPERMS);
    gyre__place at = self->destination;
    if (!failed(op, status))
        gyre__stat_path(op, (gyre__target){gyre__place_fd(at), at.path, O_NOFOLLOW}, &self->old,
                        gyre__replacement_start, on_old_found);
}

/* The kernel follows the symlink, so that its rules for symlinks in shared directories hold. */
static int resolve_symlink(gyre_op *op)
{
    gyre__replacement *self = gyre_op_state(op);
    char path[PATH_MAX];
    int length = gyre__real_path(gyre__place_fd(self->destination), self->destination.path, path);
    if (length < 0)
        return length;
    self->real_path = strdup(path);
    return self->real_path ? 0 : -ENOMEM;
}

static void on_symlink_resolved(gyre_op *op, int status)
{
    gyre__replacement *self = gyre_op_state(op);
    self->destination.path = self->real_path;
    gyre__replacement_start(op, status);
}

static void on_old_found(gyre_op *op, int status)
{
    gyre__replacement *self = gyre_op_state(op);
    if (status == -ENOENT && *self->destination.path) {
        open_directory(op);
        return;
    }
    if (failed(op, status == 0 && self->options.exclusive ? -EEXIST : status))
        return;
    if (S_ISLNK(self->old.mode) && !self->real_path) {
        if (gyre__file_op_find(op, self->destination, 0, on_old_found))
            gyre__file_op_call(op, resolve_symlink, on_symlink_resolved);
    } else if (!failed(op, gyre__check_regular(&self->old))) {
        self->has_old = true;
        self->keeps_permissions = !self->sets_mode;
        if (self->keeps_permissions)
            choose_mode(self, self->old.mode & ACCESSPERMS);
        open_directory(op);
    }
}

static void open_directory(gyre_op *op)
{
    gyre__replacement *self = gyre_op_state(op);
    const char *directory = ".";
    char *slash = (char *)strrchr(self->destination.path, '/');
    if (slash) {
        directory = slash == self->destination.path ? "/" : self->destination.path;
        *slash = '\0';
        self->destination.path = slash + 1;
    }
    gyre_open_options options = {.flags = O_DIRECTORY | (self->durable ? O_RDONLY : O_PATH)};
    if (!failed(op, *self->destination.path ? 0 : -EISDIR))
        gyre__compound_open(op, gyre__place_fd(self->destination), directory, options, on_directory_opened);
}

/*
 * The temporary file never grants more access than the finished one. It usually gets its final permissions at once, and
 * then needs no chmod. If it will have to change its group or its ACL, only its owner may use it until then.
 */
static unsigned first_mode(const gyre__replacement *self)
{
    bool private = (self->has_old && self->old.gid != self->first_gid) || has_acl(self) || self->inherits_acl;
    mode_t allowed = private ? S_IRWXU : ACCESSPERMS;
    return self->sets_mode ? S_IFREG | (self->mode & allowed) : 0; /* A mode of 0 alone would mean the default. */
}

static void create_temporary(gyre_op *op)
{
    gyre__replacement *self = gyre_op_state(op);
    gyre_open_options options = {
        .flags = O_WRONLY | O_CREAT | O_EXCL,
        .mode = first_mode(self),
    };
    memcpy(self->temporary_name, GYRE__TEMPORARY_PATTERN, sizeof GYRE__TEMPORARY_PATTERN);
    gyre__randomize_name(self->temporary_name);
    gyre__compound_open(op, self->directory, self->temporary_name, options, on_temporary_created);
}

/* If the directory cannot be asked, it is assumed to have a default ACL. */
static void on_default_acl_found(gyre_op *op, int size)
{
    gyre__replacement *self = gyre_op_state(op);
    self->inherits_acl = size != -ENODATA && size != -EOPNOTSUPP;
    if (!failed(op, gyre__op_cancelled(op)))
        create_temporary(op);
}

/* A directory's default ACL would give its named users and groups access that the chosen permissions do not. */
static void find_default_acl(gyre_op *op, int status)
{
    gyre__replacement *self = gyre_op_state(op);
    if (failed(op, status))
        return;
    self->directory_path = gyre__path_of(self->directory);
    gyre__sqe entry = {
        .opcode = IORING_OP_GETXATTR,
        .addr = (uintptr_t)default_acl_name,
        .addr3 = (uintptr_t)self->directory_path.text,
    };
    gyre__file_op_submit(op, &entry, on_default_acl_found);
}

static void close_old(gyre_op *op, int status)
{
    if (!failed(op, status))
        gyre__compound_close(op, find_default_acl);
}

/* If the old file has gone or may not be read, its ACL is unknown, and only its owner's rights are safe to keep. */
static void on_old_opened(gyre_op *op, int fd)
{
    gyre__replacement *self = gyre_op_state(op);
    if (fd == -ENOENT || fd == -EACCES || fd == -EPERM) {
        self->mode &= S_IRWXU;
        find_default_acl(op, 0);
    } else if (!failed(op, fd)) {
        read_acl(op, fd, NULL, close_old);
    }
}

/* The path gives -ENOENT if there is no /proc. Opening the file works without that, but needs the right to read it. */
static void on_old_acl_read(gyre_op *op, int status)
{
    const gyre__replacement *self = gyre_op_state(op);
    gyre_open_options options = {.flags = O_RDONLY | O_NOFOLLOW};
    if (status == -ENOENT)
        gyre__compound_open(op, self->directory, self->destination.path, options, on_old_opened);
    else
        find_default_acl(op, status);
}

static void on_directory_opened(gyre_op *op, int fd)
{
    gyre__replacement *self = gyre_op_state(op);
    self->directory = fd;
    if (failed(op, fd))
        return;
    const gyre_stat *directory = &self->writing.compound.opening.info;
    self->first_gid = directory->mode & S_ISGID ? directory->gid : getegid();
    if (self->keeps_permissions)
        read_acl(op, fd, self->destination.path, on_old_acl_read);
    else if (self->sets_mode)
        find_default_acl(op, 0);
    else
        create_temporary(op);
}

static void on_temporary_created(gyre_op *op, int fd)
{
    gyre__replacement *self = gyre_op_state(op);
    self->writing.fd = fd;
    self->mount = gyre__file_op_of(op)->mount;
    self->temporary_exists = fd >= 0;
    if (fd == -EEXIST && ++self->tries < GYRE__MAX_NAME_TRIES)
        create_temporary(op);
    else if (!failed(op, fd))
        self->fill(op);
}

/* Only root may give a file away, and some file systems, such as SMB and FAT, keep no owner, mode or ACL. */
static int unless_refused(int returned)
{
    return returned == 0 || errno == EPERM || errno == EACCES || errno == EINVAL || errno == EOPNOTSUPP ||
                   errno == ENOSYS
               ? 0
               : -errno;
}

static bool needs_owner(const gyre__replacement *self)
{
    const gyre_stat *created = &self->writing.compound.opening.info;
    return self->has_old && (self->old.uid != created->uid || self->old.gid != created->gid);
}

static bool needs_permissions(const gyre__replacement *self)
{
    mode_t created = self->writing.compound.opening.info.mode & ALLPERMS;
    return has_acl(self) || self->inherits_acl || (self->sets_mode && self->mode != created);
}

/* Setting an ACL sets the mode too. If a step is refused, the file stays as private as it was created. */
static int set_permissions(const gyre__replacement *self)
{
    int fd = self->writing.fd;
    if (has_acl(self))
        return unless_refused(fsetxattr(fd, acl_name, self->acl->value, self->acl->size, 0));
    if (self->inherits_acl && fremovexattr(fd, acl_name) < 0 && errno != ENODATA && errno != EOPNOTSUPP)
        return unless_refused(-1);
    return unless_refused(fchmod(fd, self->mode));
}

/*
 * In a file of another group, users move between the classes "group" and "others". So each class gets only the rights
 * that both had, and none if an ACL divided them further.
 */
static void narrow_permissions(gyre__replacement *self)
{
    mode_t common = has_acl(self) ? 0 : self->mode & self->mode >> 3 & S_IRWXO;
    self->mode = (self->mode & S_IRWXU) | common << 3 | common;
    self->acl->size = 0;
}

/* A user who may not set the owner may still set the group. */
static int set_attributes(gyre_op *op)
{
    gyre__replacement *self = gyre_op_state(op);
    int fd = self->writing.fd;
    if (needs_owner(self) && fchown(fd, self->old.uid, self->old.gid) < 0 && fchown(fd, (uid_t)-1, self->old.gid) < 0) {
        int status = unless_refused(-1);
        if (status < 0)
            return status;
        if (self->keeps_permissions && self->old.gid != self->writing.compound.opening.info.gid)
            narrow_permissions(self);
    }
    return needs_permissions(self) ? set_permissions(self) : 0;
}

void gyre__replacement_finish(gyre_op *op, int status)
{
    const gyre__replacement *self = gyre_op_state(op);
    gyre__file_op_of(op)->mount = self->mount;
    if (status == 0 && (needs_owner(self) || needs_permissions(self)))
        gyre__file_op_call(op, set_attributes, sync_temporary);
    else
        sync_temporary(op, status);
}

static void sync_temporary(gyre_op *op, int status)
{
    const gyre__replacement *self = gyre_op_state(op);
    if (status == 0 && self->durable)
        gyre__file_op_submit(op, &(gyre__sqe){.opcode = IORING_OP_FSYNC, .fd = self->writing.fd}, close_temporary);
    else
        close_temporary(op, status);
}

/* A network file system may report a failed write only on close. */
static void close_temporary(gyre_op *op, int status)
{
    if (!failed(op, status))
        gyre__compound_close(op, rename_temporary);
}

static void give_name(gyre_op *op, uint8_t opcode, uint32_t flags, gyre__step_fn *step)
{
    const gyre__replacement *self = gyre_op_state(op);
    gyre__sqe entry = {
        .opcode = opcode,
        .fd = self->directory,
        .addr = (uintptr_t)self->temporary_name,
        .len = (uint32_t)self->directory,
        .addr2 = (uintptr_t)self->destination.path,
        .rename_flags = flags,
    };
    gyre__file_op_submit(op, &entry, step);
}

static void rename_temporary(gyre_op *op, int status)
{
    const gyre__replacement *self = gyre_op_state(op);
    if (!failed(op, status))
        give_name(op, IORING_OP_RENAMEAT, self->options.exclusive ? RENAME_NOREPLACE : 0, on_renamed);
}

static void on_linked(gyre_op *op, int status)
{
    if (!failed(op, status))
        unlink_temporary(op, on_named);
}

/* NFS has no RENAME_NOREPLACE, but making a hard link also fails if the name is taken. */
static void on_renamed(gyre_op *op, int status)
{
    const gyre__replacement *self = gyre_op_state(op);
    if (status == -EINVAL && self->options.exclusive)
        give_name(op, IORING_OP_LINKAT, 0, on_linked);
    else
        on_named(op, status);
}

/* The new file is in place, so it is too late to cancel. */
static void on_named(gyre_op *op, int status)
{
    gyre__replacement *self = gyre_op_state(op);
    self->temporary_exists = status < 0;
    if (status == 0 && self->durable)
        gyre__compound_shield(op, &(gyre__sqe){.opcode = IORING_OP_FSYNC, .fd = self->directory}, clean_up);
    else
        clean_up(op, status);
}

static void write_data(gyre_op *op)
{
    gyre__write_all(op, gyre__replacement_finish);
}

static void enter(gyre_op *op, int status)
{
    if (status == 0 && !gyre__file_op_find(op, gyre__file_op_of(op)->at, 0, enter))
        return;
    if (status < 0 || gyre__compound_enter(op, true, gyre__replacement_start))
        gyre__replacement_start(op, status);
}

int gyre_path_replace(gyre_loop *loop, gyre_file *dir, const char *path, const void *data, size_t size,
                      const gyre_replace_options *options, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__writing_begin(loop, (gyre__place){dir, path}, data, size, sizeof(gyre__replacement), cancel, cb,
                                     arg, &op);
    if (status < 0)
        return status;
    gyre__replacement *self = gyre_op_state(op);
    self->options = options ? *options : (gyre_replace_options){0};
    self->durable = true;
    self->fill = write_data;
    self->destination = gyre__file_op_of(op)->at;
    gyre__file_op_pace(op, 0, enter);
    return 0;
}
