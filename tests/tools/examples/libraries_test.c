/* The examples that drive other libraries, against gyre's own servers. */
#include "support/net.h"
#include "support/program.h"

#include <signal.h>

SUITE(libraries);

static void need(const char *path)
{
    if (access(path, X_OK) < 0)
        cr_skip_test("%s is left out of this build", path);
}

Test(libraries, hiredis_gets_replies_and_hears_of_a_refused_connection)
{
    const char *example = EXAMPLE("with-hiredis");
    need(example);
    const char *kv_path = EXAMPLE("kv");
    program kv = start_server(ARGS(kv_path, "store", "0", "1"));
    unsigned port = gyre_address_port(&kv.address);
    transcript run =
        run_shell("%s 127.0.0.1 %u set greeting \"$(printf %%0100000d 7)\" && %s 127.0.0.1 %u get greeting | wc -c",
                  example, port, example, port);
    cr_assert_str_eq(run.output, "OK\n100001\n");
    gyre_stream *client = RUN(gyre_connect, loop, &kv.address).stream;
    OK(RUN(gyre_write, client, "set bits a\0b\r\n", 14).status);
    expect_text(client, "+OK\r\n");
    OK(close_stream(client));
    run = run_shell("%s 127.0.0.1 %u get bits | tr '\\0' 0", example, port);
    cr_assert_str_eq(run.output, "a0b\n");
    IS(run_shell("%s 127.0.0.1 %u get bits >/dev/full", example, port).status, 1);
    OK(stop_program(&kv, SIGTERM));
    run = run_shell("%s 127.0.0.1 %u ping", example, port);
    IS(run.status, 1);
    cr_assert_not_null(strstr(run.errors, "Connection refused"), "%s", run.errors);
}

Test(libraries, libcurl_fetches_several_urls_at_once)
{
    const char *example = EXAMPLE("with-libcurl");
    need(example);
    write_pattern_file("large", 5000000);
    write_text_file("small", "abc");
    const char *serve_path = TOOL("gyre-serve");
    program server = start_server(ARGS(serve_path, ".", "--port", "0"));
    transcript run = run_shell("u=http://127.0.0.1:%u; no_proxy='*' %s $u/large $u/small | sed \"s,$u,,\" | sort",
                               gyre_address_port(&server.address), example);
    cr_assert_str_eq(run.output, "200 3 /small\n200 5000000 /large\n");
    run =
        run_shell("no_proxy='*' %s http://127.0.0.1:%u/small >/dev/full", example, gyre_address_port(&server.address));
    IS(run.status, 1);
    OK(stop_program(&server, SIGTERM));
}
