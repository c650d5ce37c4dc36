/* Queries: asking the servers for one name and type, with retries, and caching the answer. */
#include "dns/resolver.h"

#include <sys/random.h>

enum {
    MAX_ACTIVE = 512,
    RESOLVER_CACHE_BYTES = 1 << 20,
    PROCESS_CACHE_BYTES = 16 << 20,
};

typedef struct gyre__dns_query {
    gyre__entry entry;
    gyre__link link;
    gyre__resolver *resolver;
    gyre__list waiters;
    enum {
        QUEUED,
        ACTIVE,
        ANSWERED,
        CACHED
    } state;
    gyre__dns_question question;
    gyre__dns_answer answer; /* Until an answer arrives, `outcome` tells why the tries have failed. */
    uint64_t expires_ns;
    gyre_timer *timer;
    unsigned tries_left, server;
    bool tcp;
    gyre__dns_socket *sockets[GYRE_RESOLVER_SERVER_LIMIT]; /* By server. A late response to an earlier try counts. */
    char name[];
} query;

static _Atomic size_t process_cached_bytes;

static query *query_at(gyre__link *link)
{
    return GYRE__OWNER(link, query, link);
}

static size_t bytes_of(const query *self)
{
    return sizeof *self + strlen(self->name) + self->answer.size;
}

static void release_sockets(query *self)
{
    for (size_t i = 0; i < GYRE__COUNT(self->sockets); i++)
        gyre__dns_socket_release(&self->sockets[i]);
}

static void activate(query *self)
{
    gyre__resolver *resolver = self->resolver;
    resolver->active_count += self->state == QUEUED;
    self->state = ACTIVE;
    gyre__unlink(&self->link);
    gyre__list_push(&resolver->active, &self->link);
    release_sockets(self);
    self->tcp = resolver->settings.tcp_only;
    self->question.edns = resolver->settings.edns;
    self->tries_left = resolver->settings.attempts * resolver->settings.server_count;
    self->server = resolver->settings.server_count - 1 + (resolver->settings.rotate ? resolver->rotation++ : 0);
    self->server %= resolver->settings.server_count;
}

/* The next query is sent from its timer, so that a token which cancels the whole queue sends nothing. */
static void deactivate(query *self)
{
    gyre__resolver *resolver = self->resolver;
    gyre__unlink(&self->link);
    release_sockets(self);
    gyre_timer_destroy(self->timer);
    resolver->active_count -= self->state == ACTIVE;
    if (self->state == ACTIVE && !gyre__list_empty(&resolver->queued)) {
        query *next = query_at(resolver->queued.next);
        activate(next);
        gyre_timer_start(next->timer, 0, 0);
    }
    self->state = ANSWERED;
}

static void destroy(query *self)
{
    if (self->state == CACHED) {
        self->resolver->cached_bytes -= bytes_of(self);
        process_cached_bytes -= bytes_of(self);
        gyre__unlink(&self->link);
    }
    gyre__table_remove(&self->resolver->queries, &self->entry);
    free(self->answer.data);
    free(self);
}

static void cache(query *self)
{
    gyre__resolver *resolver = self->resolver;
    self->state = CACHED;
    self->expires_ns = gyre_now_ns() + self->answer.ttl_seconds * GYRE_SECOND;
    gyre__list_push(&resolver->cached, &self->link);
    resolver->cached_bytes += bytes_of(self);
    process_cached_bytes += bytes_of(self);
    while (resolver->cached_bytes > (process_cached_bytes > PROCESS_CACHE_BYTES ? 0 : RESOLVER_CACHE_BYTES))
        destroy(query_at(gyre__list_pop(&resolver->cached)));
}

static void finish(query *self, gyre__dns_answer answer)
{
    deactivate(self);
    self->answer = answer;
    for (gyre__link *link; (link = gyre__list_pop(&self->waiters));) {
        gyre__dns_waiter *waiter = GYRE__OWNER(link, gyre__dns_waiter, link);
        waiter->query = NULL;
        gyre__lookup_on_answer(waiter, &answer);
    }
    if (answer.ttl_seconds > 0)
        cache(self);
    else
        destroy(self);
}

