/* A client's connection to the server under test, plain or TLS. Any failure ends the program. */
#ifndef GYRE_BENCH_WIRE_H
#define GYRE_BENCH_WIRE_H

#include <stdbool.h>
#include <stddef.h>

typedef struct wire {
    int fd;
    struct ssl_st *tls;
} wire;

wire wire_open(void);
void wire_close(wire *self);

/** These never wait. @return How many bytes moved. */
size_t wire_send(wire *self, const void *data, size_t size);
size_t wire_receive(wire *self, void *data, size_t size);

/** @return Whether bytes wait here, where epoll does not see them. */
bool wire_holds_more(const wire *self);

#endif
