/*
 * The mailbox is a lock-free stack of tasks, which the loop takes whole and reverses. Two flags share the word that
 * points to its top, so one compare-and-swap posts, learns that the mailbox is open, and decides which sender wakes the
 * loop.
 */
#include "loop/mailbox.h"

#include "base/thread.h"
#include "loop/wakeup.h"

#include <poll.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CLOSED = 1,
    ASLEEP = 2,
    FLAGS = CLOSED | ASLEEP,
    CACHE_LINE_BYTES = 64,
    TRIMMING = GYRE_MAILBOX_LIMIT + 1, /* Takes the place of the first spare post while the posts are being released. */
    KEPT_POSTS = 16384,
};

typedef struct post {
    gyre__task task;
    gyre_fn *fn;
    void *arg;
    _Atomic uint32_t next_spare;
} post;

/* Its memory is reserved whole, but only as many pages of `posts` are touched as the longest backlog has needed. */
struct gyre_mailbox {
    _Atomic uintptr_t top;
    _Atomic uint64_t spare; /* The first spare post or 0, with a count of changes against the ABA problem. */
    _Atomic uint32_t fresh; /* How many posts have been used since the last release. */
    unsigned forks;         /* `gyre__forks` in the process that made it. */
    alignas(CACHE_LINE_BYTES) atomic_size_t references;
    int wakeup_fd;
    gyre__ring *ring;
    gyre__request listening;
    alignas(CACHE_LINE_BYTES) uint64_t returned; /* How many posts the loop has made spare since `fresh` was 0. */
    uint64_t returned_at_trim;
    uint32_t changes_at_reset;
    alignas(CACHE_LINE_BYTES) gyre__counters counters;
    alignas(CACHE_LINE_BYTES) post posts[GYRE_MAILBOX_LIMIT + 1];
};

static void on_wakeup(gyre__request *request, int result, unsigned flags)
{
    (void)result, (void)flags;
    gyre_mailbox *mailbox = GYRE__OWNER(request, gyre_mailbox, listening);
    gyre__wakeup_listen(mailbox->ring, request, mailbox->wakeup_fd, on_wakeup);
}

int gyre__mailbox_create(gyre__ring *ring, gyre_mailbox **out)
{
    if (gyre__ring_reserve(ring, 1) < 0)
        return -ENOMEM;
    gyre_mailbox *mailbox =
        mmap(NULL, sizeof *mailbox, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mailbox == MAP_FAILED)
        return -ENOMEM;
    madvise(mailbox, sizeof *mailbox, MADV_NOHUGEPAGE);
    int wakeup_fd = gyre__wakeup_create();
    if (wakeup_fd < 0) {
        munmap(mailbox, sizeof *mailbox);
        return wakeup_fd;
    }
    atomic_init(&mailbox->references, 1);
    mailbox->wakeup_fd = wakeup_fd;
    mailbox->ring = ring;
    mailbox->forks = gyre__forks;
    gyre__counters_init(&mailbox->counters);
    gyre__wakeup_listen(ring, &mailbox->listening, wakeup_fd, on_wakeup);
    *out = mailbox;
    return 0;
}

gyre_mailbox *gyre_loop_mailbox(gyre_loop *loop)
{
    return loop ? loop->mailbox : NULL;
}

gyre_mailbox *gyre_mailbox_retain(gyre_mailbox *mailbox)
{
    if (mailbox)
        atomic_fetch_add_explicit(&mailbox->references, 1, memory_order_relaxed);
    return mailbox;
}

void gyre_mailbox_release(gyre_mailbox *mailbox)
{
    if (!mailbox || atomic_fetch_sub(&mailbox->references, 1) > 1)
        return;
    close(mailbox->wakeup_fd);
    munmap(mailbox, sizeof *mailbox);
}

static gyre__link *link_at(uintptr_t top)
{
    return (gyre__link *)(top & ~(uintptr_t)FLAGS);
}

