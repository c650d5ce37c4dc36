/* The kernel's io_uring interface, and the parts of it that are newer than the oldest supported headers. */
#ifndef GYRE_RING_KERNEL_H
#define GYRE_RING_KERNEL_H

#include <linux/time_types.h>

#include <liburing/io_uring.h>

enum {
    GYRE__OP_FTRUNCATE = 55,        /* Linux 6.9 */
    GYRE__FEAT_NO_IOWAIT = 1 << 17, /* Linux 6.15 */
    GYRE__ENTER_NO_IOWAIT = 1 << 7,
    GYRE__SEND_VECTORIZED = 1 << 5, /* Linux 6.17 */
};

#endif
