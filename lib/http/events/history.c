/*
 * What an event stream has missed. Clients often reconnect all at once, so those of one loop share one formatted copy
 * of the history. Each gets a copy of its own only of the few messages that have come since that was made.
 */
#include "http/events/format.h"
#include "http/events/topic.h"

enum {
    OWN_COPY_LIMIT_BYTES = 16 << 10,
    ID_LINE_BYTES = GYRE__TOPIC_ID_BYTES + sizeof "\nid: \n\n",
};

/* @return Whether the history has every message after `id`. If so, `number` is the first of them. */
static bool can_resume(const gyre_topic *topic, const char *id, uint64_t *number)
{
    char expected[GYRE__TOPIC_ID_BYTES];
    const char *dash = strchr(id, '-');
    *number = dash ? strtoull(dash + 1, NULL, 10) : 0;
    gyre__topic_put_id(topic, *number, expected);
    uint64_t oldest = topic->oldest ? topic->oldest->number : topic->published;
    return strcmp(id, expected) == 0 && *number >= oldest && *number <= topic->published;
}

/* A new client gets an ID with no event, so that it can resume even if it is cut off before its first message. */
static gyre__block *format_notice(const gyre_topic *topic, bool is_new)
{
    char id[GYRE__TOPIC_ID_BYTES], text[ID_LINE_BYTES + sizeof "event: gap\ndata: \n"];
    gyre__topic_put_id(topic, topic->published, id);
    size_t size = is_new ? (size_t)(gyre__put(gyre__put(gyre__put(text, "id: "), id), "\n\n") - text)
                         : gyre__event_put(text, &(gyre_event){.bytes = "", .type = "gap", .id = id}, false);
    gyre__block *block = gyre__block_create(size);
    if (block)
        memcpy(block->data, text, size);
    return block;
}

static const gyre__topic_message *find_message(const gyre_topic *topic, uint64_t number)
{
    const gyre__topic_message *message = number < topic->published ? topic->oldest : NULL;
    while (message && message->number < number)
        message = message->next;
    return message;
}

static size_t put_from(const gyre_topic *topic, const gyre__topic_message *message, char *out)
{
    size_t size = 0;
    for (; message; message = message->next)
        size += gyre__topic_put(topic, message, GYRE__FORMAT_EVENTS, out ? out + size : NULL);
    return size;
}

static gyre__block *format_from(const gyre_topic *topic, const gyre__topic_message *first)
{
    gyre__block *block = gyre__block_create(put_from(topic, first, NULL));
    if (block)
        put_from(topic, first, block->data);
    return block;
}

/* An event begins with its ID, and no line of data can look like that. */
static size_t offset_of(const gyre_topic *topic, const gyre__block *events, uint64_t number)
{
    char id[GYRE__TOPIC_ID_BYTES], line[ID_LINE_BYTES];
    gyre__topic_put_id(topic, number + 1, id);
    size_t size = (size_t)(gyre__put(gyre__put(gyre__put(line, "\nid: "), id), "\n") - line);
    if (events->size >= size && memcmp(events->data, line + 1, size - 1) == 0)
        return 0;
    return (size_t)((const char *)memmem(events->data, events->size, line, size) + 1 - events->data);
}

int gyre__topic_find_missed(gyre__topic_shard *shard, const char *last_id, gyre__topic_missed *missed)
{
    const gyre_topic *topic = shard->topic;
    uint64_t number = 0;
    if (!can_resume(topic, last_id, &number))
        return (missed->rest = format_notice(topic, !*last_id)) ? 0 : -ENOMEM;
    bool is_covered = number >= shard->history_start && number < shard->history_end;
    const gyre__topic_message *rest = find_message(topic, is_covered ? shard->history_end : number);
    if (put_from(topic, rest, NULL) > OWN_COPY_LIMIT_BYTES) {
        /* Clients that each need a little more than the one before must not each cause a new copy. */
        const gyre__topic_message *first = number < shard->history_start ? topic->oldest : find_message(topic, number);
        gyre__block *history = format_from(topic, first);
        if (!history)
            return -ENOMEM;
        gyre__block_release(shard->history);
        shard->history = history;
        shard->history_start = first->number;
        shard->history_end = topic->published;
        is_covered = true;
        rest = NULL;
    }
    if (is_covered) {
        missed->shared = gyre__block_retain(shard->history);
        missed->offset = offset_of(topic, shard->history, number);
    }
    return !rest || (missed->rest = format_from(topic, rest)) ? 0 : -ENOMEM;
}