static _Thread_local uint64_t sent_count __attribute__((tls_model("initial-exec")));

uint64_t gyre__mailbox_sent_by_this_thread(void)
{
    return sent_count;
}

/* A pushed task may run at once and destroy the loop, so a sender that will wake the loop retains the mailbox first. */
static bool push(gyre_mailbox *mailbox, gyre__task *task, uintptr_t refused_when)
{
    gyre_mailbox *held = NULL;
    uintptr_t top = atomic_load_explicit(&mailbox->top, memory_order_relaxed);
    bool pushed = false;
    while (!pushed && !(top & refused_when)) {
        if (top & ASLEEP && !held)
            held = gyre_mailbox_retain(mailbox);
        task->link.next = link_at(top);
        pushed = atomic_compare_exchange_weak(&mailbox->top, &top, (uintptr_t)&task->link | (top & CLOSED));
    }
    sent_count += pushed;
    if (pushed && top & ASLEEP)
        gyre__wakeup_send(mailbox->wakeup_fd);
    gyre_mailbox_release(held);
    return pushed;
}

void gyre__mailbox_send(gyre_mailbox *mailbox, gyre__task *task, gyre__task_fn *run)
{
    task->run = run;
    push(mailbox, task, 0);
}

bool gyre__mailbox_offer(gyre_mailbox *mailbox, gyre__task *task, gyre__task_fn *run)
{
    task->run = run;
    return push(mailbox, task, CLOSED);
}

static uint64_t next_spare_word(uint64_t word, uint32_t index)
{
    return ((word >> 32) + 1) << 32 | index;
}

GYRE__RARE static uint64_t wait_for_trim(gyre_mailbox *mailbox)
{
    int saved_errno = errno;
    poll(NULL, 0, 1);
    errno = saved_errno;
    return atomic_load(&mailbox->spare);
}

static post *take_post(gyre_mailbox *mailbox)
{
    uint64_t word = atomic_load(&mailbox->spare);
    while ((uint32_t)word != 0) {
        if ((uint32_t)word == TRIMMING) {
            word = wait_for_trim(mailbox);
            continue;
        }
        post *first = &mailbox->posts[(uint32_t)word];
        uint32_t second = atomic_load_explicit(&first->next_spare, memory_order_relaxed);
        if (atomic_compare_exchange_weak(&mailbox->spare, &word, next_spare_word(word, second)))
            return first;
    }
    uint32_t fresh = atomic_load(&mailbox->fresh);
    while (fresh < GYRE_MAILBOX_LIMIT)
        if (atomic_compare_exchange_weak(&mailbox->fresh, &fresh, fresh + 1))
            return &mailbox->posts[fresh + 1];
    return NULL;
}

static void give_post(gyre_mailbox *mailbox, post *self)
{
    uint32_t index = (uint32_t)(self - mailbox->posts);
    uint64_t word = atomic_load_explicit(&mailbox->spare, memory_order_relaxed);
    do
        atomic_store_explicit(&self->next_spare, (uint32_t)word, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&mailbox->spare, &word, next_spare_word(word, index)));
}

static void run_post(gyre_loop *loop, gyre__task *task)
{
    post *self = GYRE__OWNER(task, post, task);
    gyre_fn *fn = self->fn;
    void *arg = self->arg;
    give_post(loop->mailbox, self);
    loop->mailbox->returned++;
    fn(arg);
}

static inline int push_post(gyre_mailbox *mailbox, gyre_fn *fn, void *arg, uintptr_t refused_when)
{
    if (mailbox->forks != gyre__forks)
        return -EPERM;
    post *self = take_post(mailbox);
    if (!self)
        return -ENOBUFS;
    self->fn = fn;
    self->arg = arg;
    self->task.run = run_post;
    if (push(mailbox, &self->task, refused_when))
        return 0;
    give_post(mailbox, self);
    return -ESHUTDOWN;
}

