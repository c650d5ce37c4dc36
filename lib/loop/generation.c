/* References. A reference holds the stamp for an object whose own memory cannot be read once it is freed. */
#include "loop/generation.h"

#include <gyre/handle.h>

/* It flips a bit of the address, so that a reference's stamp is never that of an object at the same place. */
#define REFERENCE_MARK UINT64_C(0x10)

typedef struct reference {
    gyre__stamp stamp;
    void *object;
} reference;

bool gyre__reference_create(gyre_loop *loop, void *object, const char *kind)
{
    reference *self = gyre__slab_take_small(&loop->slab, sizeof *self);
    if (!self)
        return false;
    gyre__stamp stamp = gyre__stamp_next(loop, self);
    *self = (reference){stamp ^ REFERENCE_MARK, object};
    *(gyre__stamp *)object = stamp;
    gyre__debug_track(loop, object, kind);
    return true;
}

void gyre__reference_destroy(gyre_loop *loop, void *object)
{
    reference *self = gyre__pointer_address(gyre__pointer_to(object));
    gyre__debug_untrack(loop, object);
    self->stamp = 0;
    gyre__slab_give_small(&loop->slab, self, sizeof *self);
}

void *gyre__reference_follow(const void *pointer)
{
    const reference *self = gyre__pointer_address(pointer);
    return self->stamp == (~(uintptr_t)pointer ^ REFERENCE_MARK) ? self->object : NULL;
}

void gyre__stamp_renew(gyre_loop *loop, void *object, size_t size)
{
    void *address = gyre__pointer_address(gyre__pointer_to(object));
    gyre__stamp stamp = *(gyre__stamp *)object = gyre__stamp_next(loop, address);
    if (gyre__slab_is_large(size))
        ((reference *)address)->stamp = stamp ^ REFERENCE_MARK;
}

/* Nothing is known of the memory that a user's object lies in, so it always gets a reference. */
int gyre_stamp_begin(gyre_loop *loop, gyre_stamp *stamp, const char *name)
{
    int status = stamp && !stamp->internal ? gyre__loop_check(loop) : -EINVAL;
    return status < 0 || gyre__reference_create(loop, stamp, name) ? status : -ENOMEM;
}

void gyre_stamp_end(gyre_loop *loop, gyre_stamp *stamp)
{
    if (stamp && gyre__loop_check(loop) == 0)
        gyre__stamp_end(loop, stamp, SIZE_MAX);
}

void *gyre_stamp_pointer(const void *object)
{
    return gyre__pointer_to(object);
}

void *gyre_stamp_object(const void *pointer)
{
    GYRE__RESOLVE_OR(pointer, NULL);
    return (void *)pointer;
}
