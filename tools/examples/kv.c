/*
 * kv DIRECTORY [PORT [CORES]]: a durable store that speaks Redis's protocol: PING, ECHO, GET, SET and DEL.
 *
 * Each core owns the keys that hash to it, and a log of their changes. A client is a fiber: it takes the commands that
 * have arrived, sends each core its share, and replies in order once all of them are on disk. The clients that reach a
 * core together share one write and one fdatasync. A DEL of several keys is not atomic, and logs are never compacted.
 *
 * DIRECTORY holds 1.log, 2.log and so on. Each run adds one for each core and changes no older one, so replaying them
 * by number gives every key's changes in order, however many cores each run had. A log is the line "gyre-kv 1\n" and
 * then records. Numbers have 32 bits and are little-endian, and a check is a 32-bit FNV-1a hash:
 *
 *     key size | value size, or 0xffffffff for a DEL | check of key and value | check of these 12 bytes | key | value
 *
 * A crash can leave a last record that is cut short, or that ends in zeros which fill up the file's last block. Nobody
 * was told of that record, so it is skipped. Any other bad record is damage, and kv refuses to start. So is a longer
 * run of zeros, which may stand where acknowledged records were.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <gyre.h>

#include <ctype.h>
#include <dirent.h>
#include <endian.h>
#include <err.h>
#include <search.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC "gyre-kv 1\n"
#define DELETED UINT32_MAX

enum {
    COMMAND_LIMIT_BYTES = GYRE_BUFFER_LIMIT_BYTES,
    WORD_LIMIT = 1024,           /* In one command. */
    STEP_LIMIT = 2 * WORD_LIMIT, /* In one batch. */
    QUEUED_BYTES = 8 << 20,      /* Past this, whoever writes to a log waits. */
    UNREAD_BYTES = 64 << 20,     /* Past this, a client's next commands wait until it reads its replies. */
    UNREAD_SECONDS = 30,         /* If it reads none for this long, it is dropped. */
    BLOCK_BYTES = 4096,          /* The most zeros that a crash leaves after the last record. */
};

typedef struct text {
    const char *data;
    size_t size;
} text;

/* The store */

/* It never changes, so a reply on another core can share it with the tree. */
typedef struct pair {
    text key, value;
    atomic_uint holders;
    char bytes[];
} pair;

typedef struct shard {
    _Alignas(64) void *tree; /* Of pairs, for tsearch(). */
    int log_fd;
    gyre_stream *log;
} shard;

static gyre_group *group;
static shard shards[GYRE_GROUP_LIMIT];
static atomic_int log_failure;

static const uint32_t HASH_START = 2166136261;

static uint32_t hash(uint32_t sum, text input)
{
    for (size_t i = 0; i < input.size; i++)
        sum = (sum ^ (unsigned char)input.data[i]) * 16777619; /* NOLINT: the analyzer cannot read a struct's bytes. */
    return sum;
}

static shard *shard_of(text key)
{
    return &shards[(hash(HASH_START, key) >> 8) % gyre_group_size(group)];
}

static int compare_keys(const void *a, const void *b)
{
    const text *left = a;
    const text *right = b;
    return left->size != right->size ? (left->size < right->size ? -1 : 1)
                                     : memcmp(left->data, right->data, left->size);
}

static void release(void *held)
{
    pair *self = held;
    if (self && --self->holders == 0)
        free(self);
}

static pair *find(shard *self, text key)
{
    pair **slot = tfind(&key, &self->tree, compare_keys);
    return slot ? *slot : NULL;
}

static void put(shard *self, text key, text value)
{
    pair *made = malloc(sizeof *made + key.size + value.size);
    if (!made)
        errx(1, "out of memory");
    made->key = (text){memcpy(made->bytes, key.data, key.size), key.size};
    made->value = (text){memcpy(made->bytes + key.size, value.data, value.size), value.size};
    atomic_init(&made->holders, 1);
    pair **slot = tsearch(made, &self->tree, compare_keys);
    if (!slot)
        errx(1, "out of memory");
    if (*slot != made)
        release(*slot);
    *slot = made;
}

static bool erase(shard *self, text key)
{
    pair *found = find(self, key);
    if (found)
        tdelete(found, &self->tree, compare_keys);
    release(found);
    return found != NULL;
}

/* The logs */

