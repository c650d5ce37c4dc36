/*
 * A server process for any protocol: its flags, its sockets, systemd, replacement on SIGUSR2 and a dump of its fibers
 * on SIGQUIT. Link with libgyre-web. For HTTP, gyre_web_main() makes these calls.
 *
 * A process has one server. Its calls are for main(), and on failure they print one line and exit.
 */
#ifndef GYRE_SERVER_H
#define GYRE_SERVER_H

#include <gyre/command.h>
#include <gyre/group.h>

GYRE_BEGIN_DECLS

typedef struct gyre_server gyre_server;

/**
 * Reads the arguments, takes the sockets that the process has inherited, raises its limit on descriptors and creates
 * the group. `command` has the program's own flags. Call it before any other thread starts. A successor gets
 * the arguments as they are at this call, so you may edit them afterwards.
 */
GYRE_MUST_USE gyre_server *gyre_server_create(const gyre_command *command, unsigned default_port, int argc,
                                              char **argv);

gyre_group *gyre_server_group(const gyre_server *server);

/** The address from --bind and --port, which you may change before listening. Afterwards it has the real port. */
gyre_address *gyre_server_address(gyre_server *server);

/** Listens on the inherited sockets if there are any, and otherwise on the server's address. */
void gyre_server_listen(gyre_server *server, gyre_client_fn *on_client, void *arg);

/**
 * Listens on a further port, before gyre_server_listen(). It takes the inherited sockets that have this port, or the
 * first ones if `port` is 0. Without any, it listens on that port of the server's address.
 *
 * @return The real address.
 */
gyre_address gyre_server_listen_also(gyre_server *server, unsigned port, gyre_client_fn *on_client, void *arg);

/** Prints a line of `prefix` and the address, and tells systemd or a predecessor that the server is ready. */
void gyre_server_announce(const gyre_server *server, const char *prefix);

/** As gyre_group_run(), until the server is stopped or replaced. It frees the server. @return The exit status. */
GYRE_MUST_USE int gyre_server_run(gyre_server *server, gyre_core_start_fn *start, gyre_core_finish_fn *finish,
                                  void *arg);

/** Whether a successor has taken over the sockets. Any thread may call it, also after the server has ended. */
bool gyre_server_replaced(void);

GYRE_END_DECLS

#endif
