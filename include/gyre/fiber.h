/*
 * Fibers: straight-line code on a loop.
 *
 * A fiber is a function with a stack of its own, which returns control to the loop only when it awaits. It resumes
 * inside the callback of the awaited operation, so it runs exactly when that callback would. A fiber never moves to
 * another loop. If it runs a second loop, that loop's callbacks are outside the fiber, and cannot await.
 */
#ifndef GYRE_FIBER_H
#define GYRE_FIBER_H

#include <gyre/mailbox.h>

GYRE_BEGIN_DECLS

#define GYRE_FIBER_LIMIT (1 << 20)
#define GYRE_FIBER_NAME_LIMIT_BYTES 255
#define GYRE_FIBER_REFUSAL_LIMIT 128

/* A C function stays in one fiber, so a compiler may ask which only once. A C++ coroutine can move between them. */
#ifdef __cplusplus
#define GYRE_PER_FIBER __attribute__((pure))
#else
#define GYRE_PER_FIBER __attribute__((const))
#endif

typedef struct gyre_fiber gyre_fiber;
typedef struct gyre_fiber_group gyre_fiber_group;

/**
 * Runs `fn(fn_arg)` as a fiber, from the next I/O phase, and completes when it returns. To join a fiber, await this
 * call or a promise of it; to cancel one, fire `cancel`.
 *
 * Cancelling never tears a fiber down: its awaits fail, and it returns by itself. So once this call has returned 0,
 * `fn` runs. A fiber keeps the loop running only if the operation that it awaits does.
 *
 * The result is what the fiber gave to gyre_fiber_set_result(), or else the status of its token.
 *
 * @return 0, or -ENOBUFS with GYRE_FIBER_LIMIT fibers on the loop. Before Linux 6.13 each stack takes two of the
 *   process's vm.max_map_count mappings, and -ENOBUFS comes when stacks hold seven eighths of them.
 */
GYRE_MUST_USE int gyre_fiber_spawn(gyre_loop *loop, gyre_fn *fn, void *fn_arg, gyre_cancel *cancel, gyre_cb *cb,
                                   void *arg);

/**
 * As gyre_fiber_spawn(), but the fiber runs on the loop of `target`. The token and the callback belong to `loop`, so
 * the fiber's result must own nothing of its own loop. If that loop refuses the fiber, the callback gets the error.
 * Otherwise it comes only when the fiber has returned, even after a cancel, so `fn_arg` may be on the caller's stack.
 *
 * @return 0, or an error of gyre_mailbox_post().
 */
GYRE_MUST_USE int gyre_fiber_spawn_on(gyre_loop *loop, gyre_mailbox *target, gyre_fn *fn, void *fn_arg,
                                      gyre_cancel *cancel, gyre_cb *cb, void *arg);

/**
 * Starts any operation with the fiber's token, and gives its gyre_result once it has called back. Leave out the last
 * three arguments: `gyre_await(gyre_write, stream, data, size)`.
 *
 * A call that is refused gives its error as the status. Outside a fiber that is -EPERM, and nothing starts. After
 * GYRE_FIBER_REFUSAL_LIMIT refusals in one turn, a fiber yields before it gets the next error, so that the loop runs.
 */
#define gyre_await(operation, ...) gyre_await_with(gyre_fiber_token(), operation, __VA_ARGS__)

/** As gyre_await(), with another token, or with NULL to shield clean-up from the fiber's own. */
#define gyre_await_with(cancel, operation, ...) gyre_await_close(operation, __VA_ARGS__, cancel)

/** As gyre_await(), for a call that takes no token: `gyre_await_close(gyre_stream_close, stream)`. */
#define gyre_await_close(operation, ...) GYRE_AWAIT_AT(GYRE_SITE(#operation), operation, __VA_ARGS__)

/** Awaits gyre_sleep(). The macro notes the caller's line for dumps. @return Its status. */
int gyre_fiber_sleep(uint64_t delay_ns);
#define gyre_fiber_sleep(...) gyre_fiber_sleep_at(__VA_ARGS__, GYRE_SITE("gyre_fiber_sleep"))

