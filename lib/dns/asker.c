/*
 * Asking the servers, through c-ares.
 *
 * c-ares can only cancel a whole channel, so an asker serves one look-up at a time. Setting one up costs several
 * look-ups, so it is kept for the next. It is not kept for long: its source port must stay hard to learn for anyone who
 * would forge an answer, and its settings are those of resolv.conf as last read.
 */
#include "dns/resolver.h"

#include <arpa/nameser.h>
#include <netdb.h>
#include <stdio.h>

enum {
    MAX_USES = 256
};

static int status_of(const gyre__asker *self, int error)
{
    switch (error) {
    case ARES_ENOTFOUND:
    case ARES_ENODATA:
    case ARES_EBADNAME: /* Too long with a search domain. */
        return -ENXIO;
    case ARES_ETIMEOUT:
        return -ETIMEDOUT;
    case ARES_EBADRESP:
        return -EBADMSG;
    case ARES_ENOMEM:
        return -ENOMEM;
    default:
        return self->shortage ? self->shortage : -EAGAIN;
    }
}

static gyre_result copy_addresses(const gyre__lookup *lookup, const struct ares_addrinfo_node *nodes)
{
    size_t count = 0;
    for (const struct ares_addrinfo_node *node = nodes; node; node = node->ai_next)
        count++;
    gyre_address *all = calloc(count + 1, sizeof *all);
    if (!all)
        return (gyre_result){.status = -ENOMEM};
    for (gyre_address *next = all; nodes; nodes = nodes->ai_next, next++) {
        next->size = nodes->ai_addrlen;
        memcpy(&next->local, nodes->ai_addr, nodes->ai_addrlen);
    }
    gyre_result result = gyre__lookup_addresses(lookup, all, count);
    free(all);
    return result;
}

static void on_addresses(void *arg, int error, int timeouts, struct ares_addrinfo *found)
{
    (void)timeouts;
    gyre__asker *self = arg;
    self->answered = true;
    self->answer = error ? (gyre_result){.status = status_of(self, error)} : copy_addresses(self->lookup, found->nodes);
    if (found)
        ares_freeaddrinfo(found);
}

/* ares_gethostbyaddr() would report every failure as a name that does not exist. */
static void on_name(void *arg, int error, int timeouts, unsigned char *reply, int size)
{
    (void)timeouts;
    gyre__asker *self = arg;
    struct hostent *host = NULL;
    if (error == ARES_SUCCESS)
        error = ares_parse_ptr_reply(reply, size, &(struct in_addr){0}, sizeof(struct in_addr), AF_INET, &host);
    self->answered = true;
    self->answer = error ? (gyre_result){.status = status_of(self, error)} : gyre__lookup_name(host->h_name);
    if (host)
        ares_free_hostent(host);
}

static void ask_for_name(gyre__asker *self, const gyre_address *address)
{
    char name[GYRE__DNS_NAME_BYTES];
    bool ipv4 = address->any.sa_family == AF_INET;
    const uint8_t *bytes = ipv4 ? (const uint8_t *)&address->ipv4.sin_addr : address->ipv6.sin6_addr.s6_addr;
    char *end = name;
    for (int i = ipv4 ? 3 : 15; i >= 0; i--)
        end += ipv4 ? sprintf(end, "%u.", bytes[i]) : sprintf(end, "%x.%x.", bytes[i] & 15, bytes[i] >> 4);
    sprintf(end, "%s.arpa", ipv4 ? "in-addr" : "ip6");
    ares_query(self->channel, name, ns_c_in, ns_t_ptr, on_name, self);
}

