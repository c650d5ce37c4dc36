/* Runs an HTTP server on one connection, whose input is the fuzzer's. */
#ifndef GYRE_TESTS_FUZZ_SERVER_H
#define GYRE_TESTS_FUZZ_SERVER_H

#include "fuzz.h"

#include <gyre/driver.h>
#include <gyre/http.h>

typedef struct connection_input {
    const char *preface; /* It arrives whole, before the rest. */
    size_t preface_bytes;
    const uint8_t *data;
    size_t size;
    uint64_t seed; /* For next_piece(). */
} connection_input;

static connection_input input;

static void give_piece(gyre_stream *stream)
{
    size_t size = next_piece(&input.seed, input.size);
    if (size == 0)
        gyre_stream_deliver_end(stream, 0);
    else
        gyre_stream_deliver(stream, input.data, size);
    input.data += size;
    input.size -= size;
}

static void take_piece(gyre_stream *stream, const struct iovec *pieces, size_t count)
{
    (void)count;
    gyre_stream_sent(stream, 0, pieces->iov_len);
}

static void close_at_once(gyre_stream *stream)
{
    gyre_stream_closed(stream, 0);
}

/** Serves the connection to its end, and asserts that nothing is left. */
static void serve_connection(const gyre_http_server_options *options, connection_input given)
{
    static const gyre_stream_driver driver = {.receive = give_piece, .send = take_piece, .close = close_at_once};
    static gyre_loop *loop;
    gyre_http_server *server = NULL;
    gyre_stream *stream = NULL;
    gyre_stats left;
    input = given;
    assert(loop || gyre_loop_create(NULL, &loop) == 0);
    assert(gyre_http_server_create(loop, options, &server) == 0 && gyre_stream_create(loop, &driver, 0, &stream) == 0);
    if (input.preface)
        gyre_stream_deliver(stream, input.preface, input.preface_bytes);
    assert(gyre_http_server_adopt(server, stream, NULL) == 0 && gyre_loop_run(loop) == 0);
    assert(gyre_http_server_close(server, NULL, NULL) == 0 && gyre_loop_run(loop) == 0);
    assert(gyre_loop_read_stats(loop, &left) == 0 && left.handles + left.operations + left.buffer_bytes == 0);
}

static void check_fields(const gyre_http_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert(strlen(fields[i].name) == fields[i].name_bytes && !strpbrk(fields[i].name, " \t\r\n:"));
        assert(strlen(fields[i].value) == fields[i].value_bytes && !strpbrk(fields[i].value, "\r\n"));
    }
}

#endif