typedef struct head {
    uint32_t key_size, value_size, body_check, head_check;
} head;

/* A value with no data stands for a DEL. */
static head head_of(text key, text value)
{
    head made = {htole32((uint32_t)key.size), htole32(value.data ? (uint32_t)value.size : DELETED),
                 htole32(hash(hash(HASH_START, key), value)), 0};
    made.head_check = htole32(hash(HASH_START, (text){(char *)&made, offsetof(head, head_check)}));
    return made;
}

/* A failed write fails the sync behind it, so that is the one place to check. */
static void append(shard *self, text key, text value)
{
    head made = head_of(key, value);
    struct iovec record[] = {{&made, sizeof made}, {(void *)key.data, key.size}, {(void *)value.data, value.size}};
    gyre_writev(self->log, record, value.data ? 3 : 2, NULL, NULL, NULL);
}

/*
 * Applies the record that `rest` begins with, if it is good. Either way, `size` is as much of its length as is known.
 */
static bool replay_record(text rest, size_t *size)
{
    head found;
    *size = sizeof found;
    if (rest.size < *size)
        return false;
    memcpy(&found, rest.data, sizeof found);
    if (le32toh(found.head_check) != hash(HASH_START, (text){rest.data, offsetof(head, head_check)}))
        return false;
    bool deleted = found.value_size == DELETED;
    text key = {rest.data + sizeof found, le32toh(found.key_size)};
    size_t value_size = deleted ? 0 : le32toh(found.value_size);
    *size += key.size + value_size;
    if (rest.size < *size || le32toh(found.body_check) != hash(HASH_START, (text){key.data, key.size + value_size}))
        return false;
    if (deleted)
        erase(shard_of(key), key);
    else
        put(shard_of(key), key, (text){key.data + key.size, value_size});
    return true;
}

static void replay(const char *name, text log)
{
    size_t at = 0;
    size_t size = strlen(MAGIC);
    for (bool good = log.size >= size && memcmp(log.data, MAGIC, size) == 0; good;) {
        at += size;
        good = replay_record((text){log.data + at, log.size - at}, &size);
    }
    for (size_t i = at + size - 1; i < log.size; i++)
        if (log.data[i] != 0 || i >= at + size + BLOCK_BYTES)
            errx(1, "%s is damaged at byte %zu. Restore it, or truncate it there to give up the rest", name, at);
    if (at < log.size)
        warnx("%s: skipped an unfinished record at byte %zu", name, at);
}

/* What a killed process wrote may be only in the page cache, so it is synced before it is served. */
static void replay_file(const char *name)
{
    struct stat info;
    int fd = open(name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0 || fdatasync(fd) < 0)
        err(1, "%s", name);
    size_t size = (size_t)info.st_size;
    if (size > 0) {
        char *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (data == MAP_FAILED)
            err(1, "%s", name);
        replay(name, (text){data, size});
        munmap(data, size);
    }
    close(fd);
}

static int is_log(const struct dirent *file)
{
    size_t digits = strspn(file->d_name, "0123456789");
    return digits > 0 && digits < 18 && file->d_name[0] != '0' && strcmp(file->d_name + digits, ".log") == 0;
}

/* @return The highest number that a log has. */
static unsigned long long replay_directory(void)
{
    unsigned long long last = 0;
    struct dirent **files;
    int count = scandir(".", &files, is_log, versionsort);
    if (count < 0)
        err(1, "cannot list the logs");
    for (int i = 0; i < count; i++) {
        replay_file(files[i]->d_name);
        last = strtoull(files[i]->d_name, NULL, 10);
        free(files[i]);
    }
    free(files);
    return last;
}

/* No loop runs yet, so blocking calls delay nobody. The directory stays open, to keep its lock. */
static void open_store(const char *path)
{
    if ((mkdir(path, 0777) < 0 && errno != EEXIST) || chdir(path) < 0)
        err(1, "%s", path);
    int directory = open(".", O_RDONLY | O_CLOEXEC);
    if (directory < 0 || flock(directory, LOCK_EX | LOCK_NB) < 0)
        err(1, errno == EWOULDBLOCK ? "another kv is using %s" : "%s", path);
    unsigned long long last = replay_directory();
    for (unsigned i = 0; i < gyre_group_size(group); i++) {
        char name[32];
        snprintf(name, sizeof name, "%llu.log", ++last);
        shards[i].log_fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
        if (shards[i].log_fd < 0)
            err(1, "%s", name);
    }
    if (syncfs(directory) < 0) /* This makes the new names durable, including the directory's own. */
        err(1, "%s", path);
}

