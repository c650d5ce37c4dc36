/*
 * The descriptors that are kept free for files and outgoing connections, and never given to accepted clients.
 *
 * They are the highest numbers under RLIMIT_NOFILE. The kernel hands out the lowest free number, so a descriptor in
 * that range shows that all below it are taken, and the loops need no shared count.
 */
#include "fd/descriptor.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    RESERVED_SHARE = 8,
    MAX_RESERVED = 4096,
    /* A server opens some descriptors on first use and keeps them, such as each loop's inotify and served directory. */
    SPARE_FOR_LOOP = 2,
    SPARE_FOR_PROCESS = 4,
};

int gyre__first_reserved_fd(void)
{
    struct rlimit limit = {.rlim_cur = INT_MAX};
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t count = gyre__min(limit.rlim_cur, INT_MAX);
    return (int)(count - gyre__min(count / RESERVED_SHARE, MAX_RESERVED));
}

/* Each probe finds the next free number and gives it back at once, so other threads lose at most one descriptor. */
int gyre__check_descriptors_for_clients(int listening_fd, unsigned loop_count)
{
    int reserved_fd = gyre__first_reserved_fd();
    int free_fd = -1;
    for (unsigned i = 0; i < SPARE_FOR_PROCESS + SPARE_FOR_LOOP * loop_count; i++) {
        free_fd = fcntl(listening_fd, F_DUPFD_CLOEXEC, free_fd + 1);
        if (free_fd >= 0)
            close(free_fd);
        if (free_fd < 0 || free_fd >= reserved_fd)
            return -EMFILE;
    }
    return 0;
}
