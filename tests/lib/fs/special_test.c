/* Files and systems that do not behave like a plain file on a plain disk. */
#include "lib/fs/helpers.h"
#include "support/net.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

SUITE(special);

static int hold_lease(const char *path)
{
    write_text_file(path, "text");
    signal(SIGIO, SIG_IGN);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
        cr_skip_test("this file system has no leases");
    return fd;
}

Test(special, an_open_waits_for_a_lease_and_can_be_given_a_deadline)
{
    int holder = hold_lease("file");
    outcome read = {0}, truncated = {0};
    OK(gyre_path_read(loop, NULL, "file", 0, NULL, record, &read));
    OK(gyre_path_truncate(loop, NULL, "file", 4, NULL, record, &truncated));
    IS(RUN_WITH(deadline_in(50 * GYRE_MILLISECOND), gyre_file_open, loop, NULL, "file", NULL).status, -ETIMEDOUT);
    IS(read.calls + truncated.calls, 0);
    close(holder);
    expect_string(wait_for(&read), "text");
    OK(wait_for(&truncated).status);
}

static void refuse_system_call(unsigned number, unsigned error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof steps / sizeof *steps, steps}));
}

Test(special, where_chmod_is_refused_a_file_is_written_and_is_no_more_open_than_its_source)
{
    umask(022);
    write_text_file("source", "text");
    OK(chmod("source", 0660));
    refuse_system_call(SYS_fchmod, EPERM);
    OK(RUN(gyre_path_copy, loop, NULL, "source", NULL, "copy", NULL).status);
    OK(RUN(gyre_path_replace, loop, NULL, "source", "new", 3, NULL).status);
    expect_file_text("copy", "text");
    expect_file_text("source", "new");
    IS(lstat_of("copy").st_mode & ALLPERMS, 0640);
    IS(lstat_of("source").st_mode & ALLPERMS, 0640);
}

Test(special, a_read_of_a_fifo_waits_for_its_first_writer)
{
    OK(mkfifo("fifo", 0600));
    gyre_result in = RUN(gyre_file_open_stream, loop, NULL, "fifo", NULL);
    IS(RUN_WITH(deadline_in(20 * GYRE_MILLISECOND), gyre_read, in.stream).status, -ETIMEDOUT);
    write_text_file("fifo", "late");
    expect_text(in.stream, "late");
    expect_end(in.stream);
    OK(close_stream(in.stream));
}

Test(special, a_fifo_whose_writer_left_before_the_open_ends_after_its_bytes)
{
    OK(mkfifo("fifo", 0600));
    int earlier_reader = open("fifo", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    write_text_file("fifo", "early");
    gyre_result in = RUN(gyre_file_open_stream, loop, NULL, "fifo", NULL);
    expect_text(in.stream, "early");
    gyre_result end = RUN_WITH(deadline_in(5 * GYRE_SECOND), gyre_read, in.stream);
    OK(end.status);
    IS(end.count, 0);
    OK(close_stream(in.stream));
    close(earlier_reader);
}

Test(special, with_no_thread_to_be_had_calls_fail_promptly_and_leak_no_descriptor)
{
    write_text_file("file", "text");
    OK(chmod(".", 0777));
    int fd = open("deleted", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    OK(unlink("deleted"));
    gyre_file *deleted = NULL;
    OK(gyre_file_adopt(loop, fd, &deleted));
    bool root = geteuid() == 0;
    if (root && setresuid(NOBODY, NOBODY, 0) < 0)
        cr_skip_test("root is exempt from RLIMIT_NPROC, and there is no other user");
    set_limit(RLIMIT_NPROC, 1);
    int written = RUN(gyre_path_write, loop, NULL, "new", "text", 4, NULL).status;
    int listed = RUN(gyre_path_list, loop, NULL, ".").status;
    close_file(deleted);
    int closed = fcntl(fd, F_GETFD);
    set_limit(RLIMIT_NPROC, RLIM_INFINITY);
    OK(root ? setresuid(0, 0, 0) : 0);
    IS(written, -ENOMEM);
    IS(listed, -ENOMEM);
    IS(closed, -1);
    OK(RUN(gyre_path_write, loop, NULL, "new", "text", 4, NULL).status);
}

Test(special, a_file_says_whether_it_is_local_and_gives_its_cached_attributes)
{
    gyre_file *memory = open_file("/dev/shm", O_PATH), *kernel = open_file("/proc/version", O_RDONLY);
    gyre_stat info;
    IS(gyre_file_is_local(memory), 1);
    IS(gyre_file_is_local(kernel), 0);
    OK(gyre_file_stat_cached(kernel, &info));
    IS(info.mode, S_IFREG | 0444);
    close_file(memory);
    close_file(kernel);
}

static void note_change(void *last, const gyre_change *change)
{
    *(gyre_change *)last = *change;
}

Test(special, a_watcher_that_starts_in_the_background_says_when_it_has_and_can_be_closed_before)
{
    gyre_file *file = open_file("/proc/version", O_RDONLY);
    gyre_change kept = {0}, closed = {0};
    gyre_watcher *watcher = NULL;
    for (int i = 0; i < 40; i++) {
        OK(gyre_watcher_open(file, note_change, &closed, &watcher));
        OK(gyre_watcher_close(watcher, NULL, NULL));
    }
    OK(gyre_watcher_open(file, note_change, &kept, &watcher));
    close_file(file);
    while (!kept.kinds)
        gyre_loop_run_once(loop, UINT64_MAX);
    IS(kept.kinds, GYRE_CHANGE_RESCAN);
    OK(kept.status);
    IS(closed.kinds, 0);
    OK(gyre_watcher_close(watcher, NULL, NULL));
}
