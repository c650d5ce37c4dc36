/* What resolv.conf and the hosts file say. As in the C library, a line that makes no sense is skipped. */
#ifndef GYRE_DNS_FILES_H
#define GYRE_DNS_FILES_H

#include "base/table.h"

#include <gyre/dns.h>

#define GYRE__DNS_BLANKS " \t\r\n\v\f"

enum {
    GYRE__DNS_PORT = 53,
    GYRE__DNS_NAME_BYTES = 256,
    GYRE__DNS_MAX_DOMAINS = 32,
    GYRE__DNS_MAX_ATTEMPTS = 5,
    GYRE__DNS_MAX_TIMEOUT_SECONDS = 30,
};

typedef struct gyre__dns_settings {
    gyre_address servers[GYRE_RESOLVER_SERVER_LIMIT];
    char domains[GYRE__DNS_MAX_DOMAINS][GYRE__DNS_NAME_BYTES];
    unsigned server_count, domain_count;
    unsigned ndots, timeout_ms, attempts;
    bool rotate, tcp_only;
} gyre__dns_settings;

/** Reads the text of a resolv.conf, which it changes and which may be NULL, and lays `options` over it. */
void gyre__dns_settings_parse(gyre__dns_settings *settings, char *text, const gyre_resolver_options *options);

/** One name on one line of the hosts file. */
typedef struct gyre__host {
    gyre__entry by_name, by_address;
    struct gyre__host *next, *last; /* With the same name, in the file's order. Only the first knows the last. */
    const char *name;
    struct sockaddr_in6 address; /* An IPv4 one is mapped. */
} gyre__host;

/** Zeroed, it is empty. */
typedef struct gyre__hosts {
    char *text;
    gyre__host *entries;
    size_t count;
    gyre__table by_name, by_address;
} gyre__hosts;

/** Reads `text`, which is from malloc or NULL, and owns it from then on, also after a failure. */
int gyre__hosts_parse(gyre__hosts *hosts, char *text);
void gyre__hosts_free(gyre__hosts *hosts);

/** Each finds the file's first match. `name` is in lower case. */
gyre__host *gyre__hosts_find_name(const gyre__hosts *hosts, const char *name);
gyre__host *gyre__hosts_find_address(const gyre__hosts *hosts, const gyre_address *address);

gyre_address gyre__host_address(const gyre__host *host);

static inline bool gyre__dns_is_ip(const gyre_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->size == sizeof address->ipv6;
    return address->any.sa_family == AF_INET && address->size == sizeof address->ipv4;
}

static inline void gyre__dns_set_port(gyre_address *address, uint16_t port)
{
    *(address->any.sa_family == AF_INET ? &address->ipv4.sin_port : &address->ipv6.sin6_port) = htons(port);
}

/** Turns ::ffff:a.b.c.d into a.b.c.d, and leaves any other address as it is. */
gyre_address gyre__dns_unmapped(const gyre_address *address);

/** Lowers ASCII letters, whatever the locale. */
void gyre__dns_lower(char *text);

#endif
