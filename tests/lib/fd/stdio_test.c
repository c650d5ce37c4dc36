#include "support/net.h"

#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

SUITE(stdio);

/* The stream has a copy, so the test's own standard descriptor comes back at once. */
static gyre_stream *open_as(int number, int fd)
{
    int original = dup(number);
    IS(dup2(fd, number), number);
    gyre_stream *stream = NULL;
    int status = gyre_stdio_open(loop, number, &stream);
    IS(dup2(original, number), number);
    OK(close(original) | status);
    return stream;
}

static void make_pipe(int *writer, int *reader)
{
    int ends[2];
    OK(pipe(ends));
    *reader = ends[0];
    *writer = ends[1];
}

static void make_unix(int *writer, int *reader)
{
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    *reader = ends[0];
    *writer = ends[1];
}

static void make_tcp(int *writer, int *reader)
{
    outcome detached = {0};
    OK(gyre_stream_detach(stream_with_peer(writer), record, &detached));
    *reader = wait_for(&detached).fd;
    OK(fcntl(*reader, F_SETFL, 0));
    OK(setsockopt(*writer, SOL_SOCKET, SO_SNDBUF, &(int){65536}, sizeof(int)));
}

static void make_terminal_output(int *writer, int *reader)
{
    struct termios binary = {0};
    cfmakeraw(&binary);
    OK(openpty(reader, writer, NULL, &binary, NULL));
}

static void make_terminal_input(int *writer, int *reader)
{
    make_terminal_output(reader, writer);
}

static void expect_good_manners(void (*make)(int *writer, int *reader))
{
    static char data[1 << 20];
    fill_pattern(data, sizeof data, 0);
    int writer, reader;
    make(&writer, &reader);
    int write_flags = fcntl(writer, F_GETFL), read_flags = fcntl(reader, F_GETFL);
    gyre_stream *input = open_as(STDIN_FILENO, reader), *output = open_as(STDOUT_FILENO, writer);

    IS(RUN_WITH(deadline_in(5 * GYRE_MILLISECOND), gyre_read, input).status, -ETIMEDOUT);
    OK(gyre_write(output, data, sizeof data, NULL, NULL, NULL));
    run_for(10 * GYRE_MILLISECOND);
    cr_assert_gt(gyre_stream_queued_bytes(output), 0);
    IS(fcntl(writer, F_GETFL), write_flags);
    IS(fcntl(reader, F_GETFL), read_flags);
    expect_pattern_from(input, sizeof data, 0);

    OK(RUN(gyre_shutdown, output).status);
    OK(close_stream(output));
    IS(write(writer, "next", 4), 4);
    run_for(2 * GYRE_MILLISECOND);
    OK(close_stream(input));
    IS(read(reader, data, 4), 4);
    OK(close(writer) | close(reader));
}

Test(stdio, on_a_pipe_neither_blocks_nor_disturbs_other_users)
{
    expect_good_manners(make_pipe);
}

Test(stdio, on_a_socket_neither_blocks_nor_disturbs_other_users)
{
    expect_good_manners(make_unix);
    expect_good_manners(make_tcp);
}

Test(stdio, on_a_terminal_neither_blocks_nor_disturbs_other_users)
{
    expect_good_manners(make_terminal_output);
    expect_good_manners(make_terminal_input);
}

Test(stdio, a_write_that_nobody_takes_can_be_cancelled)
{
    static char data[1 << 20];
    void (*const makers[])(int *, int *) = {make_pipe, make_unix, make_terminal_output, make_terminal_input};
    for (int i = 0; i < 4; i++) {
        int writer, reader;
        makers[i](&writer, &reader);
        gyre_stream *output = open_as(STDOUT_FILENO, writer);
        IS(RUN_WITH(deadline_in(10 * GYRE_MILLISECOND), gyre_write, output, data, sizeof data).status, -ETIMEDOUT);
        IS(close_stream(output), -ETIMEDOUT);
        OK(close(writer) | close(reader));
    }
}

Test(stdio, a_file_is_read_from_where_the_shell_left_it)
{
    write_pattern_file("file", 200000);
    int fd = open("file", O_RDONLY);
    IS(lseek(fd, 10, SEEK_SET), 10);
    gyre_stream *input = open_as(STDIN_FILENO, fd);
    expect_pattern_from(input, 200000 - 10, 10);
    expect_end(input);
    IS(lseek(fd, 0, SEEK_CUR), 200000);
    OK(close_stream(input) | close(fd));
}

