/*
 * The hash table: intrusive and chained. It finds entries by hash, and its user compares the keys.
 *
 * It grows and shrinks by one bucket at a time (linear hashing), so no call has to move all the entries.
 */
#ifndef GYRE_BASE_TABLE_H
#define GYRE_BASE_TABLE_H

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

enum {
    GYRE__TABLE_MIN_BUCKETS = 16,
    GYRE__TABLE_KEPT_BUCKETS = 8192, /* A table this small does not shrink, so that refilling it allocates nothing. */
};

typedef struct gyre__entry {
    struct gyre__entry *next;
    uint64_t hash;
} gyre__entry;

/** A zeroed table is empty. */
typedef struct gyre__table {
    gyre__entry **buckets;
    size_t bucket_count, count;
    size_t capacity; /* The size of `buckets`: the least power of two that is no less than `bucket_count`. */
} gyre__table;

/** Different numbers get different hashes, so a table keyed by number has no keys to compare. */
static inline uint64_t gyre__hash_number(uint64_t number)
{
    number *= UINT64_C(0x9e3779b97f4a7c15);
    return number ^ (number >> 32);
}

static inline uint64_t gyre__hash_fold(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline const void *gyre__hash_key(void)
{
    static _Atomic unsigned long address;
    if (atomic_load_explicit(&address, memory_order_relaxed) == 0)
        atomic_store_explicit(&address, getauxval(AT_RANDOM), memory_order_relaxed);
    return (const void *)atomic_load_explicit(&address, memory_order_relaxed);
}

/** Keyed by the random bytes that the kernel gives each process, so that peers cannot choose keys that collide. */
static inline uint64_t gyre__hash_bytes(const void *data, size_t size)
{
    uint64_t key[2];
    memcpy(key, gyre__hash_key(), sizeof key);
    uint64_t hash = key[0] ^ size;
    uint64_t word = 0;
    const char *at = data;
    for (; size > sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = gyre__hash_fold(hash ^ word, key[1] | 1);
    }
    if (size >= sizeof(uint32_t)) {
        uint32_t halves[2]; /* They may overlap. */
        memcpy(&halves[0], at, sizeof *halves);
        memcpy(&halves[1], at + size - sizeof *halves, sizeof *halves);
        word = (uint64_t)halves[0] << 32 | halves[1];
    } else {
        for (word = 0; size > 0; size--)
            word = word << 8 | (unsigned char)*at++;
    }
    return gyre__hash_number(gyre__hash_fold(hash ^ word, key[1] | 1));
}

static inline gyre__entry **gyre__table_bucket(const gyre__table *table, uint64_t hash)
{
    size_t index = hash & (table->capacity - 1);
    return &table->buckets[index < table->bucket_count ? index : index - table->capacity / 2];
}

/** Finds the first entry with `hash`, or the next one behind `after` unless that is NULL. */
static inline gyre__entry *gyre__table_find(const gyre__table *table, uint64_t hash, const gyre__entry *after)
{
    if (table->count == 0)
        return NULL;
    gyre__entry *entry = after ? after->next : *gyre__table_bucket(table, hash);
    while (entry && entry->hash != hash)
        entry = entry->next;
    return entry;
}

static inline int gyre__table_add_bucket(gyre__table *table)
{
    if (table->bucket_count == table->capacity) {
        gyre__entry **buckets = reallocarray(table->buckets, 2 * table->capacity, sizeof(gyre__entry *));
        if (!buckets)
            return -ENOMEM;
        table->buckets = buckets;
        table->capacity *= 2;
    }
    size_t added = table->bucket_count++;
    gyre__entry **ends[] = {&table->buckets[added - table->capacity / 2], &table->buckets[added]};
    for (gyre__entry *entry = *ends[0]; entry; entry = entry->next) {
        gyre__entry ***end = &ends[(entry->hash & (table->capacity - 1)) == added];
        **end = entry;
        *end = &entry->next;
    }
    *ends[0] = *ends[1] = NULL;
    return 0;
}

static inline void gyre__table_remove_bucket(gyre__table *table)
{
    size_t removed = --table->bucket_count;
    gyre__entry **end = &table->buckets[removed - table->capacity / 2];
    while (*end)
        end = &(*end)->next;
    *end = table->buckets[removed];
    if (table->bucket_count > table->capacity / 2)
        return;
    table->capacity /= 2;
    gyre__entry **buckets = reallocarray(table->buckets, table->capacity, sizeof(gyre__entry *));
    table->buckets = buckets ? buckets : table->buckets;
}

static inline int gyre__table_insert(gyre__table *table, gyre__entry *entry, uint64_t hash)
{
    if (!table->buckets && (table->buckets = calloc(GYRE__TABLE_MIN_BUCKETS, sizeof(gyre__entry *))))
        table->bucket_count = table->capacity = GYRE__TABLE_MIN_BUCKETS;
    if (!table->buckets || (table->count == table->bucket_count && gyre__table_add_bucket(table) < 0))
        return -ENOMEM;
    gyre__entry **bucket = gyre__table_bucket(table, hash);
    *entry = (gyre__entry){*bucket, hash};
    *bucket = entry;
    table->count++;
    return 0;
}

static inline gyre__entry **gyre__table_place(const gyre__table *table, const gyre__entry *entry)
{
    gyre__entry **place = gyre__table_bucket(table, entry->hash);
    while (*place != entry)
        place = &(*place)->next;
    return place;
}

/** Gives `successor` the hash and the place of `entry`, which leaves the table. */
static inline void gyre__table_replace(gyre__table *table, gyre__entry *entry, gyre__entry *successor)
{
    *successor = *entry;
    *gyre__table_place(table, entry) = successor;
}

static inline void gyre__table_remove(gyre__table *table, gyre__entry *entry)
{
    *gyre__table_place(table, entry) = entry->next;
    table->count--;
    while (table->bucket_count > GYRE__TABLE_KEPT_BUCKETS && table->bucket_count > 4 * table->count)
        gyre__table_remove_bucket(table);
}

/** Empties the table and frees its own memory. It does not free the entries. */
static inline void gyre__table_free(gyre__table *table)
{
    free(table->buckets);
    *table = (gyre__table){0};
}

#endif