/* Keeps the most useful error: a lack of memory or descriptors, then a server's error, and last a timeout. */
static void note_failure(query *self, int outcome)
{
    if (gyre__is_shortage(outcome))
        self->answer.outcome = outcome;
    else if (outcome > 0 || self->answer.outcome == -ETIMEDOUT)
        self->answer.outcome = outcome > 0 ? outcome : GYRE__DNS_UNUSABLE;
}

/* @return Whether the query is now sent or finished. */
static bool send_query(query *self)
{
    gyre__resolver *resolver = self->resolver;
    gyre__dns_socket **socket = &self->sockets[self->server];
    unsigned char message[NS_PACKETSZ];
    int size = gyre__dns_build(&self->question, message);
    if (size <= 0) {
        finish(self, (gyre__dns_answer){.outcome = size ?: GYRE__DNS_NO_NAME});
        return true;
    }
    bool aaaa = self->question.type == ns_t_aaaa;
    int status = self->tcp ? gyre__dns_send_tcp(resolver, self->server, message, (size_t)size, socket)
                           : gyre__dns_send_udp(resolver, self->server, aaaa, message, (size_t)size, socket);
    if (status < 0)
        note_failure(self, status);
    gyre_timer_start(self->timer, resolver->options.timeout_ns ?: resolver->settings.timeout_seconds * GYRE_SECOND, 0);
    return status == 0;
}

static void try_next_server(void *arg)
{
    query *self = arg;
    while (self->tries_left > 0) {
        self->tries_left--;
        self->server = (self->server + 1) % self->resolver->settings.server_count;
        if (send_query(self))
            return;
    }
    finish(self, self->answer);
}

static void on_server_failed(query *self, unsigned server, int outcome)
{
    note_failure(self, outcome);
    gyre__dns_socket_release(&self->sockets[server]);
    if (server == self->server)
        try_next_server(self);
}

/* Servers that do not know EDNS reject it in many ways, so any failure is followed by a plain query. */
static void on_response(query *self, unsigned server, gyre__dns_answer answer)
{
    bool truncated = answer.outcome == GYRE__DNS_TRUNCATED;
    if (truncated ? !self->tcp : self->question.edns && answer.outcome >= GYRE__DNS_BAD_FORMAT) {
        if (truncated)
            note_failure(self, GYRE__DNS_TRUNCATED);
        self->tcp |= truncated;
        self->question.edns &= truncated;
        self->server = server;
        if (!send_query(self))
            try_next_server(self);
    } else if (answer.outcome >= GYRE__DNS_FAILED) {
        on_server_failed(self, server, answer.outcome);
    } else {
        finish(self, answer);
    }
}

/* @return The server that the query has asked through `socket`, or -1. */
static int server_of(const query *self, const gyre__dns_socket *socket)
{
    int server = (int)self->resolver->settings.server_count - 1;
    while (server >= 0 && self->sockets[server] != socket)
        server--;
    return server;
}

void gyre__queries_on_message(gyre__resolver *resolver, gyre__dns_socket *socket, const void *message, size_t size)
{
    GYRE__EACH (link, &resolver->active) {
        int server = server_of(query_at(link), socket);
        if (server < 0)
            continue;
        gyre__dns_answer answer = gyre__dns_parse(&query_at(link)->question, message, size);
        if (answer.outcome != GYRE__DNS_UNRELATED) {
            on_response(query_at(link), (unsigned)server, answer);
            return;
        }
    }
}

