#include "lib/flow/shared.h"
#include "support/program.h"

#include <signal.h>
#include <stdlib.h>

SUITE(flow_examples);

Test(flow_examples, phases_prints_the_order_of_a_turn)
{
    transcript run = run_program(ARGS(EXAMPLE("phases")));
    OK(run.status);
    cr_assert_str_eq(run.output, "sync\nnext-tick\npromise\ntimer\nio\nimmediate\nclose\n");
}

static program chat;

/* Clients enter the room in the order in which they connect, so a speaker joins last. */
static gyre_stream *join(void)
{
    gyre_result connected = RUN(gyre_connect, loop, &chat.address);
    OK(connected.status);
    return connected.stream;
}

static void say(gyre_stream *client, const char *text)
{
    OK(RUN(gyre_write, client, text, strlen(text)).status);
}

Test(flow_examples, chat_passes_whole_lines_to_everyone_else)
{
    chat = start_server(ARGS(EXAMPLE("chat"), "0"));
    gyre_stream *listener = join(), *ann = join(), *bob = join();
    say(bob, "first\nhalf a ");
    expect_text(listener, "first\n");
    say(ann, "grüß dich\r\n");
    expect_text(listener, "grüß dich\r\n");
    expect_text(bob, "grüß dich\r\n");
    say(bob, "line\nno end");
    OK(close_stream(bob));
    expect_text(listener, "half a line\nno end\n");
    expect_text(ann, "first\nhalf a line\nno end\n");
    OK(kill(chat.pid, SIGTERM));
    expect_end(listener);
    OK(close_stream(listener));
    OK(close_stream(ann));
    OK(stop_program(&chat, 0));
}

Test(flow_examples, chat_drops_a_client_that_never_reads_and_the_others_miss_nothing)
{
    enum {
        SIZE = 32 << 20
    };
    chat = start_server(ARGS(EXAMPLE("chat")));
    int deaf = connect_plainly(&chat.address);
    gyre_stream *listener = join(), *speaker = join();
    /* The pattern has a line end in every 512 bytes. */
    char *text = malloc(SIZE + 1);
    fill_pattern(text, SIZE, 0);
    text[SIZE] = '\n';
    outcome said = {0};
    OK(gyre_write(speaker, text, SIZE + 1, NULL, record, &said));
    expect_pattern_from(listener, SIZE, 0);
    OK(wait_for(&said).status);
    while (read(deaf, text, SIZE) > 0)
        continue;
    IS(errno, ECONNRESET);
    close(deaf);
    free(text);
    OK(close_stream(speaker));
    OK(close_stream(listener));
    OK(stop_program(&chat, SIGINT));
}

Test(flow_examples, chat_refuses_an_endless_line_and_a_bad_port)
{
    IS(run_program(ARGS(EXAMPLE("chat"), "80a")).status, 2);
    chat = start_server(ARGS(EXAMPLE("chat")));
    static char endless[(64 << 10) + 2];
    memset(endless, 'x', sizeof endless - 1);
    gyre_stream *speaker = join();
    say(speaker, endless);
    expect_text(speaker, "chat: a line may have 64 KiB at most\n");
    expect_end(speaker);
    OK(close_stream(speaker));
    OK(stop_program(&chat, SIGINT));
}

Test(examples, cpp_coroutines_await_operations_inherit_tokens_and_release_results)
{
    transcript run = run_program(ARGS(BUILD_FOLDER "/tests/coroutines"));
    cr_assert_str_eq(run.output,
                     "counted 300000\n"
                     "read hello\nanswered thanks\ncaught cancelled\nunlocked 1\nrefused 1\nshielded 1\nended 1\n"
                     "passed on coroutines\nexplained a cause\n"
                     "let the loop run 1\nlet the loop run 1\n");
    OK(run.status);
}