/* Everything that c-ares would look for in files is given here. */
static int open_channel(gyre__asker *self, gyre__dns_settings *settings)
{
    struct in_addr aliases[GYRE_RESOLVER_SERVER_LIMIT];
    for (unsigned i = 0; i < settings->server_count; i++) {
        aliases[i] = gyre__wire_alias(i);
        self->servers[i] = settings->servers[(self->first_server + i) % settings->server_count];
    }
    char *domains[GYRE__DNS_MAX_DOMAINS];
    for (unsigned i = 0; i < settings->domain_count; i++)
        domains[i] = settings->domains[i];
    struct ares_options options = {
        .flags = ARES_FLAG_NOALIASES | ARES_FLAG_EDNS | ARES_FLAG_STAYOPEN | (settings->tcp_only ? ARES_FLAG_USEVC : 0),
        .timeout = (int)settings->timeout_ms,
        .tries = (int)settings->attempts,
        .ndots = (int)settings->ndots,
        .servers = aliases,
        .nservers = (int)settings->server_count,
        .domains = domains,
        .ndomains = (int)settings->domain_count,
        .lookups = (char[]){"b"},
        .resolvconf_path = (char[]){"/dev/null"},
        .sock_state_cb = gyre__wire_on_interest,
        .sock_state_cb_data = self,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS | ARES_OPT_SERVERS |
                ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_SORTLIST | ARES_OPT_NOROTATE | ARES_OPT_RESOLVCONF |
                ARES_OPT_SOCK_STATE_CB;
#ifdef ARES_OPT_QUERY_CACHE
    given |= ARES_OPT_QUERY_CACHE; /* With a lifetime of 0, which turns it off. */
#endif
    int error = ares_init_options(&self->channel, &options, given);
    if (error)
        return status_of(self, error);
    ares_set_socket_functions(self->channel, &gyre__wire_functions, self);
    return 0;
}

/* A look-up that is cut short may still be handed the one family that has been answered. */
static void free_asker(gyre__asker *self)
{
    gyre__unlink(&self->link);
    if (self->channel)
        ares_destroy(self->channel);
    gyre_result_release(&self->answer);
    gyre_timer_destroy(self->timer);
    free(self);
}

static void on_timeout(void *arg)
{
    gyre__asker *self = arg;
    if (!self->lookup) {
        free_asker(self);
        return;
    }
    ares_process_fd(self->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    gyre__asker_advance(self);
}

/* c-ares rounds its wait down to milliseconds, and would be woken too soon. */
static uint64_t wait_ns(struct timeval wait)
{
    return (uint64_t)wait.tv_sec * GYRE_SECOND + (uint64_t)wait.tv_usec * GYRE_MICROSECOND + GYRE_MILLISECOND;
}

void gyre__asker_advance(gyre__asker *self)
{
    gyre__wires_flush(self);
    struct timeval wait;
    if (self->answered)
        gyre__lookup_finish(self->lookup, self->answer);
    else if (ares_timeout(self->channel, NULL, &wait))
        gyre_timer_start(self->timer, wait_ns(wait), 0);
}

static int create_asker(gyre__lookup *lookup, unsigned first_server)
{
    gyre_resolver *resolver = lookup->resolver;
    gyre__asker *self = lookup->asker = calloc(1, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->lookup = lookup;
    self->loop = resolver->loop;
    self->good_until_ns = resolver->fresh_until_ns;
    self->uses_left = MAX_USES - 1;
    self->first_server = first_server;
    gyre__list_init(&self->wires);
    int status = gyre_timer_create(self->loop, on_timeout, self, &self->timer);
    if (status == 0)
        status = gyre_timer_unref(self->timer);
    return status < 0 ? status : open_channel(self, &resolver->settings);
}

static int find_asker(gyre__lookup *lookup)
{
    gyre_resolver *resolver = lookup->resolver;
    unsigned first_server = resolver->settings.rotate ? resolver->rotation++ % resolver->settings.server_count : 0;
    for (gyre__link *link; (link = gyre__list_pop(&resolver->spare_askers[first_server]));) {
        gyre__asker *spare = GYRE__OWNER(link, gyre__asker, link);
        if (gyre_now_ns() < spare->good_until_ns) {
            spare->uses_left--;
            spare->lookup = lookup;
            lookup->asker = spare;
            return 0;
        }
        free_asker(spare);
    }
    return create_asker(lookup, first_server);
}

void gyre__asker_start(gyre__lookup *lookup)
{
    int status = find_asker(lookup);
    if (status < 0) {
        gyre__lookup_finish(lookup, (gyre_result){.status = status});
        return;
    }
    gyre__asker *self = lookup->asker;
    struct ares_addrinfo_hints hints = {.ai_family = lookup->family, .ai_flags = ARES_AI_NOSORT};
    if (lookup->name[0] != '\0')
        ares_getaddrinfo(self->channel, lookup->name, NULL, &hints, on_addresses, self);
    else
        ask_for_name(self, &lookup->address);
    gyre__asker_advance(self);
}

/* After a failure, a late answer or error may still be on its way to the asker's sockets. */
void gyre__asker_release(gyre__asker *self)
{
    bool fit = self->answered && (self->answer.status == 0 || self->answer.status == -ENXIO) && self->uses_left > 0;
    self->answered = false;
    self->answer = (gyre_result){0};
    if (!fit) {
        free_asker(self);
        return;
    }
    gyre__link_after(&self->lookup->resolver->spare_askers[self->first_server], &self->link);
    self->lookup = NULL;
    gyre_timer_start_at(self->timer, self->good_until_ns, 0);
}

void gyre__askers_free(gyre_resolver *resolver)
{
    for (size_t i = 0; i < GYRE_RESOLVER_SERVER_LIMIT; i++)
        for (gyre__link *link; (link = gyre__list_pop(&resolver->spare_askers[i]));)
            free_asker(GYRE__OWNER(link, gyre__asker, link));
}
