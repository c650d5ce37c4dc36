#include "base/util.h"

#include <gyre/address.h>
#include <gyre/service.h>

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long take_number(const char *variable)
{
    const char *text = secure_getenv(variable);
    long number = text ? strtol(text, NULL, 10) : 0;
    unsetenv(variable);
    return number;
}

int gyre_service_sockets(void)
{
    long announced = take_number("LISTEN_FDS");
    int count = 0;
    if (take_number("LISTEN_PID") != getpid())
        return 0;
    for (; count < announced; count++)
        if (fcntl(GYRE_SERVICE_FIRST_FD + count, F_SETFD, FD_CLOEXEC) < 0)
            return -errno;
    return count;
}

int gyre_service_notify(const char *state)
{
    const char *path = secure_getenv("NOTIFY_SOCKET");
    if (!state || !path)
        return state ? 0 : -EINVAL;
    gyre_address manager;
    int status = gyre_address_unix(path, &manager);
    int fd = status < 0 ? status : gyre__errno(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd < 0)
        return fd;
    status = sendto(fd, state, strlen(state), MSG_NOSIGNAL, &manager.any, manager.size) < 0 ? -errno : 0;
    close(fd);
    return status;
}
