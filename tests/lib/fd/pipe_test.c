#include "support/net.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>

SUITE(local_pipe);

Test(local_pipe, carries_more_than_it_holds_and_ends_at_shutdown)
{
    static char data[1 << 20];
    fill_pattern(data, sizeof data, 0);
    gyre_stream *reader, *writer;
    OK(gyre_pipe_pair(loop, &reader, &writer));
    OK(gyre_write(writer, data, sizeof data, NULL, NULL, NULL));
    OK(gyre_shutdown(writer, NULL, NULL, NULL));
    expect_pattern_from(reader, sizeof data, 0);
    expect_end(reader);
    OK(close_stream(reader) | close_stream(writer));
}

Test(local_pipe, with_no_reader_gives_epipe_and_the_process_lives)
{
    static char data[1 << 20];
    int (*const makers[])(gyre_loop *, gyre_stream **, gyre_stream **) = {gyre_socket_pair, gyre_pipe_pair};
    signal(SIGPIPE, SIG_DFL);
    for (int round = 0; round < 4; round++) {
        bool midway = round & 1;
        gyre_stream *reader, *writer;
        OK(makers[round / 2](loop, &reader, &writer));
        outcome written = {0};
        if (midway)
            OK(gyre_write(writer, data, sizeof data, NULL, record, &written));
        run_a_little();
        OK(gyre_stream_abort(reader));
        close_stream(reader);
        if (!midway)
            OK(gyre_write(writer, data, 1, NULL, record, &written));
        int status = wait_for(&written).status;
        cr_assert(status == -EPIPE || (midway && status == -ECONNRESET), "round %d gave %d", round, status);
        IS(close_stream(writer), status);
    }
}

Test(local_pipe, a_named_one_waits_without_blocking_the_loop)
{
    static char data[1 << 20];
    fill_pattern(data, sizeof data, 0);
    OK(mkfifo("fifo", 0600));
    int opener = open("fifo", O_RDWR);
    gyre_stream *reader, *writer;
    OK(gyre_stream_adopt(loop, open("fifo", O_RDONLY), &reader));
    OK(gyre_stream_adopt(loop, open("fifo", O_WRONLY), &writer));
    OK(close(opener));
    IS(RUN_WITH(deadline_in(5 * GYRE_MILLISECOND), gyre_read, reader).status, -ETIMEDOUT);
    OK(gyre_write(writer, data, sizeof data, NULL, NULL, NULL));
    OK(gyre_stream_close(writer, NULL, NULL));
    run_for(5 * GYRE_MILLISECOND);
    expect_pattern_from(reader, sizeof data, 0);
    expect_end(reader);
    OK(close_stream(reader));
}

Test(local_pipe, a_refusal_leaks_no_descriptor)
{
    gyre_stream *a, *b;
    IS(gyre_pipe_pair(loop, &a, NULL), -EINVAL);
    IS(gyre_socket_pair(NULL, &a, &b), -EINVAL);
}

enum {
    LINE_BYTES = 100,
    LINES = 5000
};

static void write_lines(gyre_stream *stream, char letter)
{
    char line[LINE_BYTES];
    memset(line, letter, sizeof line);
    const struct iovec halves[] = {{line, 30}, {line + 30, sizeof line - 30}};
    for (int i = 0; i < LINES; i++)
        OK(gyre_writev(stream, halves, 2, NULL, NULL, NULL));
    OK(gyre_stream_close(stream, NULL, NULL));
}

Test(local_pipe, short_writes_of_two_writers_stay_whole)
{
    gyre_stream *reader, *first, *second;
    OK(gyre_pipe_pair(loop, &reader, &first));
    OK(gyre_stream_adopt(loop, dup(gyre_stream_fd(first)), &second));
    write_lines(first, 'a');
    write_lines(second, 'b');
    for (int i = 0; i < 2 * LINES; i++) {
        gyre_result in = RUN(gyre_read_at_least, reader, LINE_BYTES);
        cr_assert_geq(in.count, LINE_BYTES);
        cr_assert_eq(memcmp(in.data, (char *)in.data + 1, LINE_BYTES - 1), 0, "line %d is torn", i);
        OK(gyre_stream_unread(reader, in.count - LINE_BYTES));
    }
    expect_end(reader);
    OK(close_stream(reader));
}

Test(local_pipe, an_abort_ends_short_writes_that_wait_for_a_blocking_one)
{
    int ends[2];
    gyre_stream *writer;
    OK(pipe(ends));
    OK(gyre_stream_adopt(loop, ends[1], &writer));
    static const char line[3000];
    for (int i = 0; i < 100; i++)
        OK(gyre_write(writer, line, sizeof line, NULL, NULL, NULL));
    RUN_UNTIL(gyre_stream_queued_bytes(writer) < 100 * sizeof line);
    run_a_little();
    OK(gyre_stream_abort(writer));
    IS(close_stream(writer), -ECONNABORTED);
    close(ends[0]);
}

enum {
    MOST_WOKEN_READS = 24
};

static void abort_behind_woken_reads(int free_pages, int read_count)
{
    static char page[PIPE_BUF];
    gyre_stream *readers[MOST_WOKEN_READS], *writer = NULL;
    outcome reads[MOST_WOKEN_READS] = {0}, closed = {0};
    int peers[MOST_WOKEN_READS], ends[2];
    OK(pipe2(ends, O_CLOEXEC | O_NONBLOCK));
    for (int i = fcntl(ends[1], F_GETPIPE_SZ) / PIPE_BUF; i > free_pages; i--)
        IS(write(ends[1], page, sizeof page), sizeof page);
    OK(gyre_stream_adopt(loop, ends[1], &writer));
    for (int i = 0; i < read_count; i++) {
        readers[i] = stream_with_peer(&peers[i]);
        OK(gyre_read(readers[i], NULL, record, &reads[i]));
    }
    OK(gyre_loop_run_once(loop, 0) < 0);
    for (int i = 0; i < read_count; i++)
        IS(write(peers[i], "x", 1), 1);
    for (int i = 0; i < free_pages + 2; i++)
        OK(gyre_write(writer, page, sizeof page, NULL, NULL, NULL));
    IS(gyre_loop_run_once(loop, 0), 1);
    OK(gyre_stream_abort(writer));
    OK(gyre_stream_close(writer, record, &closed));
    IS(wait_for(&closed).status, -ECONNABORTED);
    for (int i = 0; i < read_count; i++) {
        close(peers[i]);
        OK(close_stream(readers[i]));
    }
    close(ends[0]);
}

/* The reads use up the deferred work that the kernel runs in one call, so a turn can end between two linked writes. */
Test(local_pipe, an_abort_ends_a_linked_write_that_the_kernel_has_yet_to_start)
{
    for (int free_pages = 1; free_pages <= 3; free_pages++)
        for (int read_count = 0; read_count <= MOST_WOKEN_READS; read_count += 4)
            abort_behind_woken_reads(free_pages, read_count);
}

Test(local_pipe, a_named_one_waits_for_its_first_writer)
{
    gyre_stream *reader;
    OK(mkfifo("fifo", 0600));
    OK(gyre_stream_adopt(loop, open("fifo", O_RDONLY | O_NONBLOCK), &reader));
    outcome in = {0};
    OK(gyre_read(reader, NULL, record, &in));
    run_for(20 * GYRE_MILLISECOND);
    IS(in.calls, 0);
    write_text_file("fifo", "late");
    IS(wait_for(&in).count, 4);
    expect_end(reader);
    OK(close_stream(reader));
}
