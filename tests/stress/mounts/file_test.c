/* Every call of <gyre/file.h> and <gyre/watch.h>. */
#include "stress/mounts/calls.h"

#include "support/net.h"

/* For a call that takes no token. */
#define HELD_CLOSE(operation, handle)            \
    do {                                         \
        outcome closed_ = {0};                   \
        begin_call();                            \
        OK(operation(handle, record, &closed_)); \
        OK(end_call(&closed_).status);           \
    } while (0)

/* For a call that has no callback. */
#define HELD_PLAIN(assertion)             \
    do {                                  \
        begin_call();                     \
        assertion;                        \
        end_call(&(outcome){.calls = 1}); \
    } while (0)

CASE(gyre_file_open, READS)
{
    gyre_result opened = HELD(gyre_file_open, loop, AT("f"), NULL);
    gyre_result_release(&opened);
}

CASE(gyre_file_open_stream, CHANGES)
{
    gyre_open_options options = {.flags = O_WRONLY | O_CREAT | O_TRUNC};
    gyre_result opened = HELD(gyre_file_open_stream, loop, AT("f"), &options);
    IS(stored("f").st_size, 0);
    gyre_result_release(&opened);
}

CASE(gyre_file_adopt, READS)
{
    int fd = dup(gyre_file_fd(open_on_mount("f", O_RDWR)));
    gyre_file *file = NULL;
    char byte;
    HELD_PLAIN(OK(gyre_file_adopt(loop, fd, &file)));
    IS(HELD(gyre_file_read, file, &byte, 1, 0).count, 1);
    HELD_CLOSE(gyre_file_close, file);
}

CASE(gyre_file_close, READS)
{
    gyre_file *file = RUN(gyre_file_open, loop, AT("f"), &(gyre_open_options){.flags = O_RDWR}).file;
    OK(RUN(gyre_file_write, file, "a", 1, 0).status);
    HELD_CLOSE(gyre_file_close, file);
}

CASE(gyre_file_fd, ASKS_NOTHING)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    HELD_PLAIN(cr_assert_geq(gyre_file_fd(file), 0));
}

CASE(gyre_file_read, READS)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    char text[16] = "";
    IS(HELD(gyre_file_read, file, text, 4, 0).count, 4);
    IS(HELD(gyre_file_read, file, text + 4, 11, 4).count, 6);
    cr_assert_str_eq(text, CONTENT);
}

CASE(gyre_file_readv, READS)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    char text[16] = "";
    struct iovec pieces[] = {{text, 4}, {text + 4, 11}};
    HELD(gyre_file_readv, file, pieces, 2, 0);
    cr_assert_str_eq(text, CONTENT);
}

CASE(gyre_file_write, CHANGES)
{
    gyre_file *file = open_on_mount("f", O_WRONLY);
    HELD(gyre_file_write, file, "ab", 2, 0);
    HELD(gyre_file_write, file, "cd", 2, 9);
    expect_stored("f", "ab2345678cd");
}

CASE(gyre_file_writev, CHANGES)
{
    gyre_file *file = open_on_mount("f", O_WRONLY);
    struct iovec pieces[] = {{"a", 1}, {"b", 1}};
    HELD(gyre_file_writev, file, pieces, 2, 1);
    expect_stored("f", "0ab3456789");
}

CASE(gyre_write_file, READS)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    gyre_stream *sender, *receiver;
    stream_pair(&sender, &receiver);
    HELD(gyre_write_file, sender, file, 2, 4);
    expect_text(receiver, "2345");
    OK(gyre_stream_close(sender, NULL, NULL));
    OK(close_stream(receiver));
}

CASE(gyre_file_sync, READS)
{
    gyre_file *file = open_on_mount("f", O_WRONLY);
    HELD(gyre_file_sync, file);
}

CASE(gyre_file_datasync, READS)
{
    gyre_file *file = open_on_mount("f", O_WRONLY);
    HELD(gyre_file_datasync, file);
}

CASE(gyre_file_truncate, CHANGES)
{
    gyre_file *file = open_on_mount("f", O_WRONLY);
    HELD(gyre_file_truncate, file, 4);
    expect_stored("f", "0123");
}

CASE(gyre_file_allocate, CHANGES)
{
    gyre_file *file = open_on_mount("f", O_WRONLY);
    HELD(gyre_file_allocate, file, 0, 0, 8192);
    IS(stored("f").st_size, 8192);
}

