/*
 * The floor's service on PostgreSQL. It speaks the wire protocol itself, on one connection with one prepared statement.
 * The queries that gather while one batch runs leave together as the next, each with a Sync of its own. It sleeps
 * briefly during a long batch, so as not to wake for each result.
 */
#include "bench/bare/ring.h"

#include <endian.h>
#include <string.h>
#include <unistd.h>

enum {
    HEADER_BYTES = 5, /* A message's type and length. */
    ROW_HEADER_BYTES = HEADER_BYTES + 6,
    QUERY_LIMIT_BYTES = 64,
    REPLY_LIMIT_BYTES = 64,
    BUFFER_BYTES = 8192,
    PAUSE_MIN_QUERIES = 8,
    PAUSE_PER_QUERY_US = 8,
    PAUSE_LIMIT_US = 250,
};

#define PUT(at, text) mempcpy(at, text, sizeof(text) - 1)

static int database;
static char batch[MAX_DESCRIPTORS * QUERY_LIMIT_BYTES], input[2 * BUFFER_BYTES];
static char replies[MAX_DESCRIPTORS][REPLY_LIMIT_BYTES];
static size_t batch_bytes, input_bytes;
static int clients[MAX_DESCRIPTORS]; /* A circular queue, in the order of their queries. */
static size_t asked, answered;
static size_t syncs_due, syncs_gathered;

static char *put_number(char *at, size_t number)
{
    return mempcpy(at, &(uint32_t){htobe32((uint32_t)number)}, sizeof(uint32_t));
}

static size_t number_at(const char *at)
{
    uint32_t number;
    memcpy(&number, at, sizeof number);
    return be32toh(number);
}

static void log_in(int client)
{
    static const char startup[] = "\0\3\0\0user\0bench\0database\0postgres\0";
    static const char parse[] = "q\0select text from greetings where name = $1\0\0";
    (void)client;
    if (database)
        return;
    database = connect_to_backend();
    char text[256];
    char *at = mempcpy(put_number(text, 4 + sizeof startup), startup, sizeof startup);
    at = PUT(mempcpy(put_number(PUT(at, "P"), 4 + sizeof parse), parse, sizeof parse), "S\0\0\0\4");
    CHECK(write(database, text, (size_t)(at - text)) == at - text);
    syncs_due = 2;
}

/* Adds Bind, Execute and Sync. */
static void ask(int client, const char *request)
{
    const char *name = request + strlen("GET /");
    size_t size = (size_t)(strchr(name, ' ') - name);
    char *at = put_number(PUT(batch + batch_bytes, "B"), 17 + size);
    at = mempcpy(put_number(PUT(at, "\0q\0\0\0\0\1"), size), name, size);
    batch_bytes = (size_t)((char *)PUT(at, "\0\0E\0\0\0\11\0\0\0\0\0S\0\0\0\4") - batch);
    clients[asked++ % MAX_DESCRIPTORS] = client;
    syncs_gathered++;
}

static void respond(const char *text, size_t size)
{
    int client = clients[answered++ % MAX_DESCRIPTORS];
    CHECK(size == strlen("Hello, world!\n"));
    char *end = mempcpy(PUT(replies[client], "HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n"), text, size);
    send_and_forget(client, replies[client], (size_t)(end - replies[client]));
}

static void take_results(const char *data, size_t size)
{
    const char *at = input, *end = mempcpy(input + input_bytes, data, size);
    for (; end - at >= HEADER_BYTES && (size_t)(end - at) > number_at(at + 1); at += 1 + number_at(at + 1)) {
        CHECK(*at != 'E');
        if (*at == 'D')
            respond(at + ROW_HEADER_BYTES, number_at(at + ROW_HEADER_BYTES - 4));
        syncs_due -= *at == 'Z';
    }
    input_bytes = (size_t)(end - at);
    memmove(input, at, input_bytes);
}

static void take(tag sent, const char *data, size_t size)
{
    if (sent.fd == database)
        take_results(data, size);
    else
        ask(sent.fd, data);
    offer_buffer(sent.buffer);
}

/* The socket has room for a whole batch, so the submission copies it before more is added. */
static void send_batch(void)
{
    if (syncs_due == 0 && batch_bytes > 0) {
        send_and_forget(database, batch, batch_bytes);
        syncs_due = syncs_gathered;
        syncs_gathered = batch_bytes = 0;
    }
    if (syncs_due >= PAUSE_MIN_QUERIES)
        submit_and_pause((unsigned)smaller(syncs_due * PAUSE_PER_QUERY_US, PAUSE_LIMIT_US));
}

void serve_queries_on_ring(void)
{
    serve_on_ring(
        (service){.buffer_bytes = BUFFER_BYTES, .answer = take, .on_accept = log_in, .after_batch = send_batch});
}
