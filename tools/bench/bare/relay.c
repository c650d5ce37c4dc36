/* The floor's relay. Each client has an upstream connection of its own, and bytes pass between them unread. */
#include "bench/bare/ring.h"

static int partners[MAX_DESCRIPTORS];

static void pair(int client)
{
    int upstream = connect_to_backend();
    CHECK(client < MAX_DESCRIPTORS && upstream < MAX_DESCRIPTORS);
    partners[client] = upstream;
    partners[upstream] = client;
}

/* The kernel submits a send before it runs the next receive, so the buffer can be offered again at once. */
static void pass_on(tag sent, const char *data, size_t size)
{
    send_and_forget(partners[sent.fd], data, size);
    offer_buffer(sent.buffer);
}

static void pass_on_and_wait(tag sent, const char *data, size_t size)
{
    io_uring_prep_send(next_request(sent), partners[sent.fd], data, size, MSG_WAITALL);
}

void serve_relay_on_ring(void)
{
    if (variant_is("stream"))
        serve_on_ring(
            (service){.buffer_bytes = 256 << 10, .streaming = true, .answer = pass_on_and_wait, .on_accept = pair});
    else
        serve_on_ring((service){.buffer_bytes = 2048, .answer = pass_on, .on_accept = pair});
}
