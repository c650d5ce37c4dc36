#include "support/net.h"

#include <fcntl.h>

SUITE(range);

/* The table of limits allows a stream this much memory for a file range. */
enum {
    CHUNK_LIMIT_BYTES = 64 << 10
};

static gyre_file *pattern_file(size_t size)
{
    write_pattern_file("file", size);
    gyre_result opened = RUN(gyre_file_open, loop, NULL, "file", NULL);
    OK(opened.status);
    return opened.file;
}

Test(range, keeps_its_place_among_other_writes_after_its_file_is_closed)
{
    enum {
        SIZE = 20 << 20
    };
    gyre_file *file = pattern_file(SIZE);
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    OK(gyre_write(a, "head", 4, NULL, NULL, NULL));
    OK(gyre_write_file(a, file, 7, 100, NULL, NULL, NULL));
    OK(gyre_write_file(a, file, 9, 0, NULL, NULL, NULL));
    OK(gyre_write_file(a, file, 3, SIZE - 3, NULL, NULL, NULL));
    OK(gyre_write(a, "tail", 4, NULL, NULL, NULL));
    OK(gyre_file_close(file, NULL, NULL));
    OK(gyre_stream_close(a, NULL, NULL));
    expect_text(b, "head");
    expect_pattern_from(b, 100, 7);
    expect_pattern_from(b, SIZE - 3, 3);
    expect_text(b, "tail");
    expect_end(b);
    OK(close_stream(b));
}

Test(range, past_the_end_of_its_file_ends_with_a_short_count)
{
    for (size_t size = 0; size < 3000000; size = size * 100 + 100) {
        gyre_file *file = pattern_file(size);
        gyre_stream *a, *b;
        stream_pair(&a, &b);
        outcome head = {0}, body = {0};
        OK(gyre_write(a, "head", 4, NULL, record, &head));
        OK(gyre_write_file(a, file, 0, size + 1000, NULL, record, &body));
        OK(gyre_write(a, "tail", 4, NULL, NULL, NULL));
        OK(gyre_stream_close(a, NULL, NULL));
        expect_text(b, "head");
        expect_pattern_from(b, size, 0);
        expect_reset(b);
        OK(wait_for(&head).status);
        IS(wait_for(&body).status, -ENODATA);
        IS(body.result.count, size);
        OK(close_stream(b));
        OK(gyre_file_close(file, NULL, NULL));
    }
}

Test(range, a_deadline_ends_it_with_the_count_that_left)
{
    enum {
        SIZE = 32 << 20
    };
    gyre_file *file = pattern_file(SIZE);
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    gyre_result sent = RUN_WITH(deadline_in(50 * GYRE_MILLISECOND), gyre_write_file, a, file, 0, SIZE);
    IS(sent.status, -ETIMEDOUT);
    OK(gyre_stream_close(a, NULL, NULL));
    expect_pattern_from(b, sent.count, 0);
    expect_reset(b);
    OK(close_stream(b));
    OK(gyre_file_close(file, NULL, NULL));
}

Test(range, short_ones_on_many_streams_at_once_arrive_whole_and_keep_few_descriptors)
{
    enum {
        STREAMS = 200,
        SIZE = 80000
    };
    gyre_file *file = pattern_file(SIZE);
    gyre_stream *senders[STREAMS], *readers[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        stream_pair(&senders[i], &readers[i]);
        if (i % 3 == 0)
            OK(gyre_stream_set_buffer_sizes(senders[i], 8192, 0));
    }
    int descriptors = count_descriptors();
    for (size_t i = 0; i < STREAMS; i++) {
        OK(gyre_write(senders[i], "head", 4, NULL, NULL, NULL));
        OK(gyre_write_file(senders[i], file, i, 15000 + 250 * i, NULL, NULL, NULL));
        OK(gyre_write(senders[i], "tail", 4, NULL, NULL, NULL));
    }
    for (size_t i = 0; i < STREAMS; i++) {
        expect_text(readers[i], "head");
        expect_pattern_from(readers[i], 15000 + 250 * i, i);
        expect_text(readers[i], "tail");
    }
    cr_assert_leq(count_descriptors() - descriptors, 2 * 32);
    for (int i = 0; i < STREAMS; i++) {
        OK(gyre_stream_close(senders[i], NULL, NULL));
        OK(close_stream(readers[i]));
    }
    OK(gyre_file_close(file, NULL, NULL));
}

