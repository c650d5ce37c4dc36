#include "loop/cancel.h"

enum {
    FIRST_SEARCH_STEPS = 16
};

struct gyre_subscription {
    gyre__stamp stamp;
    gyre__watch watch;
    void (*fn)(void *arg, int status);
    void *arg;
};

/* A token's watch on its second parent. */
typedef struct gyre__join {
    gyre__watch watch;
    gyre_cancel *child;
    struct gyre__join *next; /* Links the joins that are yet to be followed. */
    bool listed;             /* Whether a search has already listed this join. */
} join;

static int check(const gyre_cancel *token)
{
    return token ? gyre__loop_check(token->loop) : -EINVAL;
}

/* An operation with no token has the root, and firing that would cancel all of the loop's work for good. */
static int check_may_fire(const gyre_cancel *token)
{
    return check(token) ?: token == token->loop->root ? -EINVAL : 0;
}

static void release_line(gyre_cancel *token, join **joins)
{
    while (token && --token->references == 0) {
        gyre_cancel *parent = token->parent.token;
        gyre__unlink(&token->parent.task.link);
        if (token->join) {
            gyre__unlink(&token->join->watch.task.link);
            token->join->next = *joins;
            *joins = token->join;
        }
        gyre__timer_stop(token->loop, &token->deadline);
        gyre__give_stamped(token->loop, token, sizeof *token);
        token = parent;
    }
}

/* Chains of tokens can be of any length, so neither releasing nor firing recurses. */
GYRE__RARE static void release_joins(join *joins)
{
    while (joins) {
        join *first = joins;
        gyre_cancel *parent = first->watch.token;
        joins = first->next;
        gyre__give(parent->loop, first, sizeof *first);
        release_line(parent, &joins);
    }
}

void gyre__cancel_free(gyre_cancel *token)
{
    join *joins = NULL;
    token->references = 1;
    release_line(token, &joins);
    if (joins)
        release_joins(joins);
}

static void mark_fired(gyre_cancel *token, int status, gyre__list *watches)
{
    if (token->status < 0)
        return;
    token->status = status;
    gyre__timer_stop(token->loop, &token->deadline);
    gyre__list_append(watches, &token->watches);
}

static void on_second_parent(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    assert(GYRE__OWNER(task, join, watch.task)->child->status < 0);
    (void)task;
}

/* All descendants are marked before the first operation is told. The watch on a first parent has no function. */
void gyre__cancel_fire(gyre_cancel *token, int status)
{
    gyre_loop *loop = token->loop;
    gyre__list watches;
    gyre__list_init(&watches);
    mark_fired(token, status, &watches);
    for (gyre__link *link = watches.next; link != &watches; link = link->next) {
        gyre__task *task = GYRE__OWNER(link, gyre__task, link);
        if (!task->run)
            mark_fired(GYRE__OWNER(task, gyre_cancel, parent.task), status, &watches);
        else if (task->run == on_second_parent)
            mark_fired(GYRE__OWNER(task, join, watch.task)->child, status, &watches);
    }

    for (gyre__link *link; (link = gyre__list_pop(&watches));) {
        gyre__task *task = GYRE__OWNER(link, gyre__task, link);
        if (task->run)
            task->run(loop, task);
    }
}

int gyre__cancel_create(gyre_loop *loop, gyre_cancel *parent, gyre_cancel **out)
{
    GYRE__RESOLVE(parent);
    int status = out ? gyre__loop_check(loop) : -EINVAL;
    if (status < 0)
        return status;
    if (parent && parent->loop != loop)
        return -EINVAL;
    gyre_cancel *token = gyre__take_stamped(loop, sizeof *token, "token");
    if (!token)
        return -ENOMEM;
    parent = parent ? parent : loop->root;
    *token = (gyre_cancel){.stamp = token->stamp, .loop = loop, .references = 1, .status = parent ? parent->status : 0};
    gyre__list_init(&token->watches);
    if (parent && token->status == 0)
        gyre__watch_start(&token->parent, parent, NULL);
    *out = token;
    return 0;
}

int gyre_cancel_create(gyre_loop *loop, gyre_cancel *parent, gyre_cancel **out)
{
    int status = gyre__cancel_create(loop, parent, out);
    if (status != 0)
        return status;
    (*out)->owned = true;
    *out = gyre__pointer_to(*out);
    return 0;
}

/* A search for one token among the ancestors or the descendants of another. It gives up after some steps. */
typedef struct search {
    const gyre_cancel *wanted;
    size_t steps_left;
    join first, *last;
} search;

/** Follows first parents from `token`, one way or the other, and lists the joins. @return Whether it met `wanted`. */
typedef bool walk_fn(search *self, const gyre_cancel *token);

static void follow_later(search *self, join *found)
{
    if (found->listed)
        return;
    self->last = self->last->next = found;
    found->listed = true;
    found->next = NULL;
}

static bool walk_up(search *self, const gyre_cancel *token)
{
    for (; token && token != self->wanted; token = token->parent.token) {
        if (self->steps_left == 0 || (token->join && token->join->listed))
            return false;
        self->steps_left--;
        if (token->join)
            follow_later(self, token->join);
    }
    return token != NULL;
}