Test(stdio, output_and_errors_in_one_file_overwrite_nothing)
{
    int fd = open("log", O_RDWR | O_CREAT, 0600);
    IS(write(fd, "<", 1), 1);
    gyre_stream *streams[] = {open_as(STDOUT_FILENO, fd), open_as(STDERR_FILENO, fd)};
    for (int i = 0; i < 500; i++) {
        OK(gyre_write(streams[0], "o", 1, NULL, NULL, NULL));
        OK(gyre_write(streams[1], "e", 1, NULL, NULL, NULL));
        OK(gyre_loop_run(loop));
    }
    OK(close_stream(streams[0]) | close_stream(streams[1]));
    IS(write(fd, ">", 1), 1);
    char text[2000];
    IS(pread(fd, text, sizeof text, 0), 1002);
    cr_assert(text[0] == '<' && text[1001] == '>');
    IS(fcntl(fd, F_GETFL) & O_APPEND, 0);
    OK(close(fd));
}

Test(stdio, a_file_keeps_all_that_the_stream_and_plain_writes_put_there_at_once)
{
    static char block[256 << 10], found[sizeof block];
    memset(block, 's', sizeof block);
    int fd = open("log", O_RDWR | O_CREAT, 0600);
    gyre_stream *stream = open_as(STDOUT_FILENO, fd);
    size_t plain = 0, counts[256] = {0};
    for (int i = 0; i < 50; i++) {
        outcome written = {0};
        OK(gyre_write(stream, block, sizeof block, NULL, record, &written));
        for (; written.calls == 0; plain++) {
            gyre_loop_run_once(loop, 0);
            IS(write(fd, "p", 1), 1);
        }
    }
    OK(close_stream(stream));
    for (ssize_t size, at = 0; (size = pread(fd, found, sizeof found, at)) > 0; at += size)
        for (ssize_t i = 0; i < size; i++)
            counts[(unsigned char)found[i]]++;
    IS(counts['s'], 50 * sizeof block);
    IS(counts['p'], plain);
    IS(counts[0], 0);
    OK(close(fd));
}

Test(stdio, a_write_that_does_not_fit_leaves_the_position_at_the_end)
{
    int fd = open("log", O_RDWR | O_CREAT, 0600);
    gyre_stream *stream = open_as(STDOUT_FILENO, fd);
    signal(SIGXFSZ, SIG_IGN);
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, RLIM_INFINITY}));
    gyre_result written = RUN(gyre_write, stream, "abcdef", 6);
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}));
    IS(written.status, -EFBIG);
    IS(lseek(fd, 0, SEEK_CUR), 4);
    IS(close_stream(stream), -EFBIG);
    OK(close(fd));
}

Test(stdio, a_file_opened_in_the_middle_is_written_there)
{
    write_text_file("file", "abcdef");
    int fd = open("file", O_RDWR);
    gyre_stream *output = open_as(STDOUT_FILENO, fd);
    OK(gyre_write(output, "AB", 2, NULL, NULL, NULL));
    OK(close_stream(output));
    char text[16] = "";
    IS(pread(fd, text, sizeof text, 0), 6);
    cr_assert_str_eq(text, "ABcdef");
    OK(close(fd));
}

Test(stdio, the_null_device_is_empty_and_takes_everything)
{
    int fd = open("/dev/null", O_RDWR);
    gyre_stream *stream = open_as(STDIN_FILENO, fd);
    expect_end(stream);
    IS(RUN(gyre_write, stream, "gone", 4).count, 4);
    IS(gyre_terminal_set_mode(stream, GYRE_TERMINAL_RAW), -ENOTTY);
    IS(gyre_terminal_size(stream, &(unsigned){0}, &(unsigned){0}), -ENOTTY);
    OK(close_stream(stream) | close(fd));
    IS(gyre_stdio_open(loop, 3, &stream), -EINVAL);
}

SUITE(terminal);

static int keyboard, terminal;

static gyre_stream *open_terminal(void)
{
    OK(openpty(&keyboard, &terminal, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = 80}));
    return open_as(STDIN_FILENO, terminal);
}

static bool is_normal(void)
{
    struct termios mode;
    OK(tcgetattr(terminal, &mode));
    return mode.c_lflag & ICANON && mode.c_lflag & ECHO;
}

static void expect_on_screen(const char *text)
{
    for (char next; *text; text++) {
        IS(read(keyboard, &next, 1), 1);
        IS(next, *text);
    }
}

