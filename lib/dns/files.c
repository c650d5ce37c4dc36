/* Parsing resolv.conf and the hosts file. */
#include "dns/files.h"

#include "base/list.h"
#include "base/util.h"

#include <gyre/timer.h>

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_SECONDS = 5,
    DEFAULT_ATTEMPTS = 2,
    MAX_NDOTS = 15,
};

static char *skip_byte_order_mark(char *text)
{
    return text && strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

/* Each cuts a piece off the front of a text. @return NULL at its end. */
static char *take_line(char **text, const char *comment_marks)
{
    char *line = strsep(text, "\n");
    if (line)
        line[strcspn(line, comment_marks)] = '\0';
    return line;
}

static char *take_word(char **line)
{
    char *word = NULL;
    while ((word = strsep(line, GYRE__DNS_BLANKS)) && *word == '\0')
        continue;
    return word;
}

void gyre__dns_lower(char *text)
{
    for (; *text; text++)
        if (*text >= 'A' && *text <= 'Z')
            *text += 'a' - 'A';
}

static void read_server(gyre__dns_settings *self, const char *word)
{
    if (self->server_count < GYRE__COUNT(self->servers) &&
        gyre_address_parse(word, GYRE__DNS_PORT, &self->servers[self->server_count]) == 0)
        self->server_count++;
}

static void read_domains(gyre__dns_settings *self, char *line)
{
    self->domain_count = 0;
    for (char *word; (word = take_word(&line)) && self->domain_count < GYRE__DNS_MAX_DOMAINS;)
        if (strlen(word) < GYRE__DNS_NAME_BYTES && *word != '.')
            snprintf(self->domains[self->domain_count++], GYRE__DNS_NAME_BYTES, "%s", word);
}

static bool read_number(const char *word, const char *prefix, unsigned min, unsigned max, unsigned *number)
{
    size_t size = strlen(prefix);
    if (strncasecmp(word, prefix, size) != 0 || word[size] < '0' || word[size] > '9')
        return false;
    *number = (unsigned)gyre__max(gyre__min(strtoul(word + size, NULL, 10), max), min);
    return true;
}

static void read_options(gyre__dns_settings *self, char *line)
{
    for (char *word; (word = take_word(&line));) {
        read_number(word, "ndots:", 0, MAX_NDOTS, &self->ndots);
        read_number(word, "attempts:", 1, GYRE__DNS_MAX_ATTEMPTS, &self->attempts);
        if (read_number(word, "timeout:", 1, GYRE__DNS_MAX_TIMEOUT_SECONDS, &self->timeout_ms))
            self->timeout_ms *= 1000;
        self->rotate |= strcasecmp(word, "rotate") == 0;
        self->tcp_only |= strcasecmp(word, "use-vc") == 0;
    }
}

static void read_setting(gyre__dns_settings *self, char *line)
{
    const char *keyword = take_word(&line);
    if (!keyword)
        return;
    if (strcasecmp(keyword, "nameserver") == 0)
        read_server(self, take_word(&line));
    else if (strcasecmp(keyword, "search") == 0 || strcasecmp(keyword, "domain") == 0)
        read_domains(self, line);
    else if (strcasecmp(keyword, "options") == 0)
        read_options(self, line);
}

static void apply_options(gyre__dns_settings *self, const gyre_resolver_options *options)
{
    if (options->server_count > 0)
        self->server_count = (unsigned)options->server_count;
    for (size_t i = 0; i < options->server_count; i++)
        self->servers[i] = options->servers[i];
    if (options->timeout_ns)
        self->timeout_ms = (unsigned)((options->timeout_ns + GYRE_MILLISECOND - 1) / GYRE_MILLISECOND);
    if (options->attempts)
        self->attempts = options->attempts;
}

void gyre__dns_settings_parse(gyre__dns_settings *self, char *text, const gyre_resolver_options *options)
{
    *self =
        (gyre__dns_settings){.ndots = 1, .timeout_ms = DEFAULT_TIMEOUT_SECONDS * 1000, .attempts = DEFAULT_ATTEMPTS};
    char host[GYRE__DNS_NAME_BYTES] = "";
    if (gethostname(host, sizeof host - 1) == 0 && strchr(host, '.'))
        read_domains(self, strchr(host, '.') + 1);
    text = skip_byte_order_mark(text);
    for (char *line; (line = take_line(&text, "#;"));)
        read_setting(self, line);
    apply_options(self, options);
    if (self->server_count == 0)
        read_server(self, "127.0.0.1");
}

static struct sockaddr_in6 mapped(const gyre_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->ipv6;
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
    ipv6.sin6_addr.s6_addr16[5] = UINT16_MAX;
    ipv6.sin6_addr.s6_addr32[3] = address->ipv4.sin_addr.s_addr;
    return ipv6;
}

gyre_address gyre__dns_unmapped(const gyre_address *address)
{
    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->ipv6.sin6_addr))
        return *address;
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_addr.s_addr = address->ipv6.sin6_addr.s6_addr32[3]};
    return (gyre_address){.size = sizeof ipv4, .ipv4 = ipv4};
}

