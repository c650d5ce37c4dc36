#include "http/files/cache/read.h"

#include <gyre/buffer.h>
#include <gyre/timer.h>

#include <sys/sysmacros.h>

enum {
    /* By default the kernel writes a changed page back within 35 seconds. */
    WRITEBACK_SECONDS = 60,
    /* Writeback can be late or turned off, so a body in memory is compared with its file at any age. */
    REREAD_SECONDS = 5,
};

typedef gyre__http_reader reader;

/*
 * Neither tmpfs nor ramfs has a block device. Only tmpfs has seals, and ramfs keeps no creation time. Unlike statfs(),
 * these tests cannot wait. A file that is taken for one on ramfs by mistake is only hashed more often.
 */
static bool is_on_tmpfs(const reader *self)
{
    gyre_file *file = self->entry->file;
    return major(self->info.device) == 0 && gyre_file_is_local(file) > 0 &&
           (self->info.created_ns == 0 || fcntl(gyre_file_fd(file), F_GET_SEALS) >= 0);
}

/* Only the first write to a mapped page changes a file's times, until the kernel has written that page back. */
static bool is_recent(const gyre__http_version *version, int64_t seconds)
{
    return seconds - version->changed_ns / (int64_t)GYRE_SECOND < WRITEBACK_SECONDS;
}

/* The difference is unsigned, so that a clock that was set back counts as time passed. */
static uint64_t seconds_since(int64_t seconds)
{
    return (uint64_t)(time(NULL) - seconds);
}

static bool is_due_for_comparison(const gyre__http_body *body)
{
    int64_t seconds = body->compared_seconds;
    bool is_doubtful = body->content.summary.is_on_tmpfs || is_recent(&body->content.version, seconds);
    return seconds_since(seconds) >= (is_doubtful ? 1 : REREAD_SECONDS);
}

/*
 * On tmpfs nothing is written back, so only the bytes tell whether a file has changed. Requests that do not compare
 * validators share a hash, for a time that grows with the cost of hashing.
 */
static bool is_due_for_scan(const gyre__http_content *content, bool is_exact)
{
    const gyre__http_summary *summary = &content->summary;
    uint64_t age_seconds = seconds_since(summary->read_seconds);
    if (summary->is_on_tmpfs)
        return is_exact || age_seconds > content->version.size / GYRE__HTTP_HASH_LIMIT_BYTES;
    return summary->hash && age_seconds > 0 && is_recent(&content->version, summary->read_seconds);
}

bool gyre__http_needs_rereading(const gyre__http_entry *entry, bool is_conditional)
{
    return entry->charge.body ? is_due_for_comparison(entry->charge.body)
                              : is_due_for_scan(entry->content, is_conditional);
}

static void finish(reader *self, int status)
{
    if (status == 0 && !self->entry->charge.body)
        gyre__http_set_validators(self->entry->content);
    self->cb(self->arg, &(gyre_result){.status = status});
}

static void on_scanned(void *arg, const gyre_result *result)
{
    reader *self = arg;
    gyre__http_content *content = self->entry->content;
    content->summary.is_on_tmpfs = self->is_on_tmpfs;
    if (result->status == 0)
        gyre__http_store_remember(self->entry->cache->store, &content->version, &content->summary);
    finish(self, result->status);
}

static gyre__http_scan_depth depth_for(const reader *self)
{
    uint64_t size = self->entry->content->version.size;
    if (size <= GYRE__HTTP_HASH_LIMIT_BYTES || self->is_on_tmpfs)
        return GYRE__HTTP_SCAN_HASH;
    bool checks_text = gyre__http_type_is_text(self->entry->type) && size <= GYRE__HTTP_TEXT_LIMIT_BYTES;
    return checks_text ? GYRE__HTTP_SCAN_TEXT : GYRE__HTTP_SCAN_TAIL;
}

static void start_scan(reader *self, gyre__http_scan_depth depth, gyre_cb *cb)
{
    gyre__http_entry *entry = self->entry;
    int status = gyre__http_scan_file(entry->cache->loop, entry->file, entry->content->version.size, depth,
                                      &entry->content->summary, cb, self);
    if (status < 0)
        cb(self, &(gyre_result){.status = status});
}

/* A file that cannot be synced, as on a read-only file system, has no changed pages. */
static void on_synced(void *arg, const gyre_result *result)
{
    (void)result;
    start_scan(arg, depth_for(arg), on_scanned);
}

/*
 * An entry that has just got its watcher needs an exact hash, since a mapping may have ended unseen before that. On a
 * disk, an unconditional request for an uncached file can do with the last hash.
 */
static bool can_keep_summary(const reader *self)
{
    const gyre__http_entry *entry = self->entry;
    if (!entry->content->summary.is_complete && depth_for(self) != GYRE__HTTP_SCAN_TAIL)
        return false;
    bool is_exact = self->is_conditional || entry->may_be_mapped || entry->watcher;
    return !(is_exact || self->may_share || self->is_on_tmpfs) || !is_due_for_scan(entry->content, is_exact);
}

