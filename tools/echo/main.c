/* gyre-echo: sends each client's bytes back to it, with a loop on every core. */
#include "echo/echo.h"

static void on_finished(void *client, const gyre_result *result)
{
    (void)result;
    gyre_stream_close(client, NULL, NULL);
}

static void on_client(void *arg, gyre_core *core, gyre_stream *client)
{
    (void)arg;
    if (gyre_pipe(client, client, core->stopping, on_finished, client) < 0)
        gyre_stream_close(client, NULL, NULL);
}

/* The group checks its descriptors when the last core is ready, and begins to leave if it has too few. */
static int announce_when_ready(void *echo, gyre_core *core)
{
    gyre_core_ready(core, &(gyre_result){0});
    if (core->index + 1 == gyre_group_size(core->group) && !gyre_group_leaving(core->group))
        gyre_server_announce(echo, "gyre-echo is listening on ");
    return GYRE_CORE_PENDING;
}

int main(int argc, char **argv)
{
    bool udp = false;
    const char *path = NULL;
    const gyre_flag flags[] = {
        {"udp", NULL, "echo datagrams in place of TCP", .on = &udp},
        {"unix", "PATH", "listen on a Unix socket in place of TCP; @NAME is abstract", .text = &path},
        {0},
    };
    gyre_command command = {.summary = "Sends each client's bytes back to it.", .flags = flags};
    gyre_server *echo = gyre_server_create(&command, 7000, argc, argv);
    if (udp && path)
        gyre_command_fail(GYRE_EXIT_BAD_ARGUMENT, "--udp and --unix cannot be used together");
    if (udp)
        return echo_datagrams(echo);

    if (path)
        listen_at_path(echo, path, on_client);
    else
        gyre_server_listen(echo, on_client, NULL);
    return gyre_server_run(echo, announce_when_ready, NULL, echo);
}
