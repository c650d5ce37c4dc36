#include "postgres/meter.h"

#include <limits.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static uint64_t read_tcp(gyre__meter *self, int fd)
{
    struct tcp_info info = {0};
    int unread_bytes = 0;
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    if (!self->running) {
        self->bytes = info.tcpi_bytes_received;
        return 0;
    }
    ioctl(fd, FIONREAD, &unread_bytes);
    uint64_t uncounted = self->bytes + (uint64_t)unread_bytes;
    return info.tcpi_bytes_received > uncounted ? info.tcpi_bytes_received - uncounted : 0;
}

/* A Unix socket keeps no count, but each read lowers its peek offset, which libpq has no use for. */
static uint64_t read_unix(gyre__meter *self, int fd)
{
    int offset = INT_MAX;
    if (self->running)
        getsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, &(socklen_t){sizeof offset});
    setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &(int){INT_MAX}, sizeof(int));
    return self->bytes += offset < 0 ? 0 : (uint64_t)(INT_MAX - offset);
}

uint64_t gyre__meter_read(gyre__meter *self, int fd, bool is_tcp)
{
    uint64_t bytes = is_tcp ? read_tcp(self, fd) : read_unix(self, fd);
    self->running = true;
    return bytes;
}
