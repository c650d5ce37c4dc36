/* The driver of streams that are a descriptor. */
#ifndef GYRE_FD_DESCRIPTOR_H
#define GYRE_FD_DESCRIPTOR_H

#include "mount/mount.h"
#include "stream/writer.h"

typedef enum gyre__descriptor_kind {
    GYRE__TCP,
    GYRE__UNIX,          /* One that gyre made, which no other process shares. */
    GYRE__SHARED_SOCKET, /* Any other. Closing may not shut it down, since that would reach every copy. */
    GYRE__PIPE,
    GYRE__DEVICE,
    GYRE__FILE,
} gyre__descriptor_kind;

typedef struct gyre__descriptor {
    int fd;
    gyre__request receiving, sending;
    uint8_t kind;
    bool more_input : 1;        /* The kernel said so with the last bytes. */
    bool has_read : 1;          /* Bytes have arrived, so a FIFO has had a writer. */
    bool releasing : 1;         /* The last stage of closing has begun. */
    bool standard : 1;          /* A copy of 0, 1 or 2, which other processes go on using. */
    bool shares_position : 1;   /* It is a file whose position others write at too. */
    bool checked_for_reset : 1; /* Since the receive in flight began. */
    bool has_backlog : 1;       /* See gyre__descriptor_set_backlog(). */
    bool resets_on_exit : 1;    /* SO_LINGER is set because of that backlog, and not by the user. */
    bool has_inbox : 1;
    bool has_saved_mode : 1;
    uint8_t bulk_reads : 3; /* Input has piled up, so this many more reads of TCP take one larger buffer each. */
} gyre__descriptor;

_Static_assert(sizeof(gyre_stream) + sizeof(gyre__descriptor) <= 208,
               "with its row in the request table, an idle connection must stay under libuv's 248 bytes");

/** Makes a stream of `fd`, and on success owns it. */
int gyre__descriptor_create(gyre_loop *loop, int fd, gyre__descriptor_kind kind, gyre_stream **stream);

/** As gyre_stream_adopt(), which must assume that `fd` has copies. */
int gyre__descriptor_adopt(gyre_loop *loop, int fd, bool may_have_copies, gyre_stream **stream);

/** @return The kind of a connection that gyre accepts or makes in an address family. */
gyre__descriptor_kind gyre__descriptor_kind_of(int family);

/** @return The kind of any open descriptor, or a negative errno if it cannot be a stream. */
int gyre__descriptor_classify(int fd);

/** @return The state of a stream, or NULL if it has another driver. */
gyre__descriptor *gyre__descriptor_under(gyre_stream *stream);

/** @return The socket that a stream writes straight to, or -1. */
int gyre__descriptor_socket(gyre_stream *stream);

/** Has a stream keep each write of up to PIPE_BUF bytes whole, because others write to its descriptor too. */
void gyre__descriptor_write_atomically(gyre_stream *stream);

/** Starts a request on the stream's descriptor, in a way that cannot block the loop if that is a file. */
void gyre__descriptor_start(gyre_stream *stream, gyre__request *request, const gyre__sqe *sqe,
                            gyre__complete_fn *complete);

/** Ends a send or a splice with the kernel's result. */
void gyre__descriptor_end_send(gyre_stream *stream, int result);

/** Keeps a receive in flight. While the stream closes, what it brings is dropped. */
void gyre__descriptor_receive(gyre_stream *stream);

static inline gyre__descriptor *gyre__descriptor_of(gyre_stream *stream)
{
    return (gyre__descriptor *)stream->state;
}

static inline bool gyre__descriptor_is_socket(const gyre__descriptor *self)
{
    return self->kind <= GYRE__SHARED_SOCKET;
}

/* peer.c */

/** @return How many bytes the kernel has accepted that the peer has not yet taken. A FIN counts as one. */
uint64_t gyre__descriptor_untaken_bytes(gyre_stream *stream);

/** @return The poll(2) events that are ready now. */
int gyre__descriptor_poll(int fd, short events);

/* writable.c */

/** Continues the step under way with a wait until the descriptor is writable. Then `resume` runs, or the step ends. */
void gyre__descriptor_await_writable(gyre__writer *writer, void (*resume)(gyre__writer *writer));

/* reserve.c */

/** @return The lowest of the descriptor numbers that accepted clients and splice pipes must leave free. */
int gyre__first_reserved_fd(void);

/** @return 0, or -EMFILE if too few descriptors are free for a server on this many loops to accept a client. */
int gyre__check_descriptors_for_clients(int listening_fd, unsigned loop_count);

/* close.c */

/** Makes a TCP peer see a reset if the process dies while it has a backlog of output, which would then be lost. */
void gyre__descriptor_set_backlog(gyre_stream *stream, bool has_backlog);

/** Whether a closing stream reads and drops its input, so that its peer can finish and is not reset. */
bool gyre__descriptor_drains(gyre_stream *stream);

void gyre__descriptor_close(gyre_stream *stream);

/** Lets a close go on after a receive has completed, or after an abort. */
void gyre__descriptor_continue_close(gyre_stream *stream, bool heard_peer);

#endif
