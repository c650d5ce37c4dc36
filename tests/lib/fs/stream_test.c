#include "lib/fs/helpers.h"
#include "support/net.h"

SUITE(file_stream);

static gyre_stream *open_stream(const char *path, int flags)
{
    gyre_result opened = RUN(gyre_file_open_stream, loop, NULL, path, &(gyre_open_options){.flags = flags});
    OK(opened.status);
    return opened.stream;
}

Test(file_stream, writes_follow_one_another)
{
    gyre_stream *out = open_stream("file", O_WRONLY | O_CREAT);
    IS(RUN(gyre_write, out, "one ", 4).count, 4);
    IS(RUN(gyre_write, out, "two ", 4).count, 4);
    OK(gyre_write(out, "three", 5, NULL, NULL, NULL));
    OK(close_stream(out));
    expect_file_text("file", "one two three");
}

Test(file_stream, a_log_keeps_what_others_append)
{
    write_text_file("log", "old ");
    gyre_stream *a = open_stream("log", O_WRONLY | O_APPEND), *b = open_stream("log", O_WRONLY | O_APPEND);
    OK(RUN(gyre_write, a, "a", 1).status);
    OK(RUN(gyre_write, b, "b", 1).status);
    OK(RUN(gyre_write, a, "a", 1).status);
    OK(close_stream(a));
    OK(close_stream(b));
    expect_file_text("log", "old aba");
}

Test(file_stream, the_appends_and_syncs_of_a_turn_are_one_write_and_one_sync)
{
    enum {
        RECORDS = 64,
        RECORD_BYTES = 128
    };
    static char data[RECORDS * RECORD_BYTES];
    fill_pattern(data, sizeof data, 0);
    gyre_stream *log = open_stream("log", O_WRONLY | O_CREAT | O_APPEND);
    uint64_t before = stats().completions;
    outcome synced[RECORDS] = {0};
    for (size_t i = 0; i < RECORDS; i++) {
        OK(gyre_write(log, data + i * RECORD_BYTES, RECORD_BYTES, NULL, NULL, NULL));
        OK(gyre_sync(log, NULL, record, &synced[i]));
    }
    for (size_t i = 0; i < RECORDS; i++)
        OK(wait_for(&synced[i]).status);
    IS(stats().completions - before, 2);
    expect_file_pattern("log", sizeof data);
    OK(close_stream(log));
}

static uint64_t requests_of_a_sync(gyre_stream *log)
{
    uint64_t before = stats().completions;
    OK(RUN(gyre_sync, log).status);
    return stats().completions - before;
}

Test(file_stream, a_sync_with_nothing_new_makes_no_request)
{
    gyre_stream *log = open_stream("log", O_WRONLY | O_CREAT | O_TRUNC);
    IS(requests_of_a_sync(log), 1);
    IS(requests_of_a_sync(log), 0);
    OK(RUN(gyre_write, log, "sent", 4).status);
    IS(requests_of_a_sync(log), 1);
    OK(gyre_write(log, "queued", 6, NULL, NULL, NULL));
    IS(requests_of_a_sync(log), 2);
    IS(requests_of_a_sync(log), 0);
    OK(close_stream(log));
}

Test(file_stream, a_full_disk_leaves_no_hole_even_once_there_is_room_again)
{
    static char data[10000];
    fill_pattern(data, sizeof data, 0);
    gyre_stream *log = open_stream("log", O_WRONLY | O_CREAT | O_APPEND);
    outcome written[10] = {0}, synced = {0};
    set_limit(RLIMIT_FSIZE, 6500);
    for (size_t i = 0; i < 10; i++)
        OK(gyre_write(log, data + i * 1000, 1000, NULL, record, &written[i]));
    OK(gyre_sync(log, NULL, record, &synced));
    int status = wait_for(&synced).status;
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    IS(status, -EFBIG);
    for (size_t i = 0; i < 10; i++) {
        IS(written[i].result.status, i < 6 ? 0 : -EFBIG);
        IS(written[i].result.count, i < 6 ? 1000 : i == 6 ? 500 : 0);
    }
    IS(gyre_write(log, "late", 4, NULL, NULL, NULL), -EFBIG);
    IS(close_stream(log), -EFBIG);
    expect_file_pattern("log", 6500);
}

Test(file_stream, close_reports_a_full_disk_that_no_write_asked_about)
{
    gyre_stream *full = open_stream("/dev/full", O_WRONLY);
    OK(gyre_write(full, "lost", 4, NULL, NULL, NULL));
    IS(close_stream(full), -ENOSPC);
}

Test(file_stream, a_file_is_read_and_piped_in_order)
{
    enum {
        SIZE = 1000000
    };
    write_pattern_file("file", SIZE);
    gyre_stream *in = open_stream("file", O_RDONLY), *out = open_stream("copy", O_WRONLY | O_CREAT);
    IS(RUN(gyre_pipe, in, out).count, SIZE);
    expect_end(in);
    OK(close_stream(in));
    OK(close_stream(out));
    expect_file_pattern("copy", SIZE);
}

Test(file_stream, a_read_after_the_end_gets_what_was_appended)
{
    gyre_stream *out = open_stream("log", O_WRONLY | O_CREAT | O_APPEND), *in = open_stream("log", O_RDONLY);
    expect_end(in);
    OK(RUN(gyre_write, out, "one\n", 4).status);
    expect_text(in, "one\n");
    expect_end(in);
    expect_end(in);

    OK(RUN(gyre_write, out, "tw", 2).status);
    IS(RUN(gyre_read_at_least, in, 4).count, 2);
    OK(gyre_stream_unread(in, 2));
    OK(RUN(gyre_write, out, "o\n", 2).status);
    gyre_result line = RUN(gyre_read_at_least, in, 4);
    IS(line.count, 4);
    OK(memcmp(line.data, "two\n", 4));
    OK(close_stream(in));
    OK(close_stream(out));
}

Test(file_stream, a_fifo_that_is_open_for_both_outlasts_its_writers)
{
    OK(mkfifo("fifo", 0600));
    gyre_stream *in = open_stream("fifo", O_RDWR);
    write_text_file("fifo", "first");
    expect_text(in, "first");
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_read, in).status, -ETIMEDOUT);
    write_text_file("fifo", "second");
    expect_text(in, "second");
    OK(close_stream(in));
}

Test(file_stream, a_silent_fifo_holds_up_only_its_own_read)
{
    OK(mkfifo("fifo", 0600));
    gyre_stream *in = open_stream("fifo", O_RDONLY), *out = open_stream("fifo", O_WRONLY);
    IS(RUN_WITH(deadline_in(GYRE_MILLISECOND), gyre_read, in).status, -ETIMEDOUT);
    OK(gyre_write(out, "late", 4, NULL, NULL, NULL));
    expect_text(in, "late");
    OK(close_stream(out));
    expect_end(in);
    OK(close_stream(in));
}

Test(file_stream, a_directory_is_refused)
{
    IS(RUN(gyre_file_open_stream, loop, NULL, ".", NULL).status, -EISDIR);
}
