/*
 * Streams within one machine: pipes, Unix sockets, standard input and output, and terminals.
 *
 * To listen on a Unix socket or connect to one, give gyre_listen() or gyre_connect() a gyre_address_unix().
 */
#ifndef GYRE_LOCAL_H
#define GYRE_LOCAL_H

#include <gyre/stream.h>

#include <sys/types.h>

GYRE_BEGIN_DECLS

/** Makes a pipe. Shutting `writer` down ends what `reader` reads. */
GYRE_MUST_USE int gyre_pipe_pair(gyre_loop *loop, gyre_stream **reader, gyre_stream **writer);

/** Makes two Unix sockets that are connected to each other. */
GYRE_MUST_USE int gyre_socket_pair(gyre_loop *loop, gyre_stream **a, gyre_stream **b);

typedef struct gyre_credentials {
    pid_t pid;
    uid_t user;
    gid_t group;
} gyre_credentials;

/**
 * Tells who the peer of a Unix socket was when it connected, listened or made the pair.
 *
 * @return 0, or -EOPNOTSUPP for any other stream.
 */
GYRE_MUST_USE int gyre_stream_peer_credentials(gyre_stream *stream, gyre_credentials *credentials);

/* Passing descriptors */

/** The most descriptors in one write, which is the kernel's limit. */
#define GYRE_WRITE_FDS_LIMIT 253

/**
 * As gyre_write() of at least one byte to a Unix socket, and sends copies of `fds` with the first. The descriptors stay
 * the caller's, who may close them at once. Get a stream's from gyre_stream_share().
 *
 * @return What gyre_write() does, -EOPNOTSUPP for any other stream, -EBADF for a bad descriptor, or -EMFILE.
 */
int gyre_write_fds(gyre_stream *stream, const void *data, size_t size, const int *fds, size_t count,
                   gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Lets the peer of a Unix socket pass descriptors. Call it before reading: without it the kernel closes them, so that a
 * stranger cannot fill the process with descriptors. The stream can no longer be detached.
 *
 * @return 0, -EBUSY while a read is pending, or -EOPNOTSUPP for any other stream.
 */
int gyre_stream_allow_fds(gyre_stream *stream);

/**
 * Takes the oldest descriptor that has arrived. A descriptor is available once a read has returned the byte that it was
 * sent with. Those that are never taken are closed with the stream.
 *
 * If more than 1,024 wait, or the process can open no more, the input ends with -ENOBUFS or -EMFILE, and this call
 * returns that error in place of the lost descriptors.
 *
 * @return The descriptor, which is the caller's and closes on exec; -EAGAIN if none waits; or -EINVAL without
 *   gyre_stream_allow_fds().
 */
GYRE_MUST_USE int gyre_stream_take_fd(gyre_stream *stream);

/**
 * As gyre_stream_fd(), for a descriptor that another process is about to get. From now on, closing the stream closes
 * only this process's descriptor, and leaves the connection open for the others. Bytes that the stream has received
 * already stay with it. On a file, later writes and those of the other process never overwrite each other.
 *
 * The other process can overtake writes that are still queued, so wait in gyre_drain() first.
 */
GYRE_MUST_USE int gyre_stream_share(gyre_stream *stream);

/* Standard input and output */

/**
 * Makes a stream of the standard descriptor 0, 1 or 2, whether it is a terminal, pipe, file or socket. It never blocks
 * the loop, and changes no flag that other processes see. Shutting it down or closing it leaves `fd` open and usable.
 *
 * @return 0, or -EBADF if the process was started without that descriptor.
 */
GYRE_MUST_USE int gyre_stdio_open(gyre_loop *loop, int fd, gyre_stream **stream);

typedef enum gyre_terminal_mode {
    GYRE_TERMINAL_NORMAL, /**< As it was found. */
    GYRE_TERMINAL_RAW,    /**< Keys arrive one by one, with no echo and no signals. Output still turns LF into CRLF. */
    GYRE_TERMINAL_BINARY, /**< Bytes pass unchanged both ways. */
} gyre_terminal_mode;

/**
 * Sets a terminal's mode at once. The normal mode is restored when the stream closes, and at exit().
 *
 * @return 0, or -ENOTTY.
 */
int gyre_terminal_set_mode(gyre_stream *stream, gyre_terminal_mode mode);

/** Puts every terminal back in its normal mode. Any thread may call it, and so may a signal handler. */
void gyre_terminal_reset(void);

/**
 * Tells the size of a terminal's window. SIGWINCH announces a change.
 *
 * @return 0, or -ENOTTY.
 */
GYRE_MUST_USE int gyre_terminal_size(gyre_stream *stream, unsigned *columns, unsigned *rows);

GYRE_END_DECLS

#endif