gyre_address gyre__host_address(const gyre__host *host)
{
    return gyre__dns_unmapped(&(gyre_address){.size = sizeof host->address, .ipv6 = host->address});
}

gyre__host *gyre__hosts_find_name(const gyre__hosts *self, const char *name)
{
    uint64_t hash = gyre__hash_bytes(name, strlen(name));
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&self->by_name, hash, entry));)
        if (strcmp(GYRE__OWNER(entry, gyre__host, by_name)->name, name) == 0)
            return GYRE__OWNER(entry, gyre__host, by_name);
    return NULL;
}

gyre__host *gyre__hosts_find_address(const gyre__hosts *self, const gyre_address *address)
{
    struct in6_addr wanted = mapped(address).sin6_addr;
    uint64_t hash = gyre__hash_bytes(&wanted, sizeof wanted);
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&self->by_address, hash, entry));)
        if (IN6_ARE_ADDR_EQUAL(&GYRE__OWNER(entry, gyre__host, by_address)->address.sin6_addr, &wanted))
            return GYRE__OWNER(entry, gyre__host, by_address);
    return NULL;
}

static int add_host(gyre__hosts *self, const gyre_address *address, char *name)
{
    gyre__dns_lower(name);
    size_t size = strlen(name);
    if (name[size - 1] == '.')
        name[--size] = '\0';
    gyre__host *host = &self->entries[self->count++];
    *host = (gyre__host){.last = host, .name = name, .address = mapped(address)};
    const struct in6_addr *key = &host->address.sin6_addr;
    if (!gyre__hosts_find_address(self, address) &&
        gyre__table_insert(&self->by_address, &host->by_address, gyre__hash_bytes(key, sizeof *key)) < 0)
        return -ENOMEM;
    gyre__host *first = gyre__hosts_find_name(self, name);
    if (!first)
        return gyre__table_insert(&self->by_name, &host->by_name, gyre__hash_bytes(name, size));
    first->last->next = host;
    first->last = host;
    return 0;
}

static size_t count_words(const char *text)
{
    size_t count = 0;
    for (; text && *(text += strspn(text, GYRE__DNS_BLANKS)); text += strcspn(text, GYRE__DNS_BLANKS))
        count++;
    return count;
}

int gyre__hosts_parse(gyre__hosts *self, char *text)
{
    *self = (gyre__hosts){.text = text};
    self->entries = calloc(count_words(text) + 1, sizeof *self->entries);
    int status = self->entries ? 0 : -ENOMEM;
    text = skip_byte_order_mark(text);
    for (char *line; status == 0 && (line = take_line(&text, "#"));) {
        gyre_address address;
        if (gyre_address_parse(take_word(&line), 0, &address) == 0)
            for (char *name; status == 0 && (name = take_word(&line));)
                status = add_host(self, &address, name);
    }
    return status;
}

void gyre__hosts_free(gyre__hosts *self)
{
    gyre__table_free(&self->by_name);
    gyre__table_free(&self->by_address);
    free(self->entries);
    free(self->text);
    *self = (gyre__hosts){0};
}
