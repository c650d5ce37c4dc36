/* What the store knows of files' contents: their bodies, their compressed bodies and their summaries. */
#include "http/files/cache/shared.h"

#include <time.h>

enum {
    CLAIM_SECONDS = 5
};

typedef gyre__http_body body;

static uint64_t key_of(const gyre__http_version *version)
{
    return gyre__http_hash_version(version, gyre__hash_number(version->device));
}

static body *find_body(const shared *self, const gyre__http_version *version)
{
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&self->bodies, key_of(version), entry));)
        if (gyre__http_same_version(&GYRE__OWNER(entry, body, entry)->content.version, version))
            return GYRE__OWNER(entry, body, entry);
    return NULL;
}

body *gyre__http_body_find(gyre__http_store *store, const gyre__http_version *version)
{
    lock();
    body *found = find_body(store->shared, version);
    if (found)
        found->holds++;
    unlock();
    return found;
}

body *gyre__http_body_create(gyre__http_store *store, const gyre__http_version *version)
{
    shared *self = store->shared;
    body *created = malloc(bytes_of(version));
    if (!created)
        return NULL;
    *created = (body){.content = {.version = *version, .bytes = created->bytes}, .holds = 1};
    lock();
    self->uncached_bytes += bytes_of(version);
    bool fits = self->cached_bytes + self->uncached_bytes <= self->limit_bytes;
    unlock();
    if (fits)
        return created;
    gyre__http_body_release(store, created);
    return NULL;
}

static void stop_sharing(shared *self, body *old)
{
    if (old && old->is_shared) {
        gyre__table_remove(&self->bodies, &old->entry);
        old->is_shared = false;
    }
}

/* Two bodies of one version differ only if the file was written through a mapping, and then their hashes differ. */
body *gyre__http_body_share(gyre__http_store *store, body *filled)
{
    shared *self = store->shared;
    gyre__http_set_validators(&filled->content);
    lock();
    body *kept = find_body(self, &filled->content.version);
    if (kept && kept->content.summary.hash == filled->content.summary.hash) {
        kept->holds++;
    } else {
        stop_sharing(self, kept);
        filled->is_shared = gyre__table_insert(&self->bodies, &filled->entry, key_of(&filled->content.version)) == 0;
        kept = filled;
    }
    kept->compared_seconds = time(NULL);
    unlock();
    if (kept != filled)
        gyre__http_body_release(store, filled);
    return kept;
}

static uint64_t key_of_compressed(const gyre__http_content *source, gyre__http_coding coding)
{
    return gyre__hash_number(key_of(&source->version) ^ source->summary.hash) + coding;
}

body *gyre__http_body_find_compressed(gyre__http_store *store, const gyre__http_content *source,
                                      gyre__http_coding coding)
{
    lock();
    gyre__entry *entry = gyre__table_find(&store->shared->bodies, key_of_compressed(source, coding), NULL);
    body *found = entry ? GYRE__OWNER(entry, body, entry) : NULL;
    if (found && found->coding == coding && gyre__http_same_inode(&found->content.version, &source->version))
        found->holds++;
    else
        found = NULL;
    unlock();
    return found;
}

void gyre__http_body_share_compressed(gyre__http_store *store, body *filled, const gyre__http_content *source,
                                      gyre__http_coding coding)
{
    filled->coding = (uint8_t)coding;
    lock();
    filled->is_shared =
        gyre__table_insert(&store->shared->bodies, &filled->entry, key_of_compressed(source, coding)) == 0;
    unlock();
}

void gyre__http_body_release(gyre__http_store *store, body *released)
{
    if (!released)
        return;
    lock();
    bool is_unused = --released->holds == 0;
    if (is_unused) {
        stop_sharing(store->shared, released);
        store->shared->uncached_bytes -= bytes_of(&released->content.version);
    }
    unlock();
    if (is_unused)
        free(released);
}

/* @return The slot that has `key`, or else the oldest slot of its set. */
static remembered *place_for(const shared *self, uint64_t key)
{
    remembered *set = self->summaries[key % self->summary_sets];
    remembered *oldest = set;
    for (remembered *place = set; place < set + SUMMARY_WAYS; place++) {
        if (place->key == key)
            return place;
        if (place->summary.read_seconds < oldest->summary.read_seconds)
            oldest = place;
    }
    return oldest;
}

bool gyre__http_store_recall(gyre__http_store *store, const gyre__http_version *version, gyre__http_summary *summary)
{
    uint64_t key = key_of(version);
    lock();
    const remembered *place = place_for(store->shared, key);
    bool is_found = place->key == key;
    if (is_found)
        *summary = place->summary;
    unlock();
    return is_found;
}

void gyre__http_store_remember(gyre__http_store *store, const gyre__http_version *version,
                               const gyre__http_summary *summary)
{
    uint64_t key = key_of(version);
    lock();
    *place_for(store->shared, key) = (remembered){key, *summary};
    unlock();
}

/* A result is costly to find again, so each use renews it. */
gyre__http_match gyre__http_store_recall_match(gyre__http_store *store, uint64_t key, bool *is_claimed)
{
    lock();
    remembered *place = place_for(store->shared, key);
    gyre__http_match match = place->key == key ? place->summary.match : GYRE__HTTP_NOT_COMPARED;
    if (match == GYRE__HTTP_CLAIMED) {
        *is_claimed = (uint64_t)(time(NULL) - place->summary.read_seconds) <= CLAIM_SECONDS;
        match = GYRE__HTTP_NOT_COMPARED;
    } else if (match) {
        place->summary.read_seconds = time(NULL);
    }
    unlock();
    return match;
}

void gyre__http_store_remember_match(gyre__http_store *store, uint64_t key, gyre__http_match match)
{
    lock();
    *place_for(store->shared, key) = (remembered){key, {.read_seconds = time(NULL), .match = (uint8_t)match}};
    unlock();
}
