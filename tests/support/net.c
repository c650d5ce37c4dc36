#include "support/net.h"

gyre_address loopback(uint16_t port)
{
    gyre_address address;
    OK(gyre_address_parse("127.0.0.1", port, &address));
    return address;
}

gyre_listener *listen_on_loopback(gyre_address *address)
{
    gyre_listener *listener = NULL;
    *address = loopback(0);
    OK(gyre_listen(loop, address, NULL, &listener));
    OK(gyre_listener_address(listener, address));
    return listener;
}

int connect_plainly(const gyre_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    OK(connect(fd, &address->any, address->size) < 0 ? -errno : 0);
    return fd;
}

static gyre_stream *accept_last(gyre_listener *listener)
{
    gyre_result accepted = RUN(gyre_accept, listener);
    OK(accepted.status);
    outcome closed = {0};
    OK(gyre_listener_close(listener, record, &closed));
    OK(wait_for(&closed).status);
    return accepted.stream;
}

void stream_pair(gyre_stream **a, gyre_stream **b)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    gyre_result connected = RUN(gyre_connect, loop, &address);
    OK(connected.status);
    *a = connected.stream;
    *b = accept_last(listener);
}

gyre_stream *stream_with_peer(int *peer)
{
    gyre_address address;
    gyre_listener *listener = listen_on_loopback(&address);
    *peer = connect_plainly(&address);
    return accept_last(listener);
}

int close_stream(gyre_stream *stream)
{
    outcome closed = {0};
    OK(gyre_stream_close(stream, record, &closed));
    return wait_for(&closed).status;
}

static gyre_result read_up_to(gyre_stream *stream, uint64_t size)
{
    gyre_result in = RUN(gyre_read, stream);
    OK(in.status);
    if (in.count == 0)
        cr_assert_fail("the stream ended %llu bytes early", (unsigned long long)size);
    if (in.count > size) {
        OK(gyre_stream_unread(stream, in.count - size));
        in.count = size;
    }
    return in;
}

void expect_text(gyre_stream *stream, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        gyre_result in = read_up_to(stream, left);
        cr_assert(memcmp(in.data, text, in.count) == 0, "read '%.*s', not '%s'", (int)in.count, (char *)in.data, text);
        text += in.count;
        left -= in.count;
    }
}

void expect_pattern_from(gyre_stream *stream, uint64_t size, uint64_t offset)
{
    for (uint64_t done = 0; done < size;) {
        gyre_result in = read_up_to(stream, size - done);
        expect_pattern(in.data, in.count, offset + done);
        done += in.count;
    }
}

void expect_end(gyre_stream *stream)
{
    gyre_result in = RUN(gyre_read, stream);
    OK(in.status);
    IS(in.count, 0);
}

void expect_reset(gyre_stream *stream)
{
    IS(RUN(gyre_read, stream).status, -ECONNRESET);
}

int reserve_port(int type, gyre_address *address)
{
    *address = loopback(0);
    int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    OK(bind(fd, &address->any, address->size));
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){type == SOCK_STREAM}, sizeof(int)));
    OK(getsockname(fd, &address->any, &address->size));
    return fd;
}
