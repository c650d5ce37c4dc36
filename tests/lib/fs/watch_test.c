#include "lib/fs/helpers.h"

#include <stdio.h>
#include <stdlib.h>

SUITE(watch);

/* A watcher, and its changes as text: a letter for each kind, then the name. */
typedef struct witness {
    gyre_watcher *watcher;
    char story[256];
    int changes, rescans;
    void (*react)(struct witness *self);
} witness;

static void on_change(void *arg, const gyre_change *change)
{
    witness *self = arg;
    self->changes++;
    self->rescans += change->kinds == GYRE_CHANGE_RESCAN;
    if (self->react)
        self->react(self);
    size_t used = strlen(self->story);
    snprintf(self->story + used, sizeof self->story - used, "%c%s ", "wa+-?c"[__builtin_ctz(change->kinds)],
             change -> name);
}

static void watch(witness *self, const char *path)
{
    gyre_file *file = open_file(path, O_PATH);
    OK(gyre_watcher_open(file, on_change, self, &self->watcher));
    close_file(file);
}

static void stop(witness *self)
{
    OK(gyre_watcher_close(self->watcher, NULL, NULL));
}

static void expect_story(witness *self, const char *story)
{
    RUN_UNTIL(strlen(self->story) >= strlen(story));
    cr_assert_str_eq(self->story, story);
    self->story[0] = '\0';
}

Test(watch, a_directory_reports_its_entries_in_order)
{
    witness directory = {0};
    watch(&directory, ".");
    write_text_file("a", "text");
    OK(chmod("a", 0600));
    OK(rename("a", "b"));
    OK(unlink("b"));
    expect_story(&directory, "+a wa aa -a +b -b ");
    stop(&directory);
}

Test(watch, a_file_is_followed_until_it_is_gone)
{
    write_text_file("a", "");
    witness file = {0};
    watch(&file, "a");
    OK(rename("a", "b"));
    OK(truncate("b", 1));
    OK(unlink("b"));
    expect_story(&file, "- w a - ");
    stop(&file);
}

Test(watch, the_removal_of_an_open_file_is_a_change_of_its_link_count_until_the_close)
{
    write_text_file("a", "");
    witness watching = {0};
    watch(&watching, "a");
    gyre_file *file = open_file("a", O_RDONLY);
    OK(unlink("a"));
    expect_story(&watching, "a ");
    gyre_stat info;
    OK(RUN(gyre_file_stat, file, &info).status);
    IS(info.links, 0);
    close_file(file);
    expect_story(&watching, "- ");
    stop(&watching);
}

Test(watch, the_removal_of_an_open_directory_reaches_its_parent_at_once_and_itself_after_the_close)
{
    OK(mkdir("a", 0700));
    witness parent = {0}, directory = {0};
    watch(&parent, ".");
    gyre_file *file = open_file("a", O_RDONLY);
    OK(gyre_watcher_open(file, on_change, &directory, &directory.watcher));
    OK(rmdir("a"));
    expect_story(&parent, "-a ");
    close_file(file);
    expect_story(&directory, "- ");
    stop(&parent);
    stop(&directory);
}

Test(watch, only_a_watcher_that_asks_is_told_that_a_writer_has_closed_the_file)
{
    write_text_file("a", "");
    witness plain = {0}, asking = {0};
    watch(&plain, "a");
    gyre_file *file = open_file("a", O_RDONLY);
    OK(gyre_watcher_open_with_closes(file, on_change, &asking, &asking.watcher));
    close_file(file);
    OK(close(open("a", O_WRONLY)));
    OK(chmod("a", 0600));
    expect_story(&asking, "c a ");
    expect_story(&plain, "a ");
    stop(&plain);
    stop(&asking);
}

Test(watch, watchers_of_one_inode_share_an_instance_and_outlive_each_other)
{
    witness first = {0}, second = {0};
    watch(&first, ".");
    int descriptors = count_descriptors();
    watch(&second, "./.");
    IS(count_descriptors(), descriptors);
    OK(mkdir("a", 0700));
    expect_story(&first, "+a ");
    expect_story(&second, "+a ");
    stop(&first);
    OK(mkdir("b", 0700));
    expect_story(&second, "+b ");
    IS(first.changes, 1);
    stop(&second);
}

Test(watch, the_watchers_of_one_inode_may_close_in_any_order)
{
    enum {
        COUNT = 6
    };
    static const int order[COUNT] = {3, 0, 5, 1, 4, 2};
    witness all[COUNT] = {0};
    for (int i = 0; i < COUNT; i++)
        watch(&all[i], ".");
    for (int round = 0; round < COUNT; round++) {
        OK(mkdir("a", 0700));
        OK(rmdir("a"));
        for (int i = round; i < COUNT; i++)
            expect_story(&all[order[i]], "+a -a ");
        stop(&all[order[round]]);
    }
    for (int i = 0; i < COUNT; i++)
        IS(all[order[i]].changes, 2 * (i + 1));
}

static void watch_self(witness *self, const char *path)
{
    gyre_file *file = open_file(path, O_PATH | O_NOFOLLOW);
    OK(gyre_watcher_open_self(file, on_change, self, &self->watcher));
    close_file(file);
}

Test(watch, a_watcher_of_the_thing_itself_hears_nothing_else_and_deafens_no_other)
{
    OK(mkdir("directory", 0700));
    OK(symlink("directory", "link"));
    witness inside = {0}, directory = {0}, link = {0};
    watch(&inside, "directory");
    watch_self(&directory, "directory");
    watch_self(&link, "link");
    OK(mkdir("directory/a", 0700));
    OK(rename("directory", "moved"));
    expect_story(&inside, "+a - ");
    expect_story(&directory, "- ");
    IS(link.changes, 0);
    OK(unlink("link"));
    expect_story(&link, "a - ");
    stop(&inside);
    stop(&directory);
    stop(&link);
}

