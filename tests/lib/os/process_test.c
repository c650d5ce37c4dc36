#include "lib/os/children.h"

#include "os/cpus.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

SUITE(process);

Test(process, reports_the_exit_status_to_every_wait)
{
    gyre_process *child = spawn(ARGS("sh", "-c", "exit 7"), NULL);
    IS(RUN(gyre_process_wait, child).count, 7);
    IS(RUN(gyre_process_wait, child).count, 7);
    IS(gyre_process_killed_by(child), 0);
    IS(gyre_process_kill(child, SIGTERM), -ESRCH);
    IS(finish(child), 7);
}

Test(process, tells_a_signal_from_an_exit_with_the_same_number)
{
    gyre_process *child = spawn(ARGS("sleep", "100"), NULL);
    OK(gyre_process_kill(child, 0));
    IS(gyre_process_kill(child, 1000), -EINVAL);
    OK(gyre_process_kill(child, SIGTERM));
    IS(RUN(gyre_process_wait, child).count, 128 + SIGTERM);
    IS(gyre_process_killed_by(child), SIGTERM);
    finish(child);
    child = spawn(ARGS("sh", "-c", "exit 143"), NULL);
    IS(RUN(gyre_process_wait, child).count, 128 + SIGTERM);
    IS(gyre_process_killed_by(child), 0);
    finish(child);
}

Test(process, arguments_stay_text)
{
    EXPECT_OUTPUT("[a b][$HOME;*][][ü]", ARGS("printf", "[%s]", "a b", "$HOME;*", "", "ü"), 0);
    EXPECT_OUTPUT("no where/sh\n", ARGS("no where/sh", "-c", "echo \"$0\""), .program = "sh");
}

Test(process, gets_the_environment_and_folder_that_were_asked_for)
{
    OK(setenv("GYRE_TEST", "inherited", 1));
    EXPECT_OUTPUT("inherited\n", ARGS("sh", "-c", "echo $GYRE_TEST"), 0);
    EXPECT_OUTPUT("A=1 2\n", ARGS("env"), .environment = ARGS("A=1 2"));
    OK(mkdir("inner", 0700));
    write_script("inner/script", "#!/bin/sh\necho *\n");
    EXPECT_OUTPUT("script\n", ARGS("./script"), .folder = "inner");
}

Test(process, is_sought_in_its_own_path_past_what_cannot_run)
{
    OK(mkdir("first", 0700));
    OK(mkdir("second", 0700));
    write_text_file("first/tool", "");
    write_script("second/tool", "#!/bin/sh\necho second\n");
    write_script("tool", "#!/bin/sh\necho here\n");
    EXPECT_OUTPUT("second\n", ARGS("tool"), .environment = ARGS("PATH=missing:tool:first:second"));
    EXPECT_OUTPUT("here\n", ARGS("tool"), .environment = ARGS("PATH=first:"));
    gyre_process *child;
    IS(gyre_process_spawn(loop, ARGS("tool"), OPTIONS(.environment = ARGS("PATH=first:missing")), &child), -EACCES);
}

Test(process, failed_exec_is_an_error_that_leaves_nothing)
{
    write_text_file("plain", "");
    write_script("garbage", "not a program");
    const struct {
        const char *program, *folder;
        int status;
    } cases[] = {
        {"gyre-no-such-program", NULL, -ENOENT},
        {"./missing", NULL, -ENOENT},
        {"", NULL, -ENOENT},
        {"./plain", NULL, -EACCES},
        {"./garbage", NULL, -ENOEXEC},
        {"true", "missing", -ENOTDIR},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gyre_process *child = NULL;
        gyre_stream *output = NULL;
        gyre_process_options options = {.folder = cases[i].folder, .fds[1] = {GYRE_CHILD_WRITES, .made = &output}};
        IS(gyre_process_spawn(loop, ARGS(cases[i].program), &options, &child), cases[i].status);
        cr_assert(!child && !output);
        expect_no_children();
    }
}

Test(process, refuses_bad_arguments)
{
    gyre_process *child;
    IS(gyre_process_spawn(loop, NULL, NULL, &child), -EINVAL);
    IS(gyre_process_spawn(loop, ARGS(NULL), NULL, &child), -EINVAL);
    IS(gyre_process_spawn(loop, ARGS("true"), NULL, NULL), -EINVAL);
    IS(gyre_process_spawn(loop, ARGS("true"), OPTIONS(.fds[1] = {.kind = GYRE_CHILD_WRITES}), &child), -EINVAL);
    IS(gyre_process_spawn(loop, ARGS("true"), OPTIONS(.fds[1] = {GYRE_CHILD_SAME, .fd = 2}), &child), -EINVAL);
    IS(gyre_process_spawn(loop, ARGS("true"), OPTIONS(.fds[1] = {.kind = 99}), &child), -EINVAL);
    IS(gyre_process_spawn(loop, ARGS("true"), OPTIONS(.fds[4] = {GYRE_CHILD_FD, .fd = 999}), &child), -EBADF);
    expect_no_children();
}

