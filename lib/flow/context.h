/*
 * Running a function on another stack, in stretches. A caller enters a context, which leaves, returns, or passes to
 * another context that will leave in its place.
 */
#ifndef GYRE_FLOW_CONTEXT_H
#define GYRE_FLOW_CONTEXT_H

#include "base/util.h"
#include "flow/thread_state.h"

#include <stdbool.h>
#include <stddef.h>

/** Keeps this stack's registers on it, points `*from` to them, and carries on from those at `to`. */
typedef void gyre__switch_fn(void **from, void *to);

/** The caller of gyre__context_enter(). */
typedef struct gyre__outside {
    void *registers;
    const gyre__thread_state *state; /* The thread's at the latest switch, on the stack that it was made from. */
    int *errno_address;
#ifdef GYRE__ASAN
    const void *stack;
    size_t stack_bytes;
#endif
} gyre__outside;

typedef struct gyre__context gyre__context;
struct gyre__context {
    void *inside; /* Its registers, while it does not run. */
    gyre__outside *outside;
    gyre__switch_fn *switch_to;
    void (*main)(gyre__context *context);
#ifdef GYRE__ASAN
    const void *stack;
    size_t stack_bytes;
#endif
};

/**
 * Prepares `main` to run at the first entry, with the thread's state at that time. With `fast`, the switch is gyre's
 * own where the processor has one.
 */
void gyre__context_init(gyre__context *context, void *stack, size_t stack_bytes, bool fast,
                        void (*main)(gyre__context *context));

/** Where a stack is to be unwound from. A register whose value is unknown is 0. */
typedef struct gyre__registers {
    uintptr_t pc, sp, fp;
} gyre__registers;

/** @return The registers of a context that has left. They are all unknown on processors with no switch of gyre's. */
gyre__registers gyre__context_registers(const gyre__context *context);

/* AddressSanitizer is told of each switch, before it and after. It says where the first one came from. */
#ifdef GYRE__ASAN
#define GYRE__SWITCH_BEGINS(frames, to) __sanitizer_start_switch_fiber(frames, (to)->stack, (to)->stack_bytes)
#define GYRE__SWITCH_ENDED(frames, outside)                                              \
    __sanitizer_finish_switch_fiber(frames, (outside)->stack ? NULL : &(outside)->stack, \
                                    (outside)->stack ? NULL : &(outside)->stack_bytes)
#else
#define GYRE__SWITCH_BEGINS(frames, to) ((void)(frames))
#define GYRE__SWITCH_ENDED(frames, outside) ((void)(frames))
#endif

/** The switch of switch.S, on the processors that have one. */
__attribute__((visibility("hidden"))) void gyre__switch(void **from, void *to);

/*
 * On x86-64 the switch is entered by a jump, for the reason that switch.S gives, so the compiler is told of each
 * register that a call may change. The call in the other branch keeps it from using the red zone. Builds for the larger
 * register sets of AVX-512 and APX make the call.
 */
__attribute__((always_inline)) static inline void gyre__context_switch(gyre__context *context, void **from, void *to)
{
#if defined(__x86_64__) && defined(__LP64__) && !defined(__AVX512F__) && !defined(__APX_F__)
    if (context->switch_to == gyre__switch) {
        __asm__ volatile("lea 1f(%%rip), %%rax; jmp gyre__switch_by_jump; 1:"
                         : "+D"(from), "+S"(to)
                         :
                         : "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4",
                           "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
                           "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)", "cc", "memory");
        return;
    }
#endif
    context->switch_to(from, to);
}

static inline void gyre__context_enter(gyre__context *context)
{
    void *frames = NULL;
    gyre__thread_state own;
    gyre__outside outside = {.state = &own, .errno_address = &errno};
    gyre__thread_state_save(&own, outside.errno_address);
    context->outside = &outside; /* NOLINT(clang-analyzer-core.StackAddressEscape): each entry sets it anew. */
    GYRE__SWITCH_BEGINS(&frames, context);
    gyre__context_switch(context, &outside.registers, context->inside);
    GYRE__SWITCH_ENDED(frames, &outside);
    gyre__thread_state_load(&own, outside.state, outside.errno_address);
}

/** Suspends the running context. It passes to `next`, which must have left before, or else to whoever entered. */
static inline void gyre__context_leave(gyre__context *context, gyre__context *next)
{
    void *frames = NULL;
    gyre__thread_state own;
    gyre__outside *outside = context->outside;
    gyre__thread_state_save(&own, outside->errno_address);
    outside->state = &own;
    if (next) {
        next->outside = outside;
        GYRE__SWITCH_BEGINS(&frames, next);
    } else {
        GYRE__SWITCH_BEGINS(&frames, outside);
    }
    gyre__context_switch(context, &context->inside, next ? next->inside : outside->registers);
    GYRE__SWITCH_ENDED(frames, context->outside);
    gyre__thread_state_load(&own, context->outside->state, context->outside->errno_address);
}

#endif
