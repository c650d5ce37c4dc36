/* Look-ups: checking the name, answering it without a server where possible, and following the search list. */
#include "dns/resolver.h"

#include <stdio.h>

enum {
    MAX_LOOKUPS = 65536,
    SLICE_LOOKUPS = 512,
    MAX_NAME_BYTES = 253,
    NO_NAME_GRACE_MS = 250,
};

typedef struct gyre__lookup {
    gyre__link link;
    gyre__resolver *resolver;
    gyre_op *op;
    gyre_cb *on_early;
    void *arg;
    char name[GYRE__DNS_NAME_BYTES]; /* In normal form. */
    struct in6_addr ip;              /* Of a reverse look-up, whose `family` is AF_MAX. */
    int family;
    uint16_t port;
    bool absolute;

    unsigned next_domain, pending;
    enum {
        LEADING,
        DOMAINS,
        TRAILING
    } stage; /* The name is tried without a domain either before or after the search list. */
    bool asked_as_is, saw_no_data, saw_failure, succeeded;
    int status;                     /* The outcome for the last name that was tried. */
    int leading_status;             /* The outcome for the name without a domain, if that was tried first. */
    gyre__dns_waiter first, second; /* The second is for AAAA records, where both families are wanted. */
    gyre_address *addresses;
    size_t count;
} lookup;

static const char *cause_of(int status)
{
    return status == -ENXIO         ? "there is no host of that name or address"
           : status == -EAGAIN      ? "the name servers failed or could not be reached"
           : status == -EBADMSG     ? "the name server's response is malformed"
           : status == -EILSEQ      ? "the name is not ASCII: give its \"xn--\" form"
           : status == -ENOENT      ? "the resolver's resolv_conf_path or hosts_path does not exist"
           : status == -EMEDIUMTYPE ? "resolv.conf or the hosts file is in UTF-16: save it as UTF-8"
           : status == -EFBIG       ? "resolv.conf is over 1 MiB, or the hosts file is over 64 MiB"
                                    : NULL;
}

static void finish(lookup *self, gyre_result result)
{
    result.cause = cause_of(result.status);
    gyre__query_leave(&self->first);
    gyre__query_leave(&self->second);
    gyre__unlink(&self->link);
    self->resolver->lookup_count--;
    free(self->addresses);
    gyre_op_complete(self->op, result);
}

static void fail(lookup *self, int status)
{
    finish(self, (gyre_result){.status = status});
}

void gyre__lookups_fail(gyre__list *lookups, int status)
{
    for (gyre__link *link; (link = gyre__list_pop(lookups));)
        fail(GYRE__OWNER(link, lookup, link), status);
}

/* Makes room for more addresses of one family, with IPv4 before IPv6. @return Where they go, or NULL. */
static gyre_address *make_room(lookup *self, int family, size_t count)
{
    gyre_address *all = reallocarray(self->addresses, self->count + count, sizeof *all);
    if (!all) {
        self->status = -ENOMEM;
        return NULL;
    }
    size_t at = self->count;
    while (family == AF_INET && at > 0 && all[at - 1].any.sa_family == AF_INET6)
        at--;
    memmove(all + at + count, all + at, (self->count - at) * sizeof *all);
    self->addresses = all;
    self->count += count;
    self->succeeded = true;
    return all + at;
}

static void add_address(lookup *self, gyre_address address)
{
    int family = address.any.sa_family;
    gyre_address *place = self->family == AF_UNSPEC || self->family == family ? make_room(self, family, 1) : NULL;
    gyre__dns_set_port(&address, self->port);
    if (place)
        *place = address;
}

static void add_records(lookup *self, bool ipv4, const gyre__dns_answer *answer)
{
    sa_family_t family = ipv4 ? AF_INET : AF_INET6;
    size_t size = ipv4 ? NS_INADDRSZ : NS_IN6ADDRSZ;
    gyre_address *next = answer->size ? make_room(self, family, answer->size / size) : NULL;
    for (size_t at = 0; next && at < answer->size; at += size, next++) {
        *next = (gyre_address){ipv4 ? sizeof next->ipv4 : sizeof next->ipv6, .local.sun_family = family};
        memcpy(ipv4 ? (void *)&next->ipv4.sin_addr : &next->ipv6.sin6_addr, answer->data + at, size);
        gyre__dns_set_port(next, self->port);
    }
}

