/* The example, asked by the client. */
#include "lib/http/client/script.h"

#include <gyre/http_client.h>

#include <signal.h>

static program gateway;

static void begin(void)
{
    script_begin();
    gateway = start_server(ARGS(EXAMPLE("gateway"), "0"));
    port = gyre_address_port(&gateway.address);
}

TestSuite(gateway, .init = begin, .fini = script_end, .timeout = 120);

static gyre_result ask(const char *method, const char *target, const char *body)
{
    gyre_http_call call = {url("127.0.0.1:%u%s", port, target), method, .body = body, .body_bytes = strlen(body)};
    return RUN(gyre_http_fetch, client, &call);
}

/* One after another, three back ends of 700 ms would miss the deadline of 2 s. */
Test(gateway, three_back_ends_are_asked_in_parallel_under_one_deadline)
{
    ANSWERS(ask("GET", "/page?700", ""), 200, "users is fine\nnews is fine\nweather is fine\n");
    ANSWERS(ask("GET", "/page?600000", ""), 504, "Timed out\n");
    ANSWERS(ask("GET", "/page", ""), 200, "users is fine\nnews is fine\nweather is fine\n");
    OK(stop_program(&gateway, SIGINT));
}

Test(gateway, twenty_look_ups_make_one_call)
{
    for (int call = 1; call <= 2; call++) {
        char expected[1024];
        for (int user = 1, size = 0; user <= 20; user++)
            size += snprintf(expected + size, sizeof expected - size, "user %d from call %d\n", user, call);
        ANSWERS(ask("GET", "/friends", ""), 200, expected);
    }
    OK(stop_program(&gateway, SIGTERM));
}

Test(gateway, a_password_gets_the_key_that_openssl_derives)
{
    gyre_result result = ask("POST", "/sign-up", "open sesame");
    IS(result.count, 97);
    const char *record = ((gyre_http_response *)result.data)->body;
    transcript key =
        run_shell("openssl kdf -keylen 32 -kdfopt pass:'open sesame' -kdfopt hexsalt:%.32s -kdfopt n:32768 "
                  "-kdfopt r:8 -kdfopt p:3 SCRYPT | tr -d ':\\n' | tr A-F a-f; echo",
                  record);
    SAME(record + 32, key.output);
    gyre_result_release(&result);
    OK(stop_program(&gateway, SIGTERM));
}

/* "100 Continue" shows that the handler waits for the body. Once the port has closed, the first signal has arrived. */
Test(gateway, a_second_signal_ends_the_wait_for_a_stalled_upload)
{
    gyre_stream *upload = RUN(gyre_connect, loop, &gateway.address).stream;
    const char *head = "POST /sign-up HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 100000\r\n\r\n";
    OK(RUN(gyre_write, upload, head, strlen(head)).status);
    expect_text(upload, "HTTP/1.1 100 Continue\r\n\r\n");
    OK(kill(gateway.pid, SIGINT));
    for (gyre_result probe; (probe = RUN(gyre_connect, loop, &gateway.address)).status == 0;)
        gyre_result_release(&probe);
    OK(kill(gateway.pid, SIGINT));
    /* A byte now and then keeps the server from timing the client out. */
    while (RUN(gyre_write, upload, "a", 1).status == 0)
        OK(RUN(gyre_sleep, loop, 10 * GYRE_MILLISECOND).status);
    close_stream(upload);
    OK(stop_program(&gateway, 0));
}
