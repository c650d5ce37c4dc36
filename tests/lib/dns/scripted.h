/* DNS servers on loopback whose behaviour a test chooses. They use no assertions, so a forked child can run them. */
#ifndef GYRE_TESTS_DNS_SCRIPTED_H
#define GYRE_TESTS_DNS_SCRIPTED_H

#include <gyre.h>

#include <arpa/nameser.h>
#include <pthread.h>

typedef enum behaviour {
    NO_NAME,
    ANSWER, /* The address depends on the name, and its last byte is the server's number. */
    NO_RECORDS,
    SERVER_FAILURE,
    REFUSAL,
    BARE_REFUSAL, /* With no question. */
    NOT_IMPLEMENTED,
    FORMAT_ERROR,
    BARE_FORMAT_ERROR,
    NO_RECURSION,
    NO_EDNS,   /* A format error with no question if the query has EDNS, and otherwise an answer. */
    TRUNCATED, /* The answer comes only over TCP. */
    NO_TCP,    /* As TRUNCATED, but the connection is closed with no answer. */
    ALIAS,
    DANGLING_ALIAS,
    STRAY_RECORD, /* The answer, after a record for another name. */
    FORGED_FIRST, /* Responses with another ID and for another name come before the answer. */
    CUT_RECORD,
    SILENCE,
    SLOW, /* The answer comes after 1.5 s. */
} behaviour;

/** The first rule that matches a query decides, and with none there is no such name. Zero matches anything. */
typedef struct rule {
    const char *name;
    behaviour behaviour;
    int type, server;
} rule;

enum {
    MAX_RULES = 48
};

typedef struct scripted_server {
    int number; /* From 1. */
    const rule *rules;
    size_t rule_count;
    uint32_t ttl_seconds;
    gyre_address address;
    _Atomic int query_count;
    int udp, tcp;
    pthread_t thread;
} scripted_server;

/** Starts a server on its `address`, whose port may be 0. @return Whether it could. */
bool start_scripted_server(scripted_server *server);
void stop_scripted_server(scripted_server *server);

#endif
