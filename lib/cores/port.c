/* A port that all of a group's loops listen on, each through a socket of its own. */
#include "cores/group.h"

#include "io/socket.h"

#include <gyre/cancel.h>

#include <fcntl.h>
#include <unistd.h>

/* The kernel lets go of a killed process's ring, and so of its ports, some tens of milliseconds later. */
enum {
    BIND_TRIES = 25,
    BIND_PAUSE_US = 10000
};

typedef struct port port;

typedef struct door {
    port *port;
    gyre_core *core;
    int fd; /* Until the listener owns it. */
    gyre_listener *listener;
} door;

struct port {
    gyre__link link;
    gyre_client_fn *on_client;
    void *arg;
    unsigned door_count;
    door doors[];
};

static void on_accepted(void *arg, const gyre_result *result);

static void accept_next(door *self)
{
    int status = gyre_accept(self->listener, self->core->stopping, on_accepted, self);
    if (status == 0)
        return;
    gyre_listener_close(self->listener, NULL, NULL);
    if (gyre_cancel_status(self->core->stopping) == 0) {
        gyre__group_note(self->core->group, status);
        gyre_group_stop(self->core->group);
    }
}

static void on_accepted(void *arg, const gyre_result *result)
{
    door *self = arg;
    if (result->status == 0)
        self->port->on_client(self->port->arg, self->core, result->stream);
    accept_next(self);
}

int gyre__ports_start(gyre__core *core)
{
    GYRE__EACH (link, &core->public.group->ports) {
        door *self = &GYRE__OWNER(link, port, link)->doors[core->public.index];
        int status = gyre_listener_adopt(core->public.loop, self->fd, &self->listener);
        if (status < 0)
            return status;
        self->fd = -1;
        accept_next(self);
    }
    return 0;
}

static void free_port(port *self)
{
    for (unsigned i = 0; i < self->door_count; i++)
        if (self->doors[i].fd >= 0)
            close(self->doors[i].fd);
    free(self);
}

void gyre__ports_free(gyre_group *group)
{
    GYRE__EACH (link, &group->ports)
        free_port(GYRE__OWNER(link, port, link));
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
    if (address->any.sa_family == AF_UNIX)
        return gyre__errno(fcntl(first, F_DUPFD_CLOEXEC, 0));
    options.share_port = true;
    int status = gyre__socket_set(first, SOL_SOCKET, SO_REUSEPORT, 1);
    return status < 0 ? status : gyre__socket_listen(address, &options);
}

int gyre_group_listen(gyre_group *group, gyre_address *address, const gyre_listen_options *options,
                      gyre_client_fn *on_client, void *arg)
{
    int status = address && on_client ? gyre__group_check_new(group) : -EINVAL;
    if (status < 0)
        return status;
    options = options ? options : &(gyre_listen_options){0};
    port *self = malloc(sizeof *self + group->size * sizeof self->doors[0]);
    if (!self)
        return -ENOMEM;
    *self = (port){.on_client = on_client, .arg = arg};
    for (unsigned i = 0; i < group->size; i++) {
        int fd = i == 0 ? listen_first(address, options) : listen_beside(self->doors[0].fd, address, *options);
        if (fd < 0) {
            free_port(self);
            return fd;
        }
        self->doors[self->door_count++] = (door){.port = self, .core = &group->cores[i].public, .fd = fd};
    }
    gyre__list_push(&group->ports, &self->link);
    return 0;
}
