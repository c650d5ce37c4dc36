/* A batch is an operation, from its first key until it is finished. Each load is another, which waits on its key. */
#include "base/table.h"
#include "loop/handle.h"

#include <gyre/batcher.h>

enum {
    FIRST_KEY_CAPACITY = 16
};

typedef struct key {
    gyre__entry entry;
    gyre__list loads;
    gyre_batch *batch;
    size_t size;
    bool answered;
    max_align_t bytes[];
} key;

typedef struct load {
    gyre__link link;
    gyre_batch *batch;
} load;

struct gyre_batch {
    gyre__stamp stamp;
    gyre__task task;
    gyre_batcher *batcher;
    gyre_cancel *token;
    key **keys;
    size_t count, capacity;
    size_t waiting; /* Loads. */
    bool dispatched;
};

struct gyre_batcher {
    gyre__handle handle;
    gyre_batch_fn *fn;
    void *arg;
    gyre_cancel *token;
    gyre__table gathered; /* The keys of the batches that are not dispatched yet. */
    gyre_batch *newest;   /* The batch that takes new keys. */
    size_t max_keys, batches;
};

static size_t key_bytes(size_t size)
{
    return sizeof(key) + size + 1;
}

static void end_load(load *self, gyre_result result)
{
    gyre__unlink(&self->link);
    self->batch->waiting--;
    gyre_op_complete(gyre__op_of(self), result);
}

static void fail_loads(key *asked, int status)
{
    GYRE__EACH (link, &asked->loads)
        end_load(GYRE__OWNER(link, load, link), (gyre_result){.status = status});
}

static void on_load_cancelled(gyre_op *op, int status)
{
    load *self = gyre_op_state(op);
    end_load(self, (gyre_result){.status = status});
    if (self->batch->dispatched && self->batch->waiting == 0)
        gyre__cancel_fire(self->batch->token, status);
}

static void on_batch_cancelled(gyre_op *op, int status)
{
    gyre_batch *self = gyre_op_state(op);
    for (size_t i = 0; i < self->count; i++)
        fail_loads(self->keys[i], status);
}

static void close_if_idle(gyre_batcher *self)
{
    if (!self->handle.closing || self->batches > 0)
        return;
    gyre__table_free(&self->gathered);
    gyre__cancel_release(self->token);
    gyre__handle_closed(&self->handle, 0);
}

static void on_batch_finished(void *arg, const gyre_result *result)
{
    (void)result;
    gyre_batcher *self = arg;
    self->batches--;
    close_if_idle(self);
}

static void close_batcher(gyre__handle *handle)
{
    gyre_batcher *self = (gyre_batcher *)handle;
    gyre__cancel_fire(self->token, -ECANCELED);
    close_if_idle(self);
}

static const gyre__handle_type batcher_type = {.name = "batcher", .close = close_batcher};

int gyre_batcher_create(gyre_loop *loop, size_t max_keys, gyre_batch_fn *fn, void *arg, gyre_batcher **out)
{
    if (!fn || !out || max_keys > GYRE_BATCH_LIMIT)
        return -EINVAL;
    gyre__handle *handle = NULL;
    int status = gyre__handle_create(loop, &batcher_type, sizeof(gyre_batcher), &handle);
    if (status < 0)
        return status;
    gyre_batcher *self = (gyre_batcher *)handle;
    self->fn = fn;
    self->arg = arg;
    self->max_keys = max_keys ? max_keys : GYRE_BATCH_LIMIT;
    status = gyre__cancel_create(loop, NULL, &self->token);
    if (status < 0)
        gyre__handle_discard(handle);
    else
        *out = gyre__pointer_to(self);
    return status;
}

int gyre_batcher_close(gyre_batcher *self, gyre_cb *cb, void *arg)
{
    return gyre__handle_close(self, cb, arg);
}

/* A key is left out if all its loads were cancelled. An empty batch is not passed to the user. */
static void dispatch(gyre_loop *loop, gyre__task *task)
{
    gyre_batch *self = GYRE__OWNER(task, gyre_batch, task);
    gyre_batcher *batcher = self->batcher;
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        key *asked = self->keys[i];
        gyre__table_remove(&batcher->gathered, &asked->entry);
        if (gyre__list_empty(&asked->loads))
            gyre__give(loop, asked, key_bytes(asked->size));
        else
            self->keys[kept++] = asked;
    }
    self->count = kept;
    self->dispatched = true;
    if (batcher->newest == self)
        batcher->newest = NULL;
    if (kept > 0)
        batcher->fn(batcher->arg, gyre__pointer_to(self));
    else
        gyre_batch_finish(self, 0);
}

static int begin_batch(gyre_batcher *self)
{
    gyre_loop *loop = self->handle.loop;
    gyre_cancel *token = NULL;
    int status = gyre__cancel_create(loop, self->token, &token);
    if (status < 0)
        return status;
    assert(token);
    gyre_op *op = NULL;
    status = gyre__op_begin(loop, sizeof(gyre_batch), on_batch_cancelled, token, on_batch_finished, self, &op);
    gyre__cancel_release(token);
    if (status < 0)
        return status;
    gyre_batch *batch = gyre_op_state(op);
    *batch = (gyre_batch){.batcher = self, .token = token};
    if (!gyre__stamp_begin(loop, batch, op->size, "batch")) {
        gyre_op_abandon(op);
        return -ENOMEM;
    }
    self->newest = batch;
    self->batches++;
    gyre__queue(&loop->closes, &self->newest->task, dispatch);
    return 0;
}

