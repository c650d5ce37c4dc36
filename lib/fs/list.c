/* Listing directories. That has no opcode, so a stand-in thread reads the entries. */
#include "fs/file.h"

#include <dirent.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    BATCH_BYTES = 8192,
    MAX_LISTING_BYTES = 1 << 30
};

/** Records as the kernel writes them. */
typedef struct records {
    char *data;
    size_t size, capacity;
    size_t name_count, name_bytes;
} records;

typedef struct listing {
    gyre__file_op base;
    atomic_bool cancelled;
    gyre_entry *entries;
} listing;

static struct dirent64 *record_at(const records *self, size_t offset)
{
    return (struct dirent64 *)(void *)(self->data + offset);
}

static bool is_listed(const struct dirent64 *record)
{
    return strcmp(record->d_name, ".") != 0 && strcmp(record->d_name, "..") != 0;
}

static int grow_buffer(records *self)
{
    if (self->capacity - self->size >= BATCH_BYTES)
        return 0;
    size_t capacity = gyre__max(2 * self->capacity, 2 * (size_t)BATCH_BYTES);
    if (capacity > MAX_LISTING_BYTES)
        return -ENOBUFS;
    char *data = realloc(self->data, capacity);
    if (!data)
        return -ENOMEM;
    self->data = data;
    self->capacity = capacity;
    return 0;
}

/* Some file systems keep no types in their directories. */
static void complete_record(records *self, int fd, struct dirent64 *record)
{
    struct stat info;
    if (record->d_type == DT_UNKNOWN && fstatat(fd, record->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        record->d_type = (unsigned char)IFTODT(info.st_mode);
    self->name_count++;
    self->name_bytes += strlen(record->d_name) + 1;
}

/** @return How many bytes were added, which is 0 at the end of the directory; or an error. */
static int read_batch(records *self, int fd)
{
    int size = grow_buffer(self);
    if (size == 0)
        size = gyre__errno((int)getdents64(fd, self->data + self->size, BATCH_BYTES));
    if (size <= 0)
        return size;
    for (size_t end = self->size + (size_t)size; self->size < end; self->size += record_at(self, self->size)->d_reclen)
        if (is_listed(record_at(self, self->size)))
            complete_record(self, fd, record_at(self, self->size));
    return size;
}

static gyre_entry *pack_entries(const records *self)
{
    gyre_entry *entries = malloc(self->name_count * sizeof *entries + self->name_bytes + 1);
    if (!entries)
        return NULL;
    gyre_entry *next = entries;
    char *name = (char *)(entries + self->name_count);
    for (size_t at = 0; at < self->size; at += record_at(self, at)->d_reclen) {
        const struct dirent64 *record = record_at(self, at);
        if (!is_listed(record))
            continue;
        *next++ = (gyre_entry){.name = name, .inode = record->d_ino, .type = (uint32_t)DTTOIF(record->d_type)};
        name = stpcpy(name, record->d_name) + 1;
    }
    return entries;
}

/** @return How many entries there are, or an error. */
static int keep_entries(listing *self, records *found, int status)
{
    self->entries = status < 0 ? NULL : pack_entries(found);
    free(found->data);
    return status < 0 ? status : (int)found->name_count;
}

static void hand_over(gyre_op *op, int count)
{
    const listing *self = gyre_op_state(op);
    if (count < 0)
        gyre__file_op_finish(op, count);
    else
        gyre__file_op_complete(op, gyre_result_of_memory(self->entries, (size_t)count));
}

static int list_some(gyre_op *op)
{
    listing *self = gyre_op_state(op);
    records found = {0};
    int status = 1;
    while (status > 0 && found.name_count == 0)
        status = read_batch(&found, gyre__place_fd(self->base.at));
    return keep_entries(self, &found, status);
}

int gyre_file_list(gyre_file *directory, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(directory);
    gyre_op *op = NULL;
    int status = gyre__file_op_begin(directory, sizeof(listing), cancel, cb, arg, &op);
    if (status == 0)
        gyre__file_op_call(op, list_some, hand_over);
    return status;
}

static int list_all(gyre_op *op)
{
    listing *self = gyre_op_state(op);
    int fd = openat(gyre__place_fd(self->base.at), self->base.at.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    records found = {0};
    int status = 1;
    while (status > 0)
        status = self->cancelled ? -ECANCELED : read_batch(&found, fd);
    close(fd);
    return keep_entries(self, &found, status);
}

static void on_cancel(gyre_op *op, int status)
{
    (void)status;
    ((listing *)gyre_op_state(op))->cancelled = true;
}

static void start_listing(gyre_op *op, int status)
{
    if (status < 0) {
        hand_over(op, status);
        return;
    }
    if (!gyre__file_op_find(op, gyre__file_op_of(op)->at, 0, start_listing))
        return;
    op->on_cancel = on_cancel;
    gyre__file_op_call(op, list_all, hand_over);
}

int gyre_path_list(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, (gyre__place){dir, path}, NULL, sizeof(listing), cancel, cb, arg, &op);
    if (status == 0)
        gyre__file_op_pace(op, 0, start_listing);
    return status;
}
