/* A loop's life: creating it, what keeps it running, and its end. */
#include "loop/handle.h"
#include "loop/mailbox.h"
#include "time/clock.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    MAX_RING_ENTRIES = 8192,
    DEFAULT_RECEIVE_BUFFERS = 256,
    MAX_RECEIVE_BUFFERS = 32768,
    DEFAULT_LINGER_SECONDS = 30,
};

typedef struct extension {
    gyre__link link;
    const gyre__extension_type *type;
    max_align_t state[];
} extension;

_Thread_local uint64_t gyre__thread;
unsigned gyre__forks;

static void forget_thread(void)
{
    gyre__thread = 0;
    gyre__forks++;
    gyre__clock_forget();
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_thread);
}

static uint64_t name_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t named;
    pthread_once(&once, watch_forks);
    if (!gyre__thread)
        gyre__thread = ++named;
    return gyre__thread;
}

static void free_loop(gyre_loop *loop)
{
    GYRE__EACH (link, &loop->extensions) {
        extension *self = GYRE__OWNER(link, extension, link);
        if (self->type->destroy)
            self->type->destroy(loop, self->state);
        gyre__unlink(link);
        gyre__give(loop, self, sizeof *self + self->type->size);
    }
    gyre__debug_report_rest(loop);
    if (loop->ring)
        gyre__ring_destroy(loop->ring);
    gyre_mailbox_release(loop->mailbox);
    gyre__buffers_free(&loop->buffers);
    gyre__spares_free(&loop->spares);
    gyre__slab_free(&loop->slab);
    free(loop);
}

static gyre_loop *allocate_loop(const gyre_loop_options *options)
{
    gyre_loop *loop = calloc(1, sizeof *loop);
    if (!loop)
        return NULL;
    gyre__list *lists[] = {&loop->ticks,           &loop->microtasks, &loop->flushes,      &loop->postponed_flushes,
                           &loop->ready,           &loop->immediates, &loop->closes,       &loop->hooks,
                           &loop->extensions,      &loop->ops,        &loop->open_handles, &loop->closing_handles,
                           &loop->retained_handles};
    for (size_t i = 0; i < GYRE__COUNT(lists); i++)
        gyre__list_init(lists[i]);
    gyre__slab_init(&loop->slab);
    gyre__buffers_init(&loop->buffers);
    gyre__spares_init(&loop->spares);
    gyre__wheel_init(&loop->wheel);
    loop->thread = name_thread();
    loop->linger_ns = options->linger_ns ? options->linger_ns : DEFAULT_LINGER_SECONDS * GYRE_SECOND;
    loop->spin.never = options->never_spin || options->virtual_time;
    loop->virtual_time = options->virtual_time;
    return loop;
}

static int create_loop(const gyre_loop_options *options, gyre_loop **out)
{
    gyre_loop *loop = allocate_loop(options);
    if (!loop) {
        gyre__explain_note_shortage(false);
        return -ENOMEM;
    }
    gyre_loop_options sized = *options;
    sized.ring_entries = options->ring_entries ? options->ring_entries : GYRE__DEFAULT_RING_ENTRIES;
    sized.receive_buffers = options->receive_buffers ? options->receive_buffers : DEFAULT_RECEIVE_BUFFERS;
    int status = gyre__ring_create(&sized, &loop->buffers, &loop->ring);
    if (status == 0)
        status = gyre__mailbox_create(loop->ring, &loop->mailbox);
    if (status == 0)
        status = gyre__cancel_create(loop, NULL, &loop->lasting); /* It comes first, so the root is not its parent. */
    if (status == 0)
        status = gyre__cancel_create(loop, NULL, &loop->root);
    if (status == -ENOMEM)
        gyre__explain_note_shortage(!loop->ring);
    if (status < 0) {
        free_loop(loop);
        return status;
    }
    loop->counters = gyre__mailbox_counters(loop->mailbox);
    *out = loop;
    return 0;
}

int gyre_loop_create(const gyre_loop_options *options, gyre_loop **out)
{
    options = options ? options : &(gyre_loop_options){0};
    if (!out || options->ring_entries > MAX_RING_ENTRIES || options->receive_buffers > MAX_RECEIVE_BUFFERS ||
        (options->virtual_time && options->embedded))
        return -EINVAL;
    int status = gyre__clock_attach(options->virtual_time);
    if (status < 0)
        return status;
    status = create_loop(options, out);
    if (status < 0)
        gyre__clock_detach();
    return status;
}

int gyre__loop_end(gyre_loop *loop)
{
    loop->ending = true;
    gyre__mailbox_close(loop->mailbox);
    gyre__handles_abort(&loop->open_handles);
    gyre__handles_abort(&loop->retained_handles);
    gyre__cancel_fire(loop->root, -ECANCELED);
    /* If the ring has failed, turns still run the callbacks that need no ring, which other loops may be waiting for. */
    for (;;) {
        uint64_t callbacks = loop->callbacks;
        int status = gyre__loop_settle(loop);
        if (status == 0 || loop->callbacks == callbacks)
            return status;
    }
}

int gyre_loop_destroy(gyre_loop *loop)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    if (loop->running)
        return -EBUSY;
    status = gyre__loop_end(loop);
    /* Handles are closed newest first and one at a time, because a handle closes the older ones that it owns. */
    while (status == 0 && !gyre__list_empty(&loop->open_handles)) {
        gyre__handle *newest = GYRE__OWNER(loop->open_handles.prev, gyre__handle, task.link);
        gyre__debug_report(loop, newest);
        gyre__handle_close(newest, NULL, NULL);
        status = gyre__loop_settle(loop);
    }
    /* If the ring has failed, the kernel may still write to the loop's memory. */
    if (status < 0)
        return status;
    free_loop(loop);
    gyre__clock_detach();
    return 0;
}

void gyre_loop_keep(gyre_loop *loop, const void *object)
{
    (void)object;
    if (gyre__loop_check(loop) == 0)
        gyre__debug_untrack(loop, object);
}

int gyre_loop_check(const gyre_loop *loop)
{
    return gyre__loop_check(loop);
}

int gyre_loop_ref(gyre_loop *loop)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    loop->user_references++;
    loop->references++;
    return 0;
}

int gyre_loop_unref(gyre_loop *loop)
{
    int status = gyre__loop_check(loop);
    if (status < 0)
        return status;
    if (loop->user_references == 0)
        return -EINVAL;
    loop->user_references--;
    loop->references--;
    return 0;
}

void *gyre__loop_extension(gyre_loop *loop, const gyre__extension_type *type)
{
    GYRE__EACH (link, &loop->extensions)
        if (GYRE__OWNER(link, extension, link)->type == type)
            return GYRE__OWNER(link, extension, link)->state;
    extension *self = gyre__take(loop, sizeof *self + type->size);
    if (!self)
        return NULL;
    memset(self, 0, sizeof *self + type->size);
    self->type = type;
    gyre__list_push(&loop->extensions, &self->link);
    if (type->init)
        type->init(loop, self->state);
    return self->state;
}
