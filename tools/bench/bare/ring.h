/* The floor's server: a ring that answers each receive. It trusts the load to take turns. */
#ifndef GYRE_BENCH_BARE_RING_H
#define GYRE_BENCH_BARE_RING_H

#include "bench/bare/workloads.h"

#include <liburing.h>

enum {
    MAX_DESCRIPTORS = 1024 /* For services that keep something for each connection. */
};

typedef union tag {
    uint64_t user_data;
    struct {
        enum {
            ACCEPT,
            RECEIVE,
            LINK, /* Reports only a failure. */
            SEND_PART,
            SEND,
            CLOSE
        } step : 16;
        uint16_t buffer;
        int fd;
    };
} tag;

/** Queues the answer to what was received. Its last request carries `sent`, which frees the buffer. */
typedef void answer_fn(tag sent, const char *data, size_t size);

typedef struct service {
    unsigned buffer_bytes;
    bool streaming; /* A message takes many sends, so the next receive waits for the last send. */
    answer_fn *answer;
    void (*send_more)(tag sent); /* After a SEND_PART. */
    void (*on_accept)(int fd);   /* May be NULL. */
    void (*after_batch)(void);   /* After each batch of completions. May be NULL. */
} service;

void serve_on_ring(service chosen);
struct io_uring_sqe *next_request(tag what);

/** Frees a receive's buffer, for an answer that does not use `sent`. */
void offer_buffer(uint16_t buffer);

/** Sends with no completion. The bytes must stay as they are until the peer has answered them. */
void send_and_forget(int fd, const void *data, size_t size);

/** Submits what is queued, and sleeps while input gathers. */
void submit_and_pause(unsigned pause_us);

/** @return A socket to $BACKEND_PORT, whose input also goes to `answer`. */
int connect_to_backend(void);

/** The kernel copies faster to and from aligned memory, and faster still on huge pages. */
void *map_pages(size_t size);

/** @return The whole HTTP reply for each of the row's files. */
const struct iovec *prepare_replies(void);

#endif