static bool walk_down(search *self, const gyre_cancel *top)
{
    const gyre_cancel *token = top;
    for (gyre__link *link = top->watches.next; token != self->wanted; link = link->next) {
        if (self->steps_left == 0 || link == &top->watches)
            return false;
        self->steps_left--;
        gyre__task *task = GYRE__OWNER(link, gyre__task, link);
        if (link == &token->watches) {
            link = (gyre__link *)&token->parent.task.link;
            token = token->parent.token;
        } else if (!task->run) {
            token = GYRE__OWNER(task, gyre_cancel, parent.task);
            link = (gyre__link *)&token->watches;
        } else if (task->run == on_second_parent) {
            follow_later(self, GYRE__OWNER(task, join, watch.task));
        }
    }
    return true;
}

/** @return 1 if `wanted` is reached from `start`, 0 if it is not, or -1 if the steps ran out. */
static int find(walk_fn *walk, const gyre_cancel *start, const gyre_cancel *wanted, size_t steps)
{
    search self = {.wanted = wanted, .steps_left = steps, .last = &self.first};
    bool found = walk(&self, start);
    for (join *each = self.first.next; each && !found; each = each->next)
        found = walk(&self, walk == walk_up ? each->watch.token : each->child);
    for (join *each = self.first.next; each; each = each->next)
        each->listed = false;
    return found ? 1 : self.steps_left > 0 ? 0 : -1;
}

/* Searching from both ends costs about as much as the smaller side, so a chain can be built from either end. */
static bool descends_from(const gyre_cancel *token, const gyre_cancel *ancestor)
{
    int found = -1;
    for (size_t steps = FIRST_SEARCH_STEPS; found < 0; steps *= 2)
        if ((found = find(walk_down, ancestor, token, steps)) < 0)
            found = find(walk_up, token, ancestor, steps);
    return found;
}

int gyre_cancel_join(gyre_cancel *token, gyre_cancel *parent)
{
    GYRE__RESOLVE(token);
    GYRE__RESOLVE(parent);
    int status = check_may_fire(token);
    if (status < 0)
        return status;
    if (!parent || parent->loop != token->loop)
        return -EINVAL;
    if (token->join)
        return -EALREADY;
    if (token->status < 0 || parent->status < 0) {
        gyre__cancel_fire(token, parent->status);
        return 0;
    }
    if (descends_from(parent, token))
        return -ELOOP;
    token->join = gyre__take(token->loop, sizeof(join));
    if (!token->join)
        return -ENOMEM;
    *token->join = (join){.child = token};
    gyre__watch_start(&token->join->watch, parent, on_second_parent);
    return 0;
}

int gyre_cancel_destroy(gyre_cancel *token)
{
    GYRE__RESOLVE(token);
    int status = check(token);
    if (status < 0)
        return status;
    if (!token->owned) {
        gyre__misuse(__func__, "was given a token that is destroyed already, or is the library's");
        return -EBADF;
    }
    token->owned = false;
    gyre__cancel_release(token);
    return 0;
}

int gyre_cancel_fire(gyre_cancel *token)
{
    GYRE__RESOLVE(token);
    int status = check_may_fire(token);
    if (status == 0)
        gyre__cancel_fire(token, -ECANCELED);
    return status;
}

int gyre_cancel_status(const gyre_cancel *token)
{
    GYRE__RESOLVE(token);
    return token ? token->status : 0;
}

static void on_deadline(gyre_loop *loop, gyre__timer *timer)
{
    (void)loop;
    gyre__cancel_fire(GYRE__OWNER(timer, gyre_cancel, deadline), -ETIMEDOUT);
}

int gyre_cancel_at(gyre_cancel *token, uint64_t deadline_ns)
{
    GYRE__RESOLVE(token);
    int status = check_may_fire(token) ?: token->status;
    if (status < 0)
        return status;
    if (deadline_ns == UINT64_MAX)
        gyre__timer_stop(token->loop, &token->deadline);
    else
        gyre__timer_start(token->loop, &token->deadline, deadline_ns, on_deadline);
    return 0;
}

int gyre_cancel_after(gyre_cancel *token, uint64_t timeout_ns)
{
    return gyre_cancel_at(token, timeout_ns == UINT64_MAX ? UINT64_MAX : gyre__deadline_after(timeout_ns));
}

static void on_subscription(gyre_loop *loop, gyre__task *task)
{
    (void)loop;
    gyre_subscription *subscription = GYRE__OWNER(task, gyre_subscription, watch.task);
    subscription->fn(subscription->arg, subscription->watch.token->status);
}

int gyre_subscription_create(gyre_cancel *token, void (*fn)(void *arg, int status), void *arg, gyre_subscription **out)
{
    GYRE__RESOLVE(token);
    int status = fn && out ? check(token) ?: token->status : -EINVAL;
    if (status < 0)
        return status;
    gyre_subscription *subscription = gyre__take_stamped(token->loop, sizeof *subscription, "subscription");
    if (!subscription)
        return -ENOMEM;
    *subscription = (gyre_subscription){.stamp = subscription->stamp, .fn = fn, .arg = arg};
    gyre__watch_start(&subscription->watch, token, on_subscription);
    *out = gyre__pointer_to(subscription);
    return 0;
}

int gyre_subscription_destroy(gyre_subscription *subscription)
{
    GYRE__RESOLVE(subscription);
    int status = subscription ? check(subscription->watch.token) : -EINVAL;
    if (status < 0)
        return status;
    gyre_loop *loop = subscription->watch.token->loop;
    gyre__watch_stop(&subscription->watch);
    gyre__give_stamped(loop, subscription, sizeof *subscription);
    return 0;
}
