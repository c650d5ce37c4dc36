/* Schedules one of everything, last phase first, and prints a word for each as it runs. */
#include <gyre.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int status)
{
    if (status >= 0)
        return;
    fprintf(stderr, "phases: %s\n", strerror(-status));
    exit(1);
}

static void say(void *word)
{
    puts(word);
}

static void say_when_done(void *word, const gyre_result *result)
{
    check(result->status);
    puts(word);
}

int main(void)
{
    gyre_loop *loop = NULL;
    int status = gyre_loop_create(NULL, &loop);
    if (status < 0) {
        fprintf(stderr, "phases: %s\n", gyre_loop_explain(status));
        return 1;
    }
    int ends[2];
    gyre_stream *stream = NULL;
    gyre_channel *channel = NULL;
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ? -errno : 0);
    check(gyre_stream_adopt(loop, ends[0], &stream));
    check(gyre_channel_create(loop, 0, &channel));

    check(gyre_channel_close(channel, say_when_done, (void *)"close"));
    check(gyre_immediate(loop, say, (void *)"immediate"));
    check(gyre_write(stream, "!", 1, NULL, say_when_done, (void *)"io"));
    check(gyre_sleep(loop, 0, NULL, say_when_done, (void *)"timer"));
    check(gyre_promise_wait(gyre_promise_of(loop, (gyre_result){0}), NULL, say_when_done, (void *)"promise"));
    check(gyre_next_tick(loop, say, (void *)"next-tick"));
    puts("sync");

    check(gyre_loop_run(loop));
    check(gyre_loop_destroy(loop));
    return 0;
}
