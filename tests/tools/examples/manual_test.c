/* The manual's programs and snippets, taken from its pages and run where something fails. */
#include "support/net.h"
#include "support/program.h"

/* The build leaves this file out where these headers' libraries are missing. */
#include <gyre/web.h>
#include <gyre/websocket_client.h>

#include <poll.h>
#include <signal.h>

SUITE(manual);

/** Writes the first block of code in `page` that contains `text` to block.c. */
static void extract(const char *page, const char *text)
{
    OK(run_shell("awk -v text='%s' '/^```/ { if (index(code, text)) { printf \"%%s\", code; found = 1; exit }"
                 " code = \"\"; inside = /^```c/; next } inside { code = code $0 \"\\n\" } END { exit !found }' "
                 "'" SOURCE_FOLDER "/lib/docs/%s.md' >block.c",
                 text, page)
           .status);
}

static void compile(const char *source)
{
    transcript run = run_shell("b='" BUILD_FOLDER "/lib'; " COMPILER " -I'" SOURCE_FOLDER "/include' %s -o program "
                               "-L\"$b\" -Wl,--disable-new-dtags,-rpath,\"$b\" -lgyre-web -lgyre-websocket-client "
                               "-lgyre-websocket -lgyre-http-client -lgyre-http -lgyre-dns -lgyre-crypto -lgyre",
                               source);
    cr_assert_eq(run.status, 0, "%s", run.errors);
}

/** Builds the program that contains `text`, with `port` in place of the ports that it names. */
static void build(const char *page, const char *text, unsigned port)
{
    extract(page, text);
    OK(run_shell("sed -Ei 's/\\b(3000|7000|8080|8443|9000)\\b/%u/g' block.c", port).status);
    compile("block.c");
}

static void expect_failure(transcript run, const char *cause)
{
    cr_assert_eq(run.status, 1, "status %d: %s", run.status, run.errors);
    cr_assert_not_null(strstr(run.errors, cause), "\"%s\" lacks \"%s\"", run.errors, cause);
}

Test(manual, the_parent_ends_with_an_error_when_its_output_fails_while_the_child_writes)
{
    build("processes", "int main", 0);
    cr_assert_str_eq(run_shell("./program").output, "a\nb\nc\n");
    expect_failure(run_shell("./program >/dev/full"), "No space left");
    write_text_file("sort", "#!/bin/sh\nexec seq 1000000\n");
    expect_failure(run_shell("chmod +x sort && PATH=.:$PATH ./program >/dev/full"), "No space left");
}

/** Builds a program in which a fiber runs the snippet that contains `text`, between `before` and `after`. */
static void build_snippet(const char *page, const char *text, const char *top, const char *before, const char *after)
{
    extract(page, text);
    FILE *file = fopen("main.c", "w");
    cr_assert_not_null(file);
    fprintf(file,
            "#include <gyre.h>\n#include <gyre/dns.h>\n#include <gyre/http_client.h>\n#include <signal.h>\n"
            "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
            "#define MUST(call) if (call) abort()\n"
            "static gyre_loop *loop;\n%s\n"
            "static void run(void *arg) { %s\n#include \"block.c\"\n%s }\n"
            "int main(void) { return gyre_loop_create(NULL, &loop) || gyre_fiber_spawn(loop, run, 0, 0, 0, 0) ||"
            " gyre_loop_run(loop) || gyre_loop_destroy(loop); }\n",
            top, before, after);
    OK(fclose(file));
    compile("main.c");
}

Test(manual, every_writer_of_a_log_on_a_full_disk_hears_of_it)
{
    build_snippet("files", "on_durable",
                  "static void on_durable(void *arg, const gyre_result *result) { puts(strerror(-result->status)); }",
                  "gyre_stream *log; MUST(gyre_stdio_open(loop, 2, &log));"
                  "char record[] = \"a\"; size_t size = 1; void *request = NULL; for (int i = 0; i < 2; i++) {",
                  "gyre_await(gyre_drain, log, 0); }");
    cr_assert_str_eq(run_shell("./program 2>/dev/full").output, "No space left on device\nNo space left on device\n");
}

Test(manual, the_parser_stops_at_an_unfinished_line_and_at_a_huge_one)
{
    build_snippet("streams", "handle_whole_lines",
                  "static size_t handle_whole_lines(const char *text, size_t size) {"
                  " while (size > 0 && text[size - 1] != '\\n') size--; return fwrite(text, 1, size, stdout); }",
                  "gyre_stream *stream; MUST(gyre_stdio_open(loop, 0, &stream));",
                  "printf(\"%d %zu\", in.status, in.status ? 0 : in.count);");
    cr_assert_str_eq(run_shell("printf 'a\\r\\nb\\n' | ./program").output, "a\r\nb\n0 0");
    cr_assert_str_eq(run_shell("printf 'a\\nbc' | ./program").output, "a\n0 2");
    cr_assert_str_eq(run_shell("head -c 3000000 /dev/zero | ./program").output, "-105 0");
}

