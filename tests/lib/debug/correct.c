/*
 * A correct program that uses much of the library: it resolves a name with a DNS server of its own, and makes HTTPS
 * requests to handlers in fibers that read files. It runs in a directory that has cert.pem and key.pem.
 */
#include <gyre.h>
#include <gyre/dns.h>
#include <gyre/http_client.h>
#include <gyre/http_files.h>
#include <gyre/tls.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT "some text"
#define NEED(holds) need(holds, #holds)

static gyre_loop *loop;
static gyre_udp *name_server;
static gyre_listener *listener;
static gyre_tls_context *server_tls;
static gyre_http_server *server;
static gyre_http_files *files;
static int answers;

static void need(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

/* Answers each query for an IPv4 address with 127.0.0.1, and any other with no record. */
static void serve_names(void *arg)
{
    static const char record[] = "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\x7f\0\0\1";
    gyre_udp_origin origin;
    for (gyre_result query; (query = gyre_await(gyre_udp_receive, name_server, &origin)).status == 0;) {
        size_t size = 12 + strlen((char *)query.data + 12) + 5;
        char reply[512];
        memcpy(mempcpy(reply, query.data, size), record, sizeof record - 1);
        bool ipv4 = reply[size - 3] == 1;
        memcpy(reply + 2, (char[]){'\x81', '\x80', 0, 1, 0, (char)ipv4, 0, 0, 0, 0}, 10);
        gyre_udp_reply(name_server, &origin, reply, size + (ipv4 ? sizeof record - 1 : 0), NULL, NULL, NULL);
    }
    (void)arg;
}

static void respond_from_file(gyre_http_request *request)
{
    gyre_result opened = gyre_await(gyre_file_open, loop, NULL, "text", NULL);
    gyre_stat info;
    char text[64];
    NEED(opened.status == 0 && gyre_await(gyre_file_stat, opened.file, &info).status == 0);
    gyre_result got = gyre_await(gyre_file_read, opened.file, text, info.size_bytes, 0);
    NEED(got.count == strlen(TEXT) && memcmp(text, TEXT, got.count) == 0);
    gyre_result_release(&opened);
    gyre_http_respond(request, 200, text, got.count);
}

static void handle(void *arg, gyre_http_request *request)
{
    if (strcmp(gyre_http_path(request), "/read") == 0) {
        respond_from_file(request);
    } else if (strcmp(gyre_http_path(request), "/whole") == 0) {
        gyre_result whole = gyre_await(gyre_path_read, loop, NULL, "text", 100);
        NEED(whole.status == 0 && strcmp(whole.data, TEXT) == 0);
        gyre_http_respond(request, 200, whole.data, whole.count);
        gyre_result_release(&whole);
    } else {
        gyre_http_files_serve(files, request);
    }
    (void)arg;
}

static void serve_tls(void *arg)
{
    for (gyre_result client; (client = gyre_await(gyre_accept, listener)).status == 0;) {
        gyre_result secured = gyre_await(gyre_tls_accept, server_tls, client.stream);
        NEED(secured.status == 0 && gyre_http_server_adopt(server, secured.stream, NULL) == 0);
    }
    (void)arg;
}

static void fetch_all(void *client)
{
    static const char *const paths[] = {"read", "whole", "text", "read", "whole", "text"};
    gyre_address address;
    NEED(gyre_listener_address(listener, &address) == 0);
    NEED(gyre_await(gyre_path_replace, loop, NULL, "text", TEXT, strlen(TEXT), NULL).status == 0);
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        char url[64];
        snprintf(url, sizeof url, "https://gyre.test:%u/%s", gyre_address_port(&address), paths[i]);
        gyre_result reply = gyre_await(gyre_http_get, client, url);
        need(reply.status == 0, gyre_result_explain(&reply));
        answers += strcmp(((gyre_http_response *)reply.data)->body, TEXT) == 0;
        gyre_result_release(&reply);
    }
    NEED(gyre_await_close(gyre_http_client_close, client).status == 0);
    gyre_listener_close(listener, NULL, NULL);
    gyre_udp_close(name_server, NULL, NULL);
    NEED(gyre_await_close(gyre_http_server_close, server).status == 0);
    gyre_http_files_close(files, NULL, NULL);
}

static void sleep_briefly(void *arg)
{
    (void)arg;
    NEED(gyre_fiber_sleep(GYRE_MILLISECOND) == 0);
}

int main(void)
{
    gyre_address any, names;
    gyre_http_client_options options = {0};
    gyre_http_client *client = NULL;
    NEED(gyre_loop_create(NULL, &loop) == 0 && gyre_address_parse("127.0.0.1", 0, &any) == 0);
    NEED(gyre_udp_open(loop, &any, NULL, &name_server) == 0 && gyre_udp_local_address(name_server, &names) == 0);
    gyre_resolver_options resolving = {"/dev/null", "/dev/null", .servers = &names, .server_count = 1};
    NEED(gyre_resolver_create(loop, &resolving, &options.resolver) == 0);
    NEED(gyre_tls_server_create(&(gyre_tls_options){.identity = {"cert.pem", "key.pem"}}, NULL, &server_tls) == 0);
    NEED(gyre_tls_client_create(&(gyre_tls_options){.trust_file = "cert.pem"}, NULL, &options.tls) == 0);
    NEED(gyre_http_client_create(loop, &options, &client) == 0);
    NEED(gyre_http_files_create(loop, ".", NULL, &files) == 0 && gyre_listen(loop, &any, NULL, &listener) == 0);
    NEED(gyre_http_server_create(loop, &(gyre_http_server_options){.handler = handle, .in_fiber = true}, &server) == 0);
    NEED(gyre_fiber_spawn(loop, serve_names, NULL, NULL, NULL, NULL) == 0);
    NEED(gyre_fiber_spawn(loop, serve_tls, NULL, NULL, NULL, NULL) == 0);
    NEED(gyre_fiber_spawn(loop, fetch_all, client, NULL, NULL, NULL) == 0);
    /* Past 2,048 stacks, the guards are of another kind. */
    for (int i = 0; i < 3000; i++)
        NEED(gyre_fiber_spawn(loop, sleep_briefly, NULL, NULL, NULL, NULL) == 0);
    NEED(gyre_loop_run(loop) == 0 && answers == 6);
    gyre_resolver_destroy(options.resolver);
    NEED(gyre_loop_destroy(loop) == 0);
    gyre_tls_context_destroy(server_tls);
    gyre_tls_context_destroy(options.tls);
    return 0;
}
