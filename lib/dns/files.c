/* Parsing resolv.conf and the hosts file. */
#include "dns/files.h"

#include "base/free.h"
#include "base/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_NDOTS = 15
};

void gyre__dns_make_plain(char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\0')
            text[i] = '#';
        else if (text[i] == ',')
            text[i] = ' ';
        else if (strncmp(text + i, "\u00a0", 2) == 0)
            text[i] = text[i + 1] = ' ';
    }
}

/* Cuts the next line off `text`. Joining files can leave a byte order mark at the start of any line. */
static char *take_line(char **text, const char *comment_marks)
{
    char *line = strsep(text, "\r\n");
    if (!line)
        return NULL;
    line[strcspn(line, comment_marks)] = '\0';
    return strncmp(line, "\xef\xbb\xbf", 3) == 0 ? line + 3 : line;
}

static char *take_word(char **line)
{
    return strtok_r(NULL, " \t\v\f", line);
}

char *gyre__dns_normalize(char *name)
{
    char *at = name;
    for (; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    if (at > name && at[-1] == '.')
        at[-1] = '\0';
    return name;
}

static void read_server(gyre__dns_settings *self, const char *word)
{
    if (self->server_count < GYRE__COUNT(self->servers) &&
        gyre_address_parse(word, GYRE__DNS_PORT, &self->servers[self->server_count]) == 0)
        self->server_count++;
}

/* A line with no domain leaves the list as it is. */
static void read_domains(gyre__dns_settings *self, char *line, unsigned limit)
{
    char *word = NULL;
    for (unsigned i = 0; i < limit && (word = take_word(&line)); self->domain_count = ++i)
        snprintf(self->domains[i], GYRE__DNS_NAME_BYTES, "%s", gyre__dns_normalize(word + (*word == '.')));
}

static void read_number(const char *word, const char *prefix, unsigned min, unsigned max, unsigned *number)
{
    size_t size = strlen(prefix);
    if (strncmp(word, prefix, size) == 0 && word[size] >= '0' && word[size] <= '9')
        *number = (unsigned)gyre__max(gyre__min(strtoul(word + size, NULL, 10), max), min);
}

static void read_options(gyre__dns_settings *self, char *line)
{
    for (char *word; (word = take_word(&line));) {
        read_number(gyre__dns_normalize(word), "ndots:", 0, MAX_NDOTS, &self->ndots);
        read_number(word, "attempts:", 1, GYRE__DNS_MAX_ATTEMPTS, &self->attempts);
        read_number(word, "timeout:", 1, GYRE__DNS_MAX_TIMEOUT_SECONDS, &self->timeout_seconds);
        self->rotate |= strcmp(word, "rotate") == 0;
        self->tcp_only |= strcmp(word, "use-vc") == 0;
        self->edns |= strcmp(word, "edns0") == 0;
        self->no_aaaa |= strcmp(word, "no-aaaa") == 0;
        self->no_tld_query |= strcmp(word, "no-tld-query") == 0 || strcmp(word, "no_tld_query") == 0;
    }
}

static void read_setting(gyre__dns_settings *self, const char *keyword, char *rest)
{
    if (strcmp(keyword, "nameserver") == 0)
        read_server(self, take_word(&rest));
    else if (strcmp(keyword, "search") == 0 || strcmp(keyword, "domain") == 0)
        read_domains(self, rest, *keyword == 'd' ? 1 : GYRE__DNS_MAX_DOMAINS);
    else if (strcmp(keyword, "options") == 0)
        read_options(self, rest);
}

static void read_variable(gyre__dns_settings *self, const char *keyword, const char *variable)
{
    char value[GYRE__DNS_MAX_DOMAINS * GYRE__DNS_NAME_BYTES];
    snprintf(value, sizeof value, "%s", secure_getenv(variable) ?: "");
    gyre__dns_make_plain(value, strlen(value));
    read_setting(self, keyword, value);
}

void gyre__dns_settings_parse(gyre__dns_settings *self, char *text, const gyre_resolver_options *options)
{
    *self = (gyre__dns_settings){.ndots = 1, .timeout_seconds = 5, .attempts = 2};
    char host[GYRE__DNS_NAME_BYTES] = "";
    if (gethostname(host, sizeof host - 1) == 0 && strchr(host, '.'))
        read_domains(self, strchr(host, '.') + 1, 1);
    for (char *line, *keyword; (line = take_line(&text, "#;"));)
        if ((keyword = take_word(&line)))
            read_setting(self, gyre__dns_normalize(keyword), line);
    if (!options->resolv_conf_path) {
        read_variable(self, "search", "LOCALDOMAIN");
        read_variable(self, "options", "RES_OPTIONS");
    }
    self->attempts = options->attempts ?: self->attempts;
    self->server_count = (unsigned)options->server_count ?: self->server_count;
    for (size_t i = 0; i < options->server_count; i++)
        self->servers[i] = options->servers[i];
    if (self->server_count == 0)
        read_server(self, "127.0.0.1");
}

struct in6_addr gyre__dns_mapped(const gyre_address *address)
{
    struct in6_addr mapped = {.s6_addr32 = {0, 0, htonl(UINT16_MAX), address->ipv4.sin_addr.s_addr}};
    return address->any.sa_family == AF_INET6 ? address->ipv6.sin6_addr : mapped;
}

static int compare_hosts(const void *first, const void *second)
{
    const gyre__host *a = first, *b = second;
    return strcmp(a->name, b->name) ?: (a->name > b->name) - (a->name < b->name);
}

static int compare_addresses(const void *first, const void *second)
{
    const gyre__host *a = first, *b = second;
    return memcmp(&a->ip, &b->ip, sizeof a->ip) ?: (a->name > b->name) - (a->name < b->name);
}

/* The entries must still be in the file's order. A blocking list repeats one address, which is kept once. */
static int index_addresses(gyre__hosts *self)
{
    if (!(self->by_address = calloc(self->count + 1, sizeof *self->by_address)))
        return -ENOMEM;
    for (size_t i = 0; i < self->count; i++)
        if (i == 0 || !IN6_ARE_ADDR_EQUAL(&self->entries[i].ip, &self->entries[i - 1].ip))
            self->by_address[self->address_count++] = self->entries[i];
    qsort(self->by_address, self->address_count, sizeof *self->by_address, compare_addresses);
    return 0;
}

gyre_result gyre__hosts_parse(void *hosts)
{
    gyre__hosts *self = hosts;
    gyre__dns_make_plain(self->text, self->text_bytes);
    size_t blank_count = 0; /* Each name follows a blank, so the number of blanks bounds the number of entries. */
    for (const char *at = self->text; at && *at; at++)
        blank_count += (unsigned char)*at <= ' ';
    if (!(self->entries = calloc(blank_count + 1, sizeof *self->entries)))
        return (gyre_result){.status = -ENOMEM};
    for (char *text = self->text, *line; (line = take_line(&text, "#"));) {
        gyre_address address;
        const char *word = take_word(&line);
        if (word && gyre_address_parse(word, 0, &address) == 0)
            for (char *name; (name = take_word(&line));)
                self->entries[self->count++] =
                    (gyre__host){gyre__dns_normalize(name), word, gyre__dns_mapped(&address)};
    }
    int status = index_addresses(self);
    qsort(self->entries, self->count, sizeof *self->entries, compare_hosts);
    return (gyre_result){.status = status};
}

void gyre__hosts_free(gyre__hosts *self)
{
    gyre__free(self->entries, self->count * sizeof *self->entries);
    gyre__free(self->by_address, self->address_count * sizeof *self->by_address);
    free(self->text);
    *self = (gyre__hosts){0};
}

size_t gyre__hosts_find_name(const gyre__hosts *self, const char *name, const gyre__host **first)
{
    size_t start = 0, end = self->count;
    while (start < end) {
        size_t middle = start + (end - start) / 2;
        if (strcmp(self->entries[middle].name, name) < 0)
            start = middle + 1;
        else
            end = middle;
    }
    while (end < self->count && strcmp(self->entries[end].name, name) == 0)
        end++;
    *first = self->entries + start;
    return end - start;
}

const char *gyre__hosts_find_address(const gyre__hosts *self, const struct in6_addr *ip)
{
    const char *name = NULL;
    for (size_t start = 0, end = self->address_count; start < end;) {
        size_t middle = start + (end - start) / 2;
        int order = memcmp(&self->by_address[middle].ip, ip, sizeof *ip);
        if (order == 0)
            name = self->by_address[middle].name;
        if (order < 0)
            start = middle + 1;
        else
            end = middle;
    }
    return name;
}
