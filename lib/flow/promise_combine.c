/* all, any and race. They differ only in which of their members' results decides. */
#include "flow/promise.h"

#include <string.h>

typedef enum rule {
    ALL,
    ANY,
    RACE
} rule;

typedef struct member {
    gyre__reaction reaction;
    struct combination *whole;
} member;

/* What a successful gyre_promise_all() gives. */
typedef struct collection {
    gyre_loop *loop;
    size_t count;
    struct collection *next; /* Links the collections that are yet to be released. */
    gyre_result results[];
} collection;

typedef struct combination {
    gyre_promise *promise;
    gyre_cancel *members_token; /* A child of the promise's token. It also fires once the result is decided. */
    rule rule;
    bool decided;
    size_t count, waiting;
    size_t *winner;
    gyre_result outcome; /* Until it is decided: the collection, or the first failure. */
    member members[];
} combination;

static size_t combination_bytes(size_t count)
{
    return sizeof(combination) + count * sizeof(member);
}

/* Collections nest as deeply as the user likes, so inner ones go on a list and not on the stack. */
static void release_collection(const gyre_result *result)
{
    for (collection *rest = GYRE__OWNER(result->data, collection, results); rest;) {
        collection *self = rest;
        rest = self->next;
        for (gyre_result *one = self->results; one < self->results + self->count; one++) {
            if (one->release != release_collection) {
                gyre_result_release(one);
                continue;
            }
            collection *inner = GYRE__OWNER(one->data, collection, results);
            inner->next = rest;
            rest = inner;
        }
        gyre__give(self->loop, self, sizeof *self + self->count * sizeof(gyre_result));
    }
}

static gyre_result empty_collection(gyre_loop *loop, size_t count)
{
    collection *self = gyre__take(loop, sizeof *self + count * sizeof(gyre_result));
    if (!self)
        return (gyre_result){.status = -ENOMEM};
    *self = (collection){.loop = loop, .count = count};
    memset(self->results, 0, count * sizeof(gyre_result));
    return (gyre_result){.data = self->results, .count = count, .release = release_collection};
}

static void discard(gyre__origin origin, const gyre_result *result)
{
    if (!gyre__put_back(origin, result))
        gyre_result_release(result);
}

static void choose(combination *self, size_t index, gyre_result result, gyre__origin origin)
{
    discard(self->promise->origin, &self->outcome);
    self->outcome = result;
    self->promise->origin = origin;
    if (self->winner)
        *self->winner = index;
}

static void decide(combination *self, size_t index, gyre_result result, gyre__origin origin)
{
    choose(self, index, result, origin);
    self->decided = true;
    gyre__cancel_fire(self->members_token, -ECANCELED);
}

/* Puts back what gyre_promise_all() had collected before one member failed. */
static void put_back_collected(combination *self, size_t failed)
{
    gyre_result *results = self->outcome.data;
    for (size_t i = 0; i < self->count; i++)
        if (i != failed && gyre__put_back(self->members[i].reaction.origin, &results[i]))
            results[i].release = NULL;
}

static void settle_if_complete(gyre_loop *loop, combination *self, size_t count)
{
    if (self->waiting > 0)
        return;
    gyre_promise_complete(self->promise, &self->outcome);
    gyre__cancel_release(self->members_token);
    gyre__give(loop, self, combination_bytes(count));
}

static void on_member(gyre_loop *loop, gyre__reaction *reaction, gyre_result result)
{
    member *one = GYRE__OWNER(reaction, member, reaction);
    combination *self = one->whole;
    size_t index = (size_t)(one - self->members);
    bool decisive = self->rule == RACE || (self->rule == ALL) == (result.status < 0);
    if (!self->decided && decisive && self->rule == ALL)
        put_back_collected(self, index);
    if (!self->decided && decisive)
        decide(self, index, result, reaction->origin);
    else if (!self->decided && self->rule == ALL)
        ((gyre_result *)self->outcome.data)[index] = result;
    else if (!self->decided && self->outcome.status == 0)
        choose(self, index, result, reaction->origin);
    else
        discard(reaction->origin, &result);
    self->waiting--;
    settle_if_complete(loop, self, self->count);
}

static int create(gyre_loop *loop, rule by, size_t count, combination **out)
{
    combination *self = gyre__take(loop, combination_bytes(count));
    if (!self)
        return -ENOMEM;
    *self = (combination){.rule = by, .count = count, .promise = gyre__promise_begin(loop, NULL)};
    int status = gyre__promise_check(self->promise);
    if (status == 0 && gyre__cancel_create(loop, self->promise->token, &self->members_token) < 0) {
        status = -ENOMEM;
        gyre__promise_release(gyre_promise_started(self->promise, status));
    }
    if (status != 0)
        gyre__give(loop, self, combination_bytes(count));
    else
        *out = self;
    return status;
}

/* A member that is not a promise of this loop fails the combinator at once, whatever its kind. */
static void add_member(gyre_loop *loop, combination *self, size_t index, gyre_promise *promise)
{
    int status = gyre__promise_accept(loop, promise);
    if (status == 0) {
        self->members[index].whole = self;
        self->waiting++;
        gyre__react(&self->members[index].reaction, promise, self->members_token, on_member);
        self->members[index].reaction.yields = true;
    } else if (!self->decided) {
        decide(self, index, (gyre_result){.status = status}, (gyre__origin){0});
    }
}

/* The combinator could not be created, so the first member that is still pending waits for the others in its place. */
static gyre_promise *refuse(gyre_loop *loop, gyre_promise *const *members, size_t count, int status)
{
    gyre_promise *first = gyre__promise_error(status);
    for (size_t i = 0; i < count; i++) {
        gyre_promise *one = gyre__promise_take(members[i]);
        if (gyre__promise_accept(loop, one) < 0)
            continue;
        if (gyre__promise_check(first) < 0)
            first = gyre__promise_fail_later(one, status);
        else if (gyre__promise_wait_then_fail(one, status, gyre_promise_complete, first) == 0)
            first->unfinished++;
    }
    return gyre__promise_give(first);
}

static gyre_promise *combine(gyre_loop *loop, rule by, gyre_promise *const *members, size_t count, size_t *winner)
{
    if (!members && count > 0)
        return gyre__promise_error(-EINVAL);
    combination *self = NULL;
    int status = count > GYRE_PROMISE_MEMBER_LIMIT ? -ENOBUFS : gyre__loop_check(loop);
    if (status == 0)
        status = create(loop, by, count, &self);
    if (status != 0)
        return refuse(loop, members, count, status);
    gyre_result first = by == ALL ? empty_collection(loop, count) : (gyre_result){.status = count ? 0 : -EINVAL};
    (first.status < 0 ? decide : choose)(self, 0, first, (gyre__origin){0});
    self->winner = winner;
    for (size_t i = 0; i < count; i++)
        add_member(loop, self, i, gyre__promise_take(members[i]));
    gyre_promise *promise = self->promise;
    settle_if_complete(loop, self, count);
    return gyre__promise_give(promise);
}

gyre_promise *gyre_promise_all(gyre_loop *loop, gyre_promise *const *members, size_t count)
{
    return combine(loop, ALL, members, count, NULL);
}

gyre_promise *gyre_promise_any(gyre_loop *loop, gyre_promise *const *members, size_t count, size_t *winner)
{
    return combine(loop, ANY, members, count, winner);
}

gyre_promise *gyre_promise_race(gyre_loop *loop, gyre_promise *const *members, size_t count, size_t *winner)
{
    return combine(loop, RACE, members, count, winner);
}
