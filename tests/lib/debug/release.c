/* A correct program that releases results whose handles are closing or have ended. */
#include <gyre.h>
#include <gyre/websocket.h>

#include <stdlib.h>

static gyre_loop *loop;

static void need(int status)
{
    if (status < 0)
        exit(3);
}

static gyre_stream *new_stream(void)
{
    gyre_stream *near = NULL, *far = NULL;
    need(gyre_socket_pair(loop, &near, &far));
    need(gyre_stream_close(far, NULL, NULL));
    return near;
}

static void release(void *owner, const gyre_result *closed)
{
    (void)closed;
    gyre_result_release(owner);
}

static void keep(void *owner, const gyre_result *opened)
{
    need(opened->status);
    *(gyre_result *)owner = *opened;
}

int main(void)
{
    gyre_result owners[3];
    gyre_websocket *socket = NULL;
    need(gyre_loop_create(NULL, &loop));
    need(gyre_file_open(loop, NULL, ".", NULL, NULL, keep, &owners[0]));
    need(gyre_loop_run(loop));
    owners[1] = gyre_result_of_stream(new_stream());
    need(gyre_websocket_adopt(new_stream(), &(gyre_websocket_handshake){0}, NULL, &socket));
    owners[2] = gyre_result_of_websocket(socket);
    need(gyre_file_close(owners[0].file, release, &owners[0]));
    need(gyre_stream_close(owners[1].stream, release, &owners[1]));
    need(gyre_websocket_close(socket, release, &owners[2]));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 3; i++)
            gyre_result_release(&owners[i]);
        need(gyre_loop_run(loop));
    }
    return gyre_loop_destroy(loop) < 0;
}
