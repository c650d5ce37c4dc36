#include "lib/dns/scripted.h"

#include <poll.h>
#include <resolv.h>
#include <string.h>
#include <unistd.h>

typedef struct message {
    union {
        HEADER header;
        unsigned char bytes[1024];
    };
    size_t size;
} message;

static void put(message *self, const void *data, size_t size)
{
    memcpy(self->bytes + self->size, data, size);
    self->size += size;
}

static void put_record(message *self, const char *name, int type, uint32_t ttl, const void *data, size_t size)
{
    self->size += dn_comp(name, self->bytes + self->size, 256, NULL, NULL);
    put(self, (uint16_t[]){htons(type), htons(ns_c_in), htons(ttl >> 16), htons(ttl), htons(size)}, 10);
    put(self, data, size);
    if (type == ns_t_soa)
        self->header.nscount = htons(1);
    else
        self->header.ancount = htons(ntohs(self->header.ancount) + 1);
}

static void put_answer(const scripted_server *self, message *response, const char *name, int type)
{
    unsigned char hash = 0;
    for (const char *at = name; *at; at++)
        hash = hash * 31 + *at;
    unsigned char ipv4[] = {127, 1, hash, self->number}, ipv6[16] = {0x20, 1, 0x0d, 0xb8, [14] = hash, self->number};
    if (type == ns_t_ptr)
        put_record(response, name, type, self->ttl_seconds, "\4Host\4test", 11);
    else
        put_record(response, name, type, self->ttl_seconds, type == ns_t_a ? ipv4 : ipv6, type == ns_t_a ? 4 : 16);
}

static behaviour choose(const scripted_server *self, const char *name, int type)
{
    for (const rule *at = self->rules; at < self->rules + self->rule_count; at++)
        if ((!at->name || strcmp(at->name, name) == 0) && (!at->type || at->type == type) &&
            (!at->server || at->server == self->number))
            return at->behaviour;
    return NO_NAME;
}

static void put_records(const scripted_server *self, message *response, behaviour chosen, const char *name, int type)
{
    static const unsigned char soa[22] = {[20] = 1};
    if (chosen == NO_NAME || chosen == NO_RECORDS)
        put_record(response, "test", ns_t_soa, self->ttl_seconds, soa, sizeof soa);
    if (chosen == ALIAS || chosen == DANGLING_ALIAS)
        put_record(response, name, ns_t_cname, self->ttl_seconds, "\6Target\4test", 13);
    if (chosen == ALIAS || chosen == STRAY_RECORD)
        put_answer(self, response, "target.test", type);
    if (chosen == ANSWER || chosen == STRAY_RECORD || chosen == FORGED_FIRST || chosen == CUT_RECORD || chosen == SLOW)
        put_answer(self, response, name, type);
    response->size -= chosen == CUT_RECORD;
}

/* Turns a query into its response. */
static behaviour respond(scripted_server *self, message *both, bool tcp)
{
    static const int codes[SLOW + 1] = {
        [NO_NAME] = NXDOMAIN,          [SERVER_FAILURE] = SERVFAIL, [REFUSAL] = REFUSED,
        [BARE_REFUSAL] = REFUSED,      [NOT_IMPLEMENTED] = NOTIMP,  [FORMAT_ERROR] = FORMERR,
        [BARE_FORMAT_ERROR] = FORMERR,
    };
    char name[NS_MAXDNAME];
    both->size =
        NS_HFIXEDSZ + 4 + dn_expand(both->bytes, both->bytes + both->size, both->bytes + 12, name, sizeof name);
    int type = both->bytes[both->size - 3];
    behaviour chosen = choose(self, name, type);
    if (chosen == NO_EDNS || (chosen == TRUNCATED && tcp))
        chosen = chosen == NO_EDNS && both->header.arcount ? BARE_FORMAT_ERROR : ANSWER;
    bool bare = chosen == BARE_REFUSAL || chosen == BARE_FORMAT_ERROR;
    both->header = (HEADER){.id = both->header.id,
                            .qr = 1,
                            .rd = 1,
                            .ra = chosen != NO_RECURSION,
                            .tc = chosen == TRUNCATED || chosen == NO_TCP,
                            .rcode = codes[chosen],
                            .qdcount = htons(!bare)};
    both->size = bare ? NS_HFIXEDSZ : both->size;
    put_records(self, both, chosen, name, type);
    self->query_count++;
    if (chosen == SLOW)
        usleep(1500000);
    return chosen;
}

/* @return false at the empty datagram that stops the server. */
static bool serve_datagram(scripted_server *self)
{
    gyre_address from = {.size = sizeof from.local};
    message both;
    both.size = recvfrom(self->udp, both.bytes, NS_PACKETSZ, 0, &from.any, &from.size);
    if (both.size == 0)
        return false;
    behaviour chosen = respond(self, &both, false);
    for (int i = 0; chosen == FORGED_FIRST && i < 2; i++) {
        message forged = both;
        forged.bytes[i ? NS_HFIXEDSZ + 1 : 0] ^= 2;
        forged.bytes[forged.size - 1] = 66;
        sendto(self->udp, forged.bytes, forged.size, 0, &from.any, from.size);
    }
    if (chosen != SILENCE)
        sendto(self->udp, both.bytes, both.size, 0, &from.any, from.size);
    return true;
}

static bool serve_connection(scripted_server *self, int fd)
{
    uint16_t length = 0;
    message both;
    if (recv(fd, &length, 2, MSG_WAITALL) != 2 || recv(fd, both.bytes, ntohs(length), MSG_WAITALL) != ntohs(length))
        return false;
    both.size = ntohs(length);
    behaviour chosen = respond(self, &both, true);
    if (chosen == SILENCE || chosen == NO_TCP)
        return chosen == SILENCE;
    length = htons(both.size);
    return send(fd, &length, 2, MSG_NOSIGNAL | MSG_MORE) > 0 && send(fd, both.bytes, both.size, MSG_NOSIGNAL) > 0;
}

static void *serve(void *arg)
{
    scripted_server *self = arg;
    struct pollfd fds[16] = {{self->udp, POLLIN, 0}, {self->tcp, POLLIN, 0}};
    int count = 2;
    while (poll(fds, count, -1) > 0 && (!fds[0].revents || serve_datagram(self))) {
        for (int i = count - 1; i >= 2; i--)
            if (fds[i].revents && !serve_connection(self, fds[i].fd)) {
                close(fds[i].fd);
                fds[i] = fds[--count];
            }
        if (fds[1].revents && count < 16)
            fds[count++] = (struct pollfd){accept(self->tcp, NULL, NULL), POLLIN, 0};
    }
    while (count > 0)
        close(fds[--count].fd);
    return NULL;
}

/* The port that was free for TCP may be taken for UDP. */
bool start_scripted_server(scripted_server *self)
{
    for (int tries = 0; tries < 5; tries++) {
        gyre_address address = self->address;
        self->tcp = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        self->udp = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (bind(self->tcp, &address.any, address.size) == 0 && listen(self->tcp, 16) == 0 &&
            getsockname(self->tcp, &address.any, &address.size) == 0 &&
            bind(self->udp, &address.any, address.size) == 0) {
            self->address = address;
            return pthread_create(&self->thread, NULL, serve, self) == 0;
        }
        close(self->tcp);
        close(self->udp);
    }
    return false;
}

void stop_scripted_server(scripted_server *self)
{
    sendto(self->udp, "", 0, 0, &self->address.any, self->address.size);
    pthread_join(self->thread, NULL);
}
