/* Connecting by name, with staggered attempts as in RFC 8305. */
#include "dns/resolver.h"

enum {
    HEAD_START_MS = 250
};

typedef struct race {
    gyre_cancel *cancel; /* Also fired by the winner. */
    gyre_timer *timer;
    gyre_result found;
    size_t next_ipv4, ipv4_end, next_ipv6;
    bool ipv4_is_next;
    size_t attempts; /* Under way. */
    gyre_result best;
} race;

static void on_attempt(void *op, const gyre_result *result);

static const gyre_address *next_address(race *self)
{
    bool ipv4_left = self->next_ipv4 < self->ipv4_end;
    bool ipv6_left = self->next_ipv6 < self->found.count;
    if (!ipv4_left && !ipv6_left)
        return NULL;
    bool ipv4 = ipv4_left && (self->ipv4_is_next || !ipv6_left);
    self->ipv4_is_next = !ipv4;
    return (const gyre_address *)self->found.data + (ipv4 ? self->next_ipv4++ : self->next_ipv6++);
}

/* That a host has no IPv6, say, tells less than what became of the attempts that it could make. */
static void note_failure(race *self, int status)
{
    int known = self->best.status;
    if (known == -ENETUNREACH || known == -EADDRNOTAVAIL || known == -EAFNOSUPPORT)
        self->best.status = status;
}

static void free_race(race *self)
{
    gyre_result_release(&self->found);
    gyre_timer_destroy(self->timer);
    gyre_cancel_destroy(self->cancel);
}

static void finish(gyre_op *op)
{
    race *self = gyre_op_state(op);
    if (self->best.status < 0 && gyre_cancel_status(self->cancel) < 0)
        self->best.status = gyre_cancel_status(self->cancel);
    free_race(self);
    gyre_op_complete(op, self->best);
}

static void try_next(void *op)
{
    race *self = gyre_op_state(op);
    for (const gyre_address *address; gyre_cancel_status(self->cancel) == 0 && (address = next_address(self));) {
        int status = gyre_connect(gyre_op_loop(op), address, self->cancel, on_attempt, op);
        if (status == 0) {
            self->attempts++;
            gyre_timer_start(self->timer, HEAD_START_MS * GYRE_MILLISECOND, 0);
            return;
        }
        note_failure(self, status);
    }
    if (self->attempts == 0)
        finish(op);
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

static void on_resolved(void *op, const gyre_result *result)
{
    race *self = gyre_op_state(op);
    self->found = *result;
    self->best.status = result->status < 0 ? result->status : -ENETUNREACH;
    const gyre_address *addresses = result->data;
    while (self->ipv4_end < result->count && addresses[self->ipv4_end].any.sa_family == AF_INET)
        self->ipv4_end++;
    self->next_ipv6 = self->ipv4_end;
    try_next(op);
}

int gyre_connect_name(gyre_resolver *resolver, const char *name, uint16_t port, gyre_cancel *cancel, gyre_cb *cb,
                      void *arg)
{
    gyre_op *op = NULL;
    int status = resolver ? gyre_op_begin(resolver->loop, sizeof(race), NULL, cancel, cb, arg, &op) : -EINVAL;
    if (status < 0)
        return status;
    race *self = gyre_op_state(op);
    status = gyre_cancel_create(resolver->loop, cancel, &self->cancel);
    if (status == 0)
        status = gyre_timer_create(resolver->loop, try_next, op, &self->timer);
    if (status == 0)
        status = gyre_resolve(resolver, name, port, AF_UNSPEC, self->cancel, on_resolved, op);
    if (status < 0) {
        free_race(self);
        gyre_op_abandon(op);
    }
    return status;
}