Test(process, running_out_of_descriptors_at_any_step_leaks_nothing)
{
    struct rlimit original;
    OK(getrlimit(RLIMIT_NOFILE, &original));
    int status = -EMFILE;
    gyre_process *child;
    gyre_stream *input, *output;
    for (rlim_t limit = 3; status == -EMFILE; limit++) {
        OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, original.rlim_max}));
        status = gyre_process_spawn(
            loop, ARGS("true"),
            OPTIONS(.fds = {{GYRE_CHILD_READS, .made = &input}, {GYRE_CHILD_WRITES, .made = &output}}), &child);
        OK(setrlimit(RLIMIT_NOFILE, &original));
        OK(gyre_loop_run(loop));
    }
    OK(status);
    OK(close_stream(input));
    OK(close_stream(output));
    OK(finish(child));
    expect_no_children();
}

Test(process, pipes_carry_more_than_they_hold)
{
    enum {
        SIZE = 4 << 20
    };
    gyre_stream *input, *output;
    gyre_process *child =
        spawn(ARGS("cat"), OPTIONS(.fds = {{GYRE_CHILD_READS, .made = &input}, {GYRE_CHILD_WRITES, .made = &output}}));
    char *data = malloc(SIZE);
    fill_pattern(data, SIZE, 0);
    OK(gyre_write(input, data, SIZE, NULL, NULL, NULL));
    free(data);
    OK(gyre_stream_close(input, NULL, NULL));
    expect_pattern_from(output, SIZE, 0);
    expect_end(output);
    OK(close_stream(output));
    OK(finish(child));
}

Test(process, one_socket_can_be_its_input_and_output)
{
    gyre_stream *channel;
    gyre_process *child = spawn(ARGS("tr", "a-z", "A-Z"),
                                OPTIONS(.fds = {{GYRE_CHILD_SOCKET, .made = &channel}, {GYRE_CHILD_SAME, .fd = 0}}));
    OK(gyre_write(channel, "quiet", 5, NULL, NULL, NULL));
    OK(gyre_shutdown(channel, NULL, NULL, NULL));
    expect_text(channel, "QUIET");
    expect_end(channel);
    OK(close_stream(channel));
    OK(finish(child));
}

Test(process, keeps_a_connection_that_its_parent_has_closed)
{
    gyre_stream *client, *server;
    stream_pair(&client, &server);
    gyre_process *child =
        spawn(ARGS("cat"), OPTIONS(.fds = {{GYRE_CHILD_STREAM, .stream = server}, {GYRE_CHILD_SAME, .fd = 0}}));
    OK(close_stream(server));
    run_for(20 * GYRE_MILLISECOND);
    OK(gyre_write(client, "late", 4, NULL, NULL, NULL));
    expect_text(client, "late");
    OK(close_stream(client));
    OK(finish(child));
}

Test(process, cannot_overtake_what_its_parent_has_queued)
{
    gyre_stream *client, *server;
    stream_pair(&client, &server);
    gyre_process_options options = {.fds[1] = {GYRE_CHILD_STREAM, .stream = server}};
    OK(gyre_write(server, "header\n", 7, NULL, NULL, NULL));
    IS(gyre_process_spawn(loop, ARGS("echo", "early"), &options, &(gyre_process *){NULL}), -EBUSY);
    expect_no_children();
    OK(RUN(gyre_drain, server, 0).status);
    OK(finish(spawn(ARGS("echo", "body"), &options)));
    expect_text(client, "header\nbody\n");
    OK(close_stream(server));
    OK(close_stream(client));
}

Test(process, waits_for_room_in_a_stream_that_it_got_by_its_descriptor)
{
    gyre_stream *log = NULL;
    const char *count = "sleep 0.2; test $(wc -c) = 1000000";
    gyre_process *reader = spawn(ARGS("sh", "-c", count), OPTIONS(.fds[0] = {GYRE_CHILD_READS, .made = &log}));
    OK(finish(spawn(ARGS("head", "-c", "1000000", "/dev/zero"),
                    OPTIONS(.fds[1] = {GYRE_CHILD_FD, .fd = gyre_stream_share(log)}))));
    OK(close_stream(log));
    OK(finish(reader));
}

