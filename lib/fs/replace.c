/*
 * Replacing and copying. The content goes into a draft beside the destination, which then takes the name in one rename.
 *
 * The steps are in the order that they run: open the source of a copy, look at the old file, open the folder, create
 * the draft, clone or fill it, set its attributes, sync it, close it, rename it, sync the folder.
 */
#include "fs/errand.h"

#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DRAFT_PATTERN ".gyre-XXXXXX"

enum {
    MIN_CHUNK_BYTES = 4096,
    MAX_CHUNK_BYTES = 512 << 10,
    CLONE_SLICE_BYTES = 64 << 20,
};

typedef struct rewrite {
    gyre__errand errand;
    gyre_replace_options options;
    int dir;         /* What `path` is relative to. */
    char *path;      /* Of the destination. Once the folder is open, only its last part. */
    char *real_path; /* Where a symbolic link led. */
    int folder, draft, tries, status;
    char draft_name[sizeof DRAFT_PATTERN];
    bool draft_exists;

    bool has_old, sets_mode;
    uid_t uid;
    gid_t gid;
    mode_t mode;

    const char *data; /* What is still to be written, at `offset`. */
    size_t size;
    uint64_t offset;

    bool copies; /* The rest is for a copy. */
    bool sparse;
    int source;
    uint64_t source_bytes;
    gyre__buffer *chunk;
    size_t chunk_bytes;
} rewrite;

static void end(gyre_op *op, int ignored)
{
    (void)ignored;
    rewrite *self = gyre_op_state(op);
    free(self->real_path);
    if (self->chunk)
        gyre__buffer_release(&op->loop->buffers, self->chunk);
    gyre__errand_complete(op, (gyre_result){.status = self->status, .count = self->status < 0 ? 0 : self->offset});
}

static void unlink_draft(gyre_op *op, gyre__step_fn *step)
{
    const rewrite *self = gyre_op_state(op);
    gyre__sqe unlink_entry = {.opcode = IORING_OP_UNLINKAT, .fd = self->folder, .addr = (uintptr_t)self->draft_name};
    gyre__errand_shield(op, &unlink_entry, step);
}

static void finish(gyre_op *op, int status)
{
    rewrite *self = gyre_op_state(op);
    self->status = status;
    if (self->draft_exists)
        unlink_draft(op, end);
    else
        end(op, 0);
}

/** Ends the operation if a step has failed. */
static bool failed(gyre_op *op, int result)
{
    if (result < 0)
        finish(op, result);
    return result < 0;
}

static void on_old_found(gyre_op *op, int fd);
static void on_link_followed(gyre_op *op, int fd);
static void open_folder(gyre_op *op, int status);
static void on_folder_opened(gyre_op *op, int fd);
static void on_draft_created(gyre_op *op, int fd);
static void clone_or_fill(gyre_op *op);
static void fill(gyre_op *op, int written);
static void seal(gyre_op *op);
static void close_draft(gyre_op *op, int status);
static void rename_draft(gyre_op *op, int status);
static void on_renamed(gyre_op *op, int status);
static void on_named(gyre_op *op, int status);

static int check_regular(int fd, struct stat *info)
{
    if (fstat(fd, info) < 0)
        return -errno;
    if (S_ISREG(info->st_mode))
        return 0;
    return S_ISDIR(info->st_mode) ? -EISDIR : -EINVAL;
}

static void choose_mode(rewrite *self, mode_t mode)
{
    if (!self->sets_mode)
        self->mode = mode;
    self->sets_mode = true;
}

