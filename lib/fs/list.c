/* Listing folders. That has no opcode, so the loop reads the entries itself, a small batch in each turn. */
#include "fs/errand.h"

#include <dirent.h>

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
    gyre__errand errand;
    int fd;
    records found;
} listing;

static struct dirent64 *record_at(const records *self, size_t offset)
{
    return (struct dirent64 *)(void *)(self->data + offset);
}

static bool is_listed(const struct dirent64 *record)
{
    return strcmp(record->d_name, ".") != 0 && strcmp(record->d_name, "..") != 0;
}

static int make_room(records *self)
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

/* Some file systems keep no types in their folders. */
static void complete_record(records *self, int fd, struct dirent64 *record)
{
    struct stat info;
    if (record->d_type == DT_UNKNOWN && fstatat(fd, record->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        record->d_type = (unsigned char)IFTODT(info.st_mode);
    self->name_count++;
    self->name_bytes += strlen(record->d_name) + 1;
}

/** @return How many bytes were added, which is 0 at the end of the folder; or an error. */
static int read_batch(records *self, int fd)
{
    int size = make_room(self);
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

static gyre_result hand_over(records *self, int status)
{
    gyre_result result = {.status = status};
    if (status >= 0)
        result = gyre_result_of_memory(pack_entries(self), self->name_count);
    free(self->data);
    return result;
}

static void list_some(gyre_op *op, int status)
{
    records found = {0};
    if (status == 0)
        do
            status = read_batch(&found, gyre__place_fd(gyre__file_op_of(op)->at));
        while (status > 0 && found.name_count == 0);
    gyre__file_op_complete(op, hand_over(&found, status));
}

int gyre_file_list(gyre_file *folder, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__file_op_begin(folder, sizeof(gyre__file_op), cancel, cb, arg, &op);
    if (status == 0)
        gyre__file_op_next_turn(op, list_some);
    return status;
}

static void list_more(gyre_op *op, int status)
{
    listing *self = gyre_op_state(op);
    if (status == 0)
        status = read_batch(&self->found, self->fd);
    if (status > 0)
        gyre__file_op_next_turn(op, list_more);
    else
        gyre__errand_complete(op, hand_over(&self->found, status));
}

static void on_opened(gyre_op *op, int fd)
{
    ((listing *)gyre_op_state(op))->fd = fd;
    list_more(op, fd < 0 ? fd : 0);
}

int gyre_path_list(gyre_loop *loop, gyre_file *dir, const char *path, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, (gyre__place){dir, path}, NULL, sizeof(listing), cancel, cb, arg, &op);
    if (status == 0)
        gyre__errand_start(op, GYRE__LOAD, O_RDONLY | O_DIRECTORY, on_opened);
    return status;
}