/* A batch: the commands that one client has sent, as steps that each concern at most one key */

typedef struct step {
    enum {
        SAY,  /* Replies with the line `value`. */
        ECHO, /* Replies with the string `value`. */
        GET,
        SET,
        DEL,
        DEL_MORE, /* Is counted in the reply of the next DEL. */
    } kind;
    text key, value;
    struct step *next; /* Of the same shard. */
    pair *found;
    bool erased;
} step;

typedef struct batch {
    step steps[STEP_LIMIT];
    size_t count;
} batch;

static void apply(shard *self, step *one)
{
    if (one->kind == GET) {
        one->found = find(self, one->key);
        if (one->found)
            one->found->holders++;
    } else if (one->kind == SET) {
        put(self, one->key, one->value);
        append(self, one->key, one->value);
    } else {
        one->erased = erase(self, one->key);
        if (one->erased)
            append(self, one->key, (text){0});
    }
}

/* Runs on the shard's core. Even a GET waits for the log, since it may have seen a change that is not yet on disk. */
static void run_share(void *first)
{
    shard *self = &shards[gyre_core_self()->index];
    int status = gyre_cancel_status(gyre_fiber_token());
    while (status == 0 && gyre_stream_queued_bytes(self->log) > QUEUED_BYTES)
        status = gyre_await(gyre_drain, self->log, QUEUED_BYTES).status;
    for (step *one = first; status == 0 && one; one = one->next)
        apply(self, one);
    if (status == 0)
        status = gyre_await(gyre_sync, self->log).status;
    if (status < 0 && gyre_cancel_status(gyre_fiber_token()) == 0) {
        log_failure = status;
        gyre_group_stop(group);
    }
    gyre_fiber_set_result((gyre_result){.status = status});
}

/* The other cores work on this fiber's stack. That is safe, since the await outlasts them even if it is cancelled. */
static int run_batch(batch *self)
{
    unsigned cores = gyre_group_size(group);
    step *shares[GYRE_GROUP_LIMIT];
    memset(shares, 0, cores * sizeof(step *));
    for (size_t i = self->count; i-- > 0;) {
        step *one = &self->steps[i];
        if (one->kind >= GET) {
            step **share = &shares[shard_of(one->key) - shards];
            one->next = *share;
            *share = one;
        }
    }
    gyre_loop *loop = gyre_fiber_loop();
    gyre_promise *running[GYRE_GROUP_LIMIT];
    size_t count = 0;
    for (unsigned i = 0; i < cores; i++)
        if (shares[i])
            running[count++] =
                gyre_async(loop, gyre_fiber_spawn_on, loop, gyre_group_mailbox(group, i), run_share, shares[i]);
    gyre_result all = gyre_await(gyre_promise_wait, gyre_promise_all(loop, running, count));
    gyre_result_release(&all);
    return all.status;
}

/* The protocol */

static void send_line(gyre_stream *client, text line)
{
    struct iovec pieces[] = {{(void *)line.data, line.size}, {(void *)"\r\n", 2}};
    gyre_writev(client, pieces, 2, NULL, NULL, NULL);
}

static void send_number(gyre_stream *client, char type, long number)
{
    char line[32];
    send_line(client, (text){line, (size_t)snprintf(line, sizeof line, "%c%ld", type, number)});
}