static void on_source_opened(gyre_op *op, int fd)
{
    rewrite *self = gyre_op_state(op);
    struct stat info = {0};
    if (failed(op, fd < 0 ? fd : check_regular(fd, &info)))
        return;
    self->source = fd;
    self->source_bytes = (uint64_t)info.st_size;
    self->sparse = info.st_blocks * S_BLKSIZE < info.st_size;
    choose_mode(self, info.st_mode & ACCESSPERMS);
    self->chunk_bytes = gyre__min(gyre__max(self->source_bytes, MIN_CHUNK_BYTES), MAX_CHUNK_BYTES);
    self->chunk = gyre__buffer_take(&op->loop->buffers, self->chunk_bytes);
    if (!failed(op, self->chunk ? 0 : -ENOMEM))
        gyre__errand_open(op, self->dir, self->path, (gyre_open_options){.flags = O_PATH | O_NOFOLLOW}, on_old_found);
}

static void take_after(gyre_op *op, const struct stat *old)
{
    rewrite *self = gyre_op_state(op);
    self->has_old = true;
    self->uid = old->st_uid;
    self->gid = old->st_gid;
    choose_mode(self, old->st_mode & ACCESSPERMS);
    gyre__errand_close(op, open_folder);
}

/* The kernel follows the link, so that its rules for links in shared folders hold. */
static void follow_link(gyre_op *op, int status)
{
    const rewrite *self = gyre_op_state(op);
    if (!failed(op, status))
        gyre__errand_open(op, self->dir, self->path, (gyre_open_options){.flags = O_PATH}, on_link_followed);
}

static void on_old_found(gyre_op *op, int fd)
{
    const rewrite *self = gyre_op_state(op);
    if (fd < 0 || self->options.exclusive) {
        int status = fd < 0 ? fd : -EEXIST;
        open_folder(op, status == -ENOENT && *self->path ? 0 : status);
        return;
    }
    struct stat old = {0};
    int status = check_regular(fd, &old);
    if (S_ISLNK(old.st_mode))
        gyre__errand_close(op, follow_link);
    else if (!failed(op, status))
        take_after(op, &old);
}

static void on_link_followed(gyre_op *op, int fd)
{
    rewrite *self = gyre_op_state(op);
    struct stat old = {0};
    char path[PATH_MAX];
    if (failed(op, fd < 0 ? fd : check_regular(fd, &old)) || failed(op, gyre__real_path(fd, path)))
        return;
    self->path = self->real_path = strdup(path);
    if (!failed(op, self->path ? 0 : -ENOMEM))
        take_after(op, &old);
}

static void open_folder(gyre_op *op, int status)
{
    rewrite *self = gyre_op_state(op);
    if (failed(op, status))
        return;
    const char *folder = ".";
    char *slash = strrchr(self->path, '/');
    if (slash) {
        folder = slash == self->path ? "/" : self->path;
        *slash = '\0';
        self->path = slash + 1;
    }
    gyre_open_options options = {.flags = O_DIRECTORY | (self->copies ? O_PATH : O_RDONLY)};
    if (!failed(op, *self->path ? 0 : -EISDIR))
        gyre__errand_open(op, self->dir, folder, options, on_folder_opened);
}

/* Until it has its permissions, a draft is private. */
static void create_draft(gyre_op *op)
{
    rewrite *self = gyre_op_state(op);
    gyre_open_options options = {.flags = O_WRONLY | O_CREAT | O_EXCL, .mode = self->sets_mode ? S_IRUSR | S_IWUSR : 0};
    memcpy(self->draft_name, DRAFT_PATTERN, sizeof DRAFT_PATTERN);
    gyre__randomize_name(self->draft_name);
    gyre__errand_open(op, self->folder, self->draft_name, options, on_draft_created);
}

static void on_folder_opened(gyre_op *op, int fd)
{
    ((rewrite *)gyre_op_state(op))->folder = fd;
    if (!failed(op, fd))
        create_draft(op);
}

static void on_draft_created(gyre_op *op, int fd)
{
    rewrite *self = gyre_op_state(op);
    self->draft = fd;
    self->draft_exists = fd >= 0;
    if (fd == -EEXIST && ++self->tries < GYRE__MAX_NAME_TRIES)
        create_draft(op);
    else if (!failed(op, fd))
        clone_or_fill(op);
}

