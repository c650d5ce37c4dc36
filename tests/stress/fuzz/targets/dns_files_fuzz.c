/* Every entry of a hosts file is found by name and by address, settings stay in range, and CRLF changes nothing. */
#include "dns/files.h"
#include "fuzz.h"

static char *with_crlf(const char *text)
{
    char *copy = malloc(2 * strlen(text) + 1), *at = copy;
    for (; *text; *at++ = *text++)
        if (*text == '\n')
            *at++ = '\r';
    *at = '\0';
    return copy;
}

static void check_hosts(const char *text)
{
    gyre__hosts hosts = {.text = strdup(text)}, other = {.text = with_crlf(text)};
    assert(gyre__hosts_parse(&hosts).status == 0 && gyre__hosts_parse(&other).status == 0);
    assert(hosts.count == other.count);
    for (size_t i = 0; i < hosts.count; i++) {
        const gyre__host *host = &hosts.entries[i], *first = NULL;
        assert(strcmp(host->name, other.entries[i].name) == 0 && !strpbrk(host->name, " \t\r\n#AZ"));
        size_t count = gyre__hosts_find_name(&hosts, host->name, &first);
        assert(first <= host && host < first + count);
        const char *name = gyre__hosts_find_address(&hosts, &host->ip);
        assert(name && name <= host->name);
    }
    gyre__hosts_free(&hosts);
    gyre__hosts_free(&other);
}

static void check_settings(const char *text)
{
    static gyre__dns_settings settings, other;
    TEXT *plain = strdup(text);
    TEXT *crlf = with_crlf(text);
    gyre__dns_settings_parse(&settings, plain, &(gyre_resolver_options){0});
    gyre__dns_settings_parse(&other, crlf, &(gyre_resolver_options){0});
    assert(settings.server_count >= 1 && settings.server_count <= GYRE_RESOLVER_SERVER_LIMIT);
    assert(settings.attempts >= 1 && settings.attempts <= GYRE__DNS_MAX_ATTEMPTS);
    assert(settings.timeout_seconds >= 1 && settings.timeout_seconds <= GYRE__DNS_MAX_TIMEOUT_SECONDS);
    assert(settings.server_count == other.server_count && settings.ndots == other.ndots);
    assert(settings.domain_count <= GYRE__DNS_MAX_DOMAINS && settings.domain_count == other.domain_count);
    for (unsigned i = 0; i < settings.domain_count; i++)
        assert(strcmp(settings.domains[i], other.domains[i]) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    TEXT *text = memcpy(calloc(size + 1, 1), data, size);
    gyre__dns_make_plain(text, size);
    check_hosts(text);
    check_settings(text);
    return 0;
}
