/* gyre-echo: sends each client's bytes back to it, with a loop on every core. */
#include "common/server.h"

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

int main(int argc, char **argv)
{
    server echo = server_create((cli_tool){.summary = "Sends each client's bytes back to it."}, 7000, argc, argv);
    server_listen(&echo, on_client, NULL);
    server_announce(&echo, "gyre-echo is listening on ");
    return server_run(&echo, NULL, NULL, NULL);
}
