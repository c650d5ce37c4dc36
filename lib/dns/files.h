/* The contents of resolv.conf and the hosts file. As in glibc, a malformed line is skipped. */
#ifndef GYRE_DNS_FILES_H
#define GYRE_DNS_FILES_H

#include <gyre/dns.h>

enum {
    GYRE__DNS_PORT = 53,
    GYRE__DNS_NAME_BYTES = 256,
    GYRE__DNS_MAX_DOMAINS = 32,
    GYRE__DNS_MAX_ATTEMPTS = 5,
    GYRE__DNS_MAX_TIMEOUT_SECONDS = 30,
};

typedef struct gyre__dns_settings {
    gyre_address servers[GYRE_RESOLVER_SERVER_LIMIT];
    char domains[GYRE__DNS_MAX_DOMAINS][GYRE__DNS_NAME_BYTES]; /* The root is the empty string. */
    unsigned server_count, domain_count, ndots, attempts, timeout_seconds;
    bool rotate, tcp_only, edns, no_aaaa, no_tld_query;
} gyre__dns_settings;

/**
 * Rewrites `size` bytes, which a NUL follows, as a string for the parsers. Commas and no-break spaces
 * become spaces, and a NUL starts a comment.
 */
void gyre__dns_make_plain(char *text, size_t size);

/** Parses the text of a resolv.conf, which it changes and which may be NULL. `options` override the text. */
void gyre__dns_settings_parse(gyre__dns_settings *settings, char *text, const gyre_resolver_options *options);

/** One name on one line of the hosts file. Both strings are in the file's text. */
typedef struct gyre__host {
    const char *name, *address;
    struct in6_addr ip; /* An IPv4 address is mapped. */
} gyre__host;

/** `entries` is sorted by name and `by_address` by address, and each of them then by position in the file. */
typedef struct gyre__hosts {
    char *text;
    gyre__host *entries;
    gyre__host *by_address; /* Only the first of each run of entries that have the same address. */
    size_t text_bytes, count, address_count;
} gyre__hosts;

/** Fills in `hosts` from its `text`, which may be NULL. It is a gyre_job_fn, and fails only with -ENOMEM. */
gyre_result gyre__hosts_parse(void *hosts);
void gyre__hosts_free(gyre__hosts *hosts);

/** Finds the run of entries for a name in normal form. @return How many there are. */
size_t gyre__hosts_find_name(const gyre__hosts *hosts, const char *name, const gyre__host **first);

/** @return The file's first name for an address, or NULL. */
const char *gyre__hosts_find_address(const gyre__hosts *hosts, const struct in6_addr *ip);

/** Puts a name into normal form, which is lower case with no final dot. @return `name`. */
char *gyre__dns_normalize(char *name);

/** @return An IPv6 address as it is, or an IPv4 address mapped to IPv6. */
struct in6_addr gyre__dns_mapped(const gyre_address *address);

static inline bool gyre__dns_is_ip(const gyre_address *address)
{
    return address->any.sa_family == AF_INET6
               ? address->size == sizeof address->ipv6
               : address->any.sa_family == AF_INET && address->size == sizeof address->ipv4;
}

static inline void gyre__dns_set_port(gyre_address *address, uint16_t port)
{
    *(address->any.sa_family == AF_INET ? &address->ipv4.sin_port : &address->ipv6.sin6_port) = htons(port);
}

#endif
