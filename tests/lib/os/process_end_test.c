#include "lib/os/children.h"

#include <signal.h>
#include <sys/wait.h>

SUITE(process_end);

static bool exists(pid_t pid)
{
    return kill(pid, 0) == 0;
}

Test(process_end, is_reaped_though_nobody_waits)
{
    gyre_process *children[100];
    for (int i = 0; i < 100; i++)
        children[i] = spawn(ARGS("true"), NULL);
    for (int i = 0; i < 100; i++)
        RUN_UNTIL(!exists(gyre_process_id(children[i])));
    expect_no_children();
    for (int i = 0; i < 100; i++)
        OK(finish(children[i]));
}

Test(process_end, a_cancelled_wait_leaves_the_child_running)
{
    gyre_process *child = spawn(ARGS("sleep", "100"), NULL);
    outcome waited = {0};
    OK(gyre_process_wait(child, deadline_in(5 * GYRE_MILLISECOND), record, &waited));
    IS(gyre_process_wait(child, NULL, NULL, NULL), -EBUSY);
    IS(wait_for(&waited).status, -ETIMEDOUT);
    OK(gyre_process_kill(child, SIGTERM));
    IS(finish(child), 128 + SIGTERM);
}

Test(process_end, an_unreferenced_wait_lets_the_loop_return)
{
    gyre_process *child = spawn(ARGS("sleep", "100"), NULL);
    outcome waited = {0};
    OK(gyre_process_wait(child, NULL, record, &waited));
    OK(gyre_process_unref(child));
    OK(gyre_loop_run(loop));
    OK(gyre_process_ref(child));
    OK(gyre_process_kill(child, SIGKILL));
    OK(gyre_loop_run(loop));
    IS(waited.calls, 1);
    finish(child);
}

Test(process_end, write_then_close_lets_the_child_finish)
{
    gyre_stream *input;
    gyre_process *child =
        spawn(ARGS("sh", "-c", "sleep 0.05; cat >copy"), OPTIONS(.fds[0] = {GYRE_CHILD_READS, .made = &input}));
    outcome waited = {0}, closed = {0};
    OK(gyre_write(input, "kept", 4, NULL, NULL, NULL));
    OK(gyre_stream_close(input, NULL, NULL));
    OK(gyre_process_wait(child, NULL, record, &waited));
    OK(gyre_process_close(child, record, &closed));
    IS(gyre_process_kill(child, SIGKILL), -EBADF);
    OK(wait_for(&closed).status);
    IS(wait_for(&waited).status, -ECANCELED);
    expect_no_children();
    EXPECT_OUTPUT("kept", ARGS("cat", "copy"), 0);
}

Test(process_end, close_kills_a_child_that_outstays_the_linger)
{
    use_loop((gyre_loop_options){.linger_ns = 10 * GYRE_MILLISECOND});
    outcome closed = {0};
    OK(gyre_process_close(spawn(ARGS("sleep", "1000"), NULL), record, &closed));
    IS(wait_for(&closed).status, -ETIMEDOUT);
    expect_no_children();
}

Test(process_end, destroying_the_loop_kills_and_reaps)
{
    gyre_stream *output;
    outcome waited = {0};
    gyre_process *child = spawn(ARGS("sleep", "1000"), OPTIONS(.fds[1] = {GYRE_CHILD_WRITES, .made = &output}));
    OK(gyre_process_wait(child, NULL, record, &waited));
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    IS(waited.calls, 1);
    IS(waited.result.status, -ECANCELED);
    expect_no_children();
}

Test(process_end, a_detached_child_outlives_its_handle_and_is_still_reaped)
{
    gyre_process *child = spawn(ARGS("sleep", "100"), OPTIONS(.detached = true));
    pid_t pid = gyre_process_id(child);
    IS(getsid(pid), pid);
    OK(gyre_process_close(child, NULL, NULL));
    OK(gyre_loop_run(loop));
    OK(waitpid(pid, NULL, WNOHANG));
    OK(kill(pid, SIGKILL));
    RUN_UNTIL(!exists(pid));
}

Test(process_end, a_detached_child_outlives_the_loop)
{
    pid_t pid = gyre_process_id(spawn(ARGS("sleep", "100"), OPTIONS(.detached = true)));
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    OK(waitpid(pid, NULL, WNOHANG));
    OK(kill(pid, SIGTERM));
}

Test(process_end, a_status_taken_by_someone_else_is_an_error)
{
    gyre_process *child = spawn(ARGS("false"), NULL);
    IS(wait(NULL), gyre_process_id(child));
    IS(RUN(gyre_process_wait, child).status, -ECHILD);
    OK(gyre_process_close(child, NULL, NULL));
}

static void write_program(int *rounds_left);

static void on_program_ended(void *rounds_left, const gyre_result *result)
{
    OK(result->status);
    write_program(rounds_left);
}

static void on_program_written(void *rounds_left, const gyre_result *result)
{
    OK(result->status);
    OK(gyre_process_close(spawn(ARGS("./program"), NULL), on_program_ended, rounds_left));
}

static void write_program(int *rounds_left)
{
    if ((*rounds_left)-- == 0)
        return;
    gyre_stream *file;
    OK(gyre_stream_adopt(loop, open("program", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0700), &file));
    OK(gyre_write(file, "#!/bin/true\n", 12, NULL, NULL, NULL));
    OK(gyre_stream_close(file, on_program_written, rounds_left));
}

Test(process_end, a_program_can_run_as_soon_as_its_file_is_closed)
{
    int rounds_left = 2000;
    write_program(&rounds_left);
    OK(gyre_loop_run(loop));
    IS(rounds_left, -1);
}

/* The kernel refuses a read lease for the same reason as an exec, and a lease is not retried. */
Test(process_end, a_program_has_no_writer_once_its_close_has_completed)
{
    static const char text[1 << 18];
    write_script("program", "");
    int reader = open("program", O_RDONLY | O_CLOEXEC);
    for (int round = 0; round < 300; round++) {
        int writer = open("program", O_WRONLY | O_TRUNC | O_CLOEXEC);
        IS(write(writer, text, sizeof text), sizeof text);
        gyre_file *file;
        outcome closed = {0};
        OK(gyre_file_adopt(loop, writer, &file));
        OK(gyre_file_close(file, record, &closed));
        OK(wait_for(&closed).status);
        OK(fcntl(reader, F_SETLEASE, F_RDLCK));
        OK(fcntl(reader, F_SETLEASE, F_UNLCK));
    }
    OK(close(reader));
}

Test(process_end, a_program_that_stays_open_for_writing_is_busy)
{
    write_script("program", "#!/bin/true\n");
    int writer = open("program", O_WRONLY | O_CLOEXEC);
    gyre_process *child;
    IS(gyre_process_spawn(loop, ARGS("./program"), NULL, &child), -ETXTBSY);
    OK(close(writer));
    expect_no_children();
}