static void add_address_text(lookup *self, const char *text)
{
    gyre_address address;
    if (gyre_address_parse(text, 0, &address) < 0)
        return;
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address.ipv6.sin6_addr) && self->family == AF_INET)
        address =
            (gyre_address){sizeof address.ipv4, .ipv4 = {AF_INET, .sin_addr = {address.ipv6.sin6_addr.s6_addr32[3]}}};
    add_address(self, address);
}

static gyre_result take_addresses(lookup *self)
{
    if (self->status == -ENOMEM || self->count == 0)
        return (gyre_result){.status = self->status == -ENOMEM ? -ENOMEM : -ENXIO};
    gyre_result result = gyre_result_of_memory(self->addresses, self->count);
    self->addresses = NULL;
    self->count = 0;
    return result;
}

/* If a search domain makes the name invalid, the name does not exist. */
static void ask(lookup *self, const char *domain)
{
    char name[2 * GYRE__DNS_NAME_BYTES];
    stpcpy(stpcpy(stpcpy(name, self->name), *domain ? "." : ""), domain);
    if (strlen(name) > MAX_NAME_BYTES || !gyre__dns_is_host_text(domain)) {
        self->pending = 1;
        gyre__lookup_on_answer(&self->first, &(gyre__dns_answer){.outcome = GYRE__DNS_NO_NAME});
        return;
    }
    bool both = self->family == AF_UNSPEC && !self->resolver->settings.no_aaaa;
    self->asked_as_is |= *domain == '\0';
    self->pending = 1 + both;
    if (both)
        gyre__query_join(self->resolver, name, &self->second);
    gyre__query_join(self->resolver, name, &self->first);
}

/* The order of the names, and the choice among their errors, are those of glibc's res_search(). */
static void search(lookup *self)
{
    const gyre__dns_settings *settings = &self->resolver->settings;
    bool may_ask_as_is = !settings->no_tld_query || strchr(self->name, '.') || settings->domain_count == 0;
    self->stage = !self->absolute && self->next_domain < settings->domain_count ? DOMAINS : TRAILING;
    if (self->stage == DOMAINS)
        ask(self, settings->domains[self->next_domain++]);
    else if (!self->asked_as_is && may_ask_as_is)
        ask(self, "");
    else
        fail(self, self->leading_status ?: self->saw_no_data ? -ENXIO : self->saw_failure ? -EAGAIN : self->status);
}

static int status_of(int outcome)
{
    if (outcome < GYRE__DNS_BAD_FORMAT)
        return outcome < 0 ? outcome : -ENXIO;
    return outcome == GYRE__DNS_BAD_FORMAT ? -EBADMSG : -EAGAIN;
}

/* If the servers do not answer at all, the rest of the search list is skipped. */
static void on_nothing_found(lookup *self, int outcome)
{
    self->status = status_of(outcome);
    if (outcome == GYRE__DNS_ONLY_ALIAS || outcome == GYRE__DNS_TRUNCATED || (outcome < 0 && outcome != -ETIMEDOUT)) {
        fail(self, self->status);
        return;
    }
    if (self->stage == LEADING) {
        self->leading_status = self->status;
    } else if (self->stage == DOMAINS) {
        self->saw_no_data |= outcome == GYRE__DNS_NO_DATA;
        self->saw_failure |= outcome == GYRE__DNS_FAILED;
        if (outcome < 0 || outcome == GYRE__DNS_UNUSABLE || outcome == GYRE__DNS_BAD_FORMAT)
            self->next_domain = UINT_MAX;
    }
    search(self);
}

/*
 * As in glibc, the AAAA answer is used if the servers failed on the A query. But if a name lacks one family and the
 * other's answer was too large for UDP and did not come over TCP, the name does have addresses.
 */
