/* Accepting on a group's ports, and choosing the core that each connection goes to. */
#include "cores/port.h"

#include "loop/mailbox.h"
#include "net/socket.h"

#include <gyre/stream.h>

static void take_client(const gyre__destination *destination, gyre_stream *client)
{
    destination->port->on_client(destination->port->arg, &destination->core->public, client);
}

/* The statistics are published first, so that the connection is never missing from the core's load. */
static void on_arrival(void *arg, const gyre_result *result)
{
    const gyre__destination *destination = arg;
    gyre__counters_publish(destination->core->public.loop);
    destination->core->arriving--;
    if (result->status == 0)
        take_client(destination, result->stream);
}

static void on_departure(void *arg, const gyre_result *result)
{
    const gyre__destination *destination = arg;
    destination->port->group->cores[0].leaving--;
    if (result->status < 0)
        destination->core->arriving--;
    gyre_result_release(result);
}

/* The first core's load leaves out the connection being placed, those being handed over, and its initial handles. */
static uint64_t load_of(const gyre__core *core)
{
    uint64_t arriving = core->arriving;
    uint64_t handles = core->public.index == 0 ? core->public.loop->handles - core->leaving - 1
                                               : gyre__counter_get(&gyre__mailbox_counters(core->mailbox)->handles);
    return arriving + gyre__max(handles, core->handles_at_start) - core->handles_at_start;
}

static unsigned choose_core(gyre__port *port)
{
    const gyre_group *group = port->group;
    unsigned best = port->next_core;
    for (unsigned i = 1; i < group->size && group->options.balance == GYRE_BALANCE_LEAST_LOADED; i++) {
        unsigned other = (port->next_core + i) % group->size;
        if (load_of(&group->cores[other]) < load_of(&group->cores[best]))
            best = other;
    }
    port->next_core = (best + 1) % group->size;
    return best;
}

static bool hand_over(gyre__core *from, gyre__destination *destination, gyre_stream *client)
{
    if (destination->core == from ||
        gyre_stream_move(client, destination->core->mailbox, on_arrival, destination, on_departure, destination) < 0)
        return false;
    destination->core->arriving++;
    from->leaving++;
    return true;
}

static void place_client(const gyre__acceptor *acceptor, gyre_stream *client)
{
    gyre__port *port = acceptor->port;
    if (port->group->options.balance == GYRE_BALANCE_REUSEPORT ||
        !hand_over(acceptor->core, &port->destinations[choose_core(port)], client))
        take_client(&port->destinations[acceptor->core->public.index], client);
}

static void on_accepted(void *arg, const gyre_result *result);

/* Two acceptors watch each socket, since either one's loop may be the one that has stalled. */
static int accept_next(gyre__acceptor *acceptor)
{
    const gyre__port *port = acceptor->port;
    if (port->exposed && (size_t)(acceptor - port->acceptors) < 2 * port->socket_count)
        gyre__listener_watch(acceptor->listener);
    return gyre_accept(acceptor->listener, NULL, on_accepted, acceptor);
}

static void on_accepted(void *arg, const gyre_result *result)
{
    gyre__acceptor *acceptor = arg;
    if (result->status == 0)
        place_client(acceptor, result->stream);
    int status = result->status == -ESHUTDOWN ? -ESHUTDOWN : accept_next(acceptor);
    if (status == 0)
        return;
    gyre_subscription_destroy(acceptor->on_stopping);
    gyre_listener_close(acceptor->listener, NULL, NULL);
    gyre__group_fail(acceptor->port->group, status);
}

/* Connections that the listener has already taken from the kernel are still served. */
static void on_stopping(void *acceptor, int status)
{
    (void)status;
    gyre_listener_stop(((gyre__acceptor *)acceptor)->listener);
}

static int open_acceptor(gyre__acceptor *acceptor)
{
    const gyre_core *core = &acceptor->core->public;
    int status = gyre_subscription_create(core->stopping, on_stopping, acceptor, &acceptor->on_stopping);
    if (status == 0)
        status = gyre__listener_create(core->loop, acceptor->fd, acceptor->shared, &acceptor->listener);
    if (status < 0)
        return status;
    acceptor->core->handles_at_start++;
    return accept_next(acceptor);
}

int gyre__ports_start(gyre__core *core)
{
    int status = 0;
    GYRE__EACH (link, &core->public.group->ports) {
        gyre__port *port = GYRE__OWNER(link, gyre__port, link);
        for (size_t i = 0; i < port->acceptor_count && status == 0; i++)
            if (port->acceptors[i].core == core)
                status = open_acceptor(&port->acceptors[i]);
    }
    return status;
}
