/* A correct program that leaves its add-ons' handles for the loop to close. */
#include <gyre.h>
#include <gyre/http_client.h>
#include <gyre/http_files.h>

static bool an_ended_handle_can_be_asked_about(gyre_loop *loop)
{
    static const gyre_handle_type type = {.name = "brief"};
    void *state = NULL;
    if (gyre_handle_create(loop, &type, 1, &state) < 0)
        return false;
    const void *handle = gyre_handle_of(state);
    gyre_handle_destroy(state);
    return !gyre_handle_is_open(handle);
}

int main(void)
{
    gyre_loop *loop = NULL;
    gyre_http_client *client = NULL;
    gyre_http_files *files = NULL;
    gyre_http_server *server = NULL;
    return gyre_loop_create(NULL, &loop) < 0 || gyre_http_client_create(loop, NULL, &client) < 0 ||
           gyre_http_files_create(loop, ".", NULL, &files) < 0 ||
           gyre_http_server_create(loop, &(gyre_http_server_options){.handler = gyre_http_files_serve, .arg = files},
                                   &server) < 0 ||
           !an_ended_handle_can_be_asked_about(loop) || gyre_loop_destroy(loop) < 0;
}
