#include "lib/fs/helpers.h"

#include <stdio.h>
#include <stdlib.h>

SUITE(path);

static void make_numbered_files(int count)
{
    write_text_file("0", "");
    for (int i = 1; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        OK(link("0", name));
    }
}

static void tick_off(gyre_result listed, char *seen)
{
    OK(listed.status);
    const gyre_entry *entries = listed.data;
    for (size_t i = 0; i < listed.count; i++) {
        IS(entries[i].type, S_IFREG);
        IS(seen[strtol(entries[i].name, NULL, 10)]++, 0);
    }
    gyre_result_release(&listed);
}

Test(path, a_large_directory_is_listed_whole_off_the_loop)
{
    static char seen[5000];
    make_numbered_files(sizeof seen);
    gyre_result listed = RUN(gyre_path_list, loop, NULL, ".");
    IS(listed.count, sizeof seen);
    tick_off(listed, seen);
    IS(stats().stand_in_starts, 1);
}

Test(path, an_open_directory_is_listed_in_batches)
{
    static char seen[2000];
    make_numbered_files(sizeof seen);
    gyre_file *directory = open_file(".", O_DIRECTORY);
    size_t total = 0;
    for (size_t count = 1; count > 0; total += count) {
        gyre_result batch = RUN(gyre_file_list, directory);
        count = batch.count;
        IS(count < 500, true);
        tick_off(batch, seen);
    }
    IS(total, sizeof seen);
    close_file(directory);
}

Test(path, a_listing_keeps_unusual_names_and_does_not_follow_links)
{
    const char *name = "..gr\xc3\xbc\xc3\x9f \n";
    OK(symlink(".", name));
    gyre_result listed = RUN(gyre_path_list, loop, NULL, ".");
    IS(listed.count, 1);
    const gyre_entry *entry = listed.data;
    cr_assert_str_eq(entry->name, name);
    IS(entry->type, S_IFLNK);
    IS(entry->inode, lstat_of(name).st_ino);
    gyre_result_release(&listed);
}

Test(path, paths_are_relative_to_their_own_directories_which_may_be_closed_at_once)
{
    OK(mkdir("a", 0700));
    OK(mkdir("b", 0700));
    write_text_file("a/one", "1");
    write_text_file("a/two", "2");
    gyre_file *a = open_file("a", O_PATH), *b = open_file("b", O_DIRECTORY);
    OK(gyre_path_rename(loop, a, "one", b, "moved", 0, NULL, NULL, NULL));
    OK(gyre_path_link(loop, a, "two", b, "linked", NULL, NULL, NULL));
    OK(gyre_path_copy(loop, a, "two", b, "copied", NULL, NULL, NULL, NULL));
    OK(gyre_path_symlink(loop, "moved", b, "pointer", NULL, NULL, NULL));
    OK(gyre_path_replace(loop, b, "new", "3", 1, NULL, NULL, NULL, NULL));
    OK(gyre_file_close(a, NULL, NULL));
    OK(gyre_file_close(b, NULL, NULL));
    OK(gyre_loop_run(loop));
    expect_file_text("b/pointer", "1");
    expect_file_text("b/linked", "2");
    expect_file_text("b/copied", "2");
    expect_file_text("b/new", "3");
}

Test(path, times_keep_their_nanoseconds_also_before_1970)
{
    write_text_file("file", "");
    OK(symlink("file", "link"));
    gyre_stat info;
    OK(RUN(gyre_path_utimes, loop, NULL, "link", -1500000001, 1234567890123456789).status);
    OK(RUN(gyre_path_lutimes, loop, NULL, "link", GYRE_TIME_KEEP, 7).status);
    OK(RUN(gyre_path_stat, loop, NULL, "link", &info).status);
    IS(info.accessed_ns, -1500000001);
    IS(info.modified_ns, 1234567890123456789);
    OK(RUN(gyre_path_lstat, loop, NULL, "link", &info).status);
    IS(info.modified_ns, 7);
    OK(RUN(gyre_path_utimes, loop, NULL, "file", GYRE_TIME_KEEP, GYRE_TIME_NOW).status);
    OK(RUN(gyre_path_stat, loop, NULL, "file", &info).status);
    IS(info.accessed_ns, -1500000001);
    IS(info.modified_ns, info.changed_ns);
}

