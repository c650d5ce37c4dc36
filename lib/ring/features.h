/* Kernel features that gyre can do without. Each has a row in features.c, which names it for GYRE_DISABLE. */
#ifndef GYRE_RING_FEATURES_H
#define GYRE_RING_FEATURES_H

typedef enum gyre__feature {
    GYRE__MULTISHOT_RECEIVE,
    GYRE__VECTOR_SEND,
    GYRE__NO_IOWAIT,
    GYRE__RING_FD,
    GYRE__SPLICE,
    GYRE__FTRUNCATE,
    GYRE__UDP_OFFLOAD,
    GYRE__GUARD_PAGES,
    GYRE__FAST_SWITCH,
    GYRE__FEATURE_COUNT,
} gyre__feature;

const char *gyre__feature_name(gyre__feature feature);

#endif
