/*
 * Each core publishes on a connection of its own, and the first core also subscribes. A message in Redis is its
 * server's random ID, one byte for its type, and its data. Members of the sender's own server get it without Redis, so
 * while Redis is away each server's room goes on by itself.
 */
#include "bridge.h"

#include <hiredis/async.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define CHANNEL "gyre-room"

enum {
    SERVER_ID_BYTES = 16,
    RECONNECT_MS = 500,
    /* A connection on which Redis has left this much unanswered is given up. */
    UNANSWERED_LIMIT_BYTES = 32 << 20,
    COMMAND_BYTES = 128,
    /* Redis drops a subscriber that falls behind, so senders wait while this much has yet to come back from it. */
    UNHEARD_LIMIT_BYTES = 4 << 20,
    UNHEARD_WAIT_MS = 2000,
};

typedef struct redis_link {
    gyre_core *core;
    bool subscribes, warned, reading, writing;
    unsigned attempts;
    char host[NI_MAXHOST]; /* As a number, because hiredis would block the loop to look a name up. */
    redisAsyncContext *context;
    gyre_poller *poller;
    gyre_timer *timer;
    size_t unanswered_bytes;
} redis_link;

static gyre_topic *room;
static char server_id[SERVER_ID_BYTES], address_text[1024];
static const char *redis_user, *redis_password;
static gyre_host redis_host;
static _Atomic int64_t unheard_bytes; /* Published by any core, and not yet received by the subscriber. */
static _Thread_local redis_link publisher, subscriber;

/* Decodes a URL's percent escapes in place. */
static const char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        bool escaped = *from == '%' && strspn(from + 1, "0123456789abcdefABCDEF") >= 2;
        *to++ = (char)(escaped ? strtol((char[]){from[1], from[2], 0}, NULL, 16) : *from);
        from += escaped ? 2 : 0;
    }
    *to = '\0';
    return text;
}

/* A database number at the end is ignored, as channels belong to no database. */
void bridge_prepare(const char *url, gyre_topic *topic)
{
    room = topic;
    bool valid = strncasecmp(url, "redis://", strlen("redis://")) == 0 && strlen(url) < sizeof address_text;
    snprintf(address_text, sizeof address_text, "%s", valid ? url + strlen("redis://") : "");
    char *host = strrchr(address_text, '@');
    if (host) {
        *host++ = '\0';
        char *password = address_text, *user = strchr(password, ':') ? strsep(&password, ":") : NULL;
        redis_user = user && *user ? unescape(user) : NULL;
        redis_password = unescape(password);
    }
    host = host ?: address_text;
    host[strcspn(host, "/")] = '\0';
    if (gyre_host_parse(host, strlen(host), 6379, &redis_host) < 0)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--redis takes a URL like redis://[[USER]:PASSWORD@]HOST[:PORT]");
    if (getrandom(server_id, sizeof server_id, 0) < 0)
        gyre_command_fail(GYRE_EXIT_FAILED, "cannot get random bytes: %s", strerror(errno));
}

static void warn_once(redis_link *link, const char *cause)
{
    if (!link->warned && gyre_cancel_status(link->core->stopping) == 0)
        gyre_command_warn("the room is not shared until Redis is back: %s", cause);
    link->warned = true;
}

/* hiredis says when it wants to read and write, and a poller tells it when it can. */

static void on_ready(void *arg, int events)
{
    redis_link *link = arg;
    if (events < 0)
        redisAsyncFree(link->context);
    else if (events & GYRE_POLL_READABLE || !link->writing)
        redisAsyncHandleRead(link->context);
    if (link->context && link->writing)
        redisAsyncHandleWrite(link->context);
}

/* Only an unanswered message keeps a stopping server running. */
static void watch(redis_link *link, bool *wish, bool wanted)
{
    *wish = wanted;
    unsigned events = (link->reading ? GYRE_POLL_READABLE : 0) | (link->writing ? GYRE_POLL_WRITABLE : 0);
    gyre_poller_set(link->poller, events && link->unanswered_bytes == 0 ? events | GYRE_POLL_UNREF : events);
}

