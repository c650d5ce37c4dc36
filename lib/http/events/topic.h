/*
 * A topic is one list of messages, which each loop with subscribers walks at its own pace.
 *
 * topic.c and history.c have what threads share, under the topic's lock. fan_out.c has what belongs to one loop.
 */
#ifndef GYRE_EVENTS_TOPIC_H
#define GYRE_EVENTS_TOPIC_H

#include "base/table.h"
#include "http/text.h"
#include "http/websocket/subscriber.h"

#include <gyre.h>
#include <gyre/topic.h>

#include <pthread.h>
#include <stdatomic.h>

enum {
    GYRE__TOPIC_BATCH_LIMIT = 64,
    GYRE__TOPIC_ID_BYTES = 2 * GYRE__NUMBER_BYTES + 2,
};

typedef struct gyre__topic_message {
    struct gyre__topic_message *next;
    atomic_uint references; /* One for each shard that has yet to send it, and one for the history. */
    gyre_message_type type;
    uint64_t number;
    size_t size;
    char data[];
} gyre__topic_message;

/** Consecutive messages, which each subscriber gets in one write. */
typedef struct gyre__topic_batch {
    gyre__topic_message *messages[GYRE__TOPIC_BATCH_LIMIT];
    size_t count;
    gyre__block *blocks[GYRE__FORMAT_COUNT]; /* Each is made when its first subscriber needs it. */
    uint32_t offsets[GYRE__FORMAT_COUNT][GYRE__TOPIC_BATCH_LIMIT];
} gyre__topic_batch;

/** A topic's subscribers on one loop. It is freed when it has none left and no post is on its way. */
typedef struct gyre__topic_shard {
    gyre_topic *topic;
    gyre_mailbox *mailbox;

    /* Under the lock. */
    gyre__link link;
    gyre__topic_message *pending; /* The first message that is in no batch yet. */
    size_t pending_bytes;
    bool posted;

    /* Only the shard's loop uses these. */
    gyre__list unserved, served; /* Subscriptions, by whether they have had the batch. */
    gyre__table by_subscriber;
    gyre__topic_batch batch;
    gyre__block *history; /* The messages from `history_start` up to `history_end` as events, or NULL. */
    uint64_t history_start, history_end;
} gyre__topic_shard;

/** The events that a client gets first: `shared` from `offset` on, and then `rest`. Either block may be NULL. */
typedef struct gyre__topic_missed {
    gyre__block *shared, *rest;
    size_t offset;
} gyre__topic_missed;

struct gyre_topic {
    gyre_topic_options options;
    uint64_t epoch; /* It begins each event's ID, so that an ID from another topic or process matches nothing. */
    atomic_uint_fast64_t subscribers, dropped;

    pthread_mutex_t lock;
    gyre__list shards;
    gyre__topic_message *oldest; /* In the history. */
    gyre__topic_message *newest; /* Valid only while it is in the history or some shard has `pending`. */
    size_t history_bytes;
    uint64_t published;
    bool destroyed;
};

/* topic.c */

/**
 * Finds or makes the shard of a loop, and tells the number of the next message. Unless `last_id` is NULL, `missed` may
 * get blocks, also on failure.
 */
int gyre__topic_join(gyre_topic *topic, gyre_loop *loop, const char *last_id, gyre__topic_shard **shard,
                     uint64_t *next_number, gyre__topic_missed *missed);

/** @return The shard of a loop, or NULL. Only that loop frees it. */
gyre__topic_shard *gyre__topic_find_shard(gyre_topic *topic, gyre_loop *loop);

/** Frees a shard that has no subscribers, unless a post is on its way to it. */
void gyre__topic_retire(gyre__topic_shard *shard);

/** Moves pending messages to an empty batch, until it is full or has `enough_bytes`. @return How many bytes it has. */
size_t gyre__topic_take(gyre__topic_shard *shard, gyre__topic_batch *batch, size_t enough_bytes);

/** Ends a post's work. @return false if more is pending, and the post must be made again. */
bool gyre__topic_rest(gyre__topic_shard *shard);

void gyre__topic_message_release(gyre__topic_message *message);

/** Writes the ID that a client has once it has had `count` messages. */
void gyre__topic_put_id(const gyre_topic *topic, uint64_t count, char id[GYRE__TOPIC_ID_BYTES]);

/** Writes a message in a format, unless `out` is NULL. @return How many bytes it takes. */
size_t gyre__topic_put(const gyre_topic *topic, const gyre__topic_message *message, gyre__format format, char *out);

/* history.c */

/** Finds what a client with this Last-Event-ID has missed, under the lock. */
int gyre__topic_find_missed(gyre__topic_shard *shard, const char *last_id, gyre__topic_missed *missed);

/* fan_out.c */

/** The function that is posted to a shard's loop. */
void gyre__topic_fan_out(void *shard);

#endif
