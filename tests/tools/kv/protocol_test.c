#include "tools/kv/kv.h"

SUITE(protocol);

#define TOO_LARGE "-ERR a command may have at most 1024 words and 1 MiB\r\n"

Test(protocol, redis_cli_and_redis_benchmark_work)
{
    program kv = start_kv("3");
    unsigned port = gyre_address_port(&kv.address);
    transcript run = run_shell("r() { redis-cli -p %u \"$@\"; }; r ping; r set 'é b' c; r get 'é b'; r set d e;"
                               "r del d 'é b' d f; r --no-raw get d; echo 'SET p q' | r --pipe | tail -1; r get p",
                               port);
    cr_assert_str_eq(run.output, "PONG\nOK\nc\nOK\n2\n(nil)\nerrors: 0, replies: 1\nq\n");
    run = run_shell("redis-benchmark -p %u -t ping,set,get -n 4000 -c 20 -P 16 -d 5 --csv | cut -d, -f1 &&"
                    "redis-cli -p %u get key:__rand_int__ | wc -c",
                    port, port);
    cr_assert_str_eq(run.output, "\"test\"\n\"PING_INLINE\"\n\"PING_MBULK\"\n\"SET\"\n\"GET\"\n6\n");
    OK(stop_program(&kv, SIGTERM));
}

Test(protocol, typed_commands_may_have_any_case_spacing_and_quotes)
{
    program kv = start_kv("2");
    EXCHANGE(&kv, "\r\n  sEt\t'a b'   \"c d\" \nget \"a b\"\r\nSET e ''\nGET e\nping hi\n",
             "+OK\r\n$3\r\nc d\r\n+OK\r\n$0\r\n\r\n$2\r\nhi\r\n");
    OK(stop_program(&kv, SIGTERM));
}

Test(protocol, binary_strings_survive_arriving_byte_by_byte_and_a_restart)
{
    static const char set[] = "*3\r\n$3\r\nSET\r\n$3\r\n\0\r\n\r\n$4\r\n\xff\n\0\0\r\n";
    program kv = start_kv("2");
    int fd = connect_plainly(&kv.address);
    for (size_t i = 0; i < sizeof set - 1; i++) {
        IS(write(fd, set + i, 1), 1);
        run_for(GYRE_MILLISECOND);
    }
    char reply[6] = "";
    IS(recv(fd, reply, 5, MSG_WAITALL), 5);
    cr_assert_str_eq(reply, "+OK\r\n");
    OK(stop_program(&kv, SIGTERM));
    close(fd);
    kv = start_kv("1");
    EXCHANGE(&kv, "*2\r\n$3\r\nGET\r\n$3\r\n\0\r\n\r\n", "$4\r\n\xff\n\0\0\r\n");
    OK(stop_program(&kv, SIGTERM));
}

Test(protocol, a_long_pipeline_over_all_cores_is_answered_in_order)
{
    char *request, *reply;
    size_t request_size, reply_size;
    FILE *requests = open_memstream(&request, &request_size);
    FILE *replies = open_memstream(&reply, &reply_size);
    for (int i = 1000; i < 4000; i++) {
        fprintf(requests, "SET k%d %d\nPING\nGET k%d\nDEL k%d k%d\n", i, i, i, i - 1, i - 2);
        fprintf(replies, "+OK\r\n+PONG\r\n$4\r\n%d\r\n:%d\r\n", i, i > 1000);
    }
    fclose(requests);
    fclose(replies);
    program kv = start_kv("4");
    exchange(&kv, request, request_size, reply, reply_size);
    OK(stop_program(&kv, SIGTERM));
    free(request);
    free(reply);
}

Test(protocol, large_replies_wait_for_the_client_and_larger_commands_are_refused)
{
    program kv = start_kv("2");
    unsigned port = gyre_address_port(&kv.address);
    write_pattern_file("large", 1000000);
    write_pattern_file("larger", 1 << 20);
    transcript run = run_shell("r() { redis-cli -p %u \"$@\"; }; r -x set a <large; r -x set a <larger;"
                               "r get a | head -c 1000000 | cmp - large; yes 'GET a' | head -200 | r --pipe | tail -1",
                               port);
    cr_assert_str_eq(run.output,
                     "OK\nERR a command may have at most 1024 words and 1 MiB\n\nerrors: 0, replies: 200\n");
    OK(stop_program(&kv, SIGTERM));
}

Test(protocol, a_client_may_send_a_large_pipeline_before_it_reads)
{
    static char command[10008] = "ECHO ";
    program kv = start_kv("1");
    gyre_stream *client = RUN(gyre_connect, loop, &kv.address).stream;
    stpcpy((char *)memset(command + 5, 'x', 10000) + 10000, "\r\n");
    for (int i = 0; i < 4000; i++)
        OK(RUN(gyre_write, client, command, strlen(command)).status);
    uint64_t size = 0;
    OK(gyre_shutdown(client, NULL, NULL, NULL));
    for (gyre_result in; (in = RUN(gyre_read, client)).count > 0;)
        size += in.count;
    IS(size, 4000 * (strlen("$10000\r\n\r\n") + 10000));
    OK(close_stream(client));
    OK(stop_program(&kv, SIGTERM));
}

Test(protocol, bad_input_gets_an_error_behind_the_earlier_replies)
{
    program kv = start_kv("2");
    EXCHANGE(&kv, "GET\nPING\n",
             "-ERR the commands are PING [text], ECHO text, GET key, SET key value and DEL key...\r\n+PONG\r\n");
    EXCHANGE(&kv, "PING\n*1\r\n$-1\r\nPING\n", "+PONG\r\n-ERR Protocol error: expected a length\r\n");
    EXCHANGE(&kv, "*1\r\n$2\r\nPING\r\n", "-ERR Protocol error: a string is longer than its length\r\n");
    EXCHANGE(&kv, "*99999999999999999999999\r\n", TOO_LARGE);
    EXCHANGE(&kv, "SET a \"b\n", "-ERR Protocol error: quotes must be closed, and may hold no backslash\r\n");
    EXCHANGE(&kv, "POST / HTTP/1.1\r\n\r\nSET a b\r\n", "-ERR this is not an HTTP server\r\n");
    EXCHANGE(&kv, "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$2\r\nb", "");
    EXCHANGE(&kv, "GET a\n", "$-1\r\n");
    OK(stop_program(&kv, SIGTERM));
}
