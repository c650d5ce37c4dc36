/* Opening a group's ports. */
#include "cores/port.h"

#include "fd/descriptor.h"
#include "net/socket.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* The kernel releases a killed process's ring, and so its ports, some tens of milliseconds later. */
enum {
    BIND_TRIES = 25,
    BIND_PAUSE_US = 10000
};

static unsigned accepting_cores(const gyre_group *group)
{
    return group->options.balance == GYRE_BALANCE_REUSEPORT ? group->size : 1;
}

static void add_acceptor(gyre__port *self, int fd, bool shared)
{
    gyre__core *core = &self->group->cores[self->acceptor_count % accepting_cores(self->group)];
    self->acceptors[self->acceptor_count++] = (gyre__acceptor){.port = self, .core = core, .fd = fd, .shared = shared};
}

static void free_port(gyre__port *self, size_t first_acceptor)
{
    for (size_t i = first_acceptor; i < self->acceptor_count; i++)
        if (!self->acceptors[i].listener)
            close(self->acceptors[i].fd);
    free(self->destinations);
    free(self);
}

/* Gives every socket to a core, and every accepting core a socket. On success it owns the sockets. */
static int add_port(gyre_group *group, const int *fds, size_t count, bool adopted, gyre_client_fn *on_client, void *arg)
{
    size_t acceptors = gyre__max(count, accepting_cores(group));
    gyre__port *self = malloc(sizeof *self + acceptors * sizeof self->acceptors[0]);
    if (!self)
        return -ENOMEM;
    *self = (gyre__port){.group = group, .on_client = on_client, .arg = arg, .exposed = adopted, .socket_count = count};
    self->destinations = calloc(group->size, sizeof self->destinations[0]);
    int fd = self->destinations ? 0 : -ENOMEM;
    for (size_t i = 0; i < acceptors && fd >= 0; i++) {
        fd = i < count ? fds[i] : gyre__errno(fcntl(fds[i % count], F_DUPFD_CLOEXEC, 0));
        if (fd >= 0)
            add_acceptor(self, fd, adopted || count < acceptors);
    }
    if (fd < 0) {
        free_port(self, count);
        return fd;
    }
    for (unsigned i = 0; i < group->size; i++)
        self->destinations[i] = (gyre__destination){self, &group->cores[i]};
    gyre__list_push(&group->ports, &self->link);
    return 0;
}

/* The sockets of a group that is leaving may be closed already. */
int gyre__ports_check_descriptors(const gyre_group *group)
{
    if (gyre__list_empty(&group->ports) || gyre_group_leaving(group))
        return 0;
    const gyre__port *first = GYRE__OWNER(group->ports.next, gyre__port, link);
    return gyre__check_descriptors_for_clients(first->acceptors[0].fd, group->size);
}

void gyre__ports_free(gyre_group *group)
{
    GYRE__EACH (link, &group->ports)
        free_port(GYRE__OWNER(link, gyre__port, link), 0);
}

static int listen_first(gyre_address *address, const gyre_listen_options *options)
{
    int fd = gyre__socket_listen(address, options);
    for (int tries = 0; fd == -EADDRINUSE && tries < BIND_TRIES; tries++) {
        usleep(BIND_PAUSE_US);
        fd = gyre__socket_listen(address, options);
    }
    if (fd >= 0)
        gyre__socket_address(fd, address);
    return fd;
}

/* The first socket allows sharing only once it listens, so of two processes that race for a port, one is refused. */
static int listen_beside(int first, const gyre_address *address, gyre_listen_options options)
{
    options.share_port = true;
    int status = gyre__socket_set(first, SOL_SOCKET, SO_REUSEPORT, 1);
    return status < 0 ? status : gyre__socket_listen(address, &options);
}

int gyre_group_listen(gyre_group *group, gyre_address *address, const gyre_listen_options *options,
                      gyre_client_fn *on_client, void *arg)
{
    int status = address && on_client ? gyre__group_check_new(group) : -EINVAL;
    if (status != 0)
        return status;
    options = options ? options : &(gyre_listen_options){0};
    size_t wanted = address->any.sa_family == AF_UNIX ? 1 : accepting_cores(group);
    int fds[GYRE_GROUP_LIMIT];
    size_t count = 0;
    do {
        status = count == 0 ? listen_first(address, options) : listen_beside(fds[0], address, *options);
        if (status >= 0)
            fds[count++] = status;
    } while (status >= 0 && count < wanted);
    if (status >= 0)
        status = add_port(group, fds, count, false, on_client, arg);
    while (status < 0 && count > 0)
        close(fds[--count]);
    return status;
}

int gyre_group_adopt(gyre_group *group, const int *fds, size_t count, gyre_address *address, gyre_client_fn *on_client,
                     void *arg)
{
    int status = fds && count > 0 && on_client ? gyre__group_check_new(group) : -EINVAL;
    for (size_t i = 0; i < count && status == 0; i++) {
        status = gyre__socket_check_listening(fds[i], address && i == 0 ? address : &(gyre_address){0});
        gyre__socket_set(fds[i], IPPROTO_TCP, TCP_NODELAY, 1);
    }
    return status != 0 ? status : add_port(group, fds, count, true, on_client, arg);
}

size_t gyre_group_sockets(const gyre_group *group, int *fds, size_t capacity)
{
    size_t count = 0;
    if (!group)
        return 0;
    GYRE__EACH (link, &group->ports) {
        gyre__port *self = GYRE__OWNER(link, gyre__port, link);
        if (fds)
            self->exposed = true;
        for (size_t i = 0; i < self->socket_count; i++, count++)
            if (fds && count < capacity)
                fds[count] = self->acceptors[i].fd;
    }
    return count;
}
