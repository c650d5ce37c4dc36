/* The pages about the server itself: --health and --metrics. */
#ifndef GYRE_SERVE_STATUS_H
#define GYRE_SERVE_STATUS_H

#include <gyre/group.h>
#include <gyre/http.h>

typedef struct status_pages {
    const char *health_path, *metrics_path; /* NULL where not asked for. */
    gyre_group *group;
} status_pages;

/** It exits if no request could ask for a path. */
void status_check(const status_pages *self);

/** @return Whether the request is for one of the pages, and so has been taken over. */
bool status_serve(const status_pages *self, gyre_http_request *request);

#endif