static void release_made(void *arg, const gyre_result *made)
{
    (void)arg;
    OK(made->status);
    gyre_result_release(made);
}

Test(path, temporary_names_are_private_and_all_different)
{
    enum {
        COUNT = 100
    };
    static char names[COUNT][sizeof "t-XXXXXX"];
    for (int i = 0; i < COUNT; i++) {
        memcpy(names[i], "t-XXXXXX", sizeof names[i]);
        OK((i % 2 ? gyre_path_mkdtemp : gyre_path_mkstemp)(loop, NULL, names[i], NULL, release_made, NULL));
    }
    OK(gyre_loop_run(loop));
    IS(count_names("."), COUNT);
    for (int i = 0; i < COUNT; i++)
        IS(lstat_of(names[i]).st_mode, i % 2 ? S_IFDIR | 0700 : S_IFREG | 0600);
    char misplaced[] = "missing/XXXXXX";
    IS(RUN(gyre_path_mkstemp, loop, NULL, misplaced).status, -ENOENT);
    cr_assert_str_eq(misplaced, "missing/XXXXXX");
}

Test(path, realpath_keeps_a_name_that_looks_deleted)
{
    write_text_file("file (deleted)", "");
    char *expected = realpath("file (deleted)", NULL);
    expect_string(RUN(gyre_path_realpath, loop, NULL, "file (deleted)"), expected);
    free(expected);
}

static void count_success(void *successes, const gyre_result *result)
{
    *(int *)successes += result->status == 0;
    gyre_result_release(result);
}

Test(path, any_number_of_calls_at_once_needs_few_descriptors)
{
    write_text_file("file", "text");
    set_limit(RLIMIT_NOFILE, 256);
    int successes = 0;
    for (int i = 0; i < 2000; i++) {
        OK(gyre_path_read(loop, NULL, "file", 0, NULL, count_success, &successes));
        OK(gyre_path_access(loop, NULL, "file", R_OK, NULL, count_success, &successes));
        if (i < 300)
            OK(gyre_path_copy(loop, NULL, "file", NULL, "copy", NULL, NULL, count_success, &successes));
    }
    OK(gyre_loop_run(loop));
    IS(successes, 4300);
}

static void expect_cancel_before_any_success(void *successes, const gyre_result *result)
{
    IS(result->status, -ECANCELED);
    IS(*(int *)successes, 0);
}

Test(path, a_call_that_waits_its_turn_can_be_cancelled)
{
    write_text_file("file", "text");
    int successes = 0;
    for (int i = 0; i < 1000; i++)
        OK(gyre_path_read(loop, NULL, "file", 0, NULL, count_success, &successes));
    gyre_cancel *token = new_token();
    OK(gyre_path_read(loop, NULL, "file", 0, token, expect_cancel_before_any_success, &successes));
    OK(gyre_cancel_fire(token));
    OK(gyre_loop_run(loop));
    IS(successes, 1000);
}

Test(path, stat_works_with_no_descriptor_to_spare)
{
    write_text_file("file", "text");
    OK(symlink("file", "link"));
    gyre_stat followed, itself;
    set_limit(RLIMIT_NOFILE, 0);
    int first = RUN(gyre_path_stat, loop, NULL, "link", &followed).status;
    int second = RUN(gyre_path_lstat, loop, NULL, "link", &itself).status;
    set_limit(RLIMIT_NOFILE, 1024);
    OK(first);
    OK(second);
    IS(followed.mode & S_IFMT, S_IFREG);
    IS(itself.mode & S_IFMT, S_IFLNK);
}

