/* The page that joins the room. */
#ifndef PAGE_H
#define PAGE_H

#include <gyre/http.h>

void show_page(void *arg, gyre_http_request *request);

#endif
