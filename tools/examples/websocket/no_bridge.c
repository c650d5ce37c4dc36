/* This is built in place of bridge.c where hiredis is missing. */
#include "bridge.h"

void bridge_prepare(const char *url, gyre_topic *topic)
{
    (void)url, (void)topic;
    gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--redis needs hiredis: install it (libhiredis-dev) and build again");
}

int bridge_start(void *arg, gyre_core *core)
{
    (void)arg, (void)core;
    return 0;
}

void bridge_finish(void *arg, gyre_core *core)
{
    (void)arg, (void)core;
}

void bridge_send(const gyre_message *message)
{
    (void)message;
}