static void free_key_array(gyre_batch *self)
{
    if (self->keys)
        gyre__give(self->token->loop, self->keys, self->capacity * sizeof(key *));
}

static int grow_key_array(gyre_batch *self)
{
    size_t capacity = self->capacity ? self->capacity * 2 : FIRST_KEY_CAPACITY;
    key **keys = gyre__take(self->token->loop, capacity * sizeof(key *));
    if (!keys)
        return -ENOMEM;
    for (size_t i = 0; i < self->count; i++)
        keys[i] = self->keys[i];
    free_key_array(self);
    self->keys = keys;
    self->capacity = capacity;
    return 0;
}

static key *add_key(gyre_batcher *self, const void *bytes, size_t size, uint64_t hash)
{
    if ((!self->newest || self->newest->count == self->max_keys) && begin_batch(self) < 0)
        return NULL;
    gyre_batch *batch = self->newest;
    if (batch->count == batch->capacity && grow_key_array(batch) < 0)
        return NULL;
    key *asked = gyre__take(self->handle.loop, key_bytes(size));
    if (!asked)
        return NULL;
    *asked = (key){.batch = batch, .size = size};
    if (gyre__table_insert(&self->gathered, &asked->entry, hash) < 0) {
        gyre__give(self->handle.loop, asked, key_bytes(size));
        return NULL;
    }
    gyre__list_init(&asked->loads);
    *(char *)mempcpy(asked->bytes, bytes, size) = '\0';
    batch->keys[batch->count++] = asked;
    return asked;
}

static key *gather(gyre_batcher *self, const void *bytes, size_t size)
{
    uint64_t hash = gyre__hash_bytes(bytes, size);
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&self->gathered, hash, entry));) {
        key *asked = GYRE__OWNER(entry, key, entry);
        if (asked->size == size && memcmp(asked->bytes, bytes, size) == 0)
            return asked;
    }
    return add_key(self, bytes, size, hash);
}

int gyre_batcher_load(gyre_batcher *self, const void *bytes, size_t size, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    GYRE__RESOLVE(self);
    int status = bytes || size == 0 ? gyre__handle_check(self) : -EINVAL;
    if (status < 0)
        return status;
    if (size > GYRE_BATCH_KEY_LIMIT_BYTES)
        return -ENOBUFS;
    gyre_op *op = NULL;
    status = gyre__op_begin(self->handle.loop, sizeof(load), on_load_cancelled, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    key *asked = gather(self, bytes ? bytes : "", size);
    if (!asked) {
        gyre_op_abandon(op);
        return -ENOMEM;
    }
    load *waiter = gyre_op_state(op);
    waiter->batch = asked->batch;
    waiter->batch->waiting++;
    gyre__list_push(&asked->loads, &waiter->link);
    return 0;
}

static int check_batch(const gyre_batch *self)
{
    return self ? gyre__loop_check(self->token->loop) : -EINVAL;
}

size_t gyre_batch_count(const gyre_batch *self)
{
    GYRE__RESOLVE_OR(self, 0);
    return self ? self->count : 0;
}

const void *gyre_batch_key(const gyre_batch *self, size_t index, size_t *size)
{
    if (size)
        *size = 0;
    GYRE__RESOLVE_OR(self, NULL);
    const key *asked = index < gyre_batch_count(self) ? self->keys[index] : NULL;
    if (asked && size)
        *size = asked->size;
    return asked ? asked->bytes : NULL;
}

gyre_cancel *gyre_batch_token(const gyre_batch *self)
{
    GYRE__RESOLVE_OR(self, NULL);
    return self ? gyre__pointer_to(self->token) : NULL;
}

static int mark_answered(gyre_batch *self, size_t index)
{
    int status = index < gyre_batch_count(self) ? check_batch(self) : -EINVAL;
    if (status < 0)
        return status;
    if (self->keys[index]->answered)
        return -EALREADY;
    self->keys[index]->answered = true;
    return 0;
}

static gyre_result copy_answer(const void *data, size_t size)
{
    char *copy = size < SIZE_MAX ? malloc(size + 1) : NULL;
    if (copy)
        *(char *)mempcpy(copy, data, size) = '\0';
    return gyre_result_of_memory(copy, size);
}

int gyre_batch_answer(gyre_batch *self, size_t index, const void *data, size_t size)
{
    GYRE__RESOLVE(self);
    int status = data || size == 0 ? mark_answered(self, index) : -EINVAL;
    if (status != 0)
        return status;
    GYRE__EACH (link, &self->keys[index]->loads)
        end_load(GYRE__OWNER(link, load, link), copy_answer(data ? data : "", size));
    return 0;
}

int gyre_batch_fail(gyre_batch *self, size_t index, int error)
{
    GYRE__RESOLVE(self);
    int status = error < 0 ? mark_answered(self, index) : -EINVAL;
    if (status == 0)
        fail_loads(self->keys[index], error);
    return status;
}

int gyre_batch_finish(gyre_batch *self, int error)
{
    GYRE__RESOLVE(self);
    int status = error <= 0 ? check_batch(self) : -EINVAL;
    if (status < 0)
        return status;
    for (size_t i = 0; i < self->count; i++) {
        fail_loads(self->keys[i], error < 0 ? error : -ENOENT);
        gyre__give(self->token->loop, self->keys[i], key_bytes(self->keys[i]->size));
    }
    free_key_array(self);
    gyre__stamp_end(self->token->loop, self, gyre__op_of(self)->size);
    gyre_op_complete(gyre__op_of(self), (gyre_result){0});
    return 0;
}
