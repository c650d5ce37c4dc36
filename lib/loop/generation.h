/*
 * Pointers that carry a generation number, so that a call on an object that has ended can be refused.
 *
 * The number is in the bits that a slab address leaves unused: the top 16 and the bottom 4. The object's first member
 * is a stamp, which is derived from the whole pointer and overwritten when the object ends. A small slab object stays
 * readable for the life of the process, so the stamp can be compared whatever has become of the object. For an object
 * from malloc, the pointer leads to a small reference instead.
 *
 * Every public call passes its handles through GYRE__RESOLVE() before it looks inside them, and whatever gives a handle
 * to a user passes it through gyre__pointer_to(). Between those two the library uses plain addresses, which public
 * calls also accept.
 */
#ifndef GYRE_LOOP_GENERATION_H
#define GYRE_LOOP_GENERATION_H

#include "loop/debug.h"
#include "loop/loop.h"

#define GYRE__GENERATION_BITS UINT64_C(0xffff00000000000f)

/** The inverse of the pointer, so that a copy of the pointer in reused memory is not mistaken for a stamp. */
typedef uint64_t __attribute__((may_alias)) gyre__stamp;

/** Generations repeat after 2^20 - 1 stamps. Zero is left out, since it marks a plain address. */
static inline gyre__stamp gyre__stamp_next(gyre_loop *loop, const void *address)
{
    uint64_t generation = ++loop->slab.generation;
    if (__builtin_expect(generation % (1 << 20) == 0, 0))
        generation = ++loop->slab.generation;
    return ~((uintptr_t)address | generation << 48 | (generation >> 16 & 0xf));
}

bool gyre__reference_create(gyre_loop *loop, void *object, const char *kind);
void gyre__reference_destroy(gyre_loop *loop, void *object);

/** @return The object, or NULL if `pointer` does not lead to a current reference. */
void *gyre__reference_follow(const void *pointer);

/** Stamps an object that lies in an allocation of `size` bytes. @return false if memory ran out. */
static inline bool gyre__stamp_begin(gyre_loop *loop, void *object, size_t size, const char *kind)
{
    if (gyre__slab_is_large(size))
        return gyre__reference_create(loop, object, kind);
    *(gyre__stamp *)object = gyre__stamp_next(loop, object);
    return true;
}

/** Ends an object, which need not have been stamped if its stamp is zero. */
static inline void gyre__stamp_end(gyre_loop *loop, void *object, size_t size)
{
    if (gyre__slab_is_large(size) && *(gyre__stamp *)object)
        gyre__reference_destroy(loop, object);
    *(gyre__stamp *)object = 0;
}

/** Gives a stamped object a new generation, so that the pointers to it that users hold are refused. */
void gyre__stamp_renew(gyre_loop *loop, void *object, size_t size);

/** As gyre__take(), for an object whose stamp is then set. The debug build calls it `kind`. */
static inline void *gyre__take_stamped(gyre_loop *loop, size_t size, const char *kind)
{
    void *object = gyre__take(loop, size);
    if (!object || gyre__stamp_begin(loop, object, size, kind))
        return object;
    gyre__give(loop, object, size);
    return NULL;
}

static inline void gyre__give_stamped(gyre_loop *loop, void *object, size_t size)
{
    gyre__stamp_end(loop, object, size);
    gyre__give(loop, object, size);
}

/** @return The address that a user's pointer was made from, which may hold anything by now. */
static inline void *gyre__pointer_address(const void *pointer)
{
    return (void *)((uintptr_t)pointer & ~GYRE__GENERATION_BITS); /* NOLINT(performance-no-int-to-ptr) */
}

/** @return The pointer that users hold for an object. NULL, and a pointer that is one already, stay as they are. */
static inline void *gyre__pointer_to(const void *object)
{
    gyre__stamp stamp = object && object == gyre__pointer_address(object) ? *(const gyre__stamp *)object : 0;
    return stamp ? (void *)~stamp : (void *)object; /* NOLINT(performance-no-int-to-ptr) */
}

/**
 * Replaces a user's pointer with its object's address. NULL stays NULL.
 *
 * @return false if the object has ended, which is a misuse of `call` unless that is NULL.
 */
static inline bool gyre__resolve(void **pointer, const char *call)
{
    void *address = gyre__pointer_address(*pointer);
    if (address != *pointer && __builtin_expect(*(gyre__stamp *)address != ~(uintptr_t)*pointer, 0)) {
        address = gyre__reference_follow(*pointer);
        if (!address) {
            if (call)
                gyre__misuse(call, GYRE__ENDED);
            return false;
        }
    }
    *pointer = address;
    return true;
}

/** Resolves a variable in place, or returns `if_ended` from the calling function. */
#define GYRE__RESOLVE_OR(variable, if_ended)     \
    do {                                         \
        void *resolved = (void *)(variable);     \
        if (!gyre__resolve(&resolved, __func__)) \
            return if_ended;                     \
        (variable) = resolved;                   \
    } while (0)

#define GYRE__RESOLVE(variable) GYRE__RESOLVE_OR(variable, -EBADF)

#endif