/* The snippets' deadlines are in seconds, and the clock is virtual. */
static void expect_no_deadline_left(void)
{
    OK(run_shell("sed -i 's/loop_create(NULL/loop_create(\\&(gyre_loop_options){.virtual_time = true}/' main.c")
           .status);
    compile("main.c");
    cr_assert_str_eq(run_shell("./program").output, "0");
}

Test(manual, a_snippets_deadline_does_not_end_the_awaits_that_follow_it)
{
    const char *later = "printf(\"%d\", gyre_fiber_sleep(60 * GYRE_SECOND));";
    /* With no resolver or client, the calls are refused and nothing is looked up. */
    build_snippet("dns", "example.org", "", "gyre_resolver *resolver = NULL;", later);
    expect_no_deadline_left();
    build_snippet("http-client", "example.org", "", "gyre_http_client *client = NULL; char json[] = \"{}\";", later);
    expect_no_deadline_left();
}

Test(manual, programs_that_fail_say_why_and_exit_with_1)
{
    gyre_address nobody;
    int held = reserve_port(SOCK_STREAM, &nobody);
    unsigned port = gyre_address_port(&nobody);
    build("streams", "int main", port);
    expect_failure(run_shell("./program"), "Connection refused");
    build("http-client", "on_response", 0);
    expect_failure(run_shell("./program http://127.0.0.1:%u", port), "refused");
    build("websockets", "gyre_websocket_connect", 0);
    expect_failure(run_shell("./program ws://127.0.0.1:%u", port), "refused");
    build("other-libraries", "gyre_poller", 0);
    OK(run_shell("echo a | ./program").status);
    expect_failure(run_shell("./program <."), "Is a directory");

    build("files", "int main", 0);
    OK(run_shell("./program").status);
    expect_failure(run_shell("./program >/dev/full"), "No space left");
    OK(run_shell("sed -i s,/proc/version,missing, block.c").status);
    compile("block.c");
    expect_failure(run_shell("./program"), "No such file");

    extract("dns", "int main");
    OK(run_shell("echo nameserver 127.0.0.1:%u >resolv.conf && sed -i 's|create(loop, NULL|"
                 "create(loop, \\&(gyre_resolver_options){\"resolv.conf\", \"/dev/null\"}|' block.c",
                 port)
           .status);
    compile("block.c");
    OK(run_shell("./program 127.0.0.1").status);
    expect_failure(run_shell("./program bücher.test"), "not ASCII");
    expect_failure(run_shell("./program ''"), "Invalid argument");
    close(held);
}

Test(manual, the_tcp_client_tells_a_whole_reply_from_a_reset_and_a_full_disk)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    build("streams", "int main", gyre_address_port(&address));
    const char *commands[] = {"./program", "./program >/dev/full", "./program"};
    for (int i = 0; i < 3; i++) {
        program client = start_program(ARGS("sh", "-c", commands[i]));
        gyre_stream *stream = RUN(gyre_accept, listener).stream;
        expect_text(stream, "hello\n");
        OK(RUN(gyre_write, stream, "hel", 3).status);
        if (i == 2)
            OK(gyre_stream_abort(stream));
        close_stream(stream);
        IS(stop_program(&client, 0), i > 0);
    }
    OK(gyre_listener_close(listener, NULL, NULL));
}

Test(manual, a_download_does_not_save_an_error_page)
{
    write_text_file("small", "abc");
    const char *serve_path = TOOL("gyre-serve");
    program server = start_server(ARGS(serve_path, ".", "--port", "0"));
    unsigned port = gyre_address_port(&server.address);
    build("http-client", "static void download", 0);
    cr_assert_str_eq(run_shell("./program http://127.0.0.1:%u/small && echo .", port).output, "abc.\n");
    transcript run = run_shell("./program http://127.0.0.1:%u/missing", port);
    expect_failure(run, "404");
    cr_assert_str_empty(run.output);
    OK(stop_program(&server, SIGTERM));
}

