/* Look-ups: reading the question, answering it where no server is needed, and making the result. */
#include "dns/resolver.h"

#include <stdio.h>

enum {
    MAX_NAME_BYTES = 253,
    MAX_LABEL_BYTES = 63,
};

static const char digits[] = "0123456789";

gyre_result gyre__lookup_name(const char *name)
{
    return gyre_result_of_memory(strdup(name), strlen(name));
}

static bool wants(const gyre__lookup *self, int family)
{
    return self->family == AF_UNSPEC || self->family == family;
}

gyre_result gyre__lookup_addresses(const gyre__lookup *self, const gyre_address *all, size_t count)
{
    gyre_address *chosen = calloc(count + 1, sizeof *chosen);
    if (!chosen)
        return (gyre_result){.status = -ENOMEM};
    size_t chosen_count = 0;
    for (const int *family = (const int[]){AF_INET, AF_INET6, AF_UNSPEC}; *family != AF_UNSPEC; family++)
        for (size_t i = 0; i < count; i++)
            if (all[i].any.sa_family == *family && wants(self, *family)) {
                chosen[chosen_count] = all[i];
                gyre__dns_set_port(&chosen[chosen_count++], self->port);
            }
    if (chosen_count > 0)
        return gyre_result_of_memory(chosen, chosen_count);
    free(chosen);
    return (gyre_result){.status = -ENXIO};
}

static gyre_result addresses_in_hosts(const gyre__lookup *self, const char *name)
{
    const gyre__host *first = gyre__hosts_find_name(&self->resolver->hosts, name);
    size_t count = 0;
    for (const gyre__host *host = first; host; host = host->next)
        count++;
    gyre_address *all = calloc(count + 1, sizeof *all);
    if (!all)
        return (gyre_result){.status = -ENOMEM};
    count = 0;
    for (const gyre__host *host = first; host; host = host->next)
        all[count++] = gyre__host_address(host);
    gyre_result result = gyre__lookup_addresses(self, all, count);
    free(all);
    return result;
}

/* RFC 6761: these names mean this host, whatever a server might say. */
static bool is_localhost(const char *name)
{
    const char *dot = strrchr(name, '.');
    return strcmp(dot ? dot + 1 : name, "localhost") == 0;
}

static gyre_result loopback_addresses(const gyre__lookup *self)
{
    gyre_address both[2];
    gyre_address_parse("127.0.0.1", 0, &both[0]);
    gyre_address_parse("::1", 0, &both[1]);
    return gyre__lookup_addresses(self, both, 2);
}

static bool is_ascii(const char *name)
{
    while (*name && (unsigned char)*name < 0x80)
        name++;
    return *name == '\0';
}

bool gyre__lookup_answer_locally(const gyre__lookup *self, gyre_result *answer)
{
    if (self->name[0] == '\0') {
        const gyre__host *host = gyre__hosts_find_address(&self->resolver->hosts, &self->address);
        if (host)
            *answer = gyre__lookup_name(host->name);
        return host != NULL;
    }
    char name[GYRE__DNS_NAME_BYTES];
    int size = (int)strlen(self->name);
    snprintf(name, sizeof name, "%.*s", size - (self->name[size - 1] == '.'), self->name);
    *answer = addresses_in_hosts(self, name);
    if (answer->status == -ENXIO && is_localhost(name))
        *answer = loopback_addresses(self);
    else if (answer->status == -ENXIO && !is_ascii(name))
        answer->status = -EILSEQ;
    return answer->status != -ENXIO;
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
        if (size == 0 || size > MAX_LABEL_BYTES || end - name > MAX_NAME_BYTES || (*end != '.' && *end != '\0'))
            return false;
        if (*end == '\0' || end[1] == '\0')
            return strspn(label, digits) < size;
        label = end + 1;
    }
}

static int read_name(gyre__lookup *self, const char *text)
{
    text += strspn(text, GYRE__DNS_BLANKS);
    size_t size = strcspn(text, ":" GYRE__DNS_BLANKS);
    const char *rest = text + size;
    if (*rest == ':') {
        size_t digit_count = strspn(++rest, digits);
        unsigned long port = strtoul(rest, NULL, 10);
        if (digit_count == 0 || port > UINT16_MAX)
            return -EINVAL;
        self->port = (uint16_t)port;
        rest += digit_count;
    }
    if (size >= sizeof self->name || rest[strspn(rest, GYRE__DNS_BLANKS)] != '\0')
        return -EINVAL;
    memcpy(self->name, text, size);
    gyre__dns_lower(self->name);
    return is_name(self->name) ? 0 : -EINVAL;
}

static int answer_with_literal(gyre_resolver *resolver, gyre__lookup *question, const char *text, gyre_cancel *cancel,
                               gyre_cb *cb, void *arg)
{
    gyre_address address;
    gyre_op *op = NULL;
    int status = gyre_address_parse(text, question->port, &address);
    if (status == 0)
        status = gyre_op_begin(resolver->loop, 0, NULL, cancel, cb, arg, &op);
    if (status < 0)
        return status;
    question->port = gyre_address_port(&address);
    gyre_op_complete(op, gyre__lookup_addresses(question, &address, 1));
    return 0; /* NOLINT(clang-analyzer-unix.Malloc): the result owns the addresses. */
}

int gyre_resolve(gyre_resolver *resolver, const char *name, uint16_t port, int family, gyre_cancel *cancel, gyre_cb *cb,
                 void *arg)
{
    if (!resolver || !name || (family != AF_UNSPEC && family != AF_INET && family != AF_INET6))
        return -EINVAL;
    gyre__lookup question = {.port = port, .family = family};
    if (read_name(&question, name) == 0)
        return gyre__lookup_begin(resolver, &question, cancel, cb, arg);
    return answer_with_literal(resolver, &question, name, cancel, cb, arg);
}

int gyre_resolve_address(gyre_resolver *resolver, const gyre_address *address, gyre_cancel *cancel, gyre_cb *cb,
                         void *arg)
{
    if (!resolver || !address || !gyre__dns_is_ip(address))
        return -EINVAL;
    return gyre__lookup_begin(resolver, &(gyre__lookup){.address = gyre__dns_unmapped(address)}, cancel, cb, arg);
}