Test(terminal, gives_lines_when_normal_and_keys_when_raw)
{
    gyre_stream *stream = open_terminal();
    IS(write(keyboard, "a", 1), 1);
    IS(RUN_WITH(deadline_in(10 * GYRE_MILLISECOND), gyre_read, stream).status, -ETIMEDOUT);
    IS(write(keyboard, "\r", 1), 1);
    expect_text(stream, "a\n");
    expect_on_screen("a\r\n");

    OK(gyre_terminal_set_mode(stream, GYRE_TERMINAL_RAW));
    IS(write(keyboard, "\3\r", 2), 2);
    expect_text(stream, "\3\r");
    OK(RUN(gyre_write, stream, "1\n", 2).status);
    OK(gyre_terminal_set_mode(stream, GYRE_TERMINAL_BINARY));
    OK(RUN(gyre_write, stream, "2\n", 2).status);
    expect_on_screen("1\r\n2\n");

    IS(gyre_terminal_set_mode(stream, 3), -EINVAL);
    OK(gyre_terminal_set_mode(stream, GYRE_TERMINAL_NORMAL));
    IS(write(keyboard, "\4", 1), 1);
    expect_end(stream);
    OK(close_stream(stream) | close(keyboard) | close(terminal));
}

Test(terminal, is_normal_again_once_its_last_raw_stream_has_closed)
{
    gyre_stream *first = open_terminal(), *second = open_as(STDOUT_FILENO, terminal);
    OK(gyre_terminal_set_mode(first, GYRE_TERMINAL_RAW));
    OK(gyre_terminal_set_mode(second, GYRE_TERMINAL_RAW));
    OK(close_stream(first));
    cr_assert_not(is_normal());
    OK(gyre_loop_destroy(loop));
    loop = NULL;
    cr_assert(is_normal());
    OK(close(keyboard) | close(terminal));
}

static void reset_in_handler(int number)
{
    (void)number;
    gyre_terminal_reset(); /* NOLINT(bugprone-signal-handler,cert-sig30-c): this is what is tested. */
}

Test(terminal, can_be_reset_by_a_signal_handler_but_not_by_a_forked_child)
{
    gyre_stream *stream = open_terminal();
    OK(gyre_terminal_set_mode(stream, GYRE_TERMINAL_RAW));
    signal(SIGUSR1, reset_in_handler);
    pid_t pid = fork();
    if (pid == 0)
        _exit(raise(SIGUSR1));
    IS(waitpid(pid, NULL, 0), pid);
    cr_assert_not(is_normal());
    OK(raise(SIGUSR1));
    cr_assert(is_normal());
    OK(close_stream(stream) | close(keyboard) | close(terminal));
}

static void leave_at_once(void)
{
    _exit(0);
}

Test(terminal, is_normal_again_after_exit)
{
    OK(close_stream(open_terminal()));
    pid_t pid = fork();
    if (pid == 0) {
        gyre_stream *stream;
        atexit(leave_at_once); /* Ahead of the test framework's handlers, and behind the library's. */
        if (gyre_loop_create(NULL, &loop) || gyre_stream_adopt(loop, terminal, &stream) ||
            gyre_terminal_set_mode(stream, GYRE_TERMINAL_RAW))
            _exit(1);
        exit(2);
    }
    int status;
    IS(waitpid(pid, &status, 0), pid);
    OK(status);
    cr_assert(is_normal());
    OK(close(keyboard) | close(terminal));
}

Test(terminal, tells_its_current_size)
{
    gyre_stream *stream = open_terminal();
    unsigned columns, rows;
    OK(gyre_terminal_size(stream, &columns, &rows));
    cr_assert(columns == 80 && rows == 24);
    OK(ioctl(keyboard, TIOCSWINSZ, &(struct winsize){.ws_row = 50, .ws_col = 132}));
    OK(gyre_terminal_size(stream, &columns, &rows));
    cr_assert(columns == 132 && rows == 50);
    OK(close_stream(stream) | close(keyboard) | close(terminal));
}

Test(terminal, a_write_that_waits_on_its_master_fails_once_the_slave_is_closed)
{
    static char text[1 << 20];
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    OK(unlockpt(master));
    int slave = open(ptsname(master), O_RDWR | O_NOCTTY);
    gyre_stream *stream;
    outcome written = {0};
    OK(gyre_stream_adopt(loop, master, &stream));
    OK(gyre_terminal_set_mode(stream, GYRE_TERMINAL_BINARY));
    OK(gyre_write(stream, text, sizeof text, deadline_in(5 * GYRE_SECOND), record, &written));
    run_a_little();
    close(slave);
    IS(wait_for(&written).status, -EPIPE);
    expect_end(stream);
    IS(close_stream(stream), -EPIPE);
}

Test(terminal, its_master_reads_a_clean_end_once_the_slave_is_closed)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    OK(unlockpt(master));
    int slave = open(ptsname(master), O_RDWR | O_NOCTTY);
    IS(write(slave, "bye", 3), 3);
    close(slave);
    gyre_stream *stream;
    OK(gyre_stream_adopt(loop, master, &stream));
    expect_text(stream, "bye");
    expect_end(stream);
    OK(close_stream(stream));
}
