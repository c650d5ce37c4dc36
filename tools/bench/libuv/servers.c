/* An echo server with one shared read buffer, which tries each write at once and queues only what is left. */
#include "bench/libuv/workloads.h"

#include "bench/shared/hashing.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    READ_BYTES = 64 << 10
};

typedef union connection {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
} connection;

typedef struct leftover {
    uv_write_t request;
    char bytes[];
} leftover;

static uv_read_cb on_read;

static void lend_buffer(uv_handle_t *handle, size_t wanted, uv_buf_t *buffer)
{
    static _Alignas(4096) char shared[READ_BYTES];
    (void)handle, (void)wanted;
    *buffer = (uv_buf_t){shared, sizeof shared};
}

static void on_closed(uv_handle_t *handle)
{
    free(handle);
}

static void drop(uv_stream_t *client)
{
    if (!uv_is_closing((uv_handle_t *)client))
        uv_close((uv_handle_t *)client, on_closed);
}

static void on_written(uv_write_t *request, int status)
{
    if (status < 0)
        drop(request->handle);
    else
        uv_read_start(request->handle, lend_buffer, on_read);
    free(request);
}

static void send_bytes(uv_stream_t *client, char *data, size_t size)
{
    int status = uv_try_write(client, &(uv_buf_t){data, size}, 1);
    size_t sent = status > 0 ? (size_t)status : 0;
    if (sent == size)
        return;
    leftover *rest = malloc(sizeof *rest + size - sent);
    CHECK(rest);
    memcpy(rest->bytes, data + sent, size - sent);
    MUST(uv_write(&rest->request, client, &(uv_buf_t){rest->bytes, size - sent}, 1, on_written));
    uv_read_stop(client);
}

static void echo(uv_stream_t *client, ssize_t count, const uv_buf_t *in)
{
    if (count < 0)
        drop(client);
    else if (count > 0)
        send_bytes(client, in->base, (size_t)count);
}

/* Each piece is copied once, as a formatted line would be. With `merge` the copies leave as one write. */
static void echo_pieces(uv_stream_t *client, ssize_t count, const uv_buf_t *in, bool merge)
{
    static char out[READ_BYTES];
    size_t piece_bytes = shape.size / shape.depth;
    for (size_t done = 0; (ssize_t)done < count; done += piece_bytes) {
        size_t size = smaller(piece_bytes, (size_t)count - done);
        memcpy(out + done, in->base + done, size);
        if (!merge)
            send_bytes(client, out + done, size);
    }
    if (merge || count < 0)
        echo(client, count, &(uv_buf_t){out, sizeof out});
}

static void echo_each_piece(uv_stream_t *client, ssize_t count, const uv_buf_t *in)
{
    echo_pieces(client, count, in, false);
}

static void echo_merged_pieces(uv_stream_t *client, ssize_t count, const uv_buf_t *in)
{
    echo_pieces(client, count, in, true);
}

static connection *new_connection(void)
{
    connection *self = allocate(1, shape.local ? sizeof(uv_pipe_t) : sizeof(uv_tcp_t));
    MUST(shape.local ? uv_pipe_init(loop, &self->pipe, 0) : uv_tcp_init(loop, &self->tcp));
    return self;
}

static void on_connection(uv_stream_t *listener, int status)
{
    MUST(status);
    connection *client = new_connection();
    MUST(uv_accept(listener, &client->stream));
    MUST(uv_read_start(&client->stream, lend_buffer, on_read));
}

static void serve(uv_read_cb handler)
{
    gyre_address address = server_address();
    connection *listener = new_connection();
    on_read = handler;
    if (shape.local) {
        MUST(uv_pipe_bind(&listener->pipe, address.local.sun_path));
    } else {
        MUST(uv_tcp_bind(&listener->tcp, &address.any, 0));
        MUST(uv_tcp_nodelay(&listener->tcp, 1)); /* Accepted sockets inherit it. */
    }
    MUST(uv_listen(&listener->stream, INT_MAX, on_connection));
    for (uv_run_mode mode = variant_is("spin") ? UV_RUN_NOWAIT : UV_RUN_DEFAULT;;)
        uv_run(loop, mode);
}

void serve_echo(void)
{
    start_loop();
    serve(variant_is("pieces") ? echo_each_piece : variant_is("merged") ? echo_merged_pieces : echo);
}

static void hash(uv_work_t *work)
{
    (void)work;
    hash_password();
}

static void keep_hashing(uv_work_t *work, int status)
{
    MUST(status);
    MUST(uv_queue_work(loop, work, hash, keep_hashing));
}

void serve_beside_hashing(void)
{
    static uv_work_t works[HASHES_IN_FLIGHT];
    start_loop();
    for (int i = 0; i < HASHES_IN_FLIGHT; i++)
        keep_hashing(&works[i], 0);
    serve(echo);
}