Test(process, leaves_the_flags_of_a_descriptor_that_is_no_stream)
{
    int fd = open("/dev/null", O_WRONLY | O_NONBLOCK);
    OK(finish(spawn(ARGS("true"), OPTIONS(.fds[1] = {GYRE_CHILD_FD, .fd = fd}))));
    IS(fcntl(fd, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
    OK(close(fd));
}

/* The parent goes on writing for as long as the child does. */
static void expect_both_to_be_logged(gyre_stream *log, gyre_child_fd output)
{
    const char *script = "i=0; while [ $i -lt 20000 ]; do echo child; i=$((i + 1)); done";
    gyre_process *child = spawn(ARGS("sh", "-c", script), OPTIONS(.fds[1] = output));
    outcome ended = {0};
    OK(gyre_process_wait(child, NULL, record, &ended));
    off_t size = (off_t)20000 * 6;
    for (; ended.calls == 0; size += 7)
        OK(RUN(gyre_write, log, "parent\n", 7).status);
    OK(finish(child));
    OK(close_stream(log));
    struct stat info;
    OK(stat("log", &info));
    IS(info.st_size, size);
    cr_assert_str_eq(run_shell("grep -cx child log").output, "20000\n");
}

Test(process, loses_no_line_of_a_file_stream_that_it_shares)
{
    gyre_result log = RUN(gyre_file_open_stream, loop, NULL, "log", &(gyre_open_options){.flags = O_WRONLY | O_CREAT});
    expect_both_to_be_logged(log.stream, (gyre_child_fd){GYRE_CHILD_STREAM, .stream = log.stream});
}

Test(process, loses_no_line_of_a_file_that_its_parent_has_adopted)
{
    int fd = open("log", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    gyre_stream *log;
    OK(gyre_stream_adopt(loop, fd, &log));
    expect_both_to_be_logged(log, (gyre_child_fd){GYRE_CHILD_FD, .fd = fd});
}

Test(process, descriptors_may_trade_numbers)
{
    write_text_file("a", "A");
    write_text_file("b", "B");
    int a = open("a", O_RDONLY | O_CLOEXEC), b = open("b", O_RDONLY | O_CLOEXEC);
    IS(dup3(a, 40, O_CLOEXEC), 40);
    IS(dup3(b, 41, O_CLOEXEC), 41);
    IS(dup3(a, 42, O_CLOEXEC), 42);
    EXPECT_OUTPUT("BAA", ARGS("cat", "/dev/fd/40", "/dev/fd/41", "/dev/fd/42"), .fds[40] = {GYRE_CHILD_FD, .fd = 41},
                  .fds[41] = {GYRE_CHILD_FD, .fd = 40}, .fds[42] = {GYRE_CHILD_FD, .fd = 42});
    OK(close(a) | close(b) | close_range(40, 42, 0));
}

Test(process, has_no_descriptor_that_it_was_not_given)
{
    int careless = open("/dev/null", O_RDONLY);
    IS(dup2(careless, 500), 500);
    EXPECT_OUTPUT("0\n1\n2\n9\n", ARGS("sh", "-c", "ls /proc/$$/fd; true"), .fds[9] = {.kind = GYRE_CHILD_NULL});
    OK(close(careless) | close(500));
}

Test(process, does_not_get_the_ring_in_place_of_a_missing_input)
{
    int input = dup(0);
    OK(close(0));
    gyre_loop *other;
    OK(gyre_loop_create(NULL, &other));
    IS(fcntl(0, F_GETFD), FD_CLOEXEC);
    IS(gyre_stdio_open(loop, 0, &(gyre_stream *){NULL}), -EBADF);
    EXPECT_OUTPUT("/dev/null\n", ARGS("readlink", "/proc/self/fd/0"), 0);
    OK(gyre_loop_destroy(other));
    OK(dup2(input, 0) | close(input));
}

static bool lists_signal(const char *field, int number)
{
    const char *line = output_of(ARGS("grep", field, "/proc/self/status"), OPTIONS(0));
    return strtoull(strchr(line, '\t'), NULL, 16) >> (number - 1) & 1;
}

Test(process, starts_with_no_signal_blocked_or_ignored)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    OK(pthread_sigmask(SIG_BLOCK, &mask, NULL));
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    cr_assert(!lists_signal("SigBlk", SIGUSR1) && !lists_signal("SigBlk", SIGPIPE) && !lists_signal("SigBlk", SIGTERM));
    cr_assert(!lists_signal("SigIgn", SIGHUP) && !lists_signal("SigIgn", SIGPIPE));
    OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    cr_assert(sigismember(&mask, SIGPIPE) && !sigismember(&mask, SIGTERM));
}

Test(process, reports_its_status_although_sigchld_was_ignored)
{
    signal(SIGCHLD, SIG_IGN);
    IS(finish(spawn(ARGS("sh", "-c", "exit 7"), NULL)), 7);
}

Test(process, detached_ones_are_reaped_after_their_loop_has_ended)
{
    gyre_process *closed = spawn(ARGS("sleep", "100"), OPTIONS(.detached = true));
    pid_t pids[] = {gyre_process_id(closed), gyre_process_id(spawn(ARGS("sleep", "100"), OPTIONS(.detached = true)))};
    OK(gyre_process_close(closed, NULL, NULL));
    OK(gyre_loop_run(loop));
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    for (int i = 0; i < 2; i++) {
        OK(waitpid(pids[i], NULL, WNOHANG));
        OK(kill(pids[i], SIGKILL));
        for (int tries = 0; kill(pids[i], 0) == 0; tries++, usleep(1000))
            cr_assert_lt(tries, 10000, "the child is still a zombie");
    }
}

/* Each attempt is a child that ends, and so a SIGCHLD. */
Test(process, a_program_that_is_open_for_writing_is_refused_after_few_attempts)
{
    write_script("program", "#!/bin/true\n");
    int writer = open("program", O_WRONLY | O_CLOEXEC);
    gyre_signal *ended;
    OK(gyre_signal_open(loop, SIGCHLD, &ended));
    IS(gyre_process_spawn(loop, ARGS("./program"), NULL, &(gyre_process *){NULL}), -ETXTBSY);
    cr_assert_leq(RUN(gyre_signal_wait, ended).count, 7);
    OK(gyre_signal_close(ended, NULL, NULL));
    OK(close(writer));
}

Test(process, is_not_pinned_with_its_loop)
{
    const char *const *list_cpus = ARGS("grep", "Cpus_allowed_list", "/proc/self/status");
    char *before = strdup(output_of(list_cpus, OPTIONS(0)));
    OK(gyre__cpu_pin(sched_getcpu()));
    EXPECT_OUTPUT(before, list_cpus, 0);
    free(before);
}

Test(process, can_have_a_lower_descriptor_limit)
{
    EXPECT_OUTPUT("77\n", ARGS("sh", "-c", "ulimit -n"), .descriptor_limit = 77);
}

Test(process, can_run_as_another_user)
{
    if (geteuid() != 0)
        cr_skip_test("needs root");
    int dumpable = prctl(PR_GET_DUMPABLE);
    EXPECT_OUTPUT("1234\n5678\n", ARGS("sh", "-c", "id -u; id -G"), .change_identity = true, .user = 1234,
                  .group = 5678, .folder = "/");
    IS(geteuid(), 0);
    IS(prctl(PR_GET_DUMPABLE), dumpable);
}

Test(process, does_not_stay_root_because_a_field_was_forgotten)
{
    static const gyre_process_options mistakes[] = {
        {.user = 1234, .group = 5678},
        {.user = 1234},
        {.group = 5678},
        {.change_identity = true, .user = 1234},
        {.change_identity = true, .user = (uid_t)-1, .group = 5678},
        {.change_identity = true, .user = 1234, .group = (gid_t)-1},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++)
        IS(gyre_process_spawn(loop, ARGS("true"), &mistakes[i], &(gyre_process *){NULL}), -EINVAL);
    expect_no_children();
    if (geteuid() == 0)
        EXPECT_OUTPUT("0\n0\n", ARGS("sh", "-c", "id -u; id -G"), .change_identity = true);
}

/* After a fork, each page would fault at its next write. */
Test(process, leaves_the_parents_memory_alone)
{
    enum {
        PAGES = 4096
    };
    volatile char *memory = malloc((size_t)PAGES * 4096);
    struct rusage before, after;
    for (int round = 0; round < 2; round++) {
        OK(getrusage(RUSAGE_THREAD, &before));
        for (size_t i = 0; i < PAGES; i++)
            memory[i * 4096] = 1;
        OK(getrusage(RUSAGE_THREAD, &after));
        OK(finish(spawn(ARGS("true"), NULL)));
    }
    cr_assert_lt(after.ru_minflt - before.ru_minflt, 4);
    free((void *)memory);
}