static bool loop_is_idle(void)
{
    uint64_t completions = stats().completions;
    run_for(50 * GYRE_MILLISECOND);
    return stats().completions == completions;
}

Test(range, slow_readers_hold_few_descriptors_and_little_memory_and_survive_a_truncation)
{
    enum {
        READERS = 200,
        SIZE = 4 << 20,
        KEPT = 600000
    };
    gyre_file *file = pattern_file(SIZE);
    gyre_stream *senders[READERS], *readers[READERS];
    static outcome sent[READERS];
    for (int i = 0; i < READERS; i++) {
        stream_pair(&senders[i], &readers[i]);
        OK(gyre_stream_set_buffer_sizes(senders[i], 65536, 0));
    }
    int descriptors = count_descriptors();
    for (int i = 0; i < READERS; i++) {
        OK(gyre_write_file(senders[i], file, 0, SIZE, NULL, record, &sent[i]));
        OK(gyre_stream_close(senders[i], NULL, NULL));
    }
    RUN_UNTIL(loop_is_idle());
    cr_assert_leq(count_descriptors() - descriptors, 64);
    cr_assert_leq(stats().buffer_bytes, READERS * CHUNK_LIMIT_BYTES);

    OK(truncate("file", KEPT));
    for (int i = 0; i < READERS; i++)
        expect_pattern_from(readers[i], KEPT, 0);
    for (int i = 0; i < READERS; i++) {
        expect_reset(readers[i]);
        IS(wait_for(&sent[i]).status, -ENODATA);
        IS(sent[i].result.count, KEPT);
        OK(gyre_stream_close(readers[i], NULL, NULL));
    }
    OK(gyre_file_close(file, NULL, NULL));
}

static void write_past_a_files_end(gyre_stream *stream)
{
    write_text_file("short", "text");
    gyre_file *source = RUN(gyre_file_open, loop, NULL, "short", NULL).file;
    OK(gyre_write_file(stream, source, 0, 100, NULL, NULL, NULL));
    OK(gyre_file_close(source, NULL, NULL));
}

Test(range, a_failure_with_no_callback_reaches_the_read_that_waits_for_the_answer)
{
    gyre_stream *asker = NULL, *answerer = NULL;
    stream_pair(&asker, &answerer);
    write_past_a_files_end(asker);
    IS(RUN(gyre_read, asker).status, -ENODATA);
    OK(gyre_write(answerer, "later", 5, NULL, NULL, NULL));
    expect_text(asker, "later");
    OK(gyre_stream_close(answerer, NULL, NULL));
    IS(close_stream(asker), -ENODATA);
}

Test(range, a_failure_with_no_callback_outlasts_a_read_that_loses_a_race)
{
    gyre_stream *asker = NULL, *answerer = NULL;
    stream_pair(&asker, &answerer);
    write_past_a_files_end(asker);
    lose_race(gyre_async(loop, gyre_read, asker));
    IS(RUN_WITH(deadline_in(GYRE_SECOND), gyre_read, asker).status, -ENODATA);
    OK(gyre_stream_close(answerer, NULL, NULL));
    IS(close_stream(asker), -ENODATA);
}

Test(range, a_change_to_the_file_after_the_callback_does_not_reach_the_peer)
{
    enum {
        SIZE = 200000,
        PEER_BUFFER_BYTES = 128 << 10 /* A peer on this host keeps the pages that it has received but not read. */
    };
    gyre_file *file = pattern_file(SIZE);
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    OK(gyre_stream_set_buffer_sizes(a, 1 << 20, 0));
    outcome sent = {0};
    OK(gyre_write_file(a, file, 0, SIZE, NULL, record, &sent));
    RUN_UNTIL(loop_is_idle());
    if (sent.calls > 0) {
        static const char zeros[SIZE];
        int fd = open("file", O_WRONLY);
        IS(pwrite(fd, zeros, SIZE - PEER_BUFFER_BYTES, PEER_BUFFER_BYTES), SIZE - PEER_BUFFER_BYTES);
        close(fd);
    }
    expect_pattern_from(b, SIZE, 0);
    OK(wait_for(&sent).status);
    OK(gyre_stream_close(a, NULL, NULL));
    OK(close_stream(b));
    OK(gyre_file_close(file, NULL, NULL));
}