/*
 * The bytes of an open file are sent from the page cache, so its ETag has to follow its times. Writing a new version
 * back to the disk protects its mapped pages, and the next write through a mapping then changes the times again.
 */
static void leave_file_open(reader *self)
{
    gyre__http_entry *entry = self->entry;
    gyre__http_content *content = entry->content;
    bool is_known = gyre__http_store_recall(entry->cache->store, &content->version, &content->summary);
    self->is_on_tmpfs = is_known ? content->summary.is_on_tmpfs : is_on_tmpfs(self);
    bool needs_sync = !is_known && !self->is_on_tmpfs && is_recent(&content->version, time(NULL)) &&
                      gyre_file_is_local(entry->file) > 0;
    if (is_known && can_keep_summary(self))
        finish(self, 0);
    else if (!needs_sync || gyre_file_datasync(entry->file, NULL, on_synced, self) < 0)
        on_synced(self, NULL);
}

static void discard_bytes(reader *self)
{
    gyre__http_entry *entry = self->entry;
    gyre__http_body_release(entry->cache->store, self->body);
    if (entry->content->bytes)
        gyre_buffer_release(entry->cache->loop, entry->content->bytes);
    entry->content->bytes = NULL;
}

static void keep_bytes(reader *self)
{
    gyre__http_content *content = self->entry->content;
    gyre__http_summary *summary = self->body ? &self->body->content.summary : &content->summary;
    *summary = gyre__http_summarize(self->body ? self->body->bytes : content->bytes, content->version.size);
    if (self->body) {
        summary->is_on_tmpfs = is_on_tmpfs(self);
        gyre__http_entry_set_body(self->entry, gyre__http_body_share(self->entry->cache->store, self->body));
    }
    finish(self, 0);
}

/* A file that changed during the read is sent as a large one is, with a check before its last bytes leave. */
static void on_checked(void *arg, const gyre_result *result)
{
    reader *self = arg;
    gyre__http_content *content = self->entry->content;
    gyre__http_version version = gyre__http_version_of(&self->info);
    if (result->status == 0 && gyre__http_same_version(&version, &content->version) &&
        self->read_bytes == version.size) {
        keep_bytes(self);
        return;
    }
    discard_bytes(self);
    gyre__http_entry_drop(self->entry);
    self->body = NULL;
    content->version = version;
    if (result->status < 0)
        finish(self, result->status);
    else
        leave_file_open(self);
}

static void on_read(void *arg, const gyre_result *result)
{
    reader *self = arg;
    self->read_bytes = result->count;
    if (result->status < 0)
        on_checked(self, result);
    else
        gyre__http_stat(self->entry->file, &self->info, on_checked, self);
}

static void read_into(reader *self, void *bytes)
{
    int status = gyre_file_read(self->entry->file, bytes, self->entry->content->version.size, 0, NULL, on_read, self);
    if (status < 0)
        on_read(self, &(gyre_result){.status = status});
}

static void read_unshared(reader *self)
{
    gyre__http_content *content = self->entry->content;
    void *bytes = NULL;
    int status = gyre_buffer_create(self->entry->cache->loop, content->version.size, &bytes);
    content->bytes = bytes;
    if (status < 0)
        finish(self, status);
    else
        read_into(self, bytes);
}

/* The entry leaves the cache if its file is small and the budget has no memory for a body. */
static void read_without_body(reader *self)
{
    uint64_t size = self->entry->content->version.size;
    if (size <= gyre__http_store_body_limit(self->entry->cache->store))
        gyre__http_entry_drop(self->entry);
    if (size > GYRE__HTTP_PIECE_BYTES || gyre__http_entry_is_cached(self->entry))
        leave_file_open(self);
    else
        read_unshared(self);
}

static void read_new_body(reader *self)
{
    self->body = gyre__http_body_create(self->entry->cache->store, &self->entry->content->version);
    if (self->body)
        read_into(self, self->body->bytes);
    else
        read_without_body(self);
}

static void on_compared(void *arg, const gyre_result *result)
{
    reader *self = arg;
    if (result->status == 0 && self->entry->content->summary.hash == self->body->content.summary.hash) {
        self->body->compared_seconds = time(NULL);
        gyre__http_entry_set_body(self->entry, self->body);
        finish(self, 0);
        return;
    }
    gyre__http_body_release(self->entry->cache->store, self->body);
    read_new_body(self);
}

/* A body of the same version is compared with the file before it is used, which needs no memory for a second one. */
void gyre__http_read_content(reader *self)
{
    gyre__http_store *store = self->entry->cache->store;
    const gyre__http_version *version = &self->entry->content->version;
    if (!self->may_share || version->size > gyre__http_store_body_limit(store))
        read_without_body(self);
    else if ((self->body = gyre__http_body_find(store, version)))
        start_scan(self, GYRE__HTTP_SCAN_HASH, on_compared);
    else
        read_new_body(self);
}