static witness crowd[3];

static void stop_crowd(witness *self)
{
    (void)self;
    for (int i = 0; i < 3; i++)
        stop(&crowd[i]);
}

Test(watch, the_function_may_close_any_watcher)
{
    for (int i = 0; i < 3; i++) {
        crowd[i].react = stop_crowd;
        watch(&crowd[i], ".");
    }
    write_text_file("a", "text");
    OK(gyre_loop_run(loop));
    IS(crowd[0].changes + crowd[1].changes + crowd[2].changes, 1);
}

Test(watch, a_watcher_opened_while_the_last_one_closes_works)
{
    gyre_file *directory = open_file(".", O_PATH);
    witness latest = {0};
    for (int i = 0; i < 3; i++) {
        if (i > 0)
            stop(&latest);
        OK(gyre_watcher_open(directory, on_change, &latest, &latest.watcher));
    }
    close_file(directory);
    OK(mkdir("a", 0700));
    expect_story(&latest, "+a ");
    stop(&latest);
}

Test(watch, an_overflow_tells_every_watcher_to_rescan)
{
    gyre_result setting = RUN(gyre_path_read, loop, NULL, "/proc/sys/fs/inotify/max_queued_events", 0);
    long limit = strtol(setting.data, NULL, 10);
    gyre_result_release(&setting);
    OK(mkdir("quiet", 0700));
    write_text_file("a", "");
    write_text_file("b", "");
    witness busy = {0}, quiet = {0};
    watch(&busy, ".");
    watch(&quiet, "quiet");
    for (long i = 0; i < limit + 10; i++)
        OK(chmod(i % 2 ? "a" : "b", 0600));
    RUN_UNTIL(busy.rescans > 0 && quiet.rescans > 0);
    IS(busy.changes, limit + 1);
    OK(mkdir("quiet/c", 0700));
    expect_story(&quiet, "? +c ");
    stop(&busy);
    stop(&quiet);
}

Test(watch, catching_up_reports_at_once_and_only_once)
{
    witness directory = {0};
    watch(&directory, ".");
    for (int i = 0; i < 500; i++)
        OK(i % 2 ? rmdir("a") : mkdir("a", 0700));
    OK(gyre_watchers_catch_up(loop));
    IS(directory.changes, 500);
    OK(mkdir("b", 0700));
    OK(gyre_watchers_catch_up(loop));
    IS(directory.changes, 500);
    RUN_UNTIL(directory.changes > 500);
    run_for(GYRE_MILLISECOND);
    IS(directory.changes, 501);
    stop(&directory);
}

static void expect_one_change(void *arg, const gyre_result *result)
{
    (void)result;
    witness *file = arg;
    OK(gyre_watchers_catch_up(loop));
    IS(file->changes, 1);
    file->changes = -1;
}

Test(watch, a_change_is_known_before_any_request_sent_after_it)
{
    int ends[2];
    OK(pipe2(ends, O_CLOEXEC | O_NONBLOCK));
    gyre_stream *requests = NULL;
    OK(gyre_stream_adopt(loop, ends[0], &requests));
    write_text_file("a", "");
    witness file = {0};
    watch(&file, "a");
    for (int i = 0; i < 1000; i++) {
        file.changes = 0;
        OK(gyre_read(requests, NULL, expect_one_change, &file));
        if (i % 2)
            gyre_loop_run_once(loop, 0);
        OK(chmod("a", 0600));
        IS(write(ends[1], "?", 1), 1);
        RUN_UNTIL(file.changes < 0);
    }
    stop(&file);
    close(ends[1]);
    OK(gyre_stream_close(requests, NULL, NULL));
}

static void catch_up(witness *self)
{
    (void)self;
    OK(gyre_watchers_catch_up(loop));
}

Test(watch, a_change_stays_good_while_its_function_catches_up)
{
    witness directory = {.react = catch_up};
    watch(&directory, ".");
    OK(mkdir("a", 0700));
    OK(mkdir("b", 0700));
    expect_story(&directory, "+b +a ");
    stop(&directory);
}

static void change_again(witness *self)
{
    (void)self;
    OK(chmod(".", 0700));
}

Test(watch, a_function_that_makes_changes_cannot_hold_the_loop)
{
    witness directory = {.react = change_again};
    watch(&directory, ".");
    change_again(&directory);
    OK(gyre_watchers_catch_up(loop));
    IS(directory.changes, 1);
    RUN_UNTIL(directory.changes > 10);
    OK(gyre_loop_destroy(loop));
    loop = NULL;
}

static void keep_holder(void *kept, const gyre_holder *holder)
{
    *(gyre_holder *)kept = *holder;
}

Test(watch, only_a_referenced_watcher_keeps_the_loop_running)
{
    witness directory = {0};
    watch(&directory, ".");
    IS(gyre_loop_run_once(loop, 0), 1);
    gyre_holder holder = {0};
    OK(gyre_loop_holders(loop, keep_holder, &holder));
    cr_assert_eq(holder.arg, &directory);
    OK(gyre_watcher_unref(directory.watcher));
    OK(gyre_watcher_unref(directory.watcher));
    IS(gyre_loop_run_once(loop, 0), 0);
    OK(gyre_watcher_ref(directory.watcher));
    IS(gyre_loop_run_once(loop, 0), 1);
    stop(&directory);
}
