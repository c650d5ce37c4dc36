/* Building DNS queries and parsing their responses. Nothing here does any I/O. */
#ifndef GYRE_DNS_MESSAGE_H
#define GYRE_DNS_MESSAGE_H

#include "dns/files.h"

#include <arpa/nameser.h>

/** The outcomes of a query, apart from 0 for success and negative errnos. */
enum {
    GYRE__DNS_NO_NAME = 1,
    GYRE__DNS_NO_DATA,    /* The name exists, but has no record of this type. */
    GYRE__DNS_ONLY_ALIAS, /* The name is an alias of one that has no record of this type. */
    GYRE__DNS_BAD_FORMAT, /* The server could not read the query, or its response is malformed. */
    /* After any of the following outcomes, a retry may succeed. */
    GYRE__DNS_FAILED,
    GYRE__DNS_REFUSED,
    GYRE__DNS_UNUSABLE, /* The server cannot be reached, or does not recurse. */
    GYRE__DNS_TRUNCATED,
    GYRE__DNS_UNRELATED, /* The message is not a response to this query. */
};

typedef struct gyre__dns_question {
    const char *name; /* In normal form. */
    uint16_t type, id;
    bool edns;
} gyre__dns_question;

typedef struct gyre__dns_answer {
    int outcome;
    uint32_t ttl_seconds;
    size_t size;
    unsigned char *data; /* From malloc: IP addresses end to end, or a name with its NUL. */
} gyre__dns_answer;

/** Whether `name` has only the letters, digits and "-_." that a host's name can have. */
bool gyre__dns_is_host_text(const char *name);

/** @return The size of the query, 0 if DNS can hold no such name, or -ENOMEM. */
int gyre__dns_build(const gyre__dns_question *question, unsigned char query[NS_PACKETSZ]);
gyre__dns_answer gyre__dns_parse(const gyre__dns_question *question, const unsigned char *message, size_t size);

#endif
