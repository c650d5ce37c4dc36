/*
 * A loop's reference-counted buffers. Reads lend their bytes from these, and gyre_write_shared() sends bytes from one
 * without copying them.
 */
#ifndef GYRE_BUFFER_H
#define GYRE_BUFFER_H

#include <gyre/result.h>

GYRE_BEGIN_DECLS

#define GYRE_BUFFER_LIMIT_BYTES ((size_t)1 << 20)

/** Takes a buffer of `size` bytes, at most GYRE_BUFFER_LIMIT_BYTES, to be given back with gyre_buffer_release(). */
GYRE_MUST_USE int gyre_buffer_create(gyre_loop *loop, size_t size, void **data);

/**
 * Keeps the buffer that `data` points into, such as a read's loan, until a matching gyre_buffer_release().
 *
 * @return 0, or -EINVAL if `data` is in no buffer of this loop.
 */
int gyre_buffer_retain(gyre_loop *loop, const void *data);

/**
 * Undoes one gyre_buffer_create() or gyre_buffer_retain(). A loan that you have not retained needs no release.
 *
 * @return 0, or -EINVAL if there is nothing to undo.
 */
int gyre_buffer_release(gyre_loop *loop, const void *data);

GYRE_END_DECLS

#endif
