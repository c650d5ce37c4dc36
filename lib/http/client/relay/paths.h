/* How a relay maps its own paths to the upstream's, and back. */
#ifndef GYRE_HTTP_CLIENT_PATHS_H
#define GYRE_HTTP_CLIENT_PATHS_H

#include "http/client/client.h"

/**
 * Gives the part of a request's target that goes after the upstream's path.
 *
 * @return 0, -ENOENT for a path without the prefix, or -EACCES for one that the upstream may read differently.
 */
int gyre__upstream_target(gyre_http_request *request, const gyre_http_relay_options *options, gyre__span *target);

/**
 * Adds a Location header to a response. One that leads to a path below `to` is changed to lead there through the relay,
 * which strips `prefix`.
 */
int gyre__add_location(gyre_http_request *request, const char *location, const char *to, const char *prefix);

#endif
