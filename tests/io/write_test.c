#include "support/net.h"

#include <stdlib.h>

SUITE(write);

Test(write, then_close_delivers_everything)
{
    enum {
        SIZE = 10 << 20
    };
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    char *data = malloc(SIZE);
    fill_pattern(data, SIZE, 0);
    OK(gyre_write(a, data, SIZE, NULL, NULL, NULL));
    free(data);
    outcome closed = {0};
    OK(gyre_stream_close(a, record, &closed));
    expect_pattern_from(b, SIZE, 0);
    expect_end(b);
    OK(close_stream(b));
    OK(wait_for(&closed).status);
}

Test(write, file_ranges_keep_their_place_among_other_writes)
{
    enum {
        SIZE = 20 << 20
    };
    write_pattern_file("file", SIZE);
    gyre_file *file = RUN(gyre_file_open, loop, NULL, "file", NULL).file;
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    OK(gyre_write(a, "head", 4, NULL, NULL, NULL));
    OK(gyre_write_file(a, file, 7, 100, NULL, NULL, NULL));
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
