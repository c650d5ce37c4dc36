/* The service example, on a real PostgreSQL. */
#include "support/database.h"
#include "support/http.h"

/* The build leaves this file out where the header's library is missing. */
#include <gyre/postgres.h>

#include <signal.h>

static const char *const path = EXAMPLE("service");
static const char *conninfo;
static program server;

static void end(void)
{
    if (server.pid && stop_program(&server, SIGTERM) != 0)
        abort();
    end_database();
    fixture_end();
}

TestSuite(service, .init = fixture_begin, .fini = end, .timeout = 120);

static void need_example(void)
{
    if (access(path, X_OK) < 0)
        cr_skip_test("the service example is left out of this build");
}

static reply post(const char *body)
{
    char request[512];
    snprintf(request, sizeof request, "POST /notes HTTP/1.0\r\nContent-Length: %zu\r\n\r\n%s", strlen(body), body);
    return exchange(&server.address, request);
}

#define FIRST "{\"id\":1,\"text\":\"first\"}"

static void start_service(void)
{
    need_example();
    conninfo = start_database();
    server = start_server(ARGS("sh", "-c",
                               "exec \"$0\" --port 0 --threads 2 --balance round-robin --postgres \"$1\" 2>errors",
                               path, conninfo));
    GIVES(post("{\"text\": \"first\"}"), 201, FIRST);
}

static void await_value(const char *sql, const char *value)
{
    while (strcmp(ask_database(sql), value) != 0)
        usleep(20000);
}

static void await_blocked_queries(const char *count)
{
    await_value("select count(*) from pg_locks where not granted", count);
}

/* Every query on the table waits until this program ends. */
static program lock_table(void)
{
    program holder = start_program(
        ARGS("sh", "-c", "exec \"$(pg_config --bindir)/psql\" -Xq -d \"$0\" -c 'lock notes; select pg_sleep(100)' 2>&1",
             conninfo));
    await_value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'", "1");
    return holder;
}

Test(service, notes_are_stored_as_text_and_bad_requests_are_explained)
{
    start_service();
    const char *stored = "{\"id\":2,\"text\":\"'); drop table notes; -- \\\"\xc3\xbc\\n\"}";
    GIVES(post("{\"text\": \"'); drop table notes; -- \\\"\\u00fc\\n\"}\r\n"), 201, stored);
    GIVES(post("\xef\xbb\xbf{\"text\": \"BOM\"}"), 201, "{\"id\":3,\"text\":\"BOM\"}");
    reply answer = fetch(&server.address, "/notes/2", "");
    GIVES(answer, 200, stored);
    SAME(header_of(&answer, "Content-Type"), "application/json");
    static const char *const missing[] = {"/notes/4", "/notes/one", "/notes/99999999999999999999", "/notes/%FF"};
    for (size_t i = 0; i < 4; i++)
        GIVES(fetch(&server.address, missing[i], ""), 404, "{\"error\":\"there is no such note\"}");
    static const char *const bad[] = {"", "{", "[]", "{\"text\": 1}", "{\"text\": \"\\u0000\"}", "\xff"};
    for (size_t i = 0; i < 6; i++) {
        answer = post(bad[i]);
        IS(answer.status, 400);
        cr_assert_not_null(strstr(answer.body, "{\"error\":\""), "%s", answer.body);
    }
    IS(fetch(&server.address, "/notes", "").status, 405);
}

Test(service, servers_start_together_on_a_new_database_and_refuse_text_that_it_cannot_hold)
{
    need_example();
    char latin[256];
    conninfo = start_database();
    ask_database("create database latin encoding 'LATIN1' locale 'C' template template0");
    snprintf(latin, sizeof latin, "%s dbname=latin", conninfo);
    const char *const *command =
        ARGS("sh", "-c", "exec \"$0\" --port 0 --threads 1 --postgres \"$1\" 2>>errors", path, latin);
    program others[4];
    for (size_t i = 0; i < 4; i++)
        others[i] = start_program(command);
    server = start_server(command);
    GIVES(post("{\"text\": \"5 \xe2\x82\xac\"}"), 400, "{\"error\":\"the database cannot store this text\"}");
    for (size_t i = 0; i < 4; i++) {
        cr_assert_neq(fgetc(others[i].output), EOF);
        OK(stop_program(&others[i], SIGTERM));
    }
}

Test(service, it_serves_again_after_the_database_restarts)
{
    start_service();
    stop_database();
    for (int core = 0; core < 2; core++)
        IS(fetch(&server.address, "/notes/1", "").status, 503);
    start_database();
    for (int core = 0; core < 2; core++)
        GIVES(fetch(&server.address, "/notes/1", ""), 200, FIRST);
}

Test(service, a_slow_query_gets_503_and_is_cancelled_while_other_requests_go_on)
{
    start_service();
    program holder = lock_table();
    gyre_stream *client = dial(&server.address);
    say(client, "GET /notes/1 HTTP/1.1\r\nHost: a\r\n\r\n");
    for (int core = 0; core < 2; core++)
        IS(post("{").status, 400);
    IS(hear(client).status, 503);
    await_blocked_queries("0");
    close_stream(client);
    stop_program(&holder, SIGINT);
    for (int core = 0; core < 2; core++)
        GIVES(fetch(&server.address, "/notes/1", ""), 200, FIRST);
}

Test(service, the_insert_of_a_client_that_leaves_is_cancelled)
{
    start_service();
    program holder = lock_table();
    static const char request[] = "POST /notes HTTP/1.1\r\nHost: a\r\nContent-Length: 12\r\n\r\n{\"text\":\"a\"}";
    int client = connect_plainly(&server.address);
    IS(write(client, request, sizeof request - 1), sizeof request - 1);
    await_blocked_queries("1");
    OK(setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    OK(close(client));
    await_blocked_queries("0");
    stop_program(&holder, SIGINT);
    SAME(ask_database("select count(*) from notes"), "1");
    IS(run_shell("grep -q '/notes: .*ancel' errors").status, 0);
}

Test(service, a_malformed_connection_string_is_a_bad_argument)
{
    need_example();
    transcript run = run_program(ARGS(path, "--port", "0", "--postgres", "hots=x"));
    IS(run.status, 2);
    SAME(run.errors, "service: --postgres: invalid connection option \"hots\"\n");
}

Test(service, the_check_takes_a_bare_name_and_every_other_form_of_connection_string)
{
    char problem[128];
    const char *good[] = {"", "notes", "my notes", "host=a dbname=b", "postgres://a/b", "postgresql://a/b"};
    for (size_t i = 0; i < sizeof good / sizeof *good; i++)
        OK(gyre_postgres_check(good[i], problem, sizeof problem));
    IS(gyre_postgres_check("postgres://[::1", problem, sizeof problem), -EINVAL);
    IS(gyre_postgres_check(NULL, problem, sizeof problem), -EINVAL);
}

Test(service, without_a_database_it_says_why_and_is_never_announced)
{
    need_example();
    transcript run = run_program(ARGS(path, "--port", "0"));
    IS(run.status, 2);
    SAME(run.errors, "service: --postgres is required; see --help\n");
    run = run_shell("%s --port 0 --threads 2 --postgres \"host=$PWD\"", path);
    IS(run.status, 1);
    SAME(run.output, "");
    cr_assert_not_null(strstr(run.errors, "No such file"), "%s", run.errors);
}