static int combined_outcome(const lookup *self)
{
    int first = self->first.outcome, second = self->second.outcome;
    if ((first == GYRE__DNS_NO_DATA && second == GYRE__DNS_TRUNCATED) ||
        (second == GYRE__DNS_NO_DATA && first == GYRE__DNS_TRUNCATED))
        return GYRE__DNS_TRUNCATED;
    bool second_answered = second >= GYRE__DNS_NO_NAME && second <= GYRE__DNS_BAD_FORMAT;
    bool prefer_second = first >= GYRE__DNS_FAILED || first == GYRE__DNS_NO_DATA || second == GYRE__DNS_ONLY_ALIAS;
    return second_answered && prefer_second ? second : first;
}

void gyre__lookup_on_answer(gyre__dns_waiter *waiter, const gyre__dns_answer *answer)
{
    lookup *self = waiter->lookup;
    waiter->outcome = answer->outcome;
    if (waiter->type == ns_t_ptr && answer->outcome == 0) {
        finish(self, gyre_result_of_memory(strdup((const char *)answer->data), answer->size - 1));
        return;
    }
    add_records(self, waiter->type == ns_t_a, answer);
    if (--self->pending > 0) {
        if (self->on_early && self->count > 0)
            self->on_early(self->arg, (gyre_result[]){take_addresses(self)});
        else if (self->on_early && answer->outcome == GYRE__DNS_NO_NAME)
            gyre__query_hurry(&self->second, NO_NAME_GRACE_MS * GYRE_MILLISECOND);
    } else if (self->succeeded || self->status == -ENOMEM) {
        finish(self, take_addresses(self));
    } else {
        on_nothing_found(self, combined_outcome(self));
    }
}

/* RFC 6761 makes "localhost" and the names under it mean this host, whatever a server might say. */
static void add_local_addresses(lookup *self)
{
    const gyre__host *hosts = NULL;
    for (size_t i = 0, count = gyre__hosts_find_name(&self->resolver->hosts->parsed, self->name, &hosts); i < count;
         i++)
        add_address_text(self, hosts[i].address);
    const char *dot = strrchr(self->name, '.');
    if (!self->succeeded && strcmp(dot ? dot + 1 : self->name, "localhost") == 0) {
        add_address_text(self, "127.0.0.1");
        add_address_text(self, "::1");
    }
}

static void start(lookup *self)
{
    const gyre__dns_settings *settings = &self->resolver->settings;
    const char *host =
        self->family == AF_MAX ? gyre__hosts_find_address(&self->resolver->hosts->parsed, &self->ip) : NULL;
    unsigned dots = 0;
    for (const char *at = self->name; *at; at++)
        dots += *at == '.';
    add_local_addresses(self);
    if (host)
        finish(self, gyre_result_of_memory(strdup(host), strlen(host)));
    else if (self->succeeded || self->status < 0 || (settings->no_aaaa && self->family == AF_INET6))
        finish(self, take_addresses(self));
    else if (!gyre__dns_is_host_text(self->name))
        fail(self, -EILSEQ);
    else if (self->absolute || dots >= settings->ndots)
        ask(self, "");
    else
        search(self);
}

static void start_next_slice(void *arg)
{
    gyre__resolver *resolver = arg;
    resolver->between_slices = false;
    if (!gyre__list_empty(&resolver->new_lookups))
        gyre__resolver_refresh(resolver);
    gyre_handle_release(resolver);
}

void gyre__lookups_start(gyre__resolver *resolver)
{
    for (size_t count = 0; !gyre__list_empty(&resolver->new_lookups); count++) {
        if (count == SLICE_LOOKUPS && gyre_immediate(resolver->loop, start_next_slice, resolver) == 0) {
            resolver->between_slices = true;
            gyre_handle_retain(resolver);
            return;
        }
        gyre__link *link = gyre__list_pop(&resolver->new_lookups);
        gyre__list_push(&resolver->started_lookups, link);
        start(GYRE__OWNER(link, lookup, link));
    }
}

