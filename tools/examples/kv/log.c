/*
 * The logs, which make the store durable.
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
#include "kv.h"

#include <dirent.h>
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC "gyre-kv 1\n"
#define DELETED UINT32_MAX

enum {
    QUEUED_BYTES = 8 << 20, /* Past this, whoever writes to a log waits. */
    BLOCK_BYTES = 4096,     /* The most zeros that a crash leaves after the last record. */
};

typedef struct head {
    uint32_t key_size, value_size, body_check, head_check;
} head;

static struct {
    int fd;
    gyre_stream *stream;
} logs[GYRE_GROUP_LIMIT];

/* Writing */

/* The log is closed with the loop. Its write limit allows a whole batch on top of QUEUED_BYTES. */
int log_start(unsigned shard, gyre_loop *loop)
{
    int status = gyre_stream_adopt(loop, logs[shard].fd, &logs[shard].stream);
    return status < 0 ? status : gyre_write(logs[shard].stream, MAGIC, strlen(MAGIC), NULL, NULL, NULL);
}

int log_wait_for_room(unsigned shard)
{
    int status = 0;
    while (status == 0 && gyre_stream_queued_bytes(logs[shard].stream) > QUEUED_BYTES)
        status = gyre_await(gyre_drain, logs[shard].stream, QUEUED_BYTES).status;
    return status;
}

static head head_of(text key, text value)
{
    head made = {htole32((uint32_t)key.size), htole32(value.data ? (uint32_t)value.size : DELETED),
                 htole32(hash(hash(HASH_START, key), value)), 0};
    made.head_check = htole32(hash(HASH_START, (text){(char *)&made, offsetof(head, head_check)}));
    return made;
}

/* A failed write fails the sync behind it, so that is the one place to check. */
void log_append(unsigned shard, text key, text value)
{
    head made = head_of(key, value);
    struct iovec record[] = {{&made, sizeof made}, {(void *)key.data, key.size}, {(void *)value.data, value.size}};
    gyre_writev(logs[shard].stream, record, value.data ? 3 : 2, NULL, NULL, NULL);
}

int log_sync(unsigned shard)
{
    return gyre_await(gyre_sync, logs[shard].stream).status;
}

/* Replaying */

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
        store_erase(shard_of(key), key);
    else
        store_put(shard_of(key), key, (text){key.data + key.size, value_size});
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
void log_open_directory(const char *path, unsigned shards)
{
    if ((mkdir(path, 0777) < 0 && errno != EEXIST) || chdir(path) < 0)
        err(1, "%s", path);
    int directory = open(".", O_RDONLY | O_CLOEXEC);
    if (directory < 0 || flock(directory, LOCK_EX | LOCK_NB) < 0)
        err(1, errno == EWOULDBLOCK ? "another kv is using %s" : "%s", path);
    unsigned long long last = replay_directory();
    for (unsigned i = 0; i < shards; i++) {
        char name[32];
        snprintf(name, sizeof name, "%llu.log", ++last);
        logs[i].fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
        if (logs[i].fd < 0)
            err(1, "%s", name);
    }
    if (syncfs(directory) < 0) /* This makes the new names durable, including the directory's own. */
        err(1, "%s", path);
}
