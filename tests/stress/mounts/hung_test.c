/* A mount that does not answer delays nothing but the calls on it. */
#include "stress/mounts/held.h"
#include "support/program.h"

#include <fcntl.h>
#include <stdio.h>

MOUNT_SUITE(hung);

/* More than a loop has kernel workers or threads. */
enum {
    CROWD = 200
};

typedef int start_fn(gyre_cancel *cancel, outcome *pending);

static outcome crowd[CROWD];
static gyre_file *file, *directory;
static gyre_stat info;
static char byte;

static int start_stat(gyre_cancel *cancel, outcome *pending)
{
    return gyre_path_stat(loop, NULL, "mnt/f", &info, cancel, record, pending);
}

static int start_stat_through_symlink(gyre_cancel *cancel, outcome *pending)
{
    return gyre_path_stat(loop, NULL, "link/f", &info, cancel, record, pending);
}

static int start_stat_from_handle(gyre_cancel *cancel, outcome *pending)
{
    return gyre_path_stat(loop, directory, "f", &info, cancel, record, pending);
}

static int start_read(gyre_cancel *cancel, outcome *pending)
{
    return gyre_file_read(file, &byte, 1, 0, cancel, record, pending);
}

static int start_read_whole(gyre_cancel *cancel, outcome *pending)
{
    return gyre_path_read(loop, NULL, "mnt/f", 0, cancel, record, pending);
}

static int start_chmod(gyre_cancel *cancel, outcome *pending)
{
    return gyre_path_chmod(loop, NULL, "mnt/f", 0644, cancel, record, pending);
}

static int start_truncate(gyre_cancel *cancel, outcome *pending)
{
    return gyre_path_truncate(loop, NULL, "mnt/f", 10, cancel, record, pending);
}

static void open_files(void)
{
    OK(symlink("mnt", "link"));
    file = RUN(gyre_file_open, loop, NULL, "mnt/f", NULL).file;
    directory = RUN(gyre_file_open, loop, NULL, "mnt", NULL).file;
    cr_assert(file && directory);
}

static void hang_fuse(void)
{
    write_text_file("disk/f", "0123456789");
    mount_fuse(CACHE_NOTHING);
    open_files();
    hang();
}

static void start_crowd(start_fn *start, gyre_cancel *cancel)
{
    for (int i = 0; i < CROWD; i++)
        OK(start(cancel, &crowd[i]));
    wait_until_held();
    turn_many_times();
}

static int count_ended(void)
{
    int count = 0;
    for (int i = 0; i < CROWD; i++)
        count += crowd[i].calls;
    return count;
}

static void finish_crowd(int other_status)
{
    stop_holding("hung");
    for (int i = 0; i < CROWD; i++) {
        gyre_result result = wait_for(&crowd[i]);
        cr_assert(result.status == 0 || result.status == other_status, "a call gave %d", result.status);
        gyre_result_release(&result);
    }
    OK(gyre_file_close(file, NULL, NULL));
    OK(gyre_file_close(directory, NULL, NULL));
}

