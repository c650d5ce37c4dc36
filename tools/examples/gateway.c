/*
 * gateway [PORT]: a server that calls other servers. It starts its own three back ends.
 *
 *   GET /page      asks all three at once, under one deadline. With "?5000" they take that many milliseconds
 *   GET /friends   looks up 20 users one by one, which the batcher turns into one call
 *   POST /sign-up  hashes the body as a password, on the pool
 */
#include <gyre.h>
#include <gyre/crypto.h>
#include <gyre/http_client.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    USERS,
    NEWS,
    WEATHER,
    BACK_ENDS
};

enum {
    FRIENDS = 20,
    MAX_BATCH = 100,
    TEXT_BYTES = 4096,
    URL_BYTES = sizeof "http://" + GYRE_ADDRESS_TEXT_BYTES,
};

static const char *const names[BACK_ENDS] = {"users", "news", "weather"};
static char urls[BACK_ENDS][URL_BYTES];
static gyre_loop *loop;
static gyre_http_server *gateway;
static gyre_http_client *client;
static gyre_batcher *users;

static void append(char text[TEXT_BYTES], const char *first, const char *second)
{
    size_t size = strlen(text);
    snprintf(text + size, TEXT_BYTES - size, "%s%s", first, second);
}

/* "/find?1,2," gets a line for each user. Any other path gets the back end's name, after the query's milliseconds. */
static void back_end(void *name, gyre_http_request *request)
{
    static unsigned calls;
    char text[TEXT_BYTES] = "";
    const char *query = gyre_http_query(request);
    if (strcmp(gyre_http_path(request), "/find") == 0) {
        char call[32];
        snprintf(call, sizeof call, " from call %u\n", ++calls);
        for (char *rest = strdupa(query), *id; (id = strsep(&rest, ",")) && *id; append(text, call, ""))
            append(text, "user ", id);
    } else {
        gyre_fiber_sleep(strtoul(query, NULL, 10) * GYRE_MILLISECOND);
        append(text, name, " is fine");
    }
    gyre_http_respond(request, 200, text, strlen(text));
}

/* Turns a response into its text, and any status but 200 into a failure. */
static gyre_promise *take_text(void *unused, gyre_result *result)
{
    (void)unused;
    const gyre_http_response *response = result->data;
    gyre_result text = {.status = -EREMOTEIO};
    if (response->status == 200)
        text = gyre_result_of_memory(strdup(response->body), 0);
    gyre_result_release(result);
    *result = text;
    return NULL;
}

static gyre_promise *ask(int which, const char *path, const char *query)
{
    char url[TEXT_BYTES];
    snprintf(url, sizeof url, "%s%s?%s", urls[which], path, query);
    return gyre_promise_then(gyre_async(loop, gyre_http_get, client, url), take_text, NULL);
}

/* The first failure, the deadline or a client that leaves cancels all the parts. */
static void respond_with_all(gyre_http_request *request, gyre_promise *const *parts, size_t count)
{
    gyre_cancel_after(gyre_fiber_token(), 2 * GYRE_SECOND);
    gyre_result all = gyre_await(gyre_promise_wait, gyre_promise_all(loop, parts, count));
    char text[TEXT_BYTES] = "";
    if (all.status < 0)
        append(text, gyre_result_explain(&all), "\n");
    for (size_t i = 0; all.status == 0 && i < count; i++)
        append(text, ((const gyre_result *)all.data)[i].data, "\n");
    gyre_result_release(&all);
    int failure = all.status == -ETIMEDOUT ? 504 : 502;
    gyre_http_respond(request, all.status < 0 ? failure : 200, text, strlen(text));
}

static void page(gyre_http_request *request)
{
    gyre_promise *parts[BACK_ENDS];
    for (int i = 0; i < BACK_ENDS; i++)
        parts[i] = ask(i, "/", gyre_http_query(request));
    respond_with_all(request, parts, BACK_ENDS);
}

static void on_users_found(void *batch, const gyre_result *result)
{
    char *rest = result->status == 0 ? result->data : NULL;
    for (size_t i = 0; i < gyre_batch_count(batch) && rest && *rest; i++) {
        const char *line = strsep(&rest, "\n");
        gyre_batch_answer(batch, i, line, strlen(line));
    }
    gyre_batch_finish(batch, result->status);
    gyre_result_release(result);
}

static void find_users(void *unused, gyre_batch *batch)
{
    (void)unused;
    char ids[TEXT_BYTES] = "";
    for (size_t i = 0; i < gyre_batch_count(batch); i++)
        append(ids, gyre_batch_key(batch, i, NULL), ",");
    int status = gyre_promise_wait(ask(USERS, "/find", ids), gyre_batch_token(batch), on_users_found, batch);
    if (status < 0)
        gyre_batch_finish(batch, status);
}

