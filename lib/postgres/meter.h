/*
 * Counts the bytes that libpq reads from its socket. libpq does not show a result until it is complete, so only the
 * kernel can tell how large one has grown.
 */
#ifndef GYRE_POSTGRES_METER_H
#define GYRE_POSTGRES_METER_H

#include <stdbool.h>
#include <stdint.h>

/** Zero it to stop it. */
typedef struct gyre__meter {
    bool running;
    uint64_t bytes; /* For TCP, the kernel's count at the start. Otherwise, the count so far. */
} gyre__meter;

/** The first call starts the meter. @return How many bytes have been read since then, or somewhat fewer. */
uint64_t gyre__meter_read(gyre__meter *meter, int fd, bool is_tcp);

#endif