static void add_read(void *link)
{
    watch(link, &((redis_link *)link)->reading, true);
}

static void delete_read(void *link)
{
    watch(link, &((redis_link *)link)->reading, false);
}

static void add_write(void *link)
{
    watch(link, &((redis_link *)link)->writing, true);
}

static void delete_write(void *link)
{
    watch(link, &((redis_link *)link)->writing, false);
}

static void reconnect_later(redis_link *link, const char *cause)
{
    warn_once(link, cause);
    gyre_timer_start(link->timer, RECONNECT_MS * GYRE_MILLISECOND, 0);
}

/* hiredis calls this whenever it frees a connection. */
static void clean_up(void *arg)
{
    redis_link *link = arg;
    if (!link->context)
        return;
    reconnect_later(link, link->context->err ? link->context->errstr : "the connection was given up");
    gyre_poller_destroy(link->poller);
    link->context = NULL;
    link->reading = link->writing = false;
    link->unanswered_bytes = 0;
}

/* Replies. */

static bool succeeded(redisAsyncContext *context, const redisReply *reply)
{
    redis_link *link = context->data;
    if (!reply)
        return false;
    if (reply->type == REDIS_REPLY_ERROR) {
        warn_once(link, reply->str);
        redisAsyncFree(context);
        return false;
    }
    return true;
}

/* A greeting proves too little, since the user may still lack the right to use the channel. */
static void note_working(redis_link *link)
{
    if (link->warned)
        gyre_command_warn("Redis is back");
    link->warned = false;
}

static void on_reply(redisAsyncContext *context, void *reply, void *cost)
{
    redis_link *link = context->data;
    if (!succeeded(context, reply))
        return;
    note_working(link);
    link->unanswered_bytes -= (uintptr_t)cost;
    add_read(link);
}

static void on_message(redisAsyncContext *context, void *given, void *arg)
{
    (void)arg;
    const redisReply *reply = given;
    if (!succeeded(context, reply))
        return;
    note_working(context->data);
    if (reply->elements != 3 || reply->element[2]->type != REDIS_REPLY_STRING)
        return;
    const char *text = reply->element[2]->str;
    size_t size = reply->element[2]->len, head_bytes = SERVER_ID_BYTES + 1;
    if (size < head_bytes)
        return;
    if (memcmp(text, server_id, SERVER_ID_BYTES) == 0) {
        int64_t cost = (int64_t)(size - head_bytes + COMMAND_BYTES);
        if (atomic_fetch_sub(&unheard_bytes, cost) < cost)
            unheard_bytes = 0;
        return;
    }
    int status =
        gyre_topic_publish(room, (gyre_message_type)text[SERVER_ID_BYTES], text + head_bytes, size - head_bytes);
    if (status < 0)
        gyre_command_warn("dropped a message from Redis: %s", strerror(-status));
}

static void on_greeted(redisAsyncContext *context, void *reply, void *arg)
{
    (void)arg;
    if (succeeded(context, reply) && ((redis_link *)context->data)->subscribes)
        redisAsyncCommand(context, on_message, NULL, "SUBSCRIBE " CHANNEL);
}

/* Messages that were lost with a connection never come back, so after a while they are written off. */
static void wait_for_subscriber(void)
{
    for (int waited_ms = 0; unheard_bytes > UNHEARD_LIMIT_BYTES; waited_ms++)
        if (waited_ms == UNHEARD_WAIT_MS || gyre_fiber_sleep(GYRE_MILLISECOND) < 0)
            unheard_bytes = 0;
}

