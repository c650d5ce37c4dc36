/*
 * c-ares builds queries and expands compressed names. Its parsers for whole responses are not used, because its
 * releases differ in which records they accept, and the older ones do not give the TTL of a negative answer.
 */
#include "dns/message.h"

#include "base/util.h"

#include <stdlib.h>
#include <string.h>

/* Later releases of c-ares deprecate these calls, but the oldest supported release has no replacements. */
#define CARES_NO_DEPRECATED
#include <ares.h>

enum {
    EDNS_PAYLOAD_BYTES = 1200,
    MAX_TTL_SECONDS = 3600,
    MAX_NEGATIVE_TTL_SECONDS = 30,
    SOA_NUMBERS_BYTES = 20,
};

typedef struct reader {
    const unsigned char *start, *at, *end;
    int failure;                      /* Once it is set, every read gives zero or an empty name. */
    char owner[GYRE__DNS_NAME_BYTES]; /* The name asked for, and then the target of each alias in turn. */
} reader;

bool gyre__dns_is_host_text(const char *name)
{
    return name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.")] == '\0';
}

int gyre__dns_build(const gyre__dns_question *question, unsigned char query[NS_PACKETSZ])
{
    unsigned char *built = NULL;
    int size = 0;
    int error = ares_create_query(question->name, ns_c_in, question->type, question->id, 1, &built, &size,
                                  question->edns ? EDNS_PAYLOAD_BYTES : 0);
    if (error)
        return error == ARES_ENOMEM ? -ENOMEM : 0;
    memcpy(query, built, (size_t)size);
    ares_free_string(built);
    return size;
}

static uint32_t read_number(reader *self, int size)
{
    uint32_t number = 0;
    if (!self->failure && self->end - self->at < size)
        self->failure = GYRE__DNS_BAD_FORMAT;
    while (!self->failure && size-- > 0)
        number = number << 8 | *self->at++;
    return number;
}

/* If a name does not fit in `name` after escaping, it cannot be a host name, and is read as empty. */
static char *read_name(reader *self, char name[GYRE__DNS_NAME_BYTES])
{
    char *expanded = NULL;
    long size = 0;
    *name = '\0';
    int error =
        self->failure ? 0 : ares_expand_name(self->at, self->start, (int)(self->end - self->start), &expanded, &size);
    if (error)
        self->failure = error == ARES_ENOMEM ? -ENOMEM : GYRE__DNS_BAD_FORMAT;
    if (self->failure)
        return name;
    if (strlen(expanded) < GYRE__DNS_NAME_BYTES)
        memcpy(name, expanded, strlen(expanded) + 1);
    ares_free_string(expanded);
    self->at += size;
    return name;
}

static bool read_is_owner(reader *self)
{
    char name[GYRE__DNS_NAME_BYTES];
    return strcmp(gyre__dns_normalize(read_name(self, name)), self->owner) == 0;
}

static void append(reader *self, gyre__dns_answer *answer, const void *data, size_t size)
{
    unsigned char *grown = realloc(answer->data, answer->size + size);
    if (!grown) {
        self->failure = -ENOMEM;
        return;
    }
    answer->data = grown;
    memcpy(grown + answer->size, data, size);
    answer->size += size;
}

/* Names end up in logs and pages, so an invalid host name is refused, as in glibc. */
static void read_host_name(reader *self, gyre__dns_answer *answer)
{
    char name[GYRE__DNS_NAME_BYTES];
    if (gyre__dns_is_host_text(read_name(self, name)) && *name && *name != '-')
        append(self, answer, name, strlen(name) + 1);
    else if (!self->failure)
        self->failure = GYRE__DNS_BAD_FORMAT;
}

/*
 * Reads one record. With a `wanted_type` of 0, only its TTL counts.
 *
 * @return Whether it was an SOA record, which says how long a negative answer may be cached (RFC 2308).
 */
