/* What diagnostics need to know of pollers. */
#ifndef GYRE_OS_POLLER_H
#define GYRE_OS_POLLER_H

#include <gyre/stats.h>

/** @return The poller as a holder if `holder` is a poller's wait, and otherwise `holder` unchanged. */
gyre_holder gyre__poller_name_holder(gyre_holder holder);

#endif
