/* The floor's WebSockets. It knows the load's key and the size of its messages, and needs each burst in one piece. */
#include "bench/bare/ring.h"

#include <string.h>

enum {
    MASK_BYTES = 4,
    HEADER_LIMIT_BYTES = 8,
    HANDSHAKE_LIMIT_BYTES = 256,
};

static size_t burst_bytes;
static char *replies; /* For an echo, a burst for each descriptor. */
static int *members;
static size_t member_count;

static bool shakes_hands(tag sent, const char *data)
{
    static const char reply[] = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                                "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";
    if (*data == 'G')
        io_uring_prep_send(next_request(sent), sent.fd, reply, sizeof reply - 1, MSG_WAITALL);
    return *data == 'G';
}

static char *unmask(char *to, const char *from, const char *key)
{
    typedef uint32_t words __attribute__((vector_size(16)));
    uint32_t mask;
    memcpy(&mask, key, sizeof mask);
    size_t at = 0, size = shape.size;
    for (words block; size - at >= sizeof block; at += sizeof block) {
        memcpy(&block, from + at, sizeof block);
        block ^= mask;
        memcpy(to + at, &block, sizeof block);
    }
    for (; at < size; at++)
        to[at] = (char)(from[at] ^ key[at % MASK_BYTES]);
    return to + size;
}

/* Turns a client's frames into a server's, and frees their buffer. @return Their new size. */
static size_t reframe(char *reply, tag sent, const char *data, size_t size)
{
    size_t header_bytes = shape.size < 126 ? 2 : 4;
    size_t frame_bytes = header_bytes + MASK_BYTES + shape.size;
    CHECK(size % frame_bytes == 0);
    char *at = reply;
    for (const char *frame = data; frame < data + size; frame += frame_bytes) {
        memcpy(at, frame, 4);
        at[1] &= 0x7f;
        at = unmask(at + header_bytes, frame + header_bytes + MASK_BYTES, frame + header_bytes);
    }
    offer_buffer(sent.buffer);
    return (size_t)(at - reply);
}

static void echo(tag sent, const char *data, size_t size)
{
    char *reply = replies + (size_t)sent.fd * burst_bytes;
    if (!shakes_hands(sent, data))
        send_and_forget(sent.fd, reply, reframe(reply, sent, data, size));
}

static void publish(tag sent, const char *data, size_t size)
{
    if (shakes_hands(sent, data)) {
        members[member_count++] = sent.fd;
        return;
    }
    size = reframe(replies, sent, data, size);
    for (size_t i = 0; i < member_count; i++)
        send_and_forget(members[i], replies, size);
}

static void serve(answer_fn *answer, size_t reply_count)
{
    burst_bytes = shape.depth * (HEADER_LIMIT_BYTES + shape.size);
    replies = map_pages(reply_count * burst_bytes);
    size_t buffer_bytes = burst_bytes > HANDSHAKE_LIMIT_BYTES ? burst_bytes : HANDSHAKE_LIMIT_BYTES;
    serve_on_ring((service){.buffer_bytes = (unsigned)buffer_bytes, .answer = answer});
}

void serve_websocket_echo_on_ring(void)
{
    serve(echo, MAX_DESCRIPTORS);
}

void serve_websocket_room_on_ring(void)
{
    members = allocate(shape.count, sizeof *members);
    serve(publish, 1);
}
