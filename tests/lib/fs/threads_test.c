/* Which threads file calls run on, and as whom. */
#include "lib/fs/helpers.h"
#include "support/net.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

SUITE(threads);

static void succeed(gyre_result result)
{
    OK(result.status);
    gyre_result_release(&result);
}

static void run_every_call_on_a_file(void)
{
    char data[4] = "abc";
    struct iovec pieces[] = {{data, 2}, {data + 2, 2}};
    gyre_stat info;
    gyre_statfs space;
    gyre_file *file = open_file("file", O_RDWR | O_CREAT), *directory = open_file(".", O_DIRECTORY);
    succeed(RUN(gyre_file_write, file, data, 4, 0));
    succeed(RUN(gyre_file_writev, file, pieces, 2, 4));
    succeed(RUN(gyre_file_read, file, data, 4, 0));
    succeed(RUN(gyre_file_readv, file, pieces, 2, 0));
    succeed(RUN(gyre_file_sync, file));
    succeed(RUN(gyre_file_datasync, file));
    succeed(RUN(gyre_file_truncate, file, 6));
    succeed(RUN(gyre_file_allocate, file, 0, 0, 100));
    succeed(RUN(gyre_file_advise, file, POSIX_FADV_WILLNEED, 0, 0));
    succeed(RUN(gyre_file_stat, file, &info));
    succeed(RUN(gyre_file_statfs, file, &space));
    succeed(RUN(gyre_file_chmod, file, 0600));
    succeed(RUN(gyre_file_chown, file, getuid(), UINT32_MAX));
    succeed(RUN(gyre_file_utimes, file, 1, 2));
    succeed(RUN(gyre_file_list, directory));
    gyre_result log = RUN(gyre_file_open_stream, loop, NULL, "log", &(gyre_open_options){.flags = O_WRONLY | O_CREAT});
    succeed(RUN(gyre_write_file, log.stream, file, 0, 100));
    succeed(RUN(gyre_sync, log.stream));
    succeed(log);
    close_file(file);
    close_file(directory);
}

static void run_every_call_on_a_path(void)
{
    char file_pattern[] = "XXXXXX", directory_pattern[] = "XXXXXX";
    gyre_stat info;
    gyre_statfs space;
    succeed(RUN(gyre_path_replace, loop, NULL, "a", "text", 4, NULL));
    succeed(RUN(gyre_path_copy, loop, NULL, "a", NULL, "b", NULL));
    succeed(RUN(gyre_path_read, loop, NULL, "b", 0));
    succeed(RUN(gyre_path_rename, loop, NULL, "b", NULL, "c", 0));
    succeed(RUN(gyre_path_link, loop, NULL, "c", NULL, "d"));
    succeed(RUN(gyre_path_symlink, loop, "d", NULL, "e"));
    succeed(RUN(gyre_path_readlink, loop, NULL, "e"));
    succeed(RUN(gyre_path_realpath, loop, NULL, "e"));
    succeed(RUN(gyre_path_stat, loop, NULL, "e", &info));
    succeed(RUN(gyre_path_lstat, loop, NULL, "e", &info));
    succeed(RUN(gyre_path_statfs, loop, NULL, "e", &space));
    succeed(RUN(gyre_path_access, loop, NULL, "e", R_OK));
    succeed(RUN(gyre_path_truncate, loop, NULL, "e", 1));
    succeed(RUN(gyre_path_chmod, loop, NULL, "e", 0600));
    succeed(RUN(gyre_path_chown, loop, NULL, "e", getuid(), getgid()));
    succeed(RUN(gyre_path_lchown, loop, NULL, "e", getuid(), getgid()));
    succeed(RUN(gyre_path_utimes, loop, NULL, "e", 1, 2));
    succeed(RUN(gyre_path_lutimes, loop, NULL, "e", 1, 2));
    succeed(RUN(gyre_path_unlink, loop, NULL, "e"));
    succeed(RUN(gyre_path_mkdir, loop, NULL, "f", 0));
    succeed(RUN(gyre_path_list, loop, NULL, "f"));
    succeed(RUN(gyre_path_rmdir, loop, NULL, "f"));
    succeed(RUN(gyre_path_mkstemp, loop, NULL, file_pattern));
    succeed(RUN(gyre_path_mkdtemp, loop, NULL, directory_pattern));
}

Test(threads, file_calls_share_one_stand_in_which_ends_when_idle_and_never_use_the_pool)
{
    int before = count_threads(false);
    run_every_call_on_a_file();
    run_every_call_on_a_path();
    cr_assert_gt(count_threads(true), 0);
    cr_assert_gt(stats().stand_in_starts, 0);
    cr_assert_leq(stats().stand_in_threads, 1);
    /* The pool's threads never end. */
    while (stats().stand_in_threads > 0 || count_threads(false) > before)
        usleep(10000);
    IS(RUN(gyre_path_access, loop, NULL, "a", R_OK).status, 0);
}

