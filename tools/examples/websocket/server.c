/*
 * websocket [--port N] [--threads N] [--redis URL]
 *
 * WebSockets on every core. /echo echoes, and /room sends each message to all members, the sender too. /events follows
 * the room as server-sent events, and / is a page that joins it. Servers with the same --redis share their room.
 */
#include "bridge.h"
#include "page.h"

#include <gyre/topic.h>
#include <gyre/web.h>

#include <string.h>

enum {
    ROOM_MESSAGE_LIMIT_BYTES = 1 << 20,
    HISTORY_BYTES = 256 << 10,
};

static gyre_topic *room;
static const char *redis_url;

static void echo(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_websocket *socket =
        gyre_await(gyre_websocket_accept, request, &(gyre_websocket_options){.compress = true}).data;
    if (!socket)
        return;
    for (const gyre_message *message; (message = gyre_await(gyre_websocket_receive, socket).data);)
        if (gyre_await(gyre_websocket_send, socket, message->type, message->data, message->size).status < 0)
            break;
    gyre_websocket_close(socket, NULL, NULL);
}

/* A sender that is too far ahead of some core waits for it. */
static int publish(const gyre_message *message)
{
    int status = 0;
    while ((status = gyre_topic_publish(room, message->type, message->data, message->size)) == -ENOBUFS)
        if (gyre_fiber_sleep(10 * GYRE_MILLISECOND) < 0)
            break;
    if (status == 0)
        bridge_send(message);
    return status;
}

static void join_room(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_websocket_options options = {.message_limit_bytes = ROOM_MESSAGE_LIMIT_BYTES};
    gyre_websocket *socket = gyre_await(gyre_websocket_accept, request, &options).data;
    if (!socket)
        return;
    int status = gyre_topic_subscribe(room, socket);
    for (const gyre_message *message; status == 0 && (message = gyre_await(gyre_websocket_receive, socket).data);)
        status = publish(message);
    if (status < 0)
        gyre_websocket_shutdown(socket, GYRE_WEBSOCKET_INTERNAL_ERROR, NULL);
    gyre_websocket_close(socket, NULL, NULL);
}

static void follow_room(void *arg, gyre_http_request *request)
{
    (void)arg;
    gyre_topic_serve_events(room, request);
}

static const gyre_http_route routes[] = {
    {.pattern = "GET /echo", .handler = echo},
    {.pattern = "GET /room", .handler = join_room},
    {.pattern = "GET /events", .handler = follow_room},
    {.pattern = "GET /{$}", .handler = show_page},
    {0},
};

static void prepare(void *arg)
{
    (void)arg;
    int status = gyre_topic_create(&(gyre_topic_options){.history_bytes = HISTORY_BYTES}, &room);
    if (status < 0)
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot create the room: %s", strerror(-status));
    if (redis_url)
        bridge_prepare(redis_url, room);
}

int main(int argc, char **argv)
{
    const gyre_flag flags[] = {
        {.name = "redis", .value = "URL", .help = "Share the room through this Redis server", .text = &redis_url}, {0}};
    gyre_web_options options = {.routes = routes, .prepare = prepare, .start = bridge_start, .finish = bridge_finish};
    options.command = (gyre_command){.summary = "Serves WebSockets at /echo and /room.", .flags = flags};
    int status = gyre_web_main(argc, argv, &options);
    gyre_topic_destroy(room);
    return status;
}
