/*
 * Asking the servers, through c-ares.
 *
 * Each look-up has a channel of its own. c-ares can only cancel a whole channel, and it gives every look-up a new
 * source port, which makes answers harder to forge.
 */
#include "dns/resolver.h"

#include <arpa/nameser.h>
#include <netdb.h>
#include <stdio.h>

static int status_of(const gyre__query *self, int error)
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
    gyre__query *self = arg;
    self->answered = true;
    self->answer = error ? (gyre_result){.status = status_of(self, error)} : copy_addresses(self->lookup, found->nodes);
    if (found)
        ares_freeaddrinfo(found);
}

/* ares_gethostbyaddr() would report every failure as a name that does not exist. */
static void on_name(void *arg, int error, int timeouts, unsigned char *reply, int size)
{
    (void)timeouts;
    gyre__query *self = arg;
    struct hostent *host = NULL;
    if (error == ARES_SUCCESS)
        error = ares_parse_ptr_reply(reply, size, &(struct in_addr){0}, sizeof(struct in_addr), AF_INET, &host);
    self->answered = true;
    self->answer = error ? (gyre_result){.status = status_of(self, error)} : gyre__lookup_name(host->h_name);
    if (host)
        ares_free_hostent(host);
}

static void ask_for_name(gyre__query *self, const gyre_address *address)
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
static int open_channel(gyre__query *self, gyre__dns_settings *settings, unsigned first_server)
{
    struct in_addr aliases[GYRE_RESOLVER_SERVER_LIMIT];
    for (unsigned i = 0; i < settings->server_count; i++) {
        aliases[i] = gyre__wire_alias(i);
        self->servers[i] = settings->servers[(first_server + i) % settings->server_count];
    }
    char *domains[GYRE__DNS_MAX_DOMAINS];
    for (unsigned i = 0; i < settings->domain_count; i++)
        domains[i] = settings->domains[i];
    struct ares_options options = {
        .flags = ARES_FLAG_NOALIASES | ARES_FLAG_EDNS | (settings->tcp_only ? ARES_FLAG_USEVC : 0),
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
    int error = ares_init_options(&self->channel, &options, given);
    if (error)
        return status_of(self, error);
    ares_set_socket_functions(self->channel, &gyre__wire_functions, self);
    return 0;
}

static void on_timeout(void *arg)
{
    gyre__query *self = arg;
    ares_process_fd(self->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    gyre__query_advance(self);
}

/* c-ares rounds its wait down to milliseconds, and would be woken too soon. */
static uint64_t wait_ns(struct timeval wait)
{
    return (uint64_t)wait.tv_sec * GYRE_SECOND + (uint64_t)wait.tv_usec * GYRE_MICROSECOND + GYRE_MILLISECOND;
}

void gyre__query_advance(gyre__query *self)
{
    gyre__wires_flush(self);
    struct timeval wait;
    if (self->answered)
        gyre__lookup_finish(self->lookup, self->answer);
    else if (ares_timeout(self->channel, NULL, &wait))
        gyre_timer_start(self->timer, wait_ns(wait), 0);
}

static int create_query(gyre__lookup *lookup)
{
    gyre_resolver *resolver = lookup->resolver;
    gyre__query *self = lookup->query = calloc(1, sizeof *self);
    if (!self)
        return -ENOMEM;
    self->lookup = lookup;
    self->loop = resolver->loop;
    gyre__list_init(&self->wires);
    int status = gyre_timer_create(self->loop, on_timeout, self, &self->timer);
    if (status < 0)
        return status;
    return open_channel(self, &resolver->settings, resolver->settings.rotate ? resolver->rotation++ : 0);
}

void gyre__query_start(gyre__lookup *lookup)
{
    int status = create_query(lookup);
    if (status < 0) {
        gyre__lookup_finish(lookup, (gyre_result){.status = status});
        return;
    }
    gyre__query *self = lookup->query;
    struct ares_addrinfo_hints hints = {.ai_family = lookup->family, .ai_flags = ARES_AI_NOSORT};
    if (lookup->name[0] != '\0')
        ares_getaddrinfo(self->channel, lookup->name, NULL, &hints, on_addresses, self);
    else
        ask_for_name(self, &lookup->address);
    gyre__query_advance(self);
}

/* A look-up that is cut short may still be handed the one family that has been answered. */
void gyre__query_free(gyre__query *self)
{
    self->answer = (gyre_result){0};
    if (self->channel)
        ares_destroy(self->channel);
    gyre_result_release(&self->answer);
    gyre_timer_destroy(self->timer);
    free(self);
}
