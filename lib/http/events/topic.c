/* The part of a topic that threads share: publishing, and the list of shards. */
#include "http/events/topic.h"

#include "base/util.h"
#include "http/events/format.h"
#include "http/websocket/frame.h"

#include <sys/random.h>

enum {
    DEFAULT_BACKLOG_LIMIT_BYTES = 4 << 20
};

static size_t cost_of(const gyre__topic_message *message)
{
    return sizeof *message + message->size;
}

void gyre__topic_message_release(gyre__topic_message *message)
{
    if (atomic_fetch_sub(&message->references, 1) == 1)
        free(message);
}

void gyre__topic_put_id(const gyre_topic *topic, uint64_t count, char id[GYRE__TOPIC_ID_BYTES])
{
    *gyre__put_number(gyre__put(gyre__put_hex(id, topic->epoch), "-"), count) = '\0';
}

size_t gyre__topic_put(const gyre_topic *topic, const gyre__topic_message *message, gyre__format format, char *out)
{
    if (format == GYRE__FORMAT_FRAMES) {
        char header[GYRE__WS_HEADER_LIMIT_BYTES];
        size_t header_bytes = (size_t)(gyre__ws_put_header(header, message->type, message->size) - header);
        if (out)
            memcpy(mempcpy(out, header, header_bytes), message->data, message->size);
        return header_bytes + message->size;
    }
    char id[GYRE__TOPIC_ID_BYTES];
    gyre__topic_put_id(topic, message->number + 1, id);
    bool binary = message->type == GYRE_MESSAGE_BINARY;
    gyre_event event = {.bytes = message->data,
                        .byte_count = message->size,
                        .type = binary ? "binary" : NULL,
                        .id = topic->options.history_bytes ? id : NULL};
    return gyre__event_put(out, &event, binary);
}

/* The topic's life. */

int gyre_topic_create(const gyre_topic_options *given, gyre_topic **out)
{
    gyre_topic_options options = given ? *given : (gyre_topic_options){0};
    options.backlog_limit_bytes = options.backlog_limit_bytes ?: DEFAULT_BACKLOG_LIMIT_BYTES;
    if (!out || options.backlog_limit_bytes > GYRE_EVENT_LIMIT_BYTES ||
        options.history_bytes > options.backlog_limit_bytes / 4)
        return -EINVAL;
    uint64_t epoch = 0;
    if (options.history_bytes && getrandom(&epoch, sizeof epoch, GRND_INSECURE) < 0)
        return -errno;
    gyre_topic *topic = malloc(sizeof *topic);
    if (!topic)
        return -ENOMEM;
    *topic = (gyre_topic){.options = options, .epoch = epoch, .lock = PTHREAD_MUTEX_INITIALIZER};
    gyre__list_init(&topic->shards);
    *out = topic;
    return 0;
}

static void trim_history(gyre_topic *topic, size_t limit_bytes)
{
    while (topic->oldest && topic->history_bytes > limit_bytes) {
        gyre__topic_message *message = topic->oldest;
        topic->oldest = message->next;
        topic->history_bytes -= cost_of(message);
        gyre__topic_message_release(message);
    }
}

static void unlock_and_free_if_unused(gyre_topic *topic)
{
    bool unused = topic->destroyed && gyre__list_empty(&topic->shards);
    pthread_mutex_unlock(&topic->lock);
    if (!unused)
        return;
    trim_history(topic, 0);
    pthread_mutex_destroy(&topic->lock);
    free(topic);
}

void gyre_topic_destroy(gyre_topic *topic)
{
    if (!topic)
        return;
    pthread_mutex_lock(&topic->lock);
    topic->destroyed = true;
    unlock_and_free_if_unused(topic);
}

int gyre_topic_read_stats(gyre_topic *topic, gyre_topic_stats *stats)
{
    if (!topic || !stats)
        return -EINVAL;
    pthread_mutex_lock(&topic->lock);
    *stats = (gyre_topic_stats){topic->subscribers, topic->published, topic->dropped};
    pthread_mutex_unlock(&topic->lock);
    return 0;
}

/* Publishing. */

/* A loop that is being destroyed refuses the post. Its subscribers are about to leave, so it is skipped. */
static int wake_shards(gyre_topic *topic)
{
    GYRE__EACH (link, &topic->shards) {
        gyre__topic_shard *shard = GYRE__OWNER(link, gyre__topic_shard, link);
        if (shard->pending_bytes > GYRE_TOPIC_QUEUE_LIMIT_BYTES)
            return -ENOBUFS;
        int status = shard->posted ? 0 : gyre_mailbox_post(shard->mailbox, gyre__topic_fan_out, shard);
        if (status < 0 && status != -ESHUTDOWN)
            return status;
        shard->posted = status == 0;
    }
    return 0;
}