static void on_cancelled(gyre_op *op, int status)
{
    fail(gyre_op_state(op), status);
}

/* Starts a look-up from a copy of `request`. If `literal` is not NULL, that address is the answer. */
static int begin(const lookup *request, const gyre_address *literal, gyre_cancel *cancel, gyre_cb *cb)
{
    gyre__resolver *resolver = request->resolver;
    gyre_op *op = NULL;
    int status = resolver->lookup_count == MAX_LOOKUPS
                     ? -ENOBUFS
                     : gyre_op_begin(resolver->loop, sizeof *request, on_cancelled, cancel, cb, request->arg, &op);
    if (status < 0)
        return status;
    lookup *self = memcpy(gyre_op_state(op), request, sizeof *self);
    self->op = op;
    self->first.lookup = self->second.lookup = self;
    self->first.type = self->family == AF_MAX ? ns_t_ptr : self->family == AF_INET6 ? ns_t_aaaa : ns_t_a;
    self->second.type = ns_t_aaaa;
    resolver->lookup_count++;
    if (literal) {
        self->port = gyre_address_port(literal);
        add_address(self, *literal);
        finish(self, take_addresses(self));
    } else {
        gyre__list_push(&resolver->new_lookups, &self->link);
        gyre__resolver_refresh(resolver);
    }
    return 0;
}

static bool is_name_byte(unsigned char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' || byte == '_' || byte >= 0x80;
}

/* A name that ends in a number is a mistyped address, which some resolvers would read as octal. */
static bool is_name(const char *name)
{
    for (const char *label = name;;) {
        size_t size = 0;
        while (is_name_byte((unsigned char)label[size]))
            size++;
        const char *end = label + size;
        if (size == 0 || size > NS_MAXLABEL || end - name > MAX_NAME_BYTES || *end != '.')
            return size <= NS_MAXLABEL && end - name <= MAX_NAME_BYTES && !*end && strspn(label, "0123456789") < size;
        label = end + 1;
    }
}

int gyre__resolve(gyre__resolver *resolver, const char *name, uint16_t port, int family, gyre_cb *on_early,
                  gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    lookup request = {.resolver = resolver, .family = family, .port = port, .on_early = on_early, .arg = arg};
    if (!name || (family != AF_UNSPEC && family != AF_INET && family != AF_INET6))
        return -EINVAL;
    gyre_host host;
    if (gyre_host_parse(name, strlen(name), port, &host) == 0 && !host.bracketed) {
        request.port = host.port;
        request.absolute = stpcpy(request.name, host.name)[-1] == '.';
        if (is_name(gyre__dns_normalize(request.name)))
            return begin(&request, NULL, cancel, cb);
    }
    gyre_address literal;
    return gyre_address_parse(name, port, &literal) ?: begin(&request, &literal, cancel, cb);
}

int gyre_resolve(gyre_resolver *handle, const char *name, uint16_t port, int family, gyre_cancel *cancel, gyre_cb *cb,
                 void *arg)
{
    gyre__resolver *resolver = NULL;
    return gyre__resolver_of(handle, &resolver) ?: gyre__resolve(resolver, name, port, family, NULL, cancel, cb, arg);
}

int gyre_resolve_address(gyre_resolver *handle, const gyre_address *address, gyre_cancel *cancel, gyre_cb *cb,
                         void *arg)
{
    if (!address || !gyre__dns_is_ip(address))
        return -EINVAL;
    lookup request = {.ip = gyre__dns_mapped(address), .family = AF_MAX, .absolute = true, .arg = arg};
    const uint8_t *bytes = request.ip.s6_addr;
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&request.ip);
    char *end = request.name;
    for (int i = 15; i >= (ipv4 ? 12 : 0); i--)
        end += ipv4 ? sprintf(end, "%u.", bytes[i]) : sprintf(end, "%x.%x.", bytes[i] & 15, bytes[i] >> 4);
    stpcpy(end, ipv4 ? "in-addr.arpa" : "ip6.arpa");
    return gyre__resolver_of(handle, &request.resolver) ?: begin(&request, NULL, cancel, cb);
}
