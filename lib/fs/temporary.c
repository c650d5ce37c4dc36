/* Files and directories with new, unique names. */
#include "fs/file.h"

#include <sys/random.h>

typedef struct attempt {
    gyre__opening opening;
    char *pattern;
    bool is_directory;
    int tries;
} attempt;

void gyre__randomize_name(char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    uint64_t bits = 0;
    while (getrandom(&bits, sizeof bits, GRND_INSECURE) < 0 && errno == EINTR)
        continue;
    for (char *at = name + strlen(name) - GYRE__RANDOM_LETTERS; *at; at++, bits /= sizeof letters - 1)
        *at = letters[bits % (sizeof letters - 1)];
}

static void try_name(gyre_op *op, int status);

static void on_made(gyre_op *op, int result)
{
    attempt *self = gyre_op_state(op);
    if (result == -EEXIST && ++self->tries < GYRE__MAX_NAME_TRIES) {
        try_name(op, 0);
        return;
    }
    const char *path = self->opening.base.at.path;
    if (result >= 0)
        memcpy(self->pattern, path, strlen(path) + 1);
    if (self->is_directory)
        gyre__file_op_finish(op, result);
    else
        gyre__finish_with_file(op, result);
}

static void try_name(gyre_op *op, int status)
{
    attempt *self = gyre_op_state(op);
    gyre__place at = self->opening.base.at;
    int dir = gyre__place_fd(at);
    gyre__randomize_name((char *)at.path);
    if (status < 0) {
        on_made(op, status);
    } else if (self->is_directory) {
        if (!gyre__file_op_find_parent(op, at, try_name))
            return;
        gyre__sqe entry = {.opcode = IORING_OP_MKDIRAT, .fd = dir, .addr = (uintptr_t)at.path, .len = S_IRWXU};
        gyre__file_op_submit(op, &entry, on_made);
    } else {
        gyre_open_options options = {.flags = O_RDWR | O_CREAT | O_EXCL, .mode = S_IRUSR | S_IWUSR};
        gyre__open_prepare(op, dir, at.path, options, on_made);
        gyre__open(op, 0);
    }
}

static int start(gyre_loop *loop, gyre_file *dir, char *pattern, bool is_directory, gyre_cancel *cancel, gyre_cb *cb,
                 void *arg)
{
    size_t length = pattern ? strlen(pattern) : 0;
    if (!cb || length < GYRE__RANDOM_LETTERS || strcmp(pattern + length - GYRE__RANDOM_LETTERS, "XXXXXX") != 0)
        return -EINVAL;
    gyre_op *op = NULL;
    int status = gyre__path_op_begin(loop, (gyre__place){dir, pattern}, NULL, sizeof(attempt), cancel, cb, arg, &op);
    if (status < 0)
        return status;
    attempt *self = gyre_op_state(op);
    self->pattern = pattern;
    self->is_directory = is_directory;
    gyre__file_op_pace(op, 0, try_name);
    return 0;
}

int gyre_path_mkstemp(gyre_loop *loop, gyre_file *dir, char *pattern, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return start(loop, dir, pattern, false, cancel, cb, arg);
}

int gyre_path_mkdtemp(gyre_loop *loop, gyre_file *dir, char *pattern, gyre_cancel *cancel, gyre_cb *cb, void *arg)
{
    return start(loop, dir, pattern, true, cancel, cb, arg);
}