static void append(gyre_topic *topic, gyre__topic_message *message)
{
    bool newest_is_held = topic->oldest != NULL;
    GYRE__EACH (link, &topic->shards) {
        gyre__topic_shard *shard = GYRE__OWNER(link, gyre__topic_shard, link);
        if (!shard->posted)
            continue;
        newest_is_held |= shard->pending != NULL;
        shard->pending = shard->pending ?: message;
        shard->pending_bytes += cost_of(message);
        message->references++;
    }
    if (newest_is_held)
        topic->newest->next = message;
    topic->newest = message;
    message->number = topic->published++;
    topic->oldest = topic->oldest ?: message;
    topic->history_bytes += cost_of(message);
    trim_history(topic, topic->options.history_bytes);
}

int gyre_topic_publish(gyre_topic *topic, gyre_message_type type, const void *data, size_t size)
{
    int status = topic ? gyre__ws_check_message(type, data, size, topic->options.backlog_limit_bytes) : -EINVAL;
    if (status != 0)
        return status;
    gyre__topic_message *message = malloc(sizeof *message + size);
    if (!message)
        return -ENOMEM;
    *message = (gyre__topic_message){.references = 1, .type = type, .size = size};
    memcpy(message->data, data ?: "", size);
    pthread_mutex_lock(&topic->lock);
    status = wake_shards(topic);
    if (status == 0)
        append(topic, message);
    pthread_mutex_unlock(&topic->lock);
    if (status != 0)
        free(message);
    return status;
}

/* Shards. */

size_t gyre__topic_take(gyre__topic_shard *shard, gyre__topic_batch *batch, size_t enough_bytes)
{
    size_t bytes = 0;
    pthread_mutex_lock(&shard->topic->lock);
    for (; shard->pending && batch->count < GYRE__TOPIC_BATCH_LIMIT && bytes < enough_bytes; batch->count++) {
        batch->messages[batch->count] = shard->pending;
        bytes += cost_of(shard->pending);
        shard->pending = shard->pending->next;
    }
    shard->pending_bytes -= bytes;
    pthread_mutex_unlock(&shard->topic->lock);
    return bytes;
}

static void unlock_and_retire_if_unused(gyre__topic_shard *shard)
{
    gyre_topic *topic = shard->topic;
    if (!shard->posted && shard->by_subscriber.count == 0) {
        gyre__unlink(&shard->link);
        gyre__table_free(&shard->by_subscriber);
        gyre__block_release(shard->history);
        free(shard);
    }
    unlock_and_free_if_unused(topic);
}

void gyre__topic_retire(gyre__topic_shard *shard)
{
    pthread_mutex_lock(&shard->topic->lock);
    unlock_and_retire_if_unused(shard);
}

bool gyre__topic_rest(gyre__topic_shard *shard)
{
    pthread_mutex_lock(&shard->topic->lock);
    bool rests = !shard->pending;
    shard->posted = !rests;
    unlock_and_retire_if_unused(shard);
    return rests;
}

static gyre__topic_shard *find_shard(const gyre_topic *topic, const gyre_mailbox *mailbox)
{
    GYRE__EACH (link, &topic->shards)
        if (GYRE__OWNER(link, gyre__topic_shard, link)->mailbox == mailbox)
            return GYRE__OWNER(link, gyre__topic_shard, link);
    return NULL;
}

gyre__topic_shard *gyre__topic_find_shard(gyre_topic *topic, gyre_loop *loop)
{
    pthread_mutex_lock(&topic->lock);
    gyre__topic_shard *shard = find_shard(topic, gyre_loop_mailbox(loop));
    pthread_mutex_unlock(&topic->lock);
    return shard;
}

static gyre__topic_shard *add_shard(gyre_topic *topic, gyre_mailbox *mailbox)
{
    gyre__topic_shard *shard = malloc(sizeof *shard);
    if (!shard)
        return NULL;
    *shard = (gyre__topic_shard){.topic = topic, .mailbox = mailbox};
    gyre__list_init(&shard->served);
    gyre__list_init(&shard->unserved);
    gyre__list_push(&topic->shards, &shard->link);
    return shard;
}

int gyre__topic_join(gyre_topic *topic, gyre_loop *loop, const char *last_id, gyre__topic_shard **shard,
                     uint64_t *next_number, gyre__topic_missed *missed)
{
    pthread_mutex_lock(&topic->lock);
    *next_number = topic->published;
    gyre_mailbox *mailbox = gyre_loop_mailbox(loop);
    *shard = find_shard(topic, mailbox) ?: add_shard(topic, mailbox);
    int status = *shard ? 0 : -ENOMEM;
    if (status == 0 && last_id && topic->options.history_bytes)
        status = gyre__topic_find_missed(*shard, last_id, missed);
    if (status < 0 && *shard)
        unlock_and_retire_if_unused(*shard);
    else
        pthread_mutex_unlock(&topic->lock);
    return status;
}
