/* Loopback connections for tests. */
#ifndef GYRE_TESTS_NET_H
#define GYRE_TESTS_NET_H

#include "support/fixture.h"

gyre_address loopback(uint16_t port);

/** Listens on a free loopback port, and tells its address. */
gyre_listener *listen_on_loopback(gyre_address *address);

/** A blocking socket connected to `address`. */
int connect_plainly(const gyre_address *address);

/** Two streams on `loop`, connected to each other over TCP. */
void stream_pair(gyre_stream **a, gyre_stream **b);

/** A stream on `loop`, connected over TCP to the blocking socket `peer`. */
gyre_stream *stream_with_peer(int *peer);

/** Closes a stream and waits for that. @return The status that close reported. */
int close_stream(gyre_stream *stream);

/** Reads exactly `text`, or exactly `size` bytes of the pattern, leaving what follows unread. */
void expect_text(gyre_stream *stream, const char *text);
void expect_pattern_from(gyre_stream *stream, uint64_t size, uint64_t offset);
void expect_end(gyre_stream *stream);
void expect_reset(gyre_stream *stream);

/** A loopback socket of `type` that holds a free port, which a server with SO_REUSEADDR can still take. */
int reserve_port(int type, gyre_address *address);

#endif
