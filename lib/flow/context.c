/* Setting up a context for one of two switches: that of switch.S, or ucontext, which is slower but works everywhere. */
#include "flow/context.h"

#include "base/checkers.h"

#include <signal.h>
#include <ucontext.h>

/* These frames never return, so the sanitizer's marks around their variables would outlast them on a reused stack. */
#define LAST_FRAME __attribute__((no_sanitize("address")))

LAST_FRAME static void run_main(gyre__context *context)
{
    GYRE__SWITCH_ENDED(NULL, context->outside);
    gyre__thread_state_begin(context->outside->errno_address);
    context->main(context);
    gyre__thread_state last;
    gyre__thread_state_save(&last, context->outside->errno_address);
    context->outside->state = &last; /* NOLINT(clang-analyzer-core.StackAddressEscape): this frame never returns. */
    GYRE__SWITCH_BEGINS(NULL, context->outside);
    gyre__context_switch(context, &context->inside, context->outside->registers);
}

LAST_FRAME static void switch_ucontext(void **from, void *to)
{
    /* The sanitizer's swapcontext() wipes its marks from whatever stack `uc_stack` names. */
    ucontext_t here;
    here.uc_stack = (stack_t){0};
    *from = &here;
    /* swapcontext() would bring back the signal mask that the other side last had. */
    pthread_sigmask(SIG_BLOCK, NULL, &((ucontext_t *)to)->uc_sigmask);
    swapcontext(&here, to); /* NOLINT(clang-analyzer-core.StackAddressEscape): read only while this frame waits. */
}

/* makecontext() passes nothing wider than an int. */
static void start_ucontext(unsigned high, unsigned low)
{
    run_main((gyre__context *)(uintptr_t)((uint64_t)high << 32 | low));
}

static void init_ucontext(gyre__context *context, char *stack, char *top)
{
    ucontext_t *first = (ucontext_t *)(void *)top - 1;
    getcontext(first);
    first->uc_stack = (stack_t){.ss_sp = stack, .ss_size = (size_t)((char *)first - stack)};
    first->uc_link = NULL;
    uint64_t address = (uintptr_t)context;
    makecontext(first, (void (*)(void))start_ucontext, 2, (unsigned)(address >> 32), (unsigned)address);
    context->inside = first;
    context->switch_to = switch_ucontext;
}

#if (defined(__x86_64__) || defined(__aarch64__)) && defined(__LP64__)

__attribute__((visibility("hidden"))) void gyre__fiber_start(void);

/* The frame that gyre__switch() saves, with the registers that gyre__fiber_start() uses named for their use there. */
typedef struct frame {
#ifdef __x86_64__
    void *r15, *r14, *r13;
    gyre__context *context;
    void (*main)(gyre__context *context);
    void *frame_pointer;
    void (*return_address)(void);
#else
    void *frame_pointer;
    void (*return_address)(void);
    gyre__context *context;
    void (*main)(gyre__context *context);
    uint64_t x21_to_x28[8], d8_to_d15[8];
#endif
} frame;

static void init_fast(gyre__context *context, char *stack, char *top)
{
    (void)stack;
    frame *first = (frame *)(void *)top - 1;
    *first = (frame){.context = context, .main = run_main, .return_address = gyre__fiber_start};
    context->inside = first;
    context->switch_to = gyre__switch;
}

gyre__registers gyre__context_registers(const gyre__context *context)
{
    if (context->switch_to == gyre__switch) {
        const frame *saved = context->inside;
        return (gyre__registers){(uintptr_t)saved->return_address, (uintptr_t)(saved + 1),
                                 (uintptr_t)saved->frame_pointer};
    }
    const mcontext_t *saved = &((const ucontext_t *)context->inside)->uc_mcontext;
#ifdef __x86_64__
    return (gyre__registers){(uintptr_t)saved->gregs[REG_RIP], (uintptr_t)saved->gregs[REG_RSP],
                             (uintptr_t)saved->gregs[REG_RBP]};
#else
    return (gyre__registers){saved->regs[30], saved->sp, saved->regs[29]};
#endif
}

#else
#define init_fast init_ucontext

gyre__registers gyre__context_registers(const gyre__context *context)
{
    (void)context;
    return (gyre__registers){0};
}

#endif

void gyre__context_init(gyre__context *context, void *stack, size_t stack_bytes, bool fast,
                        void (*main)(gyre__context *context))
{
    *context = (gyre__context){.main = main};
#ifdef GYRE__ASAN
    context->stack = stack;
    context->stack_bytes = stack_bytes;
#endif
    char *top = (char *)stack + (stack_bytes & ~(size_t)15);
    /* To Valgrind, the frames of an earlier fiber on this stack are dead memory. */
    gyre__valgrind(GYRE__VALGRIND_DEFINED, (uintptr_t)top - sizeof(ucontext_t) - 256, sizeof(ucontext_t) + 256);
    (fast ? init_fast : init_ucontext)(context, stack, top);
}
