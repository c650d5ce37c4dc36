/* Redis's protocol: turning a client's bytes into a batch, and a batch that has run into replies. */
#include "kv.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    COMMAND_LIMIT_BYTES = GYRE_BUFFER_LIMIT_BYTES,
    UNREAD_SECONDS = 30, /* If a client that is past UNREAD_BYTES reads nothing for this long, it is dropped. */
};

/* Commands */

typedef struct parser {
    const char *at, *end;
    const char *error; /* The reply to input that makes no sense, after which the client is dropped. */
    size_t count;
    text words[WORD_LIMIT];
} parser;

#define TOO_LARGE "-ERR a command may have at most 1024 words and 1 MiB"

static bool fail(parser *self, const char *error)
{
    self->error = error;
    return false;
}

/* Each take_ function gives false if the input is incomplete or bad. */
static bool take_line(parser *self, text *line)
{
    const char *end = memchr(self->at, '\n', (size_t)(self->end - self->at));
    if (!end)
        return false;
    *line = (text){self->at, (size_t)(end - self->at) - (end > self->at && end[-1] == '\r')};
    self->at = end + 1;
    return true;
}

static bool take_number(parser *self, char type, size_t limit, size_t *number)
{
    text line;
    if (!take_line(self, &line))
        return false;
    if (line.size < 2 || line.data[0] != type || strspn(line.data + 1, "0123456789") != line.size - 1)
        return fail(self, "-ERR Protocol error: expected a length");
    *number = strtoul(line.data + 1, NULL, 10);
    return *number <= limit || fail(self, TOO_LARGE);
}

static bool take_array(parser *self)
{
    if (!take_number(self, '*', WORD_LIMIT, &self->count))
        return false;
    for (text *word = self->words; word < self->words + self->count; word++) {
        if (!take_number(self, '$', COMMAND_LIMIT_BYTES, &word->size) ||
            (size_t)(self->end - self->at) < word->size + 2)
            return false;
        word->data = self->at;
        self->at += word->size + 2;
        if (memcmp(self->at - 2, "\r\n", 2) != 0)
            return fail(self, "-ERR Protocol error: a string is longer than its length");
    }
    return true;
}

/* A command as typed into telnet: words, which may be in quotes. */
static bool take_inline(parser *self)
{
    text line;
    if (!take_line(self, &line))
        return false;
    self->count = 0;
    for (const char *at = line.data, *end = at + line.size; at < end; at++) {
        if (isspace((unsigned char)*at))
            continue;
        const char *quote = *at == '"' || *at == '\'' ? at++ : NULL;
        const char *start = at;
        while (at < end && (quote ? *at != *quote && *at != '\\' : !isspace((unsigned char)*at)))
            at++;
        if (quote && (at == end || *at != *quote))
            return fail(self, "-ERR Protocol error: quotes must be closed, and may hold no backslash");
        if (self->count == WORD_LIMIT)
            return fail(self, TOO_LARGE);
        self->words[self->count++] = (text){start, (size_t)(at - start)};
    }
    return true;
}

static bool is(text word, const char *name)
{
    return word.size == strlen(name) && strncasecmp(word.data, name, word.size) == 0;
}

static void say(batch *self, const char *line)
{
    self->steps[self->count++] = (step){.kind = SAY, .value = {line, strlen(line)}};
}

static void plan(batch *self, parser *command)
{
    const text *words = command->words;
    size_t count = command->count;
    if (is(words[0], "GET") && count == 2)
        self->steps[self->count++] = (step){.kind = GET, .key = words[1]};
    else if (is(words[0], "SET") && count == 3)
        self->steps[self->count++] = (step){.kind = SET, .key = words[1], .value = words[2]};
    else if (is(words[0], "DEL") && count > 1)
        for (size_t i = 1; i < count; i++)
            self->steps[self->count++] = (step){.kind = i + 1 < count ? DEL_MORE : DEL, .key = words[i]};
    else if (is(words[0], "PING") && count == 1)
        say(self, "+PONG");
    else if ((is(words[0], "PING") || is(words[0], "ECHO")) && count == 2)
        self->steps[self->count++] = (step){.kind = ECHO, .value = words[1]};
    else if (is(words[0], "POST") || is(words[0], "Host:")) /* A web page may not send commands as a request's body. */
        fail(command, "-ERR this is not an HTTP server");
    else
        say(self, "-ERR the commands are PING [text], ECHO text, GET key, SET key value and DEL key...");
}

size_t batch_parse(batch *self, text bytes)
{
    parser input; /* Its words are many, and are set before they are read. */
    const char *rest = input.at = bytes.data;
    input.end = bytes.data + bytes.size;
    input.error = NULL;
    self->count = 0;
    while (!input.error && rest < input.end && self->count + WORD_LIMIT < STEP_LIMIT &&
           (*rest == '*' ? take_array(&input) : take_inline(&input))) {
        rest = input.at;
        if (input.count > 0)
            plan(self, &input);
    }
    if (self->count == 0 && input.end - rest >= COMMAND_LIMIT_BYTES && !input.error)
        input.error = TOO_LARGE;
    if (input.error)
        say(self, input.error);
    self->last = input.error != NULL;
    return (size_t)(input.end - rest);
}

/* Replies */

/* A refused write fails every later one, so it is enough to check the last of each reply. */
static int send_line(gyre_stream *client, text line)
{
    struct iovec pieces[] = {{(void *)line.data, line.size}, {(void *)"\r\n", 2}};
    return gyre_writev(client, pieces, 2, NULL, NULL, NULL);
}

static int send_number(gyre_stream *client, char type, long number)
{
    char line[32];
    return send_line(client, (text){line, (size_t)snprintf(line, sizeof line, "%c%ld", type, number)});
}

static int send_string(gyre_stream *client, const text *string)
{
    int status = send_number(client, '$', string ? (long)string->size : -1);
    return string ? send_line(client, *string) : status;
}

/* A client that sends a whole pipeline before it reads would otherwise wait for ever. */
static int wait_for_reader(gyre_stream *client)
{
    gyre_cancel *deadline = NULL;
    int status = gyre_cancel_create(gyre_stream_loop(client), gyre_fiber_token(), &deadline);
    if (status < 0)
        return status;
    gyre_cancel_after(deadline, UNREAD_SECONDS * GYRE_SECOND);
    status = gyre_await_with(deadline, gyre_drain, client, UNREAD_BYTES).status;
    gyre_cancel_destroy(deadline);
    if (status < 0)
        gyre_stream_abort(client);
    return status;
}

int batch_reply(const batch *self, gyre_stream *client)
{
    int status = 0;
    long erased = 0;
    for (const step *one = self->steps; status == 0 && one < self->steps + self->count; one++) {
        erased += one->erased;
        if (one->kind == SAY || one->kind == SET)
            status = send_line(client, one->kind == SAY ? one->value : (text){"+OK", 3});
        else if (one->kind == ECHO || one->kind == GET)
            status = send_string(client, one->kind == ECHO ? &one->value : one->found ? &one->found->value : NULL);
        else if (one->kind == DEL)
            status = send_number(client, ':', erased);
        erased = one->kind == DEL_MORE ? erased : 0;
        if (status == 0 && gyre_stream_queued_bytes(client) > UNREAD_BYTES)
            status = wait_for_reader(client);
    }
    return status;
}