static void send_string(gyre_stream *client, const text *string)
{
    send_number(client, '$', string ? (long)string->size : -1);
    if (string)
        send_line(client, *string);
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

static int reply(gyre_stream *client, const batch *self)
{
    int status = 0;
    long erased = 0;
    for (const step *one = self->steps; status == 0 && one < self->steps + self->count; one++) {
        erased += one->erased;
        if (one->kind == SAY || one->kind == SET)
            send_line(client, one->kind == SAY ? one->value : (text){"+OK", 3});
        else if (one->kind == ECHO || one->kind == GET)
            send_string(client, one->kind == ECHO ? &one->value : one->found ? &one->found->value : NULL);
        else if (one->kind == DEL)
            send_number(client, ':', erased);
        erased = one->kind == DEL_MORE ? erased : 0;
        if (gyre_stream_queued_bytes(client) > UNREAD_BYTES)
            status = wait_for_reader(client);
    }
    return status;
}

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

/* Fills a batch from whole commands. @return How many bytes of `input` are left. */
static size_t plan_batch(batch *self, parser *input)
{
    const char *rest = input->at;
    self->count = 0;
    while (!input->error && rest < input->end && self->count + WORD_LIMIT < STEP_LIMIT &&
           (*rest == '*' ? take_array(input) : take_inline(input))) {
        rest = input->at;
        if (input->count > 0)
            plan(self, input);
    }
    if (self->count == 0 && input->end - rest >= COMMAND_LIMIT_BYTES && !input->error)
        input->error = TOO_LARGE;
    if (input->error)
        say(self, input->error);
    return (size_t)(input->end - rest);
}

/* The server */

/* Steps point into the read's loan, which lasts until the next read. */
static void serve(void *client)
{
    batch commands;
    parser input;
    input.error = NULL;
    int status = gyre_stream_set_write_limit(client, 2 * (size_t)UNREAD_BYTES);
    for (size_t wanted = 1; status == 0 && !input.error;) {
        gyre_result in = gyre_await_with(gyre_core_self()->stopping, gyre_read_at_least, client, wanted);
        if (in.status < 0 || in.count < wanted)
            break;
        input.at = in.data;
        input.end = input.at + in.count;
        size_t rest = plan_batch(&commands, &input);
        gyre_stream_unread(client, rest);
        wanted = commands.count > 0 ? 1 : rest + 1;
        status = run_batch(&commands);
        if (status == 0)
            status = reply(client, &commands);
        for (size_t i = 0; i < commands.count; i++)
            release(commands.steps[i].found);
    }
    gyre_stream_close(client, NULL, NULL);
}

static void on_client(void *arg, gyre_core *core, gyre_stream *client)
{
    (void)arg;
    if (gyre_fiber_spawn(core->loop, serve, client, NULL, NULL, NULL) < 0)
        gyre_stream_close(client, NULL, NULL);
}

/* The log is closed with the loop. Its write limit allows a whole batch on top of QUEUED_BYTES. */
static int start_core(void *arg, gyre_core *core)
{
    (void)arg;
    shard *self = &shards[core->index];
    int status = gyre_stream_adopt(core->loop, self->log_fd, &self->log);
    return status < 0 ? status : gyre_write(self->log, MAGIC, strlen(MAGIC), NULL, NULL, NULL);
}

static unsigned number_argument(const char *argument, long limit)
{
    char *end = NULL;
    long number = strtol(argument, &end, 10);
    if (end == argument || *end || number < 0 || number > limit)
        errx(2, "'%s' is not a number from 0 to %ld", argument, limit);
    return (unsigned)number;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 4 || argv[1][0] == '-')
        errx(2, "usage: kv DIRECTORY [PORT [CORES]]. PORT is 6379 unless given, and 0 picks a free one");
    gyre_address address;
    char address_text[GYRE_ADDRESS_TEXT_BYTES];
    gyre_address_parse("127.0.0.1", (uint16_t)(argc > 2 ? number_argument(argv[2], UINT16_MAX) : 6379), &address);
    unsigned threads = argc > 3 ? number_argument(argv[3], GYRE_GROUP_LIMIT) : 0;
    int status = gyre_group_create(&(gyre_group_options){.threads = threads, .stop_on_signals = true}, &group);
    if (status < 0)
        errx(1, "%s", gyre_loop_explain(status));
    status = gyre_fiber_dump_on_signal(SIGQUIT);
    if (status == 0)
        status = gyre_group_listen(group, &address, NULL, on_client, NULL);
    if (status < 0)
        errx(1, "%s: %s", gyre_address_format(&address, address_text), strerror(-status));
    open_store(argv[1]);
    printf("kv on %s\n", gyre_address_format(&address, address_text));
    fflush(stdout);

    status = gyre_group_run(group, start_core, NULL, NULL);
    gyre_group_destroy(group);
    for (size_t i = 0; i < GYRE_GROUP_LIMIT; i++)
        tdestroy(shards[i].tree, release);
    if (log_failure)
        errx(1, "cannot write a log: %s", strerror(-log_failure));
    if (status < 0)
        errx(1, "%s", strerror(-status));
    return 0;
}
