/* Small helpers that the whole library uses. */
#ifndef GYRE_BASE_UTIL_H
#define GYRE_BASE_UTIL_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#define GYRE__COUNT(array) (sizeof(array) / sizeof((array)[0]))

/** Marks the rare path of a hot function, so that the hot path need not save registers for it. */
#define GYRE__RARE __attribute__((cold, noinline))

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GYRE__ASAN 1
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define GYRE__ASAN 1
#endif

#ifdef GYRE__ASAN
#include <sanitizer/asan_interface.h>
#endif

static inline uint64_t gyre__min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t gyre__max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/** Adds, stopping at UINT64_MAX. */
static inline uint64_t gyre__add_clamped(uint64_t a, uint64_t b)
{
    return b > UINT64_MAX - a ? UINT64_MAX : a + b;
}

/** The smallest n with 2^n >= value. */
static inline unsigned gyre__log2_up(uint64_t value)
{
    return value <= 1 ? 0 : 64 - (unsigned)__builtin_clzll(value - 1);
}

/**
 * The next size for a buffer that must hold `needed` bytes now and `expected` in the end. It is less than eight times
 * what is needed, so a peer cannot take memory by declaring a length. The steps lead exactly to `expected`, so growing
 * copies a seventh of the bytes at most.
 */
static inline uint64_t gyre__next_capacity(uint64_t needed, uint64_t expected)
{
    while (expected / 8 >= gyre__max(needed, 1))
        expected /= 8;
    return gyre__max(needed, expected);
}

/** Whether an error means that memory or descriptors have run out, and so says nothing about the call's arguments. */
static inline bool gyre__is_shortage(int status)
{
    return status == -ENOMEM || status == -EMFILE || status == -ENFILE;
}

/** Turns what a system call returned into that value or a negative errno. */
static inline int gyre__errno(int returned)
{
    return returned < 0 ? -errno : returned;
}

/** Tells the processor that this thread is spinning. */
static inline void gyre__relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
