/*
 * What C and C++ keep per thread, and a fiber expects to find unchanged after an await: the floating-point modes and
 * flags, errno, the locale of uselocale(), and the exceptions that C++ is handling.
 */
#ifndef GYRE_FLOW_THREAD_STATE_H
#define GYRE_FLOW_THREAD_STATE_H

#include <errno.h>
#include <locale.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)

typedef struct gyre__float_state {
    uint32_t mxcsr;
    uint16_t x87_control, x87_status;
} gyre__float_state;

static inline void gyre__float_state_save(gyre__float_state *state)
{
    __asm__ volatile("stmxcsr %0; fnstcw %1; fnstsw %2"
                     : "=m"(state->mxcsr), "=m"(state->x87_control), "=m"(state->x87_status));
}

static inline void gyre__float_state_load(const gyre__float_state *wanted, const gyre__float_state *current)
{
    const unsigned x87_flags = 0x3f;
    if (wanted->mxcsr != current->mxcsr)
        __asm__ volatile("ldmxcsr %0" : : "m"(wanted->mxcsr));
    if (wanted->x87_control == current->x87_control && !((wanted->x87_status ^ current->x87_status) & x87_flags))
        return;
    /* The x87 status word can only be loaded with the rest of the unit's environment. */
    uint32_t environment[7] = {0};
    __asm__ volatile("fnstenv %0" : "=m"(environment));
    environment[0] = wanted->x87_control;
    environment[1] = (environment[1] & ~x87_flags) | (wanted->x87_status & x87_flags);
    __asm__ volatile("fldenv %0" : : "m"(environment));
}

#elif defined(__aarch64__)

typedef struct gyre__float_state {
    uint64_t fpcr, fpsr;
} gyre__float_state;

static inline void gyre__float_state_save(gyre__float_state *state)
{
    __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(state->fpcr), "=r"(state->fpsr));
}

static inline void gyre__float_state_load(const gyre__float_state *wanted, const gyre__float_state *current)
{
    if (wanted->fpcr != current->fpcr)
        __asm__ volatile("msr fpcr, %0" : : "r"(wanted->fpcr));
    if (wanted->fpsr != current->fpsr)
        __asm__ volatile("msr fpsr, %0" : : "r"(wanted->fpsr));
}

#else

/* Other processors switch with swapcontext(), which keeps the floating-point state itself. */
typedef char gyre__float_state;
#define gyre__float_state_save(state) ((void)(state))
#define gyre__float_state_load(wanted, current) ((void)(wanted), (void)(current))

#endif

/** The Itanium C++ ABI's __cxa_eh_globals. */
typedef struct gyre__exceptions {
    void *caught;
    unsigned uncaught_count;
} gyre__exceptions;

/* The reference is weak, so it is NULL unless the program itself links a C++ run time. */
__attribute__((weak)) gyre__exceptions *__cxa_get_globals(void);

typedef struct gyre__thread_state {
    gyre__exceptions exceptions;
    locale_t locale;
    gyre__float_state floats;
    int error;
} gyre__thread_state;

static inline void gyre__thread_state_save(gyre__thread_state *state, const int *errno_address)
{
    gyre__float_state_save(&state->floats);
    state->error = *errno_address;
    state->locale = uselocale(NULL);
    state->exceptions = __cxa_get_globals ? *__cxa_get_globals() : (gyre__exceptions){0};
}

/** Gives the thread the `wanted` state in place of its `current` one. */
static inline void gyre__thread_state_load(const gyre__thread_state *wanted, const gyre__thread_state *current,
                                           int *errno_address)
{
    gyre__float_state_load(&wanted->floats, &current->floats);
    if (wanted->locale != current->locale)
        uselocale(wanted->locale);
    if (__cxa_get_globals)
        *__cxa_get_globals() = wanted->exceptions;
    *errno_address = wanted->error;
}

/** A new fiber keeps the thread's locale and floating-point state, and has no error and no exception. */
static inline void gyre__thread_state_begin(int *errno_address)
{
    if (__cxa_get_globals)
        *__cxa_get_globals() = (gyre__exceptions){0};
    *errno_address = 0;
}

#endif