/* Finishing one query can remove any other from the list, so the scan restarts after each. */
void gyre__queries_on_error(gyre__resolver *resolver, gyre__dns_socket *socket, int status)
{
    for (gyre__link *link = resolver->active.next; link != &resolver->active;) {
        int server = server_of(query_at(link), socket);
        if (server >= 0)
            on_server_failed(query_at(link), (unsigned)server, status);
        link = server >= 0 ? resolver->active.next : link->next;
    }
}

static query *find(gyre__resolver *resolver, const char *name, uint16_t type, uint64_t hash)
{
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&resolver->queries, hash, entry));) {
        query *self = GYRE__OWNER(entry, query, entry);
        if (self->question.type != type || strcmp(self->name, name) != 0)
            continue;
        if (self->state != CACHED || gyre_now_ns() < self->expires_ns)
            return self;
        destroy(self);
        break;
    }
    return NULL;
}

static int create(gyre__resolver *resolver, const char *name, uint64_t hash, gyre__dns_waiter *waiter)
{
    if (resolver->ids_left == 0 && getrandom(resolver->ids, sizeof resolver->ids, GRND_INSECURE) < 0)
        return -errno;
    resolver->ids_left = (resolver->ids_left ?: GYRE__COUNT(resolver->ids)) - 1;
    query *self = malloc(sizeof *self + strlen(name) + 1);
    if (!self)
        return -ENOMEM;
    *self = (query){.resolver = resolver, .answer.outcome = -ETIMEDOUT};
    memcpy(self->name, name, strlen(name) + 1);
    self->question = (gyre__dns_question){self->name, waiter->type, .id = resolver->ids[resolver->ids_left]};
    int status = gyre_timer_create(resolver->loop, try_next_server, self, &self->timer)
                     ?: gyre__table_insert(&resolver->queries, &self->entry, hash);
    if (status < 0) {
        gyre_timer_destroy(self->timer);
        free(self);
        return status;
    }
    waiter->query = self;
    gyre__list_init(&self->waiters);
    gyre__list_push(&self->waiters, &waiter->link);
    gyre__list_push(&resolver->queued, &self->link);
    if (resolver->active_count < MAX_ACTIVE) {
        activate(self);
        try_next_server(self);
    }
    return 0;
}

void gyre__query_join(gyre__resolver *resolver, const char *name, gyre__dns_waiter *waiter)
{
    uint64_t hash = gyre__hash_bytes(name, strlen(name));
    query *self = find(resolver, name, waiter->type, hash);
    if (!self) {
        int status = create(resolver, name, hash, waiter);
        if (status < 0)
            gyre__lookup_on_answer(waiter, &(gyre__dns_answer){.outcome = status});
    } else if (self->state == CACHED) {
        gyre__unlink(&self->link);
        gyre__list_push(&resolver->cached, &self->link);
        gyre__lookup_on_answer(waiter, &self->answer);
    } else {
        waiter->query = self;
        gyre__list_push(&self->waiters, &waiter->link);
    }
}

void gyre__query_leave(gyre__dns_waiter *waiter)
{
    query *self = waiter->query;
    waiter->query = NULL;
    gyre__unlink(&waiter->link);
    if (self && self->state != ANSWERED && gyre__list_empty(&self->waiters)) {
        deactivate(self);
        destroy(self);
    }
}

void gyre__query_hurry(gyre__dns_waiter *waiter, uint64_t timeout_ns)
{
    query *self = waiter->query;
    if (self && self->state == ACTIVE && self->sockets[self->server]) {
        self->tries_left = 0;
        gyre_timer_start(self->timer, gyre__min(timeout_ns, gyre_timer_remaining_ns(self->timer)), 0);
    }
}

void gyre__queries_reset(gyre__resolver *resolver)
{
    gyre__dns_sockets_retire(resolver);
    while (!gyre__list_empty(&resolver->cached))
        destroy(query_at(gyre__list_pop(&resolver->cached)));
    for (size_t i = 0; i < resolver->active_count; i++) {
        query *first = query_at(resolver->active.next);
        activate(first);
        gyre_timer_start(first->timer, 0, 0);
    }
}
