#include "support/net.h"

SUITE(fiber);

static void echo(void *client)
{
    for (;;) {
        gyre_result in = gyre_await(gyre_read, client);
        if (in.status < 0 || in.count == 0)
            break;
        if (gyre_await(gyre_write, client, in.data, in.count).status < 0)
            break;
    }
    gyre_stream_close(client, NULL, NULL);
}

Test(fiber, echoes_in_straight_line_code)
{
    gyre_stream *a, *b;
    stream_pair(&a, &b);
    outcome ended = {0};
    OK(gyre_fiber_spawn(loop, echo, a, NULL, record, &ended));
    for (int i = 0; i < 100; i++) {
        OK(gyre_write(b, "hello", 5, NULL, NULL, NULL));
        expect_text(b, "hello");
    }
    OK(close_stream(b));
    OK(wait_for(&ended).status);
}