Test(threads, reading_writing_and_stat_on_a_local_disk_start_no_thread)
{
    int before = count_threads(false);
    char data[4];
    gyre_stat info;
    umask(022);
    succeed(RUN(gyre_path_write, loop, NULL, "a", "text", 4, NULL));
    succeed(RUN(gyre_path_replace, loop, NULL, "a", "more", 4, NULL));
    succeed(RUN(gyre_path_copy, loop, NULL, "a", NULL, "b", NULL));
    succeed(RUN(gyre_path_read, loop, NULL, "b", 0));
    succeed(RUN(gyre_path_stat, loop, NULL, "b", &info));
    gyre_file *file = open_file("b", O_RDWR | O_TRUNC);
    succeed(RUN(gyre_file_write, file, "text", 4, 0));
    succeed(RUN(gyre_file_read, file, data, 4, 0));
    succeed(RUN(gyre_file_stat, file, &info));
    succeed(RUN(gyre_file_sync, file));
    gyre_result log = RUN(gyre_file_open_stream, loop, NULL, "log", &(gyre_open_options){.flags = O_WRONLY | O_CREAT});
    succeed(RUN(gyre_write_file, log.stream, file, 0, 4));
    OK(close_stream(log.stream));
    succeed(RUN(gyre_path_unlink, loop, NULL, "b"));
    close_file(file);
    IS(stats().stand_in_starts, 0);
    IS(count_threads(false), before);
}

/* A busy kernel may hand any one look-up to a worker, so each try has a thread, and so workers, of its own. */
static void *ask_about_cached_file(void *path)
{
    char data[4096];
    gyre_stat info;
    OK(gyre_loop_create(NULL, &loop));
    int before = count_threads(true);
    gyre_file *file = open_file(path, O_RDONLY);
    IS(RUN(gyre_file_read, file, data, sizeof data, 0).count, sizeof data);
    succeed(RUN(gyre_file_stat, file, &info));
    succeed(RUN(gyre_path_stat, loop, NULL, path, &info));
    bool inline_only = count_threads(true) <= before;
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    return inline_only ? path : NULL;
}

static bool needs_no_worker_here(void)
{
    char path[] = "gyre-test-XXXXXX";
    close(mkstemp(path));
    write_pattern_file(path, 4096);
    void *answer = NULL;
    for (int try = 0; try < 5 && !answer; try++) {
        pthread_t thread;
        OK(pthread_create(&thread, NULL, ask_about_cached_file, path));
        OK(pthread_join(thread, &answer));
    }
    OK(unlink(path));
    return answer != NULL;
}

/* The paths are relative, since the root may lie on a network file system, where every look-up needs a worker. */
Test(threads, reading_and_asking_about_a_cached_file_needs_no_worker)
{
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    cr_assert(needs_no_worker_here(), "on disk");
    OK(chdir("/dev/shm"));
    cr_assert(needs_no_worker_here(), "on tmpfs");
}

static void expect_threads_within(const cpu_set_t *allowed)
{
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; (entry = readdir(threads));) {
        cpu_set_t used, both;
        if (entry->d_name[0] == '.' ||
            sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof used, &used) < 0)
            continue;
        CPU_AND(&both, &used, allowed);
        IS(CPU_EQUAL(&both, &used), true);
    }
    closedir(threads);
}

static void expect_workers_in_a_flood(int sync_count, int stat_count, int limit)
{
    cpu_set_t allowed, pin;
    OK(sched_getaffinity(0, sizeof allowed, &allowed));
    CPU_ZERO(&pin);
    CPU_SET(sched_getcpu(), &pin);
    OK(sched_setaffinity(0, sizeof pin, &pin));
    gyre_file *file = open_file("file", O_WRONLY | O_CREAT);
    gyre_stat info;
    outcome ended = {0};
    for (int i = 0; i < sync_count || i < stat_count; i++) {
        if (i < sync_count)
            OK(gyre_file_sync(file, NULL, record, &ended));
        if (i < stat_count)
            OK(gyre_path_stat(loop, NULL, "file", &info, NULL, record, &ended));
    }
    int most = 0;
    for (int next_look = 0; ended.calls < sync_count + stat_count; gyre_loop_run_once(loop, UINT64_MAX))
        if (ended.calls >= next_look) {
            next_look = ended.calls + 200;
            int now = count_threads(true);
            most = now > most ? now : most;
            expect_threads_within(&allowed);
        }
    cr_assert(most > 0 && most <= limit, "there were %d workers", most);
    close_file(file);
}

Test(threads, a_flood_of_requests_keeps_workers_few_and_on_allowed_cpus)
{
    expect_workers_in_a_flood(5000, 0, 16);
}

/* The stats whose file system is not known yet have 16 workers between them, besides the 16 of the file's own. */
Test(threads, a_flood_of_stats_adds_at_most_one_share_of_workers)
{
    expect_workers_in_a_flood(5000, 5000, 16 + 16);
}

Test(threads, after_setuid_the_ring_has_only_the_new_rights)
{
    write_text_file("secret", "text");
    OK(chmod("secret", 0600));
    OK(chmod(".", 0755));
    gyre_open_options by_worker = {.flags = O_RDWR | O_CREAT};
    succeed(RUN(gyre_file_open, loop, NULL, "secret", &by_worker));
    if (geteuid() != 0 || setresuid(NOBODY, NOBODY, 0) < 0)
        cr_skip_test("only root can change its user");
    int statuses[] = {
        RUN(gyre_file_open, loop, NULL, "secret", NULL).status,
        RUN(gyre_file_open, loop, NULL, "secret", &by_worker).status,
        RUN(gyre_path_read, loop, NULL, "secret", 0).status,
        RUN(gyre_path_access, loop, NULL, "secret", R_OK).status,
        RUN(gyre_path_unlink, loop, NULL, "secret").status,
    };
    OK(setresuid(0, 0, 0));
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        IS(statuses[i], -EACCES);
}