static bool clone_range(const rewrite *self, uint64_t from, uint64_t size)
{
    struct file_clone_range range = {
        .src_fd = self->source, .src_offset = from, .src_length = size, .dest_offset = self->offset};
    return ioctl(self->draft, FICLONERANGE, &range) == 0;
}

/* Cloning has no opcode, so the loop does a slice in each turn. Whatever is refused gets copied. */
static void clone_slice(gyre_op *op, int status)
{
    rewrite *self = gyre_op_state(op);
    uint64_t size = gyre__min(self->source_bytes - self->offset, CLONE_SLICE_BYTES);
    if (status < 0 || size == 0 || !clone_range(self, self->offset, size)) {
        fill(op, 0);
        return;
    }
    self->offset += size;
    gyre__file_op_next_turn(op, clone_slice);
}

/*
 * Cloning nothing, from the end, asks whether the file system can. A real clone waits for the source's dirty pages, so
 * the ring writes those first. One chunk is quicker to copy.
 */
static void clone_or_fill(gyre_op *op)
{
    const rewrite *self = gyre_op_state(op);
    gyre__sqe sync_entry = {.opcode = IORING_OP_FSYNC, .fd = self->source, .fsync_flags = IORING_FSYNC_DATASYNC};
    if (self->source_bytes > MAX_CHUNK_BYTES && clone_range(self, self->source_bytes, 0))
        gyre__file_op_submit(op, &sync_entry, clone_slice);
    else
        fill(op, 0);
}

/* Where a file ends in a hole, copying the last byte gives the draft its size. */
static void skip_hole(rewrite *self)
{
    off_t data = lseek(self->source, (off_t)self->offset, SEEK_DATA);
    if (data >= 0)
        self->offset = (uint64_t)data;
    else if (errno == ENXIO)
        self->offset = gyre__max(self->offset, self->source_bytes - 1);
}

static void on_chunk_read(gyre_op *op, int result)
{
    rewrite *self = gyre_op_state(op);
    if (failed(op, result))
        return;
    self->data = self->chunk->data;
    self->size = (size_t)result;
    if (result > 0)
        fill(op, 0);
    else
        seal(op);
}

static void read_chunk(gyre_op *op)
{
    rewrite *self = gyre_op_state(op);
    size_t size = self->chunk_bytes;
    if (self->sparse) {
        skip_hole(self);
        off_t hole = lseek(self->source, (off_t)self->offset, SEEK_HOLE);
        if (hole > (off_t)self->offset)
            size = gyre__min(size, (uint64_t)hole - self->offset);
    }
    gyre__sqe read_entry = {
        .opcode = IORING_OP_READ,
        .fd = self->source,
        .addr = (uintptr_t)self->chunk->data,
        .len = (uint32_t)size,
        .off = self->offset,
    };
    gyre__file_op_submit(op, &read_entry, on_chunk_read);
}

static void on_written(gyre_op *op, int result)
{
    if (!failed(op, result == 0 ? -EIO : result))
        fill(op, result);
}

static void fill(gyre_op *op, int written)
{
    rewrite *self = gyre_op_state(op);
    self->data += written;
    self->size -= (size_t)written;
    self->offset += (uint64_t)written;
    gyre__sqe write_entry = {
        .opcode = IORING_OP_WRITE,
        .fd = self->draft,
        .addr = (uintptr_t)self->data,
        .len = (uint32_t)gyre__min(self->size, GYRE__MAX_TRANSFER_BYTES),
        .off = self->offset,
    };
    if (self->size > 0)
        gyre__file_op_submit(op, &write_entry, on_written);
    else if (self->copies)
        read_chunk(op);
    else
        seal(op);
}

/* Only root may give a file away, and others may still keep its group. */
static int set_attributes(const rewrite *self)
{
    bool refused =
        self->has_old && fchown(self->draft, self->uid, self->gid) < 0 && fchown(self->draft, (uid_t)-1, self->gid) < 0;
    if (refused && errno != EPERM && errno != EINVAL)
        return -errno;
    return self->sets_mode ? gyre__errno(fchmod(self->draft, self->mode)) : 0;
}

