/* bench-websocket: a server that echoes each message, or publishes it to all its clients. */
#include "bench/gyre/jobs.h"

#include <gyre/topic.h>

static gyre_topic *room;

static void on_message(void *socket, const gyre_result *result)
{
    const gyre_message *message = result->data;
    if (!message) {
        gyre_websocket_close(socket, NULL, NULL);
        return;
    }
    if (room)
        MUST(gyre_topic_publish(room, message->type, message->data, message->size));
    else
        MUST(gyre_websocket_send(socket, message->type, message->data, message->size, NULL, NULL, NULL));
    MUST(gyre_websocket_receive(socket, NULL, on_message, socket));
}

static gyre_promise *send_back(void *socket, gyre_result *result)
{
    const gyre_message *message = result->data;
    if (!message)
        return gyre_promise_of(loop, (gyre_result){.status = -EPIPE});
    return gyre_async(loop, gyre_websocket_send, socket, message->type, message->data, message->size);
}

static void echo_by_promises(void *socket, const gyre_result *echoed)
{
    if (echoed->status < 0) {
        gyre_websocket_close(socket, NULL, NULL);
        return;
    }
    gyre_promise *received = gyre_async(loop, gyre_websocket_receive, socket);
    MUST(gyre_promise_wait(gyre_promise_then(received, send_back, socket), NULL, echo_by_promises, socket));
}

static void on_accepted(void *arg, const gyre_result *result)
{
    (void)arg;
    MUST(result->status);
    if (room)
        MUST(gyre_topic_subscribe(room, result->data));
    if (variant_is("promise"))
        echo_by_promises(result->data, result);
    else
        MUST(gyre_websocket_receive(result->data, NULL, on_message, result->data));
}

static void handle_with_callbacks(void *arg, gyre_http_request *request)
{
    MUST(gyre_websocket_accept(request, NULL, NULL, on_accepted, arg));
}

static void handle_in_a_fiber(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_websocket *socket = gyre_await(gyre_websocket_accept, request, NULL).data;
    for (const gyre_message *message; (message = gyre_await(gyre_websocket_receive, socket).data);)
        MUST(gyre_await(gyre_websocket_send, socket, message->type, message->data, message->size).status);
    gyre_websocket_close(socket, NULL, NULL);
}

static void serve(void)
{
    start_loop();
    gyre_http_server_options options = {.in_fiber = variant_is("fiber")};
    options.handler = options.in_fiber ? handle_in_a_fiber : handle_with_callbacks;
    gyre_address address = server_address();
    gyre_http_server *server = NULL;
    gyre_listener *listener = NULL;
    MUST(gyre_http_server_create(loop, &options, &server));
    MUST(gyre_listen(loop, &address, NULL, &listener));
    MUST(gyre_http_server_accept(server, listener));
    MUST(gyre_loop_run(loop));
}

static void serve_room(void)
{
    MUST(gyre_topic_create(NULL, &room));
    serve();
}

const workload workloads[] = {
    {"echo", serve, NULL},
    {"room", serve_room, NULL},
    {0},
};
