#include "http/files/check.h"

#include <gyre/memory.h>

typedef gyre__http_check check;

static void finish(check *self, int status)
{
    gyre_memory_free(self->entry->cache->loop, self->tail);
    self->cb(self->arg, &(gyre_result){.status = status});
}

static size_t tail_bytes(const check *self)
{
    return gyre__min(self->entry->content->version.size, GYRE__HTTP_TAIL_BYTES);
}

static void on_tail_read(void *arg, const gyre_result *result)
{
    check *self = arg;
    bool is_same = result->count == tail_bytes(self) &&
                   gyre__http_hash_content(self->tail, result->count) == self->entry->content->summary.tail_hash;
    finish(self, is_same ? result->status : -ESTALE);
}

/* A file that has grown, and has the same bytes where it used to end, has been appended to, as a log is. */
static void check_appended(check *self)
{
    size_t size = tail_bytes(self);
    uint64_t offset = self->entry->content->version.size - size;
    self->tail = gyre_memory_alloc(self->entry->cache->loop, size);
    int status =
        self->tail ? gyre_file_read(self->entry->file, self->tail, size, offset, NULL, on_tail_read, self) : -ENOMEM;
    if (status < 0)
        finish(self, status);
}

static void on_scanned(void *arg, const gyre_result *result)
{
    check *self = arg;
    finish(self, self->summary.hash == self->entry->content->summary.hash ? result->status : -ESTALE);
}

static void check_hash(check *self)
{
    const gyre__http_entry *entry = self->entry;
    int status = gyre__http_scan_file(entry->cache->loop, entry->file, entry->content->version.size,
                                      GYRE__HTTP_SCAN_HASH, &self->summary, on_scanned, self);
    if (status < 0)
        finish(self, status);
}

/*
 * A rename, a new link or a new owner changes only the change time. So does `cp -p`, if the other file has the same
 * size and modification time. A write through a mapping may change no time at all.
 */
static void check_not_written(check *self, bool has_same_times)
{
    const gyre__http_entry *entry = self->entry;
    int status = entry->watcher ? gyre_watchers_catch_up(entry->cache->loop) : 0;
    bool is_sure = has_same_times || entry->watcher;
    if (status < 0 || (entry->was_written && !has_same_times))
        finish(self, status ?: -ESTALE);
    else if (entry->content->summary.hash && (!is_sure || entry->may_be_mapped))
        check_hash(self);
    else
        finish(self, is_sure ? 0 : -EAGAIN);
}

static void on_stat(void *arg, const gyre_result *result)
{
    check *self = arg;
    const gyre__http_version *before = &self->entry->content->version;
    gyre__http_version now = gyre__http_version_of(&self->info);
    if (result->status < 0)
        finish(self, result->status);
    else if (now.size > before->size)
        check_appended(self);
    else if (now.size == before->size && now.modified_ns == before->modified_ns)
        check_not_written(self, gyre__http_same_version(before, &now));
    else
        finish(self, -ESTALE);
}

void gyre__http_check_file(check *self)
{
    gyre__http_stat(self->entry->file, &self->info, on_stat, self);
}