int gyre_mailbox_post(gyre_mailbox *mailbox, gyre_fn *fn, void *arg)
{
    return mailbox && fn ? push_post(mailbox, fn, arg, CLOSED) : -EINVAL;
}

void gyre__mailbox_call(gyre_mailbox *mailbox, gyre_fn *fn, void *arg)
{
    while (push_post(mailbox, fn, arg, 0) == -ENOBUFS)
        poll(NULL, 0, 1);
}

bool gyre__mailbox_can_trim(const gyre_mailbox *mailbox)
{
    return atomic_load_explicit(&mailbox->fresh, memory_order_relaxed) > 2 * KEPT_POSTS;
}

/*
 * A sender that found no spare post before this call may still be about to take a fresh one. If it takes it before
 * `fresh` is reset, nothing is released. Otherwise it gets one of the first posts, whose memory is kept.
 */
static void release_posts(gyre_mailbox *mailbox, uint64_t word, uint32_t fresh)
{
    if (!atomic_compare_exchange_strong(&mailbox->spare, &word, (word >> 32) << 32 | TRIMMING))
        return;
    if (atomic_compare_exchange_strong(&mailbox->fresh, &fresh, 0)) {
        char *start = (char *)&mailbox->posts[KEPT_POSTS];
        start += -(uintptr_t)start % (size_t)getpagesize();
        madvise(start, (size_t)((char *)&mailbox->posts[fresh + 1] - start), MADV_DONTNEED);
        word = next_spare_word(word, 0);
        mailbox->changes_at_reset = (uint32_t)(word >> 32);
        mailbox->returned = mailbox->returned_at_trim = 0;
    }
    atomic_store(&mailbox->spare, word);
}

/* Each change to the stack of spare posts takes one or returns one, so the changes tell how many are in use. */
void gyre__mailbox_trim(gyre_mailbox *mailbox)
{
    uint64_t word = atomic_load(&mailbox->spare);
    uint32_t fresh = atomic_load(&mailbox->fresh);
    uint32_t in_use = fresh + (uint32_t)(word >> 32) - mailbox->changes_at_reset - 2 * (uint32_t)mailbox->returned;
    bool all_needed = mailbox->returned - mailbox->returned_at_trim >= fresh;
    mailbox->returned_at_trim = mailbox->returned;
    if (in_use > 0 || all_needed || !gyre__mailbox_can_trim(mailbox))
        return;
    /* A signal handler that posted on this thread would wait for the trim that it had interrupted. */
    sigset_t before = gyre__block_signals();
    release_posts(mailbox, word, fresh);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

gyre__counters *gyre__mailbox_counters(const gyre_mailbox *mailbox)
{
    return (gyre__counters *)&mailbox->counters;
}

bool gyre__mailbox_closed(const gyre_mailbox *mailbox)
{
    return mailbox->top & CLOSED;
}

bool gyre__mailbox_has_mail(const gyre_mailbox *mailbox)
{
    return link_at(atomic_load_explicit(&mailbox->top, memory_order_relaxed)) != NULL;
}

bool gyre__mailbox_sleep(gyre_mailbox *mailbox)
{
    uintptr_t empty = atomic_load_explicit(&mailbox->top, memory_order_relaxed) & FLAGS;
    return atomic_compare_exchange_strong(&mailbox->top, &empty, empty | ASLEEP);
}

void gyre__mailbox_collect(gyre_mailbox *mailbox, gyre__list *queue)
{
    if ((atomic_load_explicit(&mailbox->top, memory_order_relaxed) & ~(uintptr_t)CLOSED) == 0)
        return;
    gyre__link *end = queue->prev;
    for (gyre__link *link = link_at(atomic_fetch_and(&mailbox->top, CLOSED)), *older; link; link = older) {
        older = link->next;
        __builtin_prefetch(link->prev, 1);
        gyre__link_after(end, link);
    }
}

void gyre__mailbox_close(gyre_mailbox *mailbox)
{
    atomic_fetch_or(&mailbox->top, CLOSED);
}
