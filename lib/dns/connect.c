/* Connecting by name, with staggered attempts as in RFC 8305 (Happy Eyeballs). */
#include "dns/resolver.h"

enum {
    RESOLUTION_DELAY_MS = 50, /* How long IPv4 addresses wait for the IPv6 answer. */
    ATTEMPT_DELAY_MS = 250,
};

typedef struct race {
    gyre_cancel *cancel; /* It also fires when one attempt succeeds, to stop the others. */
    gyre_timer *timer;
    gyre_result early, late; /* These own the addresses. */
    struct untried {
        const gyre_address *next;
        size_t count;
    } ipv4, ipv6;
    bool ipv4_is_next, resolving;
    size_t attempts; /* In progress. */
    gyre_result best;
} race;

static void on_attempt(void *op, const gyre_result *result);

static const gyre_address *next_address(race *self)
{
    struct untried *family = self->ipv4.count && (self->ipv4_is_next || !self->ipv6.count) ? &self->ipv4 : &self->ipv6;
    if (family->count == 0)
        return NULL;
    self->ipv4_is_next = family == &self->ipv6;
    family->count--;
    return family->next++;
}

/* The failure of an attempt that reached the network is reported in preference to an error such as no IPv6 route. */
static void note_failure(race *self, int status)
{
    int known = self->best.status;
    if (known == -ENETUNREACH || known == -EADDRNOTAVAIL || known == -EAFNOSUPPORT)
        self->best.status = status;
}

static void free_race(race *self)
{
    gyre_result_release(&self->early);
    gyre_result_release(&self->late);
    gyre_timer_destroy(self->timer);
    gyre_cancel_destroy(self->cancel);
}

static void try_next(void *op)
{
    race *self = gyre_op_state(op);
    for (const gyre_address *address; gyre_cancel_status(self->cancel) == 0 && (address = next_address(self));) {
        int status = gyre_connect(gyre_op_loop(op), address, self->cancel, on_attempt, op);
        if (status == 0) {
            self->attempts++;
            gyre_timer_start(self->timer, ATTEMPT_DELAY_MS * GYRE_MILLISECOND, 0);
            return;
        }
        note_failure(self, status);
    }
    if (self->attempts > 0 || self->resolving)
        return;
    if (self->best.status < 0 && gyre_cancel_status(self->cancel) < 0)
        self->best = (gyre_result){.status = gyre_cancel_status(self->cancel)};
    free_race(self);
    gyre_op_complete(op, self->best);
}

static void on_attempt(void *op, const gyre_result *result)
{
    race *self = gyre_op_state(op);
    self->attempts--;
    if (result->status < 0) {
        note_failure(self, result->status);
    } else if (self->best.status < 0) {
        self->best = *result;
        gyre_cancel_fire(self->cancel);
    } else {
        gyre_result_release(result);
    }
    try_next(op);
}

/* All the addresses of one family come in the same result, next to each other. */
static void add_addresses(race *self, const gyre_result *found)
{
    for (size_t i = 0; i < found->count; i++) {
        const gyre_address *address = (const gyre_address *)found->data + i;
        struct untried *family = address->any.sa_family == AF_INET ? &self->ipv4 : &self->ipv6;
        if (family->count++ == 0)
            family->next = address;
    }
}

static void on_first_family(void *op, const gyre_result *result)
{
    race *self = gyre_op_state(op);
    self->early = *result;
    add_addresses(self, result);
    gyre_timer_start(self->timer, self->ipv6.count ? 0 : RESOLUTION_DELAY_MS * GYRE_MILLISECOND, 0);
}

static void on_resolved(void *op, const gyre_result *result)
{
    race *self = gyre_op_state(op);
    self->resolving = false;
    self->late = *result;
    add_addresses(self, result);
    if (result->status < 0 && self->early.count == 0)
        self->best = *result;
    if (self->attempts == 0 || gyre_timer_remaining_ns(self->timer) == UINT64_MAX)
        try_next(op);
}

int gyre_connect_name(gyre_resolver *handle, const char *name, uint16_t port, gyre_cancel *cancel, gyre_cb *cb,
                      void *arg)
{
    gyre__resolver *resolver = NULL;
    gyre_op *op = NULL;
    int status = gyre__resolver_of(handle, &resolver);
    status = status ?: gyre_op_begin(resolver->loop, sizeof(race), NULL, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    race *self = gyre_op_state(op);
    self->resolving = true;
    self->best.status = -ENETUNREACH;
    status = gyre_cancel_create(resolver->loop, cancel, &self->cancel);
    status = status ?: gyre_timer_create(resolver->loop, try_next, op, &self->timer);
    status = status ?: gyre__resolve(resolver, name, port, AF_UNSPEC, on_first_family, self->cancel, on_resolved, op);
    if (status < 0) {
        free_race(self);
        gyre_op_abandon(op);
    }
    return status;
}
