/* The part of a topic that belongs to one loop: its subscriptions, and sending each batch to them. */
#include "base/util.h"
#include "http/events/stream.h"
#include "http/events/topic.h"
#include "http/websocket/socket.h"

enum {
    /* These bound a turn, so that a large topic does not hold up the loop, and subscribers can send between turns. */
    WRITES_PER_TURN = 256,
    WRITTEN_BYTES_PER_TURN = 2 << 20,
    BYTES_PER_TURN = 256 << 10, /* Of messages, which is what one subscriber gets. */
};

typedef struct subscription {
    gyre__link in_shard, in_subscriber;
    gyre__entry by_subscriber;
    gyre__subscriber *subscriber;
    gyre__topic_shard *shard;
    uint64_t first_number; /* Earlier messages may still be on their way to the shard. */
} subscription;

/* Sending. */

static gyre__block *block_for(const gyre_topic *topic, gyre__topic_batch *batch, gyre__format format)
{
    if (batch->blocks[format])
        return batch->blocks[format];
    uint32_t *offsets = batch->offsets[format];
    size_t size = 0;
    for (size_t i = 0; i < batch->count; i++) {
        offsets[i] = (uint32_t)size;
        size += gyre__topic_put(topic, batch->messages[i], format, NULL);
    }
    gyre__block *block = batch->blocks[format] = gyre__block_create(size);
    for (size_t i = 0; block && i < batch->count; i++)
        gyre__topic_put(topic, batch->messages[i], format, block->data + offsets[i]);
    return block;
}

/* @return How many bytes it has written. */
static size_t serve(gyre_topic *topic, gyre__topic_batch *batch, const subscription *entry)
{
    gyre__subscriber *subscriber = entry->subscriber;
    const gyre__subscriber_type *type = subscriber->type;
    uint64_t first = batch->messages[0]->number;
    uint64_t skipped = entry->first_number > first ? entry->first_number - first : 0;
    if (skipped >= batch->count)
        return 0;
    if (type->queued_bytes(subscriber) > topic->options.backlog_limit_bytes) {
        topic->dropped++;
        type->drop(subscriber, -ENOBUFS);
        return 0;
    }
    gyre__block *block = block_for(topic, batch, type->format);
    if (block)
        type->send(subscriber, block, batch->offsets[type->format][skipped]);
    else
        type->drop(subscriber, -ENOMEM);
    return block ? block->size : 0;
}

static void clear_batch(gyre__topic_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        gyre__topic_message_release(batch->messages[i]);
    batch->count = 0;
    for (size_t i = 0; i < GYRE__FORMAT_COUNT; i++) {
        gyre__block_release(batch->blocks[i]);
        batch->blocks[i] = NULL;
    }
}

/* Does one turn's share of the work. @return Whether it has stopped between batches. */
static bool serve_some(gyre__topic_shard *shard, gyre__topic_batch *batch)
{
    size_t bytes_left = gyre__min(BYTES_PER_TURN, shard->topic->options.backlog_limit_bytes / 4 + 1);
    size_t written_bytes = 0;
    for (int writes = 0; writes < WRITES_PER_TURN && written_bytes < WRITTEN_BYTES_PER_TURN; writes++) {
        if (batch->count == 0) {
            bytes_left -= gyre__min(gyre__topic_take(shard, batch, bytes_left), bytes_left);
            if (batch->count == 0)
                break;
            gyre__list_append(&shard->unserved, &shard->served);
        }
        gyre__link *link = gyre__list_pop(&shard->unserved);
        if (link) {
            gyre__list_push(&shard->served, link);
            written_bytes += serve(shard->topic, batch, GYRE__OWNER(link, subscription, in_shard));
        }
        if (gyre__list_empty(&shard->unserved))
            clear_batch(batch);
    }
    return batch->count == 0;
}

/* If the mailbox refuses the post for the next turn, the work goes on at once. */
void gyre__topic_fan_out(void *arg)
{
    gyre__topic_shard *shard = arg;
    while (!(serve_some(shard, &shard->batch) && gyre__topic_rest(shard)))
        if (gyre_mailbox_post(shard->mailbox, gyre__topic_fan_out, shard) == 0)
            return;
}

/* Subscriptions. */

static void end_subscription(subscription *entry)
{
    gyre__topic_shard *shard = entry->shard;
    gyre__unlink(&entry->in_shard);
    gyre__unlink(&entry->in_subscriber);
    gyre__table_remove(&shard->by_subscriber, &entry->by_subscriber);
    entry->subscriber->subscription_count--;
    free(entry);
    shard->topic->subscribers--;
    if (shard->by_subscriber.count == 0)
        gyre__topic_retire(shard);
}