static void friends(gyre_http_request *request)
{
    gyre_promise *each[FRIENDS];
    for (int i = 0; i < FRIENDS; i++) {
        char id[16];
        snprintf(id, sizeof id, "%d", i + 1);
        each[i] = gyre_async(loop, gyre_batcher_load, users, id, strlen(id));
    }
    respond_with_all(request, each, FRIENDS);
}

/* Responds with a random salt and the key, in hexadecimal. The loop serves others while scrypt runs. */
static void sign_up(gyre_http_request *request)
{
    unsigned char record[16 + 32] = {0};
    gyre_result body = gyre_await(gyre_http_read_all, request);
    gyre_result done = body.status < 0 ? body : gyre_await(gyre_random, loop, record, 16);
    gyre_password password = {body.data, body.count, record, 16};
    if (done.status == 0)
        done = gyre_await(gyre_scrypt, loop, &password, &(gyre_scrypt_cost){1 << 15, 8, 3}, record + 16, 32);
    gyre_result_release(&body);
    if (done.status < 0) {
        gyre_http_respond_status(request, 503);
        return;
    }
    char text[2 * sizeof record + 2];
    for (size_t i = 0; i < sizeof record; i++)
        snprintf(text + 2 * i, 4, "%02x\n", record[i]);
    gyre_http_respond(request, 200, text, strlen(text));
}

static void route(void *unused, gyre_http_request *request)
{
    (void)unused;
    const char *path = gyre_http_path(request);
    if (strcmp(path, "/sign-up") == 0 && strcmp(gyre_http_method(request), "POST") == 0)
        sign_up(request);
    else if (strcmp(path, "/page") == 0)
        page(request);
    else if (strcmp(path, "/friends") == 0)
        friends(request);
    else
        gyre_http_respond_status(request, 404);
}

static void must(int status)
{
    if (status < 0) {
        fprintf(stderr, "gateway: %s\n", loop ? strerror(-status) : gyre_loop_explain(status));
        exit(1);
    }
}

static gyre_http_server *serve(uint16_t port, gyre_http_handler *handler, const char *name, char url[URL_BYTES])
{
    gyre_http_server_options options = {.handler = handler, .arg = (void *)name, .in_fiber = true};
    gyre_http_server *server = NULL;
    gyre_listener *listener = NULL;
    gyre_address address;
    must(gyre_address_parse("127.0.0.1", port, &address));
    must(gyre_listen(loop, &address, NULL, &listener));
    must(gyre_listener_address(listener, &address));
    must(gyre_http_server_create(loop, &options, &server));
    must(gyre_http_server_accept(server, listener));
    gyre_address_format(&address, stpcpy(url, "http://"));
    return server;
}

static void stop_loop(void *unused, const gyre_result *result)
{
    (void)unused, (void)result;
    gyre_loop_stop(loop);
}

/* Responses in progress get ten seconds, or until a second signal. Destroying the loop then ends all the rest. */
static void on_signal(void *watcher, const gyre_result *result)
{
    if (result->status < 0)
        return;
    if (result->count > 1 || gyre_http_server_close(gateway, stop_loop, NULL) < 0 ||
        gyre_sleep(loop, 10 * GYRE_SECOND, NULL, stop_loop, NULL) < 0 ||
        gyre_signal_wait(watcher, NULL, on_signal, watcher) < 0)
        gyre_loop_stop(loop);
}

int main(int argc, char **argv)
{
    char *end = NULL;
    unsigned long port = argc == 2 ? strtoul(argv[1], &end, 10) : 8080;
    if (argc > 2 || port > UINT16_MAX || (end && (*end || end == argv[1]))) {
        fputs("Usage: gateway [PORT]\n", stderr);
        return 2;
    }
    must(gyre_fiber_dump_on_signal(SIGQUIT));
    must(gyre_loop_create(NULL, &loop));
    must(gyre_http_client_create(loop, NULL, &client));
    must(gyre_batcher_create(loop, MAX_BATCH, find_users, NULL, &users));
    for (int i = 0; i < BACK_ENDS; i++)
        serve(0, back_end, names[i], urls[i]);
    char url[URL_BYTES];
    gateway = serve((uint16_t)port, route, NULL, url);
    for (int i = 0; i < 2; i++) {
        gyre_signal *watcher = NULL;
        must(gyre_signal_open(loop, i ? SIGTERM : SIGINT, &watcher));
        must(gyre_signal_wait(watcher, NULL, on_signal, watcher));
    }
    printf("gateway is listening on %s\n", url);
    fflush(stdout);
    must(gyre_loop_run(loop));
    return gyre_loop_destroy(loop) < 0;
}