/** Lets the loop run, and resumes in the phase of immediates. @return The status of the fiber's token. */
int gyre_fiber_yield(void);

/** Sets what the running fiber will complete with, and releases what was set before. @return 0, or -EPERM. */
int gyre_fiber_set_result(gyre_result result);

/**
 * Names the running fiber in dumps, where it otherwise has the name of its function. The text is copied, with '?' for
 * each control character.
 *
 * @return 0, -EPERM outside a fiber, or -ENAMETOOLONG past GYRE_FIBER_NAME_LIMIT_BYTES.
 */
int gyre_fiber_set_name(const char *name);

/**
 * Makes dumps show `function` as the running fiber's function, for code that runs other people's handlers in fibers. It
 * copies nothing. Outside a fiber, or with NULL, it does nothing.
 */
void gyre_fiber_name_after(const void *function);

/**
 * These return the running fiber, its loop and its token, or NULL outside a fiber. Each fiber has a token of its own,
 * so a deadline that is set on it affects no parent.
 */
GYRE_PER_FIBER gyre_fiber *gyre_fiber_self(void);
GYRE_PER_FIBER gyre_loop *gyre_fiber_loop(void);
GYRE_PER_FIBER gyre_cancel *gyre_fiber_token(void);

/**
 * Sizes the stacks of a loop's fibers: 256 KiB at first, from 32 KiB to 64 MiB. Only the pages that a fiber touches
 * take memory. Below each stack is a guard region of the same size, so an overflow is a SIGSEGV. A single frame that is
 * larger than the stack is caught only with -fstack-clash-protection, which pkg-config gives.
 *
 * @return 0, or -EBUSY while the loop has fibers.
 */
int gyre_fiber_set_stack_size(gyre_loop *loop, size_t stack_bytes);

/** Creates a set of fibers that are cancelled and joined together. `cancel` also cancels them, and may be NULL. */
GYRE_MUST_USE int gyre_fiber_group_create(gyre_loop *loop, gyre_cancel *cancel, gyre_fiber_group **group);

/** Spawns a member. The group keeps only the status and cause of its result. A failure cancels no others. */
GYRE_MUST_USE int gyre_fiber_group_spawn(gyre_fiber_group *group, gyre_fn *fn, void *fn_arg);

/** Cancels the members, and refuses new ones. */
int gyre_fiber_group_cancel(gyre_fiber_group *group);

/**
 * Waits until every member has returned. The status and cause are those of the first to fail, and `count` says how
 * many ran.
 *
 * Members may be using the caller's stack, so the token cannot end this wait early. If it fires, or has fired, it
 * cancels the members, and the wait goes on until they return.
 *
 * @return 0, or -EBUSY while another join is pending.
 */
GYRE_MUST_USE int gyre_fiber_group_join(gyre_fiber_group *group, gyre_cancel *cancel, gyre_cb *cb, void *arg);

/** Cancels the members, waits for them and frees the group. */
int gyre_fiber_group_close(gyre_fiber_group *group, gyre_cb *cb, void *arg);

/**
 * The two halves of an await: the callback that resumes a fiber, and the call that suspends it. If `started` is an
 * error, gyre_fiber_suspend() treats it as gyre_await() treats a refused call.
 */
void gyre_fiber_resume(void *fiber, const gyre_result *result);
gyre_result gyre_fiber_suspend(int started);

/** These also take the text that dumps show for the await. It must be a string literal, such as GYRE_SITE() makes. */
gyre_result gyre_fiber_suspend_at(int started, const char *site);
int gyre_fiber_sleep_at(uint64_t delay_ns, const char *site);

#define GYRE_SITE(call) call " at " __FILE__ ":" GYRE_QUOTE_VALUE(__LINE__)
#define GYRE_QUOTE_VALUE(macro) GYRE_QUOTE(macro)
#define GYRE_QUOTE(text) #text
#define GYRE_AWAIT_AT(site, operation, ...)                                                                            \
    gyre_fiber_suspend_at(gyre_fiber_self() ? (operation)(__VA_ARGS__, gyre_fiber_resume, gyre_fiber_self()) : -EPERM, \
                          site)

GYRE_END_DECLS

#endif