static void leave_all(gyre__subscriber *subscriber)
{
    GYRE__EACH (link, &subscriber->subscriptions)
        end_subscription(GYRE__OWNER(link, subscription, in_subscriber));
}

static uint64_t hash_of(const gyre__subscriber *subscriber)
{
    return gyre__hash_number((uintptr_t)subscriber);
}

static subscription *find(gyre_topic *topic, gyre_loop *loop, const gyre__subscriber *subscriber)
{
    const gyre__topic_shard *shard = gyre__topic_find_shard(topic, loop);
    gyre__entry *found = shard ? gyre__table_find(&shard->by_subscriber, hash_of(subscriber), NULL) : NULL;
    return found ? GYRE__OWNER(found, subscription, by_subscriber) : NULL;
}

static int begin_subscription(subscription *entry, gyre__subscriber *subscriber)
{
    gyre__topic_shard *shard = entry->shard;
    if (gyre__table_insert(&shard->by_subscriber, &entry->by_subscriber, hash_of(subscriber)) < 0) {
        gyre__topic_retire(shard);
        return -ENOMEM;
    }
    entry->subscriber = subscriber;
    gyre__list_push(&shard->served, &entry->in_shard);
    gyre__list_push(&subscriber->subscriptions, &entry->in_subscriber);
    subscriber->subscription_count++;
    subscriber->leave = leave_all;
    shard->topic->subscribers++;
    return 0;
}

static int subscribe(gyre_topic *topic, gyre_loop *loop, gyre__subscriber *subscriber, const char *last_id)
{
    if (find(topic, loop, subscriber))
        return 0;
    if (subscriber->subscription_count == GYRE_TOPIC_SUBSCRIPTION_LIMIT)
        return -ENOBUFS;
    subscription *entry = malloc(sizeof *entry);
    gyre__topic_missed missed = {0};
    int status = entry ? gyre__topic_join(topic, loop, last_id, &entry->shard, &entry->first_number, &missed) : -ENOMEM;
    if (status == 0)
        status = begin_subscription(entry, subscriber);
    if (status == 0) {
        if (missed.shared)
            subscriber->type->send(subscriber, missed.shared, missed.offset);
        /* A send that fails ends the subscriptions. */
        if (missed.rest && subscriber->subscription_count > 0)
            subscriber->type->send(subscriber, missed.rest, 0);
    } else {
        free(entry);
    }
    gyre__block_release(missed.shared);
    gyre__block_release(missed.rest);
    return status;
}

static int unsubscribe(gyre_topic *topic, gyre_loop *loop, const gyre__subscriber *subscriber)
{
    subscription *entry = find(topic, loop, subscriber);
    if (entry)
        end_subscription(entry);
    return 0;
}

int gyre_topic_subscribe(gyre_topic *topic, gyre_websocket *socket)
{
    gyre__websocket *self = NULL;
    int status = topic ? gyre__ws_state(socket, &self) : -EINVAL;
    if (status == 0)
        status = self->is_client ? -EOPNOTSUPP : gyre__ws_check_output(self);
    return status ?: subscribe(topic, self->loop, &self->subscriber, NULL);
}

int gyre_topic_unsubscribe(gyre_topic *topic, gyre_websocket *socket)
{
    gyre__websocket *self = NULL;
    int status = topic ? gyre__ws_state(socket, &self) : -EINVAL;
    return status ?: unsubscribe(topic, self->loop, &self->subscriber);
}

int gyre_topic_subscribe_events(gyre_topic *topic, gyre_event_stream *events)
{
    gyre__subscriber *subscriber = NULL;
    gyre_loop *loop = NULL;
    int status = topic ? gyre__event_stream_subscriber(events, &subscriber, &loop) : -EINVAL;
    return status ?: subscribe(topic, loop, subscriber, gyre_event_stream_last_id(events));
}

int gyre_topic_unsubscribe_events(gyre_topic *topic, gyre_event_stream *events)
{
    gyre__subscriber *subscriber = NULL;
    gyre_loop *loop = NULL;
    int status = topic ? gyre__event_stream_subscriber(events, &subscriber, &loop) : -EINVAL;
    return subscriber ? unsubscribe(topic, loop, subscriber) : status;
}

static void on_events_ended(void *events, const gyre_result *result)
{
    (void)result;
    gyre_event_stream_close(events, NULL, NULL);
}

int gyre_topic_serve_events(gyre_topic *topic, gyre_http_request *request)
{
    gyre_event_stream *events = NULL;
    int status = gyre_event_stream_open(request, NULL, &events);
    if (status < 0)
        return status;
    status =
        gyre_topic_subscribe_events(topic, events) ?: gyre_event_stream_wait(events, NULL, on_events_ended, events);
    if (status < 0)
        gyre_event_stream_close(events, NULL, NULL);
    return status == -EPIPE ? 0 : status;
}
