/* The keys and values in memory, in a tree for each shard. */
#include "kv.h"

#include <err.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static struct {
    _Alignas(64) void *root; /* Of pairs, for tsearch(). */
} trees[GYRE_GROUP_LIMIT];
static unsigned shard_count;

uint32_t hash(uint32_t sum, text input)
{
    for (size_t i = 0; i < input.size; i++)
        sum = (sum ^ (unsigned char)input.data[i]) * 16777619; /* NOLINT: the analyzer cannot read a struct's bytes. */
    return sum;
}

void store_init(unsigned shards)
{
    shard_count = shards;
}

void store_free(void)
{
    for (unsigned i = 0; i < shard_count; i++)
        tdestroy(trees[i].root, pair_release);
}

unsigned shard_of(text key)
{
    return (hash(HASH_START, key) >> 8) % shard_count;
}

static int compare_keys(const void *a, const void *b)
{
    const text *left = a;
    const text *right = b;
    return left->size != right->size ? (left->size < right->size ? -1 : 1)
                                     : memcmp(left->data, right->data, left->size);
}

void pair_release(void *held)
{
    pair *self = held;
    if (self && --self->holders == 0)
        free(self);
}

static pair *find(unsigned shard, text key)
{
    pair **slot = tfind(&key, &trees[shard].root, compare_keys);
    return slot ? *slot : NULL;
}

pair *store_get(unsigned shard, text key)
{
    pair *found = find(shard, key);
    if (found)
        found->holders++;
    return found;
}

void store_put(unsigned shard, text key, text value)
{
    pair *made = malloc(sizeof *made + key.size + value.size);
    if (!made)
        errx(1, "out of memory");
    made->key = (text){memcpy(made->bytes, key.data, key.size), key.size};
    made->value = (text){memcpy(made->bytes + key.size, value.data, value.size), value.size};
    atomic_init(&made->holders, 1);
    pair **slot = tsearch(made, &trees[shard].root, compare_keys);
    if (!slot)
        errx(1, "out of memory");
    if (*slot != made)
        pair_release(*slot);
    *slot = made;
}

bool store_erase(unsigned shard, text key)
{
    pair *found = find(shard, key);
    if (found)
        tdelete(found, &trees[shard].root, compare_keys);
    pair_release(found);
    return found != NULL;
}