Test(path, destroying_the_loop_at_any_turn_leaves_nothing_behind)
{
    write_pattern_file("file", 600000);
    for (int turns = 0; turns < 40; turns++) {
        outcome ended = {0};
        gyre_stat info;
        for (int i = 0; i < 70; i++) {
            OK(gyre_path_stat(loop, NULL, "file", &info, NULL, record, &ended));
            OK(gyre_path_list(loop, NULL, ".", NULL, NULL, NULL));
        }
        OK(gyre_path_read(loop, NULL, "file", 0, NULL, NULL, NULL));
        OK(gyre_file_open(loop, NULL, "file", NULL, NULL, NULL, NULL));
        OK(gyre_path_copy(loop, NULL, "file", NULL, "file", NULL, NULL, record, &ended));
        for (int turn = 0; turn < turns; turn++)
            gyre_loop_run_once(loop, UINT64_MAX);
        OK(gyre_loop_destroy(loop));
        OK(gyre_loop_create(NULL, &loop));
        IS(ended.calls, 71);
        IS(count_names("."), 1);
    }
    expect_file_pattern("file", 600000);
}

Test(path, a_crowd_of_stats_gets_the_same_answers_as_a_single_one)
{
    enum {
        CROWD = 60
    };
    write_text_file("file", "seven b");
    OK(symlink("file", "link"));
    gyre_stat infos[CROWD];
    outcome ends[CROWD] = {0};
    for (int i = 0; i < CROWD; i++)
        OK((i % 3 ? gyre_path_stat : gyre_path_lstat)(loop, NULL, i % 3 == 2 ? "missing" : "link", &infos[i], NULL,
                                                      record, &ends[i]));
    for (int i = 0; i < CROWD; i++) {
        IS(wait_for(&ends[i]).status, i % 3 == 2 ? -ENOENT : 0);
        if (i % 3 != 2)
            IS(infos[i].size_bytes, i % 3 ? 7 : 4);
    }
}

Test(path, a_burst_of_stats_is_spread_over_turns)
{
    enum {
        COUNT = 20000
    };
    write_text_file("file", "text");
    gyre_stat info;
    outcome ended = {0};
    for (int i = 0; i < COUNT; i++)
        OK(gyre_path_stat(loop, NULL, "file", &info, NULL, record, &ended));
    OK(truncate("file", 9));
    for (int before = 0; before < COUNT; before = ended.calls) {
        gyre_loop_run_once(loop, UINT64_MAX);
        cr_assert_leq(ended.calls - before, 512);
    }
    IS(info.size_bytes, 9);
}

Test(path, queued_syncs_are_cancelled_without_the_kernel)
{
    enum {
        COUNT = 40000
    };
    gyre_file *file = open_file("file", O_WRONLY | O_CREAT);
    gyre_cancel *token = new_token();
    outcome ended = {0};
    uint64_t before = stats().submissions;
    for (int i = 0; i < COUNT; i++)
        OK(gyre_file_sync(file, token, record, &ended));
    OK(gyre_cancel_fire(token));
    OK(gyre_loop_run(loop));
    IS(ended.calls, COUNT);
    cr_assert_leq(stats().submissions - before, 2 * 16, "each running sync takes one request, and one to cancel it");
    close_file(file);
}

Test(path, a_crowd_of_stats_gives_the_same_answers_as_single_ones)
{
    enum {
        COUNT = 60
    };
    write_text_file("file", "text");
    OK(symlink("./file", "link"));
    outcome stats[COUNT] = {0};
    gyre_stat found[COUNT] = {0};
    for (int i = 0; i < COUNT; i++)
        OK((i % 3 == 1 ? gyre_path_lstat : gyre_path_stat)(loop, NULL, i % 3 == 2 ? "missing" : "link", &found[i], NULL,
                                                           record, &stats[i]));
    for (int i = 0; i < COUNT; i++) {
        IS(wait_for(&stats[i]).status, i % 3 == 2 ? -ENOENT : 0);
        IS(found[i].size_bytes, strlen(i % 3 == 0 ? "text" : i % 3 == 1 ? "./file" : ""));
    }
}
