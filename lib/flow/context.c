/* The two context switches: gyre's own on x86-64, and ucontext, which makes a system call each time, everywhere. */
#include "flow/context.h"

#include <ucontext.h>

/* These frames never return, so the sanitizer's marks around their variables would outlast them on a reused stack. */
#define LAST_FRAME __attribute__((no_sanitize("address")))

LAST_FRAME static void run_main(gyre__context *context)
{
    GYRE__SWITCH_ENDED(NULL, &context->outside_stack, &context->outside_stack_bytes);
    context->main(context);
    GYRE__SWITCH_BEGINS(NULL, context->outside_stack, context->outside_stack_bytes);
    context->switch_to(&context->inside, context->outside);
}

LAST_FRAME static void switch_ucontext(void **from, void *to)
{
    /* The sanitizer's swapcontext() wipes its marks from whatever stack `uc_stack` names. */
    ucontext_t here;
    here.uc_stack = (stack_t){0};
    *from = &here;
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

#if defined(__x86_64__) && defined(__LP64__)

__attribute__((visibility("hidden"))) void gyre__switch(void **from, void *to);
__attribute__((visibility("hidden"))) void gyre__fiber_start(void);

/*
 * A call already lets go of every register but these six. Both stacks hold the same frame, so one set of unwinding
 * rules is right on either side of the switch, and debuggers and profilers can stop anywhere.
 */
__asm__(".pushsection .text\n"
        ".p2align 4\n"
        ".globl gyre__switch\n"
        ".hidden gyre__switch\n"
        ".type gyre__switch, @function\n"
        "gyre__switch:\n"
        "    .cfi_startproc\n"
        "    endbr64\n"
        "    .irp saved, rbp, rbx, r12, r13, r14, r15\n"
        "    push %\\saved\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    .cfi_rel_offset %\\saved, 0\n"
        "    .endr\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    .irp saved, r15, r14, r13, r12, rbx, rbp\n"
        "    pop %\\saved\n"
        "    .cfi_adjust_cfa_offset -8\n"
        "    .cfi_restore %\\saved\n"
        "    .endr\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size gyre__switch, . - gyre__switch\n"

        /* The outermost frame of a fiber. An unwinder looks one byte before a return address, hence the nop. */
        ".globl gyre__fiber_start\n"
        ".hidden gyre__fiber_start\n"
        ".type gyre__fiber_start, @function\n"
        "    .cfi_startproc\n"
        "    .cfi_undefined %rip\n"
        "    nop\n"
        "gyre__fiber_start:\n"
        "    mov %r12, %rdi\n"
        "    call *%rbx\n"
        "    ud2\n"
        "    .cfi_endproc\n"
        ".size gyre__fiber_start, . - gyre__fiber_start\n"
        ".popsection\n");

typedef struct frame {
    void *r15, *r14, *r13;
    gyre__context *r12;
    void (*rbx)(gyre__context *context);
    void *rbp;
    void (*rip)(void);
} frame;

static void init_fast(gyre__context *context, char *stack, char *top)
{
    (void)stack;
    frame *first = (frame *)(void *)top - 1;
    *first = (frame){.r12 = context, .rbx = run_main, .rip = gyre__fiber_start};
    context->inside = first;
    context->switch_to = gyre__switch;
}

#else
#define init_fast init_ucontext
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
    (fast ? init_fast : init_ucontext)(context, stack, top);
}