static void seal(gyre_op *op)
{
    const rewrite *self = gyre_op_state(op);
    int status = set_attributes(self);
    if (status < 0 || self->copies)
        close_draft(op, status);
    else
        gyre__file_op_submit(op, &(gyre__sqe){.opcode = IORING_OP_FSYNC, .fd = self->draft}, close_draft);
}

/* A network file system may report a failed write only on close. */
static void close_draft(gyre_op *op, int status)
{
    if (!failed(op, status))
        gyre__errand_close(op, rename_draft);
}

static void name_draft(gyre_op *op, uint8_t opcode, uint32_t flags, gyre__step_fn *step)
{
    const rewrite *self = gyre_op_state(op);
    gyre__sqe entry = {
        .opcode = opcode,
        .fd = self->folder,
        .addr = (uintptr_t)self->draft_name,
        .len = (uint32_t)self->folder,
        .addr2 = (uintptr_t)self->path,
        .rename_flags = flags,
    };
    gyre__file_op_submit(op, &entry, step);
}

static void rename_draft(gyre_op *op, int status)
{
    const rewrite *self = gyre_op_state(op);
    if (!failed(op, status))
        name_draft(op, IORING_OP_RENAMEAT, self->options.exclusive ? RENAME_NOREPLACE : 0, on_renamed);
}

static void on_linked(gyre_op *op, int status)
{
    if (!failed(op, status))
        unlink_draft(op, on_named);
}

/* NFS has no RENAME_NOREPLACE, but a link too refuses a name that is taken. */
static void on_renamed(gyre_op *op, int status)
{
    const rewrite *self = gyre_op_state(op);
    if (status == -EINVAL && self->options.exclusive)
        name_draft(op, IORING_OP_LINKAT, 0, on_linked);
    else
        on_named(op, status);
}

/* The new file is in place, so it is too late to cancel. */
static void on_named(gyre_op *op, int status)
{
    rewrite *self = gyre_op_state(op);
    self->draft_exists = status < 0;
    if (status < 0 || self->copies)
        finish(op, status);
    else
        gyre__errand_shield(op, &(gyre__sqe){.opcode = IORING_OP_FSYNC, .fd = self->folder}, finish);
}

static rewrite *prepare(gyre_op *op, gyre__place destination, const gyre_replace_options *options)
{
    rewrite *self = gyre_op_state(op);
    self->dir = gyre__place_fd(destination);
    self->path = (char *)destination.path;
    self->data = "";
    if (options)
        self->options = *options;
    if (self->options.mode)
        choose_mode(self, self->options.mode);
    return self;
}

int gyre_path_replace(gyre_loop *loop, gyre_file *dir, const char *path, const void *data, size_t size,
                      const gyre_replace_options *options, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    if ((!data && size > 0) || size > INT64_MAX)
        return -EINVAL;
    gyre_op *op = NULL;
    size_t state_bytes = sizeof(rewrite) + (cb ? 0 : size);
    int status = gyre__path_op_begin(loop, (gyre__place){dir, path}, NULL, state_bytes, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    rewrite *self = prepare(op, gyre__file_op_of(op)->at, options);
    if (size > 0)
        self->data = cb ? data : memcpy(self + 1, data, size);
    self->size = size;
    gyre__errand_start(op, GYRE__STORE, O_PATH | O_NOFOLLOW, on_old_found);
    return 0;
}

int gyre_path_copy(gyre_loop *loop, gyre_file *dir, const char *path, gyre_file *to_dir, const char *to_path,
                   const gyre_replace_options *options, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    gyre__place from = {dir, path}, to = {to_dir, to_path};
    int status = gyre__path_op_begin(loop, from, &to, sizeof(rewrite), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    prepare(op, gyre__file_op_of(op)->to, options)->copies = true;
    gyre__errand_start(op, GYRE__STORE, O_RDONLY, on_source_opened);
    return 0;
}