Test(manual, servers_name_a_port_that_is_taken_and_a_directory_that_is_missing)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    OK(run_shell("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
                 "-keyout key.pem -out cert.pem && mkdir public")
           .status);
    const char *pages[] = {"from-libuv", "tls", "relay", "http", "http-files"};
    for (size_t i = 0; i < sizeof pages / sizeof *pages; i++) {
        build(pages[i], "int main", gyre_address_port(&address));
        expect_failure(run_shell("./program"), "Address already in use");
        expect_failure(run_shell("GYRE_DISABLE=nonsense ./program"), "GYRE_DISABLE");
    }
    expect_failure(run_shell("rmdir public && ./program"), "public: No such file");
    OK(gyre_listener_close(listener, NULL, NULL));

    gyre_udp *udp = NULL;
    address = loopback(0);
    OK(gyre_udp_open(loop, &address, NULL, &udp));
    OK(gyre_udp_local_address(udp, &address));
    build("udp", "int main", gyre_address_port(&address));
    expect_failure(run_shell("./program"), "Address already in use");
    OK(gyre_udp_close(udp, NULL, NULL));
}

Test(manual, programs_say_why_they_cannot_create_a_loop)
{
    const char *programs[][2] = {
        {"streams", "int main"},     {"files", "int main"},
        {"processes", "int main"},   {"dns", "int main"},
        {"cpu-work", "int main"},    {"other-libraries", "int main"},
        {"diagnosing", "int main"},  {"http-client", "on_response"},
        {"http-client", "download"}, {"websockets", "gyre_websocket_connect"},
    };
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        build(programs[i][0], programs[i][1], 0);
        expect_failure(run_shell("GYRE_DISABLE=nonsense ./program 127.0.0.1:0"), "GYRE_DISABLE");
    }
}

Test(manual, a_greeting_that_does_not_fit_is_refused_and_not_cut)
{
    build("routes", "int main", 0);
    program server = start_server(ARGS("./program", "--port", "0"));
    transcript run = run_shell("u=127.0.0.1:%u/hello; curl -s --noproxy '*' $u/Ada $u/$(printf %%0300d 0)",
                               gyre_address_port(&server.address));
    cr_assert_str_eq(run.output, "Hello, Ada!\n414 URI Too Long\n");
    OK(stop_program(&server, SIGTERM));
}

Test(manual, the_echo_server_finishes_a_write_that_is_under_way_when_it_stops)
{
    build("cores", "int main", 0);
    program server = start_server(ARGS("sh", "-c", "exec ./program 127.0.0.1:0 2>&1"));
    int client = connect_plainly(&server.address);
    static char bytes[1 << 16];
    while (poll(&(struct pollfd){client, POLLOUT, 0}, 1, 200) > 0)
        cr_assert_gt(send(client, bytes, sizeof bytes, MSG_DONTWAIT), 0);
    OK(kill(server.pid, SIGTERM));
    for (gyre_result probe; (probe = RUN(gyre_connect, loop, &server.address)).status == 0;)
        gyre_result_release(&probe);
    ssize_t count;
    while ((count = read(client, bytes, sizeof bytes)) > 0)
        continue;
    OK(count);
    close(client);
    OK(stop_program(&server, 0));
}

Test(manual, a_clients_last_event_id_does_not_overflow_the_counter)
{
    extract("events", "static void count");
    write_text_file("main.c", "#include <gyre.h>\n#include <gyre/event_stream.h>\n#include <gyre/web.h>\n"
                              "#include <stdio.h>\n#include <stdlib.h>\n#include \"block.c\"\n"
                              "int main(int argc, char **argv) { gyre_http_route routes[] = {{\"/\", count}, {0}};"
                              " return gyre_web_main(argc, argv, &(gyre_web_options){routes}); }\n");
    compile("main.c");
    program server = start_server(ARGS("./program", "--port", "0"));
    transcript run = run_shell("curl -sN --noproxy '*' -H 'Last-Event-ID: 9223372036854775807' 127.0.0.1:%u |"
                               " grep -m 1 ^id",
                               gyre_address_port(&server.address));
    cr_assert_str_eq(run.output, "id: 9223372036854775808\n");
    OK(stop_program(&server, SIGTERM));
}

Test(manual, news_that_is_too_large_for_the_topic_gets_413)
{
    extract("events", "static gyre_topic *news");
    compile("block.c");
    program server = start_server(ARGS("./program", "--port", "0"));
    transcript run = run_shell("head -c 5M /dev/zero | curl -s --noproxy '*' --data-binary @- 127.0.0.1:%u/news",
                               gyre_address_port(&server.address));
    cr_assert_not_null(strstr(run.output, "413 "), "%s", run.output);
    OK(stop_program(&server, SIGTERM));
}
