/*
 * Watchers. The ring only polls the inotify descriptor and the loop reads it, so no change is ever held in a request
 * where gyre_watchers_catch_up() could not reach it.
 */
#include "base/table.h"
#include "fs/file.h"

#include <gyre/watch.h>

#include <limits.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    EVENT_BUFFER_BYTES = 4096
};

typedef struct pending_change {
    unsigned kinds;
    char name[NAME_MAX + 1];
} pending_change;

/* Closing an inotify instance waits for a grace period in the kernel, so a loop keeps its own to the end. */
typedef struct notifier {
    gyre_loop *loop;
    int fd;
    gyre__request polling;
    gyre__task reporting;
    gyre__table by_watch;  /* The oldest watcher of each inode. */
    gyre_watcher *leaving; /* The last watcher to close, which waits for the poll to end. */
    uint64_t caught_up_batch;
    uint64_t removals; /* How many of the kernel's watches have been removed. */
    int highest_removed;

    /* A change moves from the kernel's queue to the buffer, and from there to each watcher that it concerns. */
    int owed_bytes;
    size_t buffered_bytes, used_bytes;
    pending_change current;
    gyre__list due;
    char buffer[EVENT_BUFFER_BYTES];
} notifier;

struct gyre_watcher {
    gyre__handle handle;
    gyre__entry entry;
    gyre__link sharing; /* A circular list of the inode's watchers, oldest first. */
    gyre__link due;
    int watch; /* The kernel's number, which all watchers of one inode share. It is 0 until there is one. */
    uint16_t events;
    bool is_remote; /* A remote_start then follows the watcher in memory. */
    gyre_change_fn *fn;
    void *arg;
};

/*
 * Adding a watch checks permissions, which can wait for a server. So on a remote file system, a stand-in thread adds
 * it.
 */
typedef struct remote_start {
    gyre_watcher *watcher;
    const notifier *notifier;
    gyre__request adding;
    gyre__source *source;
    uint64_t removals_before;
    gyre__task announcing;
    int status;
} remote_start;

static remote_start *start_of(gyre_watcher *watcher)
{
    return watcher->is_remote ? (remote_start *)(watcher + 1) : NULL;
}

static const struct {
    uint32_t events;
    unsigned kind;
} meanings[] = {
    {IN_MODIFY, GYRE_CHANGE_CONTENT},
    {IN_ATTRIB, GYRE_CHANGE_ATTRIBUTES},
    {IN_CREATE | IN_MOVED_TO, GYRE_CHANGE_CREATED},
    {IN_DELETE | IN_MOVED_FROM | IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT, GYRE_CHANGE_REMOVED},
    {IN_CLOSE_WRITE, GYRE_CHANGE_CLOSED},
    {IN_Q_OVERFLOW, GYRE_CHANGE_RESCAN},
};

static unsigned kinds_of(uint32_t events)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < GYRE__COUNT(meanings); i++)
        kinds |= events & meanings[i].events ? meanings[i].kind : 0;
    return kinds;
}

typedef enum scope {
    ONLY_SELF,
    CHANGES,
    CHANGES_AND_CLOSES,
} scope;

/* A file that is unlinked while it is open reports only its new link count. */
static uint32_t wanted_events(const gyre_file *file, scope wanted)
{
    if (wanted == ONLY_SELF)
        return IN_MOVE_SELF | IN_DELETE_SELF | (S_ISDIR(file->type) ? 0 : IN_ATTRIB);
    uint32_t events = 0;
    for (size_t i = 0; i < GYRE__COUNT(meanings); i++)
        events |= meanings[i].events;
    return events & IN_ALL_EVENTS & ~(uint32_t)(wanted == CHANGES ? IN_CLOSE_WRITE : 0);
}

static gyre_watcher *oldest_watcher(const notifier *self, int watch)
{
    gyre__entry *entry = gyre__table_find(&self->by_watch, gyre__hash_number((uint64_t)watch), NULL);
    return entry ? GYRE__OWNER(entry, gyre_watcher, entry) : NULL;
}

static gyre_watcher *next_watcher(const gyre_watcher *watcher)
{
    return GYRE__OWNER(watcher->sharing.next, gyre_watcher, sharing);
}