CASE(gyre_file_advise, ASKS_NOTHING)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    HELD(gyre_file_advise, file, POSIX_FADV_SEQUENTIAL, 0, 0);
    HELD(gyre_file_advise, file, POSIX_FADV_WILLNEED, 0, 0);
    HELD(gyre_file_advise, file, POSIX_FADV_DONTNEED, 0, 0);
}

CASE(gyre_file_stat, READS)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    gyre_stat info;
    HELD(gyre_file_stat, file, &info);
    IS(info.size_bytes, strlen(CONTENT));
}

CASE(gyre_file_stat_cached, ASKS_NOTHING)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    gyre_stat info;
    HELD_PLAIN(OK(gyre_file_stat_cached(file, &info)));
    IS(info.size_bytes, strlen(CONTENT));
}

CASE(gyre_file_is_local, ASKS_NOTHING)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    HELD_PLAIN(IS(gyre_file_is_local(file), on_ext4));
}

CASE(gyre_file_statfs, READS)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    gyre_statfs info;
    HELD(gyre_file_statfs, file, &info);
    cr_assert_gt(info.total_bytes, 0);
}

CASE(gyre_file_chmod, CHANGES)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    HELD(gyre_file_chmod, file, 0640);
    IS(stored("f").st_mode & 0777, 0640);
}

CASE(gyre_file_chown, CHANGES)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    HELD(gyre_file_chown, file, getuid(), getgid());
}

CASE(gyre_file_utimes, CHANGES)
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    HELD(gyre_file_utimes, file, GYRE_SECOND, 2 * GYRE_SECOND);
    IS(stored("f").st_mtime, 2);
}

CASE(gyre_file_list, READS)
{
    gyre_file *directory = open_on_mount(".", O_DIRECTORY);
    gyre_result names = HELD(gyre_file_list, directory);
    IS(names.count, 3);
    gyre_result_release(&names);
}

static void count_change(void *arg, const gyre_change *change)
{
    (void)change;
    ++*(int *)arg;
}

static int changes;

static gyre_watcher *watch_file(void)
{
    gyre_watcher *watcher = NULL;
    OK(gyre_watcher_open(open_on_mount("f", O_RDONLY), count_change, &changes, &watcher));
    return watcher;
}

/* A change that is made after the call has returned must be reported, however slow the file system is. */
static void expect_watching(int (*open_watcher)(gyre_file *, gyre_change_fn *, void *, gyre_watcher **))
{
    gyre_file *file = open_on_mount("f", O_RDONLY);
    gyre_watcher *watcher = NULL;
    changes = 0;
    HELD_PLAIN(OK(open_watcher(file, count_change, &changes, &watcher)));
    OK(RUN(gyre_path_rename, loop, AT("f"), AT("new"), 0).status);
    RUN_UNTIL(changes > 0);
    HELD_CLOSE(gyre_watcher_close, watcher);
}

CASE(gyre_watcher_open, ASKS_NOTHING)
{
    expect_watching(gyre_watcher_open);
}

CASE(gyre_watcher_open_with_closes, ASKS_NOTHING)
{
    expect_watching(gyre_watcher_open_with_closes);
}

CASE(gyre_watcher_open_self, ASKS_NOTHING)
{
    expect_watching(gyre_watcher_open_self);
}

CASE(gyre_watcher_close, ASKS_NOTHING)
{
    gyre_watcher *watcher = watch_file();
    HELD_CLOSE(gyre_watcher_close, watcher);
}

CASE(gyre_watcher_ref, ASKS_NOTHING)
{
    gyre_watcher *watcher = watch_file();
    HELD_PLAIN(OK(gyre_watcher_ref(watcher)));
    HELD_CLOSE(gyre_watcher_close, watcher);
}

CASE(gyre_watcher_unref, ASKS_NOTHING)
{
    gyre_watcher *watcher = watch_file();
    HELD_PLAIN(OK(gyre_watcher_unref(watcher)));
    HELD_CLOSE(gyre_watcher_close, watcher);
}

CASE(gyre_watchers_catch_up, ASKS_NOTHING)
{
    gyre_watcher *watcher = watch_file();
    OK(RUN(gyre_path_chmod, loop, AT("f"), 0640).status);
    HELD_PLAIN(OK(gyre_watchers_catch_up(loop)));
    HELD_CLOSE(gyre_watcher_close, watcher);
}
