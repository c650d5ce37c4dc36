/* What Unix sockets and terminals add to the descriptor driver. */
#ifndef GYRE_FD_LOCAL_H
#define GYRE_FD_LOCAL_H

#include "fd/descriptor.h"

#include <gyre/address.h>

/** The state of every descriptor stream that did not begin as TCP. */
typedef struct gyre__local {
    gyre__descriptor descriptor;
    struct gyre__inbox *inbox;           /* If the descriptor `has_inbox`. */
    struct gyre__saved_mode *saved_mode; /* If it `has_saved_mode`. */
    struct gyre__chain *chain;           /* The linked writes in flight. */
    gyre__mount *mount;                  /* If it is a file. */
} gyre__local;

static inline gyre__local *gyre__local_of(gyre_stream *stream)
{
    return (gyre__local *)stream->state;
}

/* local.c */

/** Checks that a stream is an open Unix socket. @return The descriptor, or a negative errno. */
int gyre__local_socket(gyre_stream *stream);

/** Removes the file of a Unix address if it is a socket that nobody has open. Any other address is left alone. */
void gyre__local_remove_stale(const gyre_address *address);

/* atomic.c */

/** Starts writing some of the pieces, with a separate write for each. @return false if memory is short. */
bool gyre__chain_start(gyre_stream *stream, const struct iovec *pieces, size_t count);
void gyre__chain_cancel(gyre_stream *stream);

/* passing.c */

/** Adds the descriptors that leave with the first byte of the send under way, if there are any, to its message. */
void gyre__passing_attach(gyre__writer *writer);

/** @return The message for the stream's next receive. */
struct msghdr *gyre__inbox_prepare(gyre_stream *stream);

/** Keeps the descriptors that a receive has brought, after its bytes were delivered. */
void gyre__inbox_collect(gyre_stream *stream);
void gyre__inbox_free(gyre_stream *stream);

/* position.c */

/** Notes that others may write through a copy of the stream's descriptor. */
void gyre__position_share(gyre_stream *stream);

/** Writes the pieces of the send under way to a file whose position is shared. */
void gyre__position_write(gyre_stream *stream);

/* terminal.c */

/** Restores the terminal's normal mode, unless another stream has also set a mode, and frees the saved mode. */
int gyre__terminal_restore(gyre_stream *stream);

#endif