#define COMPLETES(operation, ...)                                             \
    do {                                                                      \
        outcome local_ = {0};                                                 \
        OK(operation(__VA_ARGS__, NULL, record, &local_));                    \
        RUN_UNTIL_OR_FAIL(local_.calls > 0, #operation " on the local disk"); \
        OK(local_.result.status);                                             \
        gyre_result_release(&local_.result);                                  \
    } while (0)

/* These need kernel workers and threads. */
static void expect_local_disk_to_work(start_fn *start)
{
    start_crowd(start, NULL);
    gyre_stat local;
    COMPLETES(gyre_path_replace, loop, NULL, "local", "text", 4, NULL);
    COMPLETES(gyre_path_stat, loop, NULL, "local", &local);
    COMPLETES(gyre_path_chmod, loop, NULL, "local", 0600);
    COMPLETES(gyre_path_list, loop, NULL, "disk");
    COMPLETES(gyre_path_copy, loop, NULL, "local", NULL, "disk/copy", NULL);
    OK(count_ended());
    finish_crowd(0);
}

Test(hung, stats_delay_nothing_on_another_mount)
{
    hang_fuse();
    expect_local_disk_to_work(start_stat);
}

Test(hung, stats_through_a_symlink_delay_nothing_on_another_mount)
{
    hang_fuse();
    expect_local_disk_to_work(start_stat_through_symlink);
}

Test(hung, stats_from_a_directory_handle_delay_nothing_on_another_mount)
{
    hang_fuse();
    expect_local_disk_to_work(start_stat_from_handle);
}

Test(hung, reads_delay_nothing_on_another_mount)
{
    hang_fuse();
    expect_local_disk_to_work(start_read);
}

Test(hung, opens_delay_nothing_on_another_mount)
{
    hang_fuse();
    expect_local_disk_to_work(start_read_whole);
}

Test(hung, calls_with_no_opcode_delay_nothing_on_another_mount)
{
    hang_fuse();
    expect_local_disk_to_work(start_chmod);
}

Test(hung, a_frozen_file_system_delays_nothing_on_another_mount)
{
    mount_ext4();
    write_text_file("mnt/f", "0123456789");
    open_files();
    freeze();
    expect_local_disk_to_work(start_truncate);
}

/* The kernel runs writes one at a time for each hash of a file, and it has only 64 of those for all file systems. */
static void expect_local_writes_to_pass_stuck_ones(void (*stop_answering)(void))
{
    enum {
        STUCK = 16
    };
    gyre_file *files[STUCK];
    char path[32];
    for (int i = 0; i < STUCK; i++) {
        snprintf(path, sizeof path, "mnt/%d", i);
        files[i] = RUN(gyre_file_open, loop, NULL, path, &(gyre_open_options){.flags = O_WRONLY | O_CREAT}).file;
    }
    stop_answering();
    for (int i = 0; i < STUCK; i++)
        OK(gyre_file_write(files[i], "x", 1, 0, NULL, record, &crowd[i]));
    wait_until_held();
    run_for(10 * GYRE_MILLISECOND);
    for (int i = 0; i < 100; i++) {
        snprintf(path, sizeof path, "local%d", i);
        COMPLETES(gyre_path_write, loop, NULL, path, "text", 4, NULL);
        COMPLETES(gyre_path_truncate, loop, NULL, path, 2);
    }
    OK(count_ended());
    stop_holding("hung");
    for (int i = 0; i < STUCK; i++) {
        OK(wait_for(&crowd[i]).status);
        OK(gyre_file_close(files[i], NULL, NULL));
    }
    cr_assert_str_eq(run_shell("cat local0 local99").output, "tete");
}

Test(hung, writes_delay_no_write_on_another_mount)
{
    mount_fuse(CACHE_NOTHING);
    expect_local_writes_to_pass_stuck_ones(hang);
}

Test(hung, frozen_writes_delay_no_write_on_another_mount)
{
    mount_ext4();
    expect_local_writes_to_pass_stuck_ones(freeze);
}

/* Only the calls that have reached the mount may outlast the deadline, and they are a small share. */
static void expect_deadline_to_end_queued_calls(start_fn *start)
{
    hang_fuse();
    gyre_cancel *token = new_token();
    start_crowd(start, token);
    outcome last = {0};
    OK(start(deadline_in(GYRE_MILLISECOND), &last));
    RUN_UNTIL_OR_FAIL(last.calls > 0, "the call at the end of the queue");
    IS(last.result.status, -ETIMEDOUT);
    OK(gyre_cancel_after(token, GYRE_MILLISECOND));
    RUN_UNTIL_OR_FAIL(count_ended() > CROWD / 2, "the queued calls");
    finish_crowd(-ETIMEDOUT);
}

Test(hung, a_deadline_ends_queued_stats)
{
    expect_deadline_to_end_queued_calls(start_stat);
}

Test(hung, a_deadline_ends_queued_reads)
{
    expect_deadline_to_end_queued_calls(start_read);
}

Test(hung, a_deadline_ends_queued_calls_that_have_no_opcode)
{
    expect_deadline_to_end_queued_calls(start_chmod);
}

Test(hung, a_directory_that_was_local_can_become_a_slow_mount)
{
    write_text_file("mnt/f", "local");
    write_text_file("disk/f", "mounted");
    for (int i = 0; i < 3; i++) {
        COMPLETES(gyre_path_read, loop, NULL, "mnt/f", 0);
        COMPLETES(gyre_path_stat, loop, NULL, "mnt/f", &info);
    }
    mount_fuse(CACHE_NAMES);
    OK(access("mnt/f", F_OK));
    hold();
    OK(RUN(gyre_path_stat, loop, NULL, "mnt/f", &info).status);
    IS(info.size_bytes, strlen("mounted"));
    COMPLETES(gyre_path_read, loop, NULL, "mnt/f", 0);
    expect_loop_stayed_free();
}

/* The kernel gives the second mount the ID that the first had. */
Test(hung, a_slow_mount_can_take_the_place_of_a_fast_one)
{
    mount_tmpfs();
    write_text_file("mnt/f", "local");
    write_text_file("disk/f", "mounted");
    COMPLETES(gyre_path_read, loop, NULL, "mnt/f", 0);
    COMPLETES(gyre_path_stat, loop, NULL, "mnt/f", &info);
    OK(gyre_loop_run(loop));
    unmount();
    mount_fuse(CACHE_NAMES);
    OK(access("mnt/f", F_OK));
    hold();
    COMPLETES(gyre_path_read, loop, NULL, "mnt/f", 0);
    COMPLETES(gyre_path_stat, loop, NULL, "mnt/f", &info);
    expect_loop_stayed_free();
}

Test(hung, a_change_of_directory_is_seen_by_the_next_call)
{
    write_text_file("disk/f", "mounted");
    write_text_file("f", "local");
    mount_fuse(CACHE_EVERYTHING);
    OK(access("mnt/f", F_OK));
    COMPLETES(gyre_path_read, loop, NULL, "f", 0);
    int home = open(".", O_PATH | O_CLOEXEC);
    OK(chdir("mnt"));
    hold();
    gyre_result result = RUN(gyre_path_read, loop, NULL, "f", 0);
    OK(fchdir(home));
    OK(close(home));
    cr_assert_str_eq(result.data, "mounted");
    gyre_result_release(&result);
    expect_loop_stayed_free();
}

static int start_write_whole(gyre_cancel *cancel, outcome *pending)
{
    return gyre_path_write(loop, NULL, "f", "text", 4, NULL, cancel, record, pending);
}

/* Each path starts on the frozen file system and leaves it. */
static void expect_way_out_of_frozen_directory(bool writes)
{
    write_text_file("local", "text");
    mount_ext4();
    write_text_file("mnt/f", "0123456789");
    int home = open(".", O_PATH | O_CLOEXEC);
    OK(chdir("mnt"));
    file = RUN(gyre_file_open, loop, NULL, "f", NULL).file;
    directory = RUN(gyre_file_open, loop, NULL, ".", NULL).file;
    freeze();
    start_crowd(start_write_whole, NULL);
    if (writes)
        COMPLETES(gyre_path_write, loop, NULL, "../local", "text", 4, NULL);
    else
        COMPLETES(gyre_path_read, loop, NULL, "../local", 0);
    finish_crowd(0);
    OK(fchdir(home));
    OK(close(home));
}

Test(hung, a_frozen_working_directory_delays_no_read_on_another_mount)
{
    expect_way_out_of_frozen_directory(false);
}

Test(hung, a_frozen_working_directory_delays_no_write_on_another_mount)
{
    expect_way_out_of_frozen_directory(true);
}