static bool read_record(reader *self, uint16_t wanted_type, gyre__dns_answer *answer)
{
    bool related = read_is_owner(self);
    uint32_t type = read_number(self, 2), class = read_number(self, 2), ttl = read_number(self, 4);
    uint32_t size = read_number(self, 2);
    if (self->failure || size > self->end - self->at) {
        self->failure = self->failure ?: GYRE__DNS_BAD_FORMAT;
        return false;
    }
    const unsigned char *next = self->at + size;
    bool is_soa = type == ns_t_soa && size > SOA_NUMBERS_BYTES;
    related = related && wanted_type && class == ns_c_in;
    if (is_soa) {
        self->at = next - NS_INT32SZ;
        ttl = (uint32_t)gyre__min(gyre__min(ttl, read_number(self, 4)), MAX_NEGATIVE_TTL_SECONDS);
    } else if (related && type == ns_t_cname) {
        gyre__dns_normalize(read_name(self, self->owner));
    } else if (related && type == wanted_type) {
        if (type == ns_t_ptr && answer->size == 0)
            read_host_name(self, answer);
        else if (type != ns_t_ptr && size == (type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ))
            append(self, answer, self->at, size);
    }
    answer->ttl_seconds = (uint32_t)gyre__min(answer->ttl_seconds, ttl > INT32_MAX ? 0 : ttl);
    self->at = next;
    return is_soa;
}

/* @return The outcome that the header alone decides, or 0. These are glibc's rules. */
static int outcome_of_header(const HEADER *header)
{
    if (header->rcode == ns_r_servfail)
        return GYRE__DNS_FAILED;
    if (header->rcode == ns_r_refused || header->rcode == ns_r_notimpl)
        return GYRE__DNS_REFUSED;
    if (header->tc)
        return GYRE__DNS_TRUNCATED;
    if (header->rcode == ns_r_noerror)
        return header->ancount || header->arcount || header->aa || header->ra ? 0 : GYRE__DNS_UNUSABLE;
    if (!header->qdcount)
        return GYRE__DNS_UNUSABLE;
    return header->rcode == ns_r_nxdomain ? 0 : GYRE__DNS_BAD_FORMAT;
}

static gyre__dns_answer read_records(reader *self, const HEADER *header, uint16_t type)
{
    gyre__dns_answer answer = {.ttl_seconds = MAX_TTL_SECONDS};
    for (unsigned i = ntohs(header->ancount); i > 0 && !self->failure; i--)
        read_record(self, header->rcode == ns_r_noerror ? type : 0, &answer);
    if (self->failure) {
        free(answer.data);
        return (gyre__dns_answer){.outcome = self->failure};
    }
    if (answer.size > 0)
        return answer;
    bool has_soa = false;
    for (unsigned i = ntohs(header->nscount); i > 0 && !self->failure; i--)
        has_soa |= read_record(self, 0, &answer);
    int outcome = header->rcode ? GYRE__DNS_NO_NAME : header->ancount ? GYRE__DNS_ONLY_ALIAS : GYRE__DNS_NO_DATA;
    return (gyre__dns_answer){.outcome = outcome, .ttl_seconds = has_soa ? answer.ttl_seconds : 0};
}

/* A server that reports an error may leave the question out. */
gyre__dns_answer gyre__dns_parse(const gyre__dns_question *question, const unsigned char *message, size_t size)
{
    HEADER header = {0};
    if (size >= NS_HFIXEDSZ)
        memcpy(&header, message, NS_HFIXEDSZ);
    if (!header.qr || ntohs(header.id) != question->id || (!header.qdcount && !header.rcode && !header.tc))
        return (gyre__dns_answer){.outcome = GYRE__DNS_UNRELATED};
    reader self = {.start = message, .at = message + NS_HFIXEDSZ, .end = message + size};
    memcpy(self.owner, question->name, strlen(question->name));
    if (header.qdcount && (ntohs(header.qdcount) != 1 || !read_is_owner(&self) ||
                           read_number(&self, 2) != question->type || read_number(&self, 2) != ns_c_in))
        return (gyre__dns_answer){.outcome = GYRE__DNS_UNRELATED};
    int outcome = outcome_of_header(&header);
    return outcome ? (gyre__dns_answer){.outcome = outcome} : read_records(&self, &header, question->type);
}