/* Queues the current change for those of an inode's watchers that asked for it. */
static void make_due(notifier *self, gyre_watcher *oldest, uint32_t events)
{
    gyre_watcher *watcher = oldest;
    do {
        if (events & (watcher->events | IN_UNMOUNT | IN_Q_OVERFLOW))
            gyre__list_push(&self->due, &watcher->due);
        watcher = next_watcher(watcher);
    } while (watcher != oldest);
}

static bool fill_buffer(notifier *self)
{
    ssize_t size = self->owed_bytes > 0 ? read(self->fd, self->buffer, sizeof self->buffer) : 0;
    self->owed_bytes = size > 0 ? self->owed_bytes - (int)size : 0;
    self->buffered_bytes = size > 0 ? (size_t)size : 0;
    self->used_bytes = 0;
    return size > 0;
}

static void take_event(notifier *self)
{
    struct inotify_event event;
    const char *at = self->buffer + self->used_bytes;
    memcpy(&event, at, sizeof event);
    self->used_bytes += sizeof event + event.len;
    size_t name_bytes = strnlen(at + sizeof event, gyre__min(event.len, NAME_MAX));
    memcpy(self->current.name, at + sizeof event, name_bytes);
    self->current.name[name_bytes] = '\0';
    self->current.kinds = kinds_of(event.mask);

    if (self->current.kinds & GYRE_CHANGE_RESCAN) {
        for (size_t i = 0; i < self->by_watch.bucket_count; i++)
            for (gyre__entry *entry = self->by_watch.buckets[i]; entry; entry = entry->next)
                make_due(self, GYRE__OWNER(entry, gyre_watcher, entry), event.mask);
        return;
    }
    gyre_watcher *oldest = oldest_watcher(self, event.wd);
    if (oldest)
        make_due(self, oldest, event.mask);
}

static bool has_report(notifier *self)
{
    while (gyre__list_empty(&self->due) && (self->used_bytes < self->buffered_bytes || fill_buffer(self)))
        take_event(self);
    return !gyre__list_empty(&self->due);
}

/* The callback gets a copy of the name, because it may call gyre_watchers_catch_up(), which overwrites the original. */
static void report_one(notifier *self)
{
    const gyre_watcher *watcher = GYRE__OWNER(gyre__list_pop(&self->due), gyre_watcher, due);
    char name[sizeof self->current.name];
    stpcpy(name, self->current.name);
    watcher->fn(watcher->arg, &(gyre_change){.kinds = self->current.kinds, .name = name});
}

static void keep_polling(notifier *self);

/* One report is one task, so that the next-tick queue drains after each. */
static void report_next(gyre_loop *loop, gyre__task *task)
{
    notifier *self = GYRE__OWNER(task, notifier, reporting);
    if (!has_report(self)) {
        keep_polling(self);
        return;
    }
    gyre__queue(&loop->ready, task, report_next);
    report_one(self);
}

static void on_readable(gyre__request *request, int result, unsigned flags)
{
    (void)result, (void)flags;
    notifier *self = GYRE__OWNER(request, notifier, polling);
    if (self->leaving)
        gyre__handle_closed(&self->leaving->handle, 0);
    self->leaving = NULL;
    self->owed_bytes = 1; /* This allows one read. If more is queued, the next poll ends at once. */
    gyre__queue(&self->loop->ready, &self->reporting, report_next);
}

static void keep_polling(notifier *self)
{
    bool active = gyre__request_busy(&self->polling) || gyre__linked(&self->reporting.link);
    gyre__sqe poll_entry = {.opcode = IORING_OP_POLL_ADD, .fd = self->fd, .poll_events = POLLIN};
    if (!active && self->by_watch.count > 0)
        gyre__ring_start(self->loop->ring, &self->polling, &poll_entry, on_readable);
}

static void init_notifier(gyre_loop *loop, void *part)
{
    notifier *self = part;
    self->loop = loop;
    self->fd = -1;
    self->caught_up_batch = UINT64_MAX;
    gyre__list_init(&self->due);
}

static void destroy_notifier(gyre_loop *loop, void *part)
{
    (void)loop;
    notifier *self = part;
    gyre__table_free(&self->by_watch);
    if (self->fd >= 0)
        close(self->fd);
}

static const gyre__extension_type notifier_type = {sizeof(notifier), init_notifier, destroy_notifier};

static notifier *notifier_of(const gyre_watcher *watcher)
{
    return gyre__loop_extension(watcher->handle.loop, &notifier_type);
}

