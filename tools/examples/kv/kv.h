/* What the parts of kv share. Each file includes this first. */
#ifndef KV_H
#define KV_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <gyre.h>

#include <stdatomic.h>

typedef struct text {
    const char *data;
    size_t size;
} text;

/* store.c. Once the cores run, a shard may be used only on the core with its number. */

/* It never changes, so a reply on another core can share it with the tree. */
typedef struct pair {
    text key, value;
    atomic_uint holders;
    char bytes[];
} pair;

#define HASH_START UINT32_C(2166136261)

/* Adds `input` to a 32-bit FNV-1a hash. */
uint32_t hash(uint32_t sum, text input);

void store_init(unsigned shards);
void store_free(void);
unsigned shard_of(text key);

/* @return The key's pair, for the caller to release, or NULL. */
pair *store_get(unsigned shard, text key);
void store_put(unsigned shard, text key, text value);

/* @return Whether the key was there. */
bool store_erase(unsigned shard, text key);
void pair_release(void *held);

/* log.c */

/* Replays the directory's logs into the store, and creates a new one for each shard. It exits if that fails. */
void log_open_directory(const char *path, unsigned shards);

/* Begins the shard's new log on the loop that will write it. */
int log_start(unsigned shard, gyre_loop *loop);

/* A value with no data stands for a DEL. */
void log_append(unsigned shard, text key, text value);

/* These await: until a batch may be appended, and until all that was appended is on disk. */
int log_wait_for_room(unsigned shard);
int log_sync(unsigned shard);

/* protocol.c */

enum {
    WORD_LIMIT = 1024,           /* In one command. */
    STEP_LIMIT = 2 * WORD_LIMIT, /* In one batch. */
    UNREAD_BYTES = 64 << 20,     /* Past this, a client's next commands wait until it reads its replies. */
};

typedef struct step {
    enum {
        SAY,  /* Replies with the line `value`. */
        ECHO, /* Replies with the string `value`. */
        GET,
        SET,
        DEL,
        DEL_MORE, /* Is counted in the reply of the next DEL. */
    } kind;
    text key, value;
    struct step *next; /* Of the same shard. */
    pair *found;
    bool erased;
} step;

/* The commands that one client has sent, as steps that each concern at most one key. */
typedef struct batch {
    step steps[STEP_LIMIT];
    size_t count;
    bool last; /* The input made no sense, so the client is dropped after the reply. */
} batch;

/* Fills a batch from whole commands. Its steps point into `bytes`. @return How many bytes are left. */
size_t batch_parse(batch *self, text bytes);

/* Writes the replies of a batch that has run. It awaits if the client has left too much unread. */
int batch_reply(const batch *self, gyre_stream *client);

#endif
