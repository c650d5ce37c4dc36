/* Each loop counts its own fibers, a few in a turn, and the thread that asked adds the counts up. */
#include "diag/census.h"

#include "diag/timespec.h"
#include "loop/mailbox.h"
#include "time/clock.h"

#include <semaphore.h>

enum {
    FIBERS_PER_TURN = 256
};

#define PATIENCE_NS GYRE_SECOND

/** A request to one loop. It is freed by whichever of the two threads finishes with it last. */
typedef struct survey {
    gyre__link link;
    gyre__task task;
    gyre__fibers *fibers;
    int thread_id, status;
    gyre_fiber cursor;
    gyre__census census;
    _Atomic uint64_t heard_ns;
    atomic_int references;
    atomic_bool answered; /* ThreadSanitizer does not know that sem_clockwait() orders memory. */
    sem_t done;
} survey;

void gyre__census_free(gyre__census *census)
{
    GYRE__EACH (link, &census->counts)
        free(GYRE__OWNER(link, gyre__fiber_count, link));
    gyre__table_free(&census->table);
}

static int add_count(gyre__census *census, const gyre__fiber_count *added)
{
    uint64_t hash = gyre__hash_bytes(&added->fn, added->key_bytes);
    census->fibers += added->fibers;
    for (gyre__entry *entry = NULL; (entry = gyre__table_find(&census->table, hash, entry));) {
        gyre__fiber_count *known = GYRE__OWNER(entry, gyre__fiber_count, entry);
        if (known->key_bytes != added->key_bytes || memcmp(&known->fn, &added->fn, added->key_bytes) != 0)
            continue;
        known->fibers += added->fibers;
        known->shortest_ns = gyre__min(known->shortest_ns, added->shortest_ns);
        known->longest_ns = gyre__max(known->longest_ns, added->longest_ns);
        return 0;
    }
    size_t size = offsetof(gyre__fiber_count, fn) + added->key_bytes;
    gyre__fiber_count *copy = malloc(size);
    if (copy)
        memcpy(copy, added, size);
    if (!copy || gyre__table_insert(&census->table, &copy->entry, hash) < 0) {
        free(copy);
        return -ENOMEM;
    }
    gyre__list_push(&census->counts, &copy->link);
    return 0;
}

static int add_fiber(gyre__census *census, const gyre_fiber *fiber, uint64_t now_ns)
{
    gyre__backtrace trace;
    gyre__backtrace_fiber(fiber, &trace);
    union {
        gyre__fiber_count count;
        char bytes[sizeof(gyre__fiber_count) + sizeof trace.frames + GYRE_FIBER_NAME_LIMIT_BYTES + 1];
    } one;
    uint64_t waited_ns = fiber->since_ns ? now_ns - fiber->since_ns : 0;
    one.count = (gyre__fiber_count){.fibers = 1,
                                    .shortest_ns = waited_ns,
                                    .longest_ns = waited_ns,
                                    .fn = fiber->fn,
                                    .site = fiber->site,
                                    .frame_count = trace.count};
    char *name = mempcpy(one.count.frames, trace.frames, trace.count * sizeof(void *));
    one.count.key_bytes = (size_t)(stpcpy(name, fiber->name ?: "") + 1 - (char *)&one.count.fn);
    return add_count(census, &one.count);
}

static void release_survey(survey *self)
{
    if (--self->references > 0)
        return;
    gyre__census_free(&self->census);
    free(self);
}

/* New fibers join at the front, behind the cursor, so this ends however fast they come. */
static void count_some(gyre_loop *loop, gyre__task *task)
{
    survey *self = GYRE__OWNER(task, survey, task);
    gyre__list *members = &self->fibers->members;
    gyre__link *next = gyre__linked(&self->cursor.link) ? self->cursor.link.next : members->next;
    gyre__unlink(&self->cursor.link);
    uint64_t now_ns = gyre_now_ns();
    for (int i = 0; i < FIBERS_PER_TURN && next != members && self->status == 0; i++, next = next->next) {
        const gyre_fiber *fiber = GYRE__OWNER(next, gyre_fiber, link);
        self->status = fiber->fn ? add_fiber(&self->census, fiber, now_ns) : 0;
    }
    self->heard_ns = gyre__real_now_ns();
    if (next != members && self->status == 0 && self->references > 1) {
        gyre__link_after(next->prev, &self->cursor.link);
        gyre__queue(&loop->immediates, task, count_some);
        return;
    }
    self->answered = true;
    sem_post(&self->done);
    release_survey(self);
}

typedef struct surveys {
    gyre__list list;
    int status;
} surveys;

static void ask_loop(void *arg, gyre__fibers *fibers)
{
    surveys *asked = arg;
    survey *self = malloc(sizeof *self);
    if (!self) {
        asked->status = -ENOMEM;
        return;
    }
    *self =
        (survey){.fibers = fibers, .thread_id = fibers->thread_id, .heard_ns = gyre__real_now_ns(), .references = 2};
    gyre__list_init(&self->census.counts);
    sem_init(&self->done, 0, 0);
    if (gyre__mailbox_offer(fibers->stacks.loop->mailbox, &self->task, count_some))
        gyre__list_push(&asked->list, &self->link);
    else
        free(self);
}

static bool wait_for_answer(survey *self)
{
    for (;;) {
        uint64_t heard_ns = self->heard_ns;
        struct timespec until = gyre__timespec_of(heard_ns + PATIENCE_NS);
        if (sem_clockwait(&self->done, CLOCK_MONOTONIC, &until) == 0)
            return self->answered;
        if (errno != EINTR && self->heard_ns == heard_ns)
            return false;
    }
}

static int add_answer(gyre__census *census, const survey *answer)
{
    int status = answer->status;
    census->loops++;
    GYRE__EACH (link, &answer->census.counts)
        status = status ?: add_count(census, GYRE__OWNER(link, gyre__fiber_count, link));
    return status;
}

int gyre__census_take(gyre__census *census, gyre__silent_loop_fn *on_silent, void *arg)
{
    *census = (gyre__census){0};
    gyre__list_init(&census->counts);
    surveys asked = {0};
    gyre__list_init(&asked.list);
    gyre__fibers_each_loop(ask_loop, &asked);
    GYRE__EACH (link, &asked.list) {
        survey *self = GYRE__OWNER(link, survey, link);
        if (wait_for_answer(self))
            asked.status = asked.status ?: add_answer(census, self);
        else
            on_silent(arg, self->thread_id);
        release_survey(self);
    }
    return asked.status;
}