static void set_referenced(gyre_watcher *watcher, bool referenced)
{
    watcher->handle.loop->references += (size_t)referenced - watcher->handle.referenced;
    watcher->handle.referenced = referenced;
}

static void drop_watch(notifier *self, int watch)
{
    inotify_rm_watch(self->fd, watch);
    self->removals++;
    self->highest_removed = watch > self->highest_removed ? watch : self->highest_removed;
}

static void unregister_watch(notifier *self, gyre_watcher *watcher)
{
    if (next_watcher(watcher) == watcher) {
        gyre__table_remove(&self->by_watch, &watcher->entry);
        drop_watch(self, watcher->watch);
    } else if (oldest_watcher(self, watcher->watch) == watcher) {
        gyre__table_replace(&self->by_watch, &watcher->entry, &next_watcher(watcher)->entry);
    }
    gyre__unlink(&watcher->sharing);
}

static void finish_close(gyre_watcher *watcher)
{
    notifier *self = notifier_of(watcher);
    if (watcher->watch > 0)
        unregister_watch(self, watcher);
    if (self->by_watch.count == 0 && gyre__request_busy(&self->polling) && !self->leaving) {
        self->leaving = watcher;
        gyre__ring_cancel(self->loop->ring, &self->polling);
    } else {
        gyre__handle_closed(&watcher->handle, 0);
    }
}

static void start_close(gyre__handle *handle)
{
    gyre_watcher *watcher = GYRE__OWNER(handle, gyre_watcher, handle);
    set_referenced(watcher, false);
    gyre__unlink(&watcher->due);
    remote_start *start = start_of(watcher);
    if (start)
        gyre__unlink(&start->announcing.link);
    if (start && gyre__request_busy(&start->adding))
        gyre__ring_cancel(handle->loop->ring, &start->adding);
    else
        finish_close(watcher);
}

static bool holds_loop(const gyre__handle *handle, gyre_holder *holder)
{
    const gyre_watcher *watcher = (const gyre_watcher *)handle;
    holder->callback = (const void *)watcher->fn;
    holder->arg = watcher->arg;
    return handle->referenced;
}

/* A local watcher has no request of its own. The notifier reserves the one for its poll. */
static const gyre__handle_type local_type = {.name = "watcher", .close = start_close, .holds_loop = holds_loop};
static const gyre__handle_type remote_type = {
    .name = "watcher", .requests = 1, .close = start_close, .holds_loop = holds_loop};

static int add_watch(int inotify, const gyre_watcher *watcher, const gyre__source *source)
{
    gyre__descriptor_path path = gyre__path_of(source->fd);
    return gyre__errno(inotify_add_watch(inotify, path.text, watcher->events | IN_MASK_ADD));
}

static int register_watch(gyre_watcher *watcher, int watch)
{
    notifier *self = notifier_of(watcher);
    if (watch < 0)
        return watch;
    gyre_watcher *oldest = oldest_watcher(self, watch);
    int status = oldest ? 0 : gyre__table_insert(&self->by_watch, &watcher->entry, gyre__hash_number((uint64_t)watch));
    if (status < 0) {
        drop_watch(self, watch);
        return status;
    }
    if (oldest)
        gyre__list_push(&oldest->sharing, &watcher->sharing);
    else
        gyre__list_init(&watcher->sharing);
    watcher->watch = watch;
    keep_polling(self);
    return 0;
}

static void announce(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    const remote_start *start = GYRE__OWNER(task, remote_start, announcing);
    const gyre_watcher *watcher = start->watcher;
    watcher->fn(watcher->arg, &(gyre_change){.kinds = GYRE_CHANGE_RESCAN, .name = "", .status = start->status});
}

static int add_remote_watch(gyre__request *request)
{
    const remote_start *start = GYRE__OWNER(request, remote_start, adding);
    return add_watch(start->notifier->fd, start->watcher, start->source);
}

static void on_added(gyre__request *request, int watch, unsigned flags);

static int add_on_stand_in(remote_start *start)
{
    start->removals_before = start->notifier->removals;
    return gyre__mount_call(start->watcher->handle.loop, start->source->mount, &start->adding, add_remote_watch,
                            on_added);
}