void bridge_send(const gyre_message *message)
{
    if (!publisher.context)
        return;
    uintptr_t cost = message->size + COMMAND_BYTES;
    char type = (char)message->type;
    publisher.unanswered_bytes += cost;
    unheard_bytes += (int64_t)cost;
    if (publisher.unanswered_bytes > UNANSWERED_LIMIT_BYTES ||
        redisAsyncCommand(publisher.context, on_reply, (void *)cost, /* NOLINT(performance-no-int-to-ptr) */
                          "PUBLISH " CHANNEL " %b%b%b", server_id, sizeof server_id, &type, sizeof type, message->data,
                          message->size) != REDIS_OK)
        redisAsyncFree(publisher.context);
    wait_for_subscriber();
}

/* Connecting. */

/* This runs on the pool. Each attempt tries the next of the name's addresses. */
static gyre_result look_up(void *arg)
{
    redis_link *link = arg;
    struct addrinfo *first = NULL;
    int error = getaddrinfo(redis_host.name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &first);
    const struct addrinfo *chosen = first;
    for (unsigned i = link->attempts++ % 60; error == 0 && i > 0; i--)
        chosen = chosen->ai_next ?: first;
    if (error == 0) {
        error =
            getnameinfo(chosen->ai_addr, chosen->ai_addrlen, link->host, sizeof link->host, NULL, 0, NI_NUMERICHOST);
        freeaddrinfo(first);
    }
    return error ? (gyre_result){.status = -EHOSTUNREACH, .cause = gai_strerror(error)} : (gyre_result){0};
}

static void greet(redisAsyncContext *context)
{
    if (redis_user)
        redisAsyncCommand(context, on_greeted, NULL, "AUTH %s %s", redis_user, redis_password);
    else if (redis_password)
        redisAsyncCommand(context, on_greeted, NULL, "AUTH %s", redis_password);
    else
        redisAsyncCommand(context, on_greeted, NULL, "PING");
}

static void on_looked_up(void *arg, const gyre_result *result)
{
    redis_link *link = arg;
    redisAsyncContext *context = result->status == 0 ? redisAsyncConnect(link->host, redis_host.port) : NULL;
    if (!context || context->err ||
        gyre_poller_create(link->core->loop, context->c.fd, on_ready, link, &link->poller) < 0) {
        reconnect_later(link, result->status < 0        ? gyre_result_explain(result)
                              : context && context->err ? context->errstr
                                                        : "out of memory");
        if (context)
            redisAsyncFree(context);
        return;
    }
    link->context = context;
    context->data = context->ev.data = link;
    context->ev.addRead = add_read;
    context->ev.delRead = delete_read;
    context->ev.addWrite = add_write;
    context->ev.delWrite = delete_write;
    context->ev.cleanup = clean_up;
    redisEnableKeepAlive(&context->c);
    greet(context);
}

static void reconnect(void *arg)
{
    redis_link *link = arg;
    int status = gyre_pool_run(link->core->loop, look_up, link, link->core->stopping, on_looked_up, link);
    if (status < 0)
        reconnect_later(link, strerror(-status));
}

static int start_link(redis_link *link, gyre_core *core, bool subscribes)
{
    *link = (redis_link){.core = core, .subscribes = subscribes};
    int status = gyre_timer_create(core->loop, reconnect, link, &link->timer) ?: gyre_timer_unref(link->timer);
    if (status == 0) {
        gyre_result found = gyre_await(gyre_pool_run, core->loop, look_up, link);
        on_looked_up(link, &found);
    }
    return status;
}

int bridge_start(void *arg, gyre_core *core)
{
    (void)arg;
    int status = room ? start_link(&publisher, core, false) : 0;
    return room && status == 0 && core->index == 0 ? start_link(&subscriber, core, true) : status;
}

void bridge_finish(void *arg, gyre_core *core)
{
    (void)arg, (void)core;
    if (publisher.context)
        redisAsyncFree(publisher.context);
    if (subscriber.context)
        redisAsyncFree(subscriber.context);
}
