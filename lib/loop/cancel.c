#include "loop/cancel.h"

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
    if (status == 0)
        *out = gyre__pointer_to(*out);
    return status;
}

/* Walks up the first parents, and lists their second parents. @return Whether it met `wanted`. */
static bool search_line(const gyre_cancel *token, const gyre_cancel *wanted, join **last)
{
    for (; token && token != wanted; token = token->parent.token) {
        if (!token->join)
            continue;
        if (token->join->listed)
            return false;
        *last = (*last)->next = token->join;
        token->join->listed = true;
        token->join->next = NULL;
    }
    return token != NULL;
}

static bool descends_from(const gyre_cancel *token, const gyre_cancel *ancestor)
{
    if (gyre__list_empty(&ancestor->watches))
        return token == ancestor;
    join head = {0};
    join *last = &head;
    bool found = search_line(token, ancestor, &last);
    for (join *each = head.next; each && !found; each = each->next)
        found = search_line(each->watch.token, ancestor, &last);
    for (join *each = head.next; each; each = each->next)
        each->listed = false;
    return found;
}

int gyre_cancel_join(gyre_cancel *token, gyre_cancel *parent)
{
    GYRE__RESOLVE(token);
    GYRE__RESOLVE(parent);
    int status = check(token);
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
    if (token->destroyed) {
        gyre__misuse(__func__, GYRE__ENDED);
        return -EBADF;
    }
    token->destroyed = true;
    if (--token->references == 0)
        gyre__cancel_free(token);
    return 0;
}

int gyre_cancel_fire(gyre_cancel *token)
{
    GYRE__RESOLVE(token);
    int status = check(token);
    if (status == 0)
        gyre__cancel_fire(token, -ECANCELED);
    return status;
}

int gyre_cancel_status(const gyre_cancel *token)
{
    GYRE__RESOLVE(token);
    return token ? token->status : 0;
}

static int check_unfired(const gyre_cancel *token)
{
    int status = check(token);
    return status < 0 ? status : token->status;
}

static void on_deadline(gyre_loop *loop, gyre__timer *timer)
{
    (void)loop;
    gyre__cancel_fire(GYRE__OWNER(timer, gyre_cancel, deadline), -ETIMEDOUT);
}

int gyre_cancel_at(gyre_cancel *token, uint64_t deadline_ns)
{
    GYRE__RESOLVE(token);
    int status = check_unfired(token);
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
    int status = fn && out ? check_unfired(token) : -EINVAL;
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