/* If another watcher of the same inode has closed meanwhile, it may have removed the watch that the two would share. */
static void on_added(gyre__request *request, int watch, unsigned flags)
{
    (void)flags;
    remote_start *start = GYRE__OWNER(request, remote_start, adding);
    gyre_watcher *watcher = start->watcher;
    const notifier *self = notifier_of(watcher);
    if (watch >= 0 && watch <= self->highest_removed && self->removals != start->removals_before) {
        watch = add_on_stand_in(start);
        if (watch == 0)
            return;
    }
    gyre__source_release(start->source);
    start->status = register_watch(watcher, watch);
    if (watcher->handle.closing)
        finish_close(watcher);
    else
        gyre__queue(&self->loop->ready, &start->announcing, announce);
}

static int open_inotify(notifier *self)
{
    int status = gyre__ring_reserve(self->loop->ring, 1);
    if (status < 0)
        return status;
    self->fd = gyre__errno(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    if (self->fd < 0)
        gyre__ring_unreserve(self->loop->ring, 1);
    return self->fd;
}

static int start_watching(gyre_watcher *watcher, gyre_file *file)
{
    notifier *self = notifier_of(watcher);
    if (!self)
        return -ENOMEM;
    int status = self->fd < 0 ? open_inotify(self) : 0;
    if (status < 0)
        return status;
    remote_start *start = start_of(watcher);
    if (!start)
        return register_watch(watcher, add_watch(self->fd, watcher, &file->source));
    *start = (remote_start){.watcher = watcher, .notifier = self, .source = &file->source};
    status = add_on_stand_in(start);
    file->source.users += status == 0;
    return status;
}

static int open_watcher(gyre_file *file, scope wanted, gyre_change_fn *fn, void *arg, gyre_watcher **out)
{
    GYRE__RESOLVE(file);
    gyre__handle *handle = NULL;
    int status = fn && out ? gyre__handle_check(file) : -EINVAL;
    size_t start_bytes = gyre_file_is_local(file) == 1 ? 0 : sizeof(remote_start);
    if (status == 0)
        status = gyre__handle_create(file->handle.loop, start_bytes > 0 ? &remote_type : &local_type,
                                     sizeof(gyre_watcher) + start_bytes, &handle);
    if (status != 0)
        return status;
    gyre_watcher *watcher = GYRE__OWNER(handle, gyre_watcher, handle);
    watcher->is_remote = start_bytes > 0;
    watcher->events = (uint16_t)wanted_events(file, wanted);
    status = start_watching(watcher, file);
    if (status < 0) {
        gyre__handle_discard(handle);
        return status;
    }
    watcher->fn = fn;
    watcher->arg = arg;
    handle->loop->references++;
    *out = gyre__pointer_to(watcher);
    return 0;
}

int gyre_watcher_open(gyre_file *file, gyre_change_fn *fn, void *arg, gyre_watcher **watcher)
{
    return open_watcher(file, CHANGES, fn, arg, watcher);
}

int gyre_watcher_open_with_closes(gyre_file *file, gyre_change_fn *fn, void *arg, gyre_watcher **watcher)
{
    return open_watcher(file, CHANGES_AND_CLOSES, fn, arg, watcher);
}

int gyre_watcher_open_self(gyre_file *file, gyre_change_fn *fn, void *arg, gyre_watcher **watcher)
{
    return open_watcher(file, ONLY_SELF, fn, arg, watcher);
}

int gyre_watcher_close(gyre_watcher *watcher, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(watcher, cb, arg);
}

static int check_and_set_referenced(gyre_watcher *watcher, bool referenced)
{
    GYRE__RESOLVE(watcher);
    int status = gyre__handle_check(watcher);
    if (status == 0)
        set_referenced(watcher, referenced);
    return status;
}

int gyre_watcher_ref(gyre_watcher *watcher)
{
    return check_and_set_referenced(watcher, true);
}

int gyre_watcher_unref(gyre_watcher *watcher)
{
    return check_and_set_referenced(watcher, false);
}

int gyre_watchers_catch_up(gyre_loop *loop)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    notifier *self = gyre__loop_extension(loop, &notifier_type);
    if (!self || self->by_watch.count == 0)
        return 0;
    /* It stops at what is queued now, so a busy writer cannot keep it going for ever. */
    if (self->caught_up_batch != loop->batches)
        ioctl(self->fd, FIONREAD, &self->owed_bytes);
    else if (self->owed_bytes <= 0 && self->used_bytes == self->buffered_bytes && gyre__list_empty(&self->due))
        return 0;
    self->caught_up_batch = loop->batches;
    while (has_report(self))
        report_one(self);
    return 0;
}
